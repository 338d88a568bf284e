"""Global optima: how far gradient methods stop from them, how sparse they are, and their cost."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pandas import DataFrame

from surefit.estimators.convex.parallel import ParallelReLUClassifier, ParallelReLURegressor
from surefit.experiments.baselines import ParallelModel, Recipe, Task, train, train_lbfgs
from surefit.experiments.drawing import log_ticks, median_and_range, shared_legend
from surefit.experiments.experiment import Claim, Experiment, log_log_slope
from surefit.experiments.lab import Lab, Row, grid
from surefit.plot.canvas import BLUE, GREY, INK, VERMILLION


def fit_summary(model: Any) -> Row:
    """What every experiment records of a convex fit."""
    certificate = model.certificate_
    return {
        "objective": certificate.objective,
        "lower_bound": certificate.lower_bound,
        "gap": certificate.gap,
        "scope": str(certificate.scope),
        "status": str(certificate.status),
        "subnetworks_in_use": model.network_.n_subnetworks,
    }


# Toy: gradient runs against a proved global optimum, on a few points of a line.

_TASKS = ("five points", "twelve points")
_RATES = {
    "sgd": (0.1, 0.3, 1.0),
    "momentum": (0.03, 0.1, 0.3, 1.0),
    "adam": (0.01, 0.03, 0.1, 0.3),
    "lbfgs": (1.0,),
}
_NAMES = {"sgd": "SGD", "momentum": "momentum", "adam": "Adam", "lbfgs": "L-BFGS"}
_NARROW, _WIDE = 16, 128  # Even the narrow can hold an optimum: that needs at most rows + 1.
_STALLED = 1e-3  # Ten times the gap that a certificate may leave.
_LINE = np.linspace(-2.2, 2.2, 177)[:, None]


def _task(name: str) -> Task:
    if name == "five points":
        X = np.arange(-2.0, 3.0)[:, None]
        return Task.of(X, [1, -1, 1, 1, -1], alpha=0.02, fit_intercept=False)
    X = np.linspace(-2, 2, 12)[:, None]
    y = np.sin(3 * X[:, 0]) + 0.3 * np.random.default_rng(0).standard_normal(12)
    return Task.of(X, y, alpha=0.003)


def _convex(task: str, seed: int) -> Row:
    problem = _task(task)
    model = ParallelReLURegressor(
        problem.alpha, certify="global", fit_intercept=problem.fit_intercept, random_state=seed
    ).fit(problem.X, problem.Y[:, 0])
    scored = {"objective": problem.objective(model.network_), "_curve": model.predict(_LINE)}
    return {"method": "convex"} | fit_summary(model) | scored


def _gradient(task: str, method: str, rate: float, subnetworks: int, steps: int, seed: int) -> Row:
    problem = _task(task)
    # In float64, so that rounding is not what stops a run.
    model = ParallelModel(problem, subnetworks, dtype=np.float64)
    if method == "lbfgs":
        run = train_lbfgs(model, steps, seed=seed)
    else:
        run = train(model, Recipe(method, rate, steps, warmup=0.05), seed=seed)
    objective = problem.objective(run.network)
    curve = run.network.predict(_LINE)[:, 0].round(3) if np.isfinite(objective) else None
    return {"objective": objective, "_curve": curve}


def _measure_toy(lab: Lab) -> DataFrame:
    seeds, steps = (range(3), 600) if lab.quick else (range(5), 4000)
    shared = grid(task=_TASKS, subnetworks=(_NARROW, _WIDE), steps=steps, seed=seeds)
    settings = []
    for method, rates in _RATES.items():
        for rate in rates[:3] if lab.quick else rates:
            settings += grid(shared, method=method, rate=rate)
    convex = lab.run(_convex, grid(task=_TASKS, seed=seeds))
    return pd.concat([convex, lab.run(_gradient, settings)], ignore_index=True)


def _compared(table: DataFrame) -> tuple[DataFrame, DataFrame, DataFrame]:
    """The convex fits, the gradient runs, and those at each method's best rate."""
    convex = table[table.method == "convex"]
    bound = table.task.map(convex.groupby("task").lower_bound.max())
    table = table.assign(excess=table.objective / bound - 1)
    runs, cell = table[table.method != "convex"], ["task", "method", "subnetworks"]
    runs = runs.assign(median=runs.groupby([*cell, "rate"]).excess.transform("median"))
    tuned = runs[runs["median"] == runs.groupby(cell)["median"].transform("min")]
    return table[table.method == "convex"], runs, tuned


