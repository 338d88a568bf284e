"""Benign overfitting in leaky ReLU networks with moderate input dimension.

There are n rows of d features, k flipped labels, and a signal that has the share gamma of a row's
squared length. The network has 2 m neurons of slope s, and w* is the linear max-margin classifier.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import NDArray
from pandas import DataFrame

from surefit.datasets import make_benign
from surefit.estimators.gradient.leaky import LeakyHingeClassifier
from surefit.estimators.gradient.leaky_network import max_margin
from surefit.experiments.drawing import log_ticks, median_and_range
from surefit.experiments.experiment import Claim, Experiment, log_log_slope
from surefit.experiments.lab import Lab, Row, grid
from surefit.plot.canvas import BLUE, GREY, INK, VERMILLION, series_colour

_HARMFUL = 1 / 8  # The paper's floor on the error of harmful overfitting.
_SLOPE = 0.1
_TEST_ROWS = 10_000


@lru_cache(maxsize=1)
def _test_noise(d: int, noise: str, classes: int) -> tuple[NDArray, NDArray]:
    # Drawing these costs more than a fit, so runs share them. No training seed is this large.
    model: dict[str, Any] = {"n_features": d, "n_classes": classes, "noise": noise}
    return make_benign(_TEST_ROWS, gamma=0, random_state=2**31, **model)[:2]


def trial(
    *,
    seed: int,
    n: int = 100,
    d: int = 300,
    k: int = 10,
    gamma: float = 0.05,
    noise: str = "gaussian",
    classes: int = 2,
    loss: str = "hinge",
    width: int = 64,
    stop: str = "loss",
    learning_rate: float | str = 1.0,
    fit_intercept: bool = False,
    max_iter: int = 50_000,
) -> Row:
    """The one run that every experiment varies. The defaults are the paper's method.

    Errors are on clean labels.
    """
    X, y, truth = make_benign(
        n, n_features=d, n_flipped=k, n_classes=classes, gamma=gamma, noise=noise, random_state=seed
    )
    model = LeakyHingeClassifier(
        width=width,
        slope=_SLOPE,
        loss=loss,
        stop=stop,
        learning_rate=learning_rate,
        fit_intercept=fit_intercept,
        max_iter=max_iter,
        random_state=seed,
    ).fit(X, y)
    pure_noise, labels = _test_noise(d, noise, classes)
    signal = truth.direction[labels] if classes > 2 else np.outer(labels, truth.direction)
    rows = np.sqrt(1 - gamma) * pure_noise + np.sqrt(gamma) * signal
    row = {
        "error": 1 - model.score(rows, labels),
        "fitted": model.converged_,
        "steps": model.n_iter_,
        "ratio": model.margin_ratio_ or np.nan,
    }
    if classes > 2:
        return row
    if (w := max_margin(X, y)) is None:
        return row | {"separable": False, "linear_error": np.nan, "step_bound": np.nan}
    return row | {
        "separable": True,
        "linear_error": float(np.mean(labels * (rows @ w) <= 0)),
        # |w*|^2 / (step s^2 m) at the paper's step, with a constant of 1.
        "step_bound": float(w @ w * n * (X * X).sum(axis=1).max() / _SLOPE**2),
    }


# Stopping: test error under the two stopping rules.

_PAPER = {"gamma": 0.05, "stop": "loss", "learning_rate": 1.0, "fit_intercept": False}
_CASES = {
    "zero hinge loss": _PAPER,
    "zero errors": _PAPER | {"stop": "errors"},
    "the estimator's defaults": _PAPER | {"learning_rate": "auto", "fit_intercept": True},
    "weak signal": _PAPER | {"gamma": 0.001},
}


def _measure_stopping(lab: Lab) -> DataFrame:
    dimensions, seeds = ([200, 300], 8) if lab.quick else ([200, 300, 500], 16)
    tables = []
    for case, settings in _CASES.items():
        runs = grid([settings], d=500 if case == "weak signal" else dimensions, seed=range(seeds))
        tables.append(lab.run(trial, runs).assign(case=case))
    return pd.concat(tables, ignore_index=True)


def _judge_stopping(table: DataFrame) -> Iterator[Claim]:
    yield Claim(
        "Every run fits all its labels, the flipped ones too (the share that do).",
        table.fitted.mean(),
        ">=",
        1,
    )
    errors = table.pivot(index=["d", "seed"], columns="case", values="error")
    yield Claim(
        "Stopping at zero errors generalises better than at zero loss (its least mean lead).",
        (errors["zero hinge loss"] - errors["zero errors"]).groupby("d").mean().min(),
        ">",
        0,
    )
    yield Claim(
        "With a weak signal, overfitting is harmful (the least test error).",
        errors["weak signal"].min(),
        ">=",
        _HARMFUL,
    )


def _draw_stopping(table: DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    strong = table[table.case != "weak signal"]
    for index, (case, runs) in enumerate(strong.groupby("case", sort=False)):
        by_d = runs.groupby("d")
        places = np.arange(by_d.ngroups) + 0.26 * (index - 1)
        bars = {"color": series_colour(index), "label": case, "capsize": 3}
        ax.bar(places, by_d.error.mean(), 0.24, yerr=by_d.error.std(), **bars)
    ax.set_xticks(range(strong.d.nunique()), [f"d = {d}" for d in strong.d.unique()])
    ax.set(ylabel="clean test error: mean and deviation", ylim=(0, None))
    ax.legend(fontsize="medium")


# Regimes: where overfitting is benign and where harmful, beside the linear max-margin classifier.


def _measure_regimes(lab: Lab) -> DataFrame:
    dimensions = [10, 25, 50, 100, 200, 400, 800]
    gammas, seeds = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3], 5
    if lab.quick:
        dimensions, gammas, seeds = [10, 100, 400], [0.001, 0.01, 0.1], 3
    # Near d = n the margin is thin, and the paper's constant step is too slow for so many runs.
    method = grid(n=100, learning_rate="auto", max_iter=5000)
    return lab.run(trial, grid(method, d=dimensions, gamma=gammas, seed=range(seeds)))


def _judge_regimes(table: DataFrame) -> Iterator[Claim]:
    wide = table[table.d >= table.n]
    yield Claim(
        "With d >= n the network reaches zero loss (the share of runs).",
        wide.fitted.mean(),
        ">=",
        0.95,
    )
    strong = table[(table.d >= 4 * table.n) & (table.gamma >= 0.1)]
    yield Claim(
        "With d >= 4 n and gamma >= 0.1, overfitting is benign (the worst median test error).",
        strong.groupby(["d", "gamma"]).error.median().max(),
        "<",
        0.05,
    )
    yield Claim(
        "With d >= n and gamma = 0.001, it is harmful (the least test error).",
        wide[wide.gamma == 0.001].error.min(),
        ">=",
        _HARMFUL,
    )
    both = table[table.fitted & table.separable]
    yield Claim(
        "Where both fit, the network errs as the linear max-margin classifier does (the median "
        "distance between their test errors).",
        (both.error - both.linear_error).abs().median(),
        "<",
        0.03,
    )
    yield Claim(
        "With d = n / 10, the theory's premise of separable rows mostly fails (the share of runs "
        "in which it holds).",
        table[table.d == table.n / 10].separable.mean(),
        "<",
        0.5,
    )


def _draw_regimes(table: DataFrame, figure: Figure) -> None:
    table = table.assign(aspect=table.d / table.n)
    left, right = figure.subplots(1, 2, sharey=True)
    _draw_map(left, table, "error", "fitted")
    image = _draw_map(right, table, "linear_error", "separable")
    left.set_ylabel("gamma")
    left.set_title("Leaky ReLU network", size="large")
    right.set_title("Linear max-margin", size="large")
    figure.colorbar(image, ax=right, label="median clean test error")
    figure.supxlabel("* some seeds' labels were not fitted; blank: none could be", size="small")


def _draw_map(ax: Axes, table: DataFrame, error: str, success: str) -> AxesImage:
    cells = table.groupby(["gamma", "aspect"])
    errors, fitted = cells[error].median().unstack(), cells[success].all().unstack()
    image = ax.imshow(errors, origin="lower", aspect="auto", cmap="cividis", vmin=0, vmax=0.5)
    for (row, column), value in np.ndenumerate(errors.to_numpy()):
        if np.isfinite(value):
            text = f"{value:.2f}" + ("" if fitted.iloc[row, column] else "*")
            colour = "white" if value < 0.27 else "black"
            ax.text(column, row, text, ha="center", va="center", size="small", color=colour)
    ax.set_xticks(range(errors.shape[1]), [f"{aspect:g}" for aspect in errors.columns])
    ax.set_yticks(range(len(errors)), [f"{gamma:g}" for gamma in errors.index])
    ax.set_xlabel("d / n")
    return image


# Flips: the signal that k flipped labels call for, and the error that they leave.

_STRONGEST = 0.3


def _measure_flips(lab: Lab) -> DataFrame:
    flips, gammas, seeds = [2, 5, 10, 20, 30, 40], [0.003, 0.01, 0.03, 0.1, _STRONGEST], 5
    if lab.quick:
        flips, gammas, seeds = [5, 10, 20, 40], [0.01, _STRONGEST], 3
    runs = grid(n=100, d=200, k=flips, gamma=gammas, learning_rate="auto", seed=range(seeds))
    return lab.run(trial, runs)


def _exponents(table: DataFrame) -> DataFrame:
    """The runs with a strong signal, and errors large enough to measure, but short of chance."""
    runs = table[(table.gamma == _STRONGEST) & table.k.between(5, 30)]
    return runs.assign(exponent=-np.log(runs.error.clip(lower=0.5 / _TEST_ROWS)))


def _judge_flips(table: DataFrame) -> Iterator[Claim]:
    enough = table[(table.gamma * table.k >= 1) & (table.k <= table.n / 10)]
    yield Claim(
        "With gamma >= 1 / k and k <= n / 10, overfitting is benign (the worst median test error).",
        enough.groupby(["k", "gamma"]).error.median().max(),
        "<",
        _HARMFUL,
    )
    yield Claim(
        "The error falls as exp(-C d / k) (the distance from -1 of the log-log slope of its "
        "exponent against k).",
        abs(log_log_slope(_exponents(table), "k", "exponent") + 1),
        "<",
        0.5,
    )
    yield Claim(
        "With 40% of the labels flipped, no signal is enough (the least median test error).",
        table[table.k == 40].groupby("gamma").error.median().min(),
        ">=",
        _HARMFUL,
    )


def _draw_flips(table: DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    for index, (k, runs) in enumerate(table.groupby("k")):
        median_and_range(left, runs, "gamma", "error", color=series_colour(index), label=f"k = {k}")
    left.axhline(_HARMFUL, color=GREY, linestyle=":")
    left.set(xscale="log", xlabel="gamma", ylabel="clean test error")
    left.legend(loc="center left", bbox_to_anchor=(1, 0.5))

    runs = _exponents(table)
    median_and_range(right, runs, "k", "exponent", color=INK, label=f"gamma = {_STRONGEST}")
    medians = runs.groupby("k").exponent.median()
    flips = medians.index.to_numpy()
    right.loglog(flips, medians.iloc[0] * flips[0] / flips, "--", color=GREY, label="slope -1")
    log_ticks(right, flips, "flipped labels, k")
    right.minorticks_off()
    right.set_yticks([1, 2, 4, 8], ["1", "2", "4", "8"])
    right.set_ylabel("-log(clean test error)")
    right.legend()


# Steps: how many reach zero hinge loss, as n grows with d, k and 1 / gamma in proportion.


def _measure_steps(lab: Lab) -> DataFrame:
    sizes, seeds = ([20, 50, 100], 3) if lab.quick else ([20, 50, 100, 200], 5)
    runs = grid(n=sizes, learning_rate=[1.0, "auto"], seed=range(seeds))
    scaled = [run | {"d": 3 * run["n"], "k": run["n"] // 10, "gamma": 5 / run["n"]} for run in runs]
    return lab.run(trial, scaled)


def _by_step(table: DataFrame) -> tuple[DataFrame, DataFrame]:
    """The runs at the paper's step, and the others. One that never fitted has no count."""
    table = table.assign(steps=table.steps.where(table.fitted))
    return table[table.learning_rate != "auto"], table[table.learning_rate == "auto"]


