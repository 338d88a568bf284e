"""The single-index model beside baselines, from other starts, and on other links."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pandas import DataFrame
from scipy.linalg import eigh
from sklearn.metrics.pairwise import rbf_kernel

from surefit.datasets import make_spiked
from surefit.estimators.gradient.single_index import SingleIndexRegressor
from surefit.experiments.baselines import DenseModel, Recipe, Task, train
from surefit.experiments.drawing import log_ticks, median_and_range, shared_legend
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, Row, grid
from surefit.experiments.spiked.recovery import COLOURS, FOUND, fitted_overlap
from surefit.plot.canvas import BLUE, GREY, PLUM, VERMILLION

# Rivals: test error against the rows, beside kernel ridge and an ordinary two-layer network.

_FEATURES, _VALIDATION_ROWS, _TEST_ROWS, _BATCH_ROWS = 32, 2000, 4000, 64
_KERNEL, _NETWORK = "kernel ridge", "two layers"
_MODELS = {name: COLOURS[name] for name in ("auto", "normalized", "preconditioned")}
_MODELS |= {_KERNEL: VERMILLION, _NETWORK: GREY}

# Each setting that a model candidates, with its predictions for the unseen rows.
Candidates = Iterator[tuple[str, NDArray]]


def _single_index(X: NDArray, y: NDArray, unseen: NDArray, method: str, seed: int) -> Candidates:
    for rate in [2.0] if method == "auto" else [0.5, 2.0, 4.0]:
        model = SingleIndexRegressor(method=method, learning_rate=rate, random_state=seed)
        yield "defaults" if method == "auto" else f"rate {rate}", model.fit(X, y).predict(unseen)


def _kernel_ridge(X: NDArray, y: NDArray, unseen: NDArray) -> Candidates:
    for gamma in 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0:
        scaled = gamma / X.var(axis=0).sum()
        values, vectors = eigh(rbf_kernel(X, gamma=scaled), driver="evd")
        across, moments = rbf_kernel(unseen, X, gamma=scaled), (y - y.mean()) @ vectors
        for ridge in np.logspace(-14, 2, 17):
            weights = vectors @ (moments / (np.maximum(values, 0) + ridge))
            yield f"gamma {gamma}, ridge {ridge:.0e}", y.mean() + across @ weights


def _two_layers(X: NDArray, y: NDArray, unseen: NDArray, updates: int, seed: int) -> Candidates:
    epochs = updates * _BATCH_ROWS // len(X)
    for rate, decay in product([0.01, 0.05, 0.25], [1e-5, 1e-4, 1e-3, 1e-2]):
        model = DenseModel(Task.of(X, y, alpha=decay), [64])
        recipe = Recipe("adam", rate, epochs, _BATCH_ROWS, warmup=0.05)
        run = train(model, recipe, seed=seed, snapshots={epochs // 16, epochs // 4})
        for each in (*run.snapshots, run):
            setting = f"rate {rate}, decay {decay}, {each.epochs} epochs"
            yield setting, each.network.predict(unseen)[:, 0]


def _errors(model: str, spike: int, rows: int, updates: int, seed: int) -> list[Row]:
    held = _VALIDATION_ROWS + _TEST_ROWS
    X, y, _ = make_spiked(held + rows, n_features=_FEATURES, spike=spike, random_state=seed)
    given, targets = (X[held:], y[held:], X[:held]), y[:held]
    if model == _KERNEL:
        candidates = _kernel_ridge(*given)
    elif model == _NETWORK:
        candidates = _two_layers(*given, updates, seed)
    else:
        candidates = _single_index(*given, model, seed)
    parts = {"validation": slice(_VALIDATION_ROWS), "error": slice(_VALIDATION_ROWS, None)}
    return [
        {"setting": setting}
        | {name: np.mean((p - targets)[at] ** 2) / targets[at].var() for name, at in parts.items()}
        for setting, p in candidates
    ]


def _measure_rivals(lab: Lab) -> DataFrame:
    rows, updates, seeds = ([200, 400], 200, 2) if lab.quick else ([400, 800, 1600], 3000, 5)
    settings = grid(
        model=_MODELS, spike=[0, _FEATURES], rows=rows, updates=updates, seed=range(seeds)
    )
    return lab.run(_errors, settings)


def _tuned(table: DataFrame) -> DataFrame:
    return table.sort_values("validation").drop_duplicates(["model", "spike", "rows", "seed"])


def _judge_rivals(table: DataFrame) -> Iterator[Claim]:
    tuned = _tuned(table)
    error = tuned[tuned.rows == tuned.rows.max()].groupby(["spike", "model"]).error.median()
    ours = error[_FEATURES, "preconditioned"]
    for words, other in (
        ("the same descent without a spike", error[0, "preconditioned"]),
        ("tuned kernel ridge", error[_FEATURES, _KERNEL]),
        ("a tuned two-layer network", error[_FEATURES, _NETWORK]),
    ):
        yield Claim(
            f"With an aligned spike, preconditioned descent beats {words} (the ratio of median "
            "test errors, at the most rows).",
            ours / other,
            "<",
            1,
        )
    for spike, words in (0, "Without a spike"), (_FEATURES, "With one"):
        yield Claim(
            f"{words}, our untuned default beats both tuned baselines (the same ratio, to the "
            "better of them).",
            error[spike, "auto"] / min(error[spike, _KERNEL], error[spike, _NETWORK]),
            "<",
            1,
        )


def _draw_rivals(table: DataFrame, figure: Figure) -> None:
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (spike, runs) in zip(axes, _tuned(table).groupby("spike"), strict=True):
        for model, colour in _MODELS.items():
            line = runs[runs.model == model]
            median_and_range(ax, line, "rows", "error", color=colour, label=model)
        ax.set(yscale="log", title=f"An aligned spike of size {spike}" if spike else "No spike")
        log_ticks(ax, runs.rows, "rows")
    axes[0].set_ylabel("test error / variance of y")
    shared_legend(figure, ax)


# Principal: the baseline of starting at the top principal component.

_STARTS = {
    "component": ("the top component itself", GREY),
    "pca": ("descent from it", BLUE),
    "random": ("descent from a random start", PLUM),
}
_PARTLY = 0.3


def _starts(alignment: float, rows: int, seed: int) -> Row:
    X, _, truth = make_spiked(rows, alignment=alignment, random_state=seed)
    top = np.linalg.eigh(np.cov(X.T))[1][:, -1]
    return {"component": truth.overlap(top)} | {
        init: fitted_overlap(rows, seed, "preconditioned", init, alignment=alignment)
        for init in ("pca", "random")
    }


def _measure_principal(lab: Lab) -> DataFrame:
    alignments = [0.0, _PARTLY, 1.0] if lab.quick else [0.0, 0.1, 0.2, _PARTLY, 0.5, 0.7, 1.0]
    seeds = range(3 if lab.quick else 16)
    return lab.run(_starts, grid(alignment=alignments, rows=4096, seed=seeds))


def _judge_principal(table: DataFrame) -> Iterator[Claim]:
    share = (table[list(_STARTS)] > FOUND).groupby(table.alignment).mean()
    yield Claim(
        f"At an alignment of {_PARTLY}, descent from the component finds what the component misses "
        "(the difference of the shares).",
        share.pca[_PARTLY] - share.component[_PARTLY],
        ">=",
        0.5,
    )
    yield Claim(
        "A spike at right angles to the target makes the component no better than a random start "
        "(the difference of the shares).",
        share.pca[0.0] - share["random"][0.0],
        "<=",
        0.2,
    )


def _draw_principal(table: DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    for column, (label, colour) in _STARTS.items():
        median_and_range(left, table, "alignment", column, color=colour)
        share = (table[column] > FOUND).groupby(table.alignment).mean()
        right.plot(share, "o-", color=colour, ms=4, label=label)
    left.set(xlabel="alignment of the spike with the target", ylabel="whitened overlap")
    right.set(xlabel=left.get_xlabel(), ylabel="share of runs that found the target")
    figure.legend(loc="outside upper center", ncols=3)


# Links: whether the defaults find any link on raw columns. The paper does not ask this.

_HERMITES = ("hermite1", "hermite2", "-hermite2", "hermite3", "hermite4", "-hermite4")
_LINK_FUNCTIONS: dict[str, Any] = {name: name for name in _HERMITES} | {
    "sin(3z)": lambda z: np.sin(3 * z),
    "cos(3z)": lambda z: np.cos(3 * z),
}
_METHODS = ("auto", "preconditioned")


def _overlaps(link: str, features: int, rows: int, seed: int) -> Row:
    X, y, truth = make_spiked(
        rows, n_features=features, spike=0, link=_LINK_FUNCTIONS[link], noise=0.1, random_state=seed
    )
    rng = np.random.default_rng(seed)
    mixing = rng.standard_normal((features, features)) * np.logspace(-3, 3, features)
    X = X @ mixing + rng.uniform(-1000, 1000, features)
    fits = {name: SingleIndexRegressor(method=name, random_state=seed) for name in _METHODS}
    return {name: truth.overlap(mixing @ fit.fit(X, y).direction_) for name, fit in fits.items()}


def _measure_links(lab: Lab) -> DataFrame:
    features, rows, seeds = (10, 2000, 2) if lab.quick else (32, 4096, 10)
    return lab.run(
        _overlaps, grid(link=_LINK_FUNCTIONS, features=features, rows=rows, seed=range(seeds))
    )


def _judge_links(table: DataFrame) -> Iterator[Claim]:
    yield Claim(
        "Our default finds the direction for each of eight links, on mixed, scaled and shifted "
        "columns (the share of runs, for the worst link).",
        (table.auto > FOUND).groupby(table.link).mean().min(),
        ">=",
        0.9,
    )


def _draw_links(table: DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    places = table.link.map(list(_LINK_FUNCTIONS).index) + 0.3 * table.seed / (table.seed.max() + 1)
    for shift, method in zip((-0.33, 0.03), _METHODS, strict=True):
        colour = COLOURS["normalized" if shift > 0 else method]
        ax.plot(places + shift, table[method], "o", color=colour, ms=3, label=method)
    ax.set_xticks(range(len(_LINK_FUNCTIONS)), list(_LINK_FUNCTIONS))
    ax.set(xlabel="link", ylabel="whitened overlap with the target")
    figure.legend(loc="outside upper center", ncols=2)


# Directions: several at once, with and without a spike along each. The paper has only one.

_DIRECTION_FEATURES = 64


def _several(directions: int, spike: int, rows: int, seed: int) -> list[Row]:
    model = {"n_features": _DIRECTION_FEATURES, "n_directions": directions, "spike": spike}
    X, y, truth = make_spiked(rows, link="hermite2", noise=0.3, random_state=seed, **model)
    fits = (SingleIndexRegressor(method=name, n_directions=directions) for name in _METHODS)
    fits = (fit.set_params(random_state=seed).fit(X, y) for fit in fits)
    return [{"method": fit.method, "overlap": truth.overlap(fit.direction_)} for fit in fits]


def _measure_directions(lab: Lab) -> DataFrame:
    counts, rows, seeds = [2, 3], [100, 200, 400, 800, 1600, 3200], 5
    if lab.quick:
        counts, rows, seeds = [2], [200, 1600], 2
    spikes = [0, _DIRECTION_FEATURES]
    return lab.run(_several, grid(directions=counts, spike=spikes, rows=rows, seed=range(seeds)))


def _judge_directions(table: DataFrame) -> Iterator[Claim]:
    for method, runs in table.groupby("method"):
        overlaps = runs.groupby(["spike", "directions", "rows"]).overlap.median()
        yield Claim(
            f'With the most rows and a spike along each, method="{method}" finds all of several '
            "directions (the least median overlap).",
            overlaps[_DIRECTION_FEATURES, :, runs.rows.max()].min(),
            ">",
            FOUND,
        )
        lead = overlaps[_DIRECTION_FEATURES] - overlaps[0]
        yield Claim(
            f'On few rows, the spikes help method="{method}" (its largest gain in median overlap, '
            "for the number of directions that gains least).",
            lead.groupby("directions").max().min(),
            ">=",
            0.2,
        )


def _draw_directions(table: DataFrame, figure: Figure) -> None:
    axes = figure.subplots(1, table.directions.nunique(), sharey=True, squeeze=False)[0]
    for ax, (count, runs) in zip(axes, table.groupby("directions"), strict=True):
        for (method, spike), line in runs.groupby(["method", "spike"]):
            style = {"color": COLOURS[method], "linestyle": "-" if spike else "--"}
            label = f"{method}, {'with' if spike else 'no'} spikes"
            median_and_range(ax, line, "rows", "overlap", label=label, **style)
        ax.set_title(f"{count} directions in {_DIRECTION_FEATURES} columns")
        log_ticks(ax, runs.rows, "rows")
    axes[0].set_ylabel("overlap with the worst direction")
    shared_legend(figure, ax)


EXPERIMENTS = (
    Experiment("rivals", _measure_rivals, _judge_rivals, _draw_rivals),
    Experiment("principal", _measure_principal, _judge_principal, _draw_principal),
    Experiment("links", _measure_links, _judge_links, _draw_links, inches=(9.0, 3.2)),
    Experiment("directions", _measure_directions, _judge_directions, _draw_directions),
)