def _judge_toy(table: DataFrame) -> Iterator[Claim]:
    _, runs, tuned = _compared(table)
    yield Claim(
        "No gradient run ends below the global lower bound (the least relative excess).",
        runs.excess.min(),
        ">=",
        0.0,
    )
    for count in (_NARROW, _WIDE):
        yield Claim(
            f"With {count} subnetworks, every tuned gradient method stalls above the optimum on "
            "both tasks (the least median relative excess).",
            tuned[tuned.subnetworks == count]["median"].min(),
            ">",
            _STALLED,
        )


def _draw_toy(table: DataFrame, figure: Figure) -> None:
    convex, _, tuned = _compared(table)
    panels = figure.subplots(2, 2, width_ratios=(1, 1.15))
    for task, (left, right) in zip(_TASKS, panels, strict=True):
        best, runs = convex[convex.task == task].iloc[0], tuned[tuned.task == task]
        _draw_fits(left, _task(task), best["_curve"], runs)
        left.set_title(
            f"{task.capitalize()}: our optimum has {best.subnetworks_in_use:.0f} subnetworks"
        )
        _draw_excess(right, runs)
    for ax in panels[1]:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3)


def _draw_fits(ax: Axes, task: Task, optimum: NDArray, runs: DataFrame) -> None:
    curves = runs[(runs.method == "adam") & (runs.subnetworks == _NARROW)]["_curve"].dropna()
    for index, curve in enumerate(curves):
        label = None if index else f"Adam, {_NARROW} subnetworks"
        ax.plot(_LINE, curve, color=VERMILLION, alpha=0.5, linewidth=1, label=label)
    ax.plot(_LINE, optimum, color=INK, linewidth=2, label="proved optimum")
    ax.scatter(task.X, task.Y, color="white", edgecolors=INK, zorder=3)
    ax.set(xlabel="x", ylabel="y")


def _draw_excess(ax: Axes, runs: DataFrame) -> None:
    ax.set(yscale="log", ylabel="% above the lower bound")
    places = {method: place for place, method in enumerate(_NAMES)}
    for count, shift, colour, marker in (_NARROW, -0.3, VERMILLION, "o"), (_WIDE, 0.05, BLUE, "s"):
        chosen = runs[runs.subnetworks == count]
        across = chosen.method.map(places) + shift + 0.25 * chosen.seed / max(runs.seed.max(), 1)
        label = f"{count} subnetworks"
        ax.scatter(across, 100 * chosen.excess, s=16, color=colour, marker=marker, label=label)
        if (diverged := np.isinf(chosen.excess)).any():
            top = np.full(diverged.sum(), 0.97)
            ax.plot(across[diverged], top, "x", color=colour, transform=ax.get_xaxis_transform())
    ax.axhline(100 * _STALLED, color=GREY, linestyle=":", label="stalled above this")
    ax.set_xticks(list(places.values()), list(_NAMES.values()))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set_title("Each seed's last objective, at the best rate")
    ax.grid(True, axis="y", alpha=0.25)


# Sparsity: how many subnetworks the path penalty leaves in use, as alpha falls.


def _sparse_fit(rows: int, alpha: float, seed: int) -> Row:
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 1))
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.standard_normal(rows)
    # The largest alphas are meant to leave no neuron.
    warnings.filterwarnings("ignore", ".*no neuron is worth")
    model = ParallelReLURegressor(alpha, certify="global", random_state=seed).fit(X, y)
    return fit_summary(model) | {"training_error": np.mean((model.predict(X) - y) ** 2) / y.var()}


def _measure_sparsity(lab: Lab) -> DataFrame:
    rows, count, seeds = (12, 5, 3) if lab.quick else (20, 9, 5)
    alphas = [float(f"{alpha:.2g}") for alpha in np.geomspace(1, 1e-4, count)]
    return lab.run(_sparse_fit, grid(rows=rows, alpha=alphas, seed=range(seeds)))