def _judge_steps(table: DataFrame) -> Iterator[Claim]:
    paper, _ = _by_step(table)
    yield Claim(
        "The loss reaches zero within |w*|^2 / (step s^2 m) steps (the largest share used).",
        (paper.steps / paper.step_bound).max(skipna=False),
        "<=",
        1,
    )
    yield Claim(
        "The steps grow no faster than that bound's n^2 (their log-log slope).",
        log_log_slope(paper, "n", "steps"),
        "<=",
        2,
    )


def _draw_steps(table: DataFrame, figure: Figure) -> None:
    ax, (paper, adapted) = figure.subplots(), _by_step(table)
    median_and_range(ax, paper, "n", "step_bound", color=GREY, label="bound, with constant 1")
    median_and_range(ax, paper, "n", "steps", color=BLUE, label="the paper's step")
    median_and_range(ax, adapted, "n", "steps", color=VERMILLION, label='learning_rate="auto"')
    log_ticks(ax, table.n, "rows, n")
    ax.set(yscale="log", ylabel="steps to zero hinge loss")
    ax.minorticks_off()
    ax.legend()


# Width: the margin ratio and the test error against the number of neurons, 2 m.


def _measure_width(lab: Lab) -> DataFrame:
    widths, seeds = ([2, 8, 32], 3) if lab.quick else ([2, 8, 32, 128, 512], 5)
    table = lab.run(trial, grid(width=widths, seed=range(seeds)))
    return table.assign(ratio_bound=1 / (_SLOPE * np.sqrt(table.width / 2)))


def _judge_width(table: DataFrame) -> Iterator[Claim]:
    yield Claim(
        "The margin ratio is at most 1 / (s sqrt(m)) (its largest share of that).",
        (table.ratio / table.ratio_bound).max(skipna=False),
        "<=",
        1,
    )
    yield Claim(
        "The ratio falls as 1 / sqrt(m) (the distance of its log-log slope from -1/2).",
        abs(log_log_slope(table, "width", "ratio") + 0.5),
        "<",
        0.1,
    )
    errors = table.groupby("width").error.median()
    yield Claim(
        "The test error hardly depends on the width (the range of its medians).",
        errors.max() - errors.min(),
        "<",
        0.02,
    )


def _draw_width(table: DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    median_and_range(left, table, "width", "ratio", color=BLUE, label="network")
    bound = {"color": GREY, "marker": "", "linestyle": "--", "label": "1 / (s sqrt(m))"}
    median_and_range(left, table, "width", "ratio_bound", **bound)
    left.set(yscale="log", ylabel="margin ratio, |W| / |w*|")
    median_and_range(right, table, "width", "error", color=BLUE, label="network")
    linear = {"color": VERMILLION, "label": "linear max-margin"}
    median_and_range(right, table, "width", "linear_error", **linear)
    right.set(ylabel="clean test error", ylim=(0, None))
    for ax in (left, right):
        log_ticks(ax, table.width, "neurons, 2 m")
        ax.legend()


# Noise: both regimes under noise that is not Gaussian, which the theory does not cover.

_NOISES = ["gaussian", "rademacher", "uniform", "laplace", "student"]
_STRONG, _WEAK = 0.05, 0.001


def _measure_noise(lab: Lab) -> DataFrame:
    noises, seeds = (_NOISES[::2], 3) if lab.quick else (_NOISES, 8)
    # The longest row sets the paper's step, and under heavy tails that makes it crawl.
    runs = grid(noise=noises, gamma=[_STRONG, _WEAK], learning_rate="auto", seed=range(seeds))
    return lab.run(trial, runs)


def _judge_noise(table: DataFrame) -> Iterator[Claim]:
    errors = table[table.gamma == _STRONG].groupby("noise").error.median()
    yield Claim(
        "Other noise leaves the benign error as it is (the farthest median from the Gaussian one).",
        (errors - errors["gaussian"]).abs().max(),
        "<",
        0.03,
    )
    yield Claim(
        "Under every noise, a weak signal is harmful (the least test error).",
        table[table.gamma == _WEAK].error.min(),
        ">=",
        _HARMFUL,
    )


def _draw_noise(table: DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    for gamma, colour, marker in (_WEAK, VERMILLION, "s"), (_STRONG, BLUE, "o"):
        runs = table[table.gamma == gamma]
        ax.plot(runs.noise, runs.error, marker, color=colour, alpha=0.5, label=f"gamma = {gamma}")
    ax.axhline(_HARMFUL, color=GREY, linestyle=":", label="1/8")
    ax.set(ylabel="clean test error of each seed", ylim=(0, None))
    ax.legend(loc="center")


# Losses: both regimes under the logistic loss and with several classes, which the theory lacks.

_CLEAR = 0.1  # With d = 4 n, as in the benign corner of the regimes.


def _measure_losses(lab: Lab) -> DataFrame:
    classes, seeds = ([2, 3], 2) if lab.quick else ([2, 3, 5], 8)
    cases = grid(loss=["hinge", "log_loss"], classes=classes, gamma=[_CLEAR, _WEAK])
    return lab.run(trial, grid(cases, d=400, learning_rate="auto", seed=range(seeds)))


def _judge_losses(table: DataFrame) -> Iterator[Claim]:
    errors = table.error.where(table.fitted)
    for words, own in (
        ("the logistic loss", (table.loss == "log_loss") & (table.classes == 2)),
        ("several classes and either loss", table.classes > 2),
    ):
        clear = errors[own & (table.gamma == _CLEAR)].groupby([table.loss, table.classes])
        yield Claim(
            f"With {words}, fitting every label is benign under a strong signal (the worst median "
            "test error).",
            clear.agg(lambda each: each.median(skipna=False)).max(skipna=False),
            "<",
            0.05,
        )
        yield Claim(
            f"With {words}, it is harmful under a weak one (the least test error).",
            errors[own & (table.gamma == _WEAK)].min(skipna=False),
            ">=",
            _HARMFUL,
        )


def _draw_losses(table: DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    for (gamma, loss), runs in table.groupby(["gamma", "loss"]):
        style = {
            "color": BLUE if gamma == _CLEAR else VERMILLION,
            "label": f"{loss}, gamma = {gamma}",
        }
        median_and_range(ax, runs, "classes", "error", ls="-" if loss == "hinge" else "--", **style)
    ax.set(xlabel="classes", xticks=table.classes.unique(), ylabel="clean test error", ylim=(0, 1))
    ax.legend(ncols=2, loc="upper left")


EXPERIMENTS = (
    Experiment("stopping", _measure_stopping, _judge_stopping, _draw_stopping, inches=(6.0, 3.4)),
    Experiment("regimes", _measure_regimes, _judge_regimes, _draw_regimes),
    Experiment("flips", _measure_flips, _judge_flips, _draw_flips),
    Experiment("steps", _measure_steps, _judge_steps, _draw_steps, inches=(6.0, 3.4)),
    Experiment("width", _measure_width, _judge_width, _draw_width, inches=(8.0, 3.2)),
    Experiment("noise", _measure_noise, _judge_noise, _draw_noise, inches=(6.0, 3.2)),
    Experiment("losses", _measure_losses, _judge_losses, _draw_losses, inches=(6.0, 3.4)),
)