def _judge_sparsity(table: DataFrame) -> Iterator[Claim]:
    correlations = [
        fits.alpha.rank().corr(fits.subnetworks_in_use.rank()) for _, fits in table.groupby("seed")
    ]
    yield Claim(
        "A larger alpha leaves fewer subnetworks in use (the median rank correlation).",
        float(np.median(correlations)),
        "<=",
        -0.8,
    )


def _draw_sparsity(table: DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    median_and_range(
        left, table, "alpha", "subnetworks_in_use", color=BLUE, label="median and range"
    )
    left.axhline(table.rows.max() + 1, color=GREY, linestyle=":", label="rows + 1")
    left.set(xscale="log", xlabel="alpha", ylabel="subnetworks in use")
    left.locator_params(axis="y", integer=True)
    left.legend(loc="best")
    median_and_range(right, table, "alpha", "training_error", color=BLUE)
    right.set(xscale="log", yscale="log", xlabel="alpha", ylabel="training error / variance of y")


# Low rank: what training at a low rank costs in objective, beside what the guarantee allows.

_ALPHA, _TOL = 0.003, 1e-5
_LOSS_LINES = {
    "delta": ("the guarantee, delta", VERMILLION, "s"),
    "proved": ("what the fit's certificate proves", GREY, "^"),
    "loss": ("the true loss", BLUE, "o"),
}


def _ranks(rows: int, features: int, decay: float, seed: int) -> list[Row]:
    """The label depends on every direction alike, but each is `decay` times the one before."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((rows, features))
    y = np.abs(Z[:, 0]) - 0.8 + 0.5 * Z[:, 1:].sum(axis=1) > 0
    X = Z * decay ** np.arange(features) @ np.linalg.qr(rng.standard_normal((features,) * 2))[0]

    def fit(rank: int | None) -> ParallelReLUClassifier:
        # One first-layer unit, since branch and bound can then prove an optimum on many rows.
        return ParallelReLUClassifier(
            _ALPHA, widths=(1, 1), rank=rank, certify="global", tol=_TOL, random_state=seed
        ).fit(X, y)

    whole, results = fit(None).certificate_, []
    for rank in range(1, features):
        model = fit(rank)
        assert model.low_rank_ is not None
        figures = {
            "rank": rank,
            "residual": model.low_rank_.residual,
            "delta": model.low_rank_.delta,
            "full_objective": whole.objective,
            "full_lower_bound": whole.lower_bound,
        }
        results.append(figures | fit_summary(model))
    return results


def _measure_low_rank(lab: Lab) -> DataFrame:
    rows, features, seeds = (50, 3, 3) if lab.quick else (100, 5, 5)
    return lab.run(_ranks, grid(rows=rows, features=features, decay=(0.5, 0.15), seed=range(seeds)))


def _judge_low_rank(table: DataFrame) -> Iterator[Claim]:
    # Measured from the lower bound, so the loss is never understated.
    loss = table.objective / table.full_lower_bound - 1
    yield Claim(
        "The relative loss in objective never exceeds the guarantee delta (the largest ratio).",
        (loss / table.delta).max(),
        "<=",
        1.0,
    )


def _draw_low_rank(table: DataFrame, figure: Figure) -> None:
    table = table.assign(
        loss=table.objective / table.full_lower_bound - 1,
        proved=table.objective / table.lower_bound - 1,
    )
    groups = table.groupby("decay", sort=False)
    for ax, (decay, fits) in zip(figure.subplots(1, len(groups), sharey=True), groups, strict=True):
        for column, (label, colour, marker) in _LOSS_LINES.items():
            median_and_range(ax, fits, "rank", column, color=colour, marker=marker, label=label)
        ax.set(yscale="log", xticks=sorted(set(fits["rank"])))
        ax.set_xlabel(f"rank, of {fits.features.max()}")
        ax.set_title(f"Each direction is {decay:g} times the one before")
    figure.axes[0].set_ylabel("objective / full-rank optimum - 1")
    shared_legend(figure, ax, 3, fontsize="medium")


# Scaling: the time to solve the exact program, over all patterns, to a proved optimum. The paper's
# claim is for a fixed rank and fixed widths, so the rows lie in a subspace.

_SERIES: dict[str, tuple[str, Row]] = {
    "rows, m1 = 2": ("rows", {"rows": (4, 8, 16, 32), "features": 1, "rank": 1, "m1": 2}),
    "rows, m1 = 1": ("rows", {"rows": (25, 50, 100, 200, 400), "features": 2, "rank": 2, "m1": 1}),
    "features": ("features", {"rows": 12, "features": (2, 8, 32, 128, 512), "rank": 1, "m1": 2}),
    "rank": ("rank", {"rows": 40, "features": 6, "rank": (1, 2, 3, 4, 5, 6), "m1": 1}),
}


def _timed(series: str, rows: int, features: int, rank: int, m1: int, seed: int) -> Row:
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((rows, rank))
    X = Z @ np.linalg.qr(rng.standard_normal((features, rank)))[0].T
    y = np.abs(Z[:, 0]) * np.tanh(Z[:, -1]) + 0.1 * rng.standard_normal(rows)
    model = ParallelReLURegressor(0.01, widths=(m1, 1), patterns="all", random_state=seed)
    seconds = []
    # The first fit may load or compile a kernel, so the quicker of two counts.
    for _ in range(2):
        start = time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - start)
    return {"seconds": min(seconds)} | fit_summary(model)


def _measure_scaling(lab: Lab) -> DataFrame:
    settings = []
    for series, (varied, sizes) in _SERIES.items():
        fewer = {varied: sizes[varied][:3]} if lab.quick else {}
        settings += grid(series=series, **sizes | fewer, seed=range(2 if lab.quick else 3))
    return lab.run(_timed, settings, timed=True)


def _judge_scaling(table: DataFrame) -> Iterator[Claim]:
    proved = (table.scope == "global") & (table.status == "converged")
    table = table.assign(seconds=table.seconds.where(proved))
    for series, (varied, sizes) in _SERIES.items():
        if varied == "rank":
            continue
        # The program has a constraint for each row and pattern. Each first-layer unit's patterns
        # grow as rows^rank, and so do the second layer's, in the m1 units' weights together.
        m1, rank = sizes["m1"], sizes["rank"]
        degree = 1 + m1 * rank + (m1 > 1) * (m1 * (rank + 1) - 1) if varied == "rows" else 3
        fits = table[table.series == series]
        # An exponential would steepen, so it is the last doubling that counts.
        last = fits[fits[varied].isin(sorted(set(fits[varied]))[-2:])]
        yield Claim(
            f"At rank {rank} with m1 = {m1}, the time to a proved global optimum grows no faster "
            f"than {varied}^{degree} (the log-log slope between the two largest sizes).",
            log_log_slope(last, varied, "seconds"),
            "<=",
            degree,
        )


def _draw_scaling(table: DataFrame, figure: Figure) -> None:
    axes = figure.subplots(1, len(_SERIES), sharey=True)
    for ax, (series, (varied, sizes)) in zip(axes, _SERIES.items(), strict=True):
        fits = table[table.series == series]
        median_and_range(ax, fits, varied, "seconds", color=INK)
        log_ticks(ax, fits[varied], varied)
        held = [f"{name} = {sizes[name]}" for name in ("rows", "rank", "m1") if name != varied]
        ax.set(yscale="log", title=", ".join(held))
        ax.yaxis.set_major_formatter("{x:g}")
    axes[0].set_ylabel("seconds to a proved optimum")


EXPERIMENTS = (
    Experiment("toy", _measure_toy, _judge_toy, _draw_toy, inches=(9.0, 6.0)),
    Experiment("sparsity", _measure_sparsity, _judge_sparsity, _draw_sparsity, inches=(9.0, 3.2)),
    Experiment("low-rank", _measure_low_rank, _judge_low_rank, _draw_low_rank),
    Experiment("scaling", _measure_scaling, _judge_scaling, _draw_scaling, inches=(9.0, 3.4)),
)
