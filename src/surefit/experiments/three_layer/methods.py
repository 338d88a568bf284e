"""The layer-wise network and its baselines: one run of each, their tuning, and their comparison.

All are scored on the same unseen rows, by their error's share of the variance.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from numpy.typing import NDArray
from pandas import DataFrame
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from surefit.datasets import make_hierarchical
from surefit.estimators.gradient.layerwise import LayerwiseRegressor
from surefit.experiments.baselines import DenseModel, Recipe, Task, train
from surefit.experiments.drawing import log_ticks, median_and_range
from surefit.experiments.lab import Lab, Row, grid
from surefit.plot.canvas import BLUE, GREY, INK, PLUM, VERMILLION

# On the sphere, a kernel is a function of the cosine and of one shape parameter.
Kernel = Callable[[NDArray, float], NDArray]

_BLOCK_ROWS = 32


def rbf(cosines: NDArray, gamma: float) -> NDArray:
    """`exp(-gamma |x - x'|^2 / d)`."""
    return np.exp(2 * gamma * (cosines - 1))


def three_layer_ntk(cosines: NDArray, bias: float) -> NDArray:
    """Of two infinitely wide ReLU layers, on unit rows with `bias` appended. Its diagonal is 1."""
    tangent = covariance = (cosines + bias**2) / (1 + bias**2)
    for _ in range(2):
        covariance = covariance.clip(-1, 1)
        both_open = 1 - np.arccos(covariance) / np.pi
        covariance = covariance * both_open + np.sqrt(1 - covariance**2) / np.pi
        tangent = covariance + tangent * both_open
    return tangent / 3


def kernel_ridge(
    kernel: Kernel, X: NDArray, y: NDArray, unseen: NDArray, *, shape: float, ridge: float
) -> NDArray:
    """Predictions for `unseen`. `ridge` is added to the diagonal; NaN if float32 needs more."""
    X, unseen = ((rows / X.shape[1] ** 0.5).astype(np.float32) for rows in (X, unseen))
    K = np.zeros((len(X), len(X)), np.float32)
    for start in range(0, len(X), _BLOCK_ROWS):
        end = start + _BLOCK_ROWS
        K[start:end, :end] = kernel(X[start:end] @ X[:end].T, shape)
    np.fill_diagonal(K, 1 + ridge)
    try:
        # The transpose is in LAPACK's order, so the one triangle is factored where it lies.
        factor = cho_factor(K.T, overwrite_a=True, check_finite=False)
    except LinAlgError:
        return np.full(len(unseen), np.nan)
    weights = cho_solve(factor, (y - y.mean()).astype(np.float32), check_finite=False)
    blocks = np.array_split(unseen, -(-len(unseen) // _BLOCK_ROWS))
    return y.mean() + np.concatenate([kernel(block @ X.T, shape) @ weights for block in blocks])


LAYERWISE, RBF, NTK = "layer-wise", "kernel ridge (RBF)", "three-layer NTK"
TWO_LAYERS, TOGETHER = "two layers", "three, trained together"

_VALIDATION_ROWS, _TEST_ROWS, _DRAWN_ROWS = 1000, 2000, 600
_HELD_ROWS = _VALIDATION_ROWS + _TEST_ROWS
_BATCH_ROWS = 128


class _Split(NamedTuple):
    """The unseen rows are the validation rows and then the test rows."""

    X: NDArray
    y: NDArray
    unseen: NDArray
    targets: NDArray
    feature: NDArray

    def errors(self, predictions: NDArray) -> Row:
        squares = (predictions - self.targets) ** 2
        validation, test = slice(_VALIDATION_ROWS), slice(_VALIDATION_ROWS, None)
        return {
            "validation_error": squares[validation].mean() / self.targets[validation].var(),
            "error": squares[test].mean() / self.targets[test].var(),
        }


def _data(degree: int, d: int, n: int, link: str, seed: int) -> _Split:
    """Beside `make_hierarchical`'s links: one of two features, and one of neighbouring pixels."""
    options: dict[str, Any] = {"n_features": d, "degree": degree, "random_state": seed}
    if link == "two features":
        X, _, z = make_hierarchical(_HELD_ROWS + n, **options)
        other = (X[:, 0] * X[:, 1] - X[:, 2] * X[:, 3]) / np.sqrt(2)
        y = np.tanh(2 * z) * (1.5 + np.tanh(2 * other)) + np.tanh(other)
    elif link == "images":
        X, side = make_hierarchical(_HELD_ROWS + n, **options)[0], math.isqrt(d)
        images = X.reshape(-1, side, side)
        z = np.sum(images[:, 1:] * images[:, :-1], axis=(1, 2)) / np.sqrt(d - side)
        y = np.tanh(3 * z)
    else:
        X, y, z = make_hierarchical(_HELD_ROWS + n, link=link, **options)
    y -= y[_HELD_ROWS:].mean()
    return _Split(X[_HELD_ROWS:], y[_HELD_ROWS:], X[:_HELD_ROWS], y[:_HELD_ROWS], z[:_HELD_ROWS])


def layerwise(
    degree: int, d: int, n: int, seed: int, link: str = "tanh", drawn: bool = False, **options: Any
) -> Row:
    """The paper's one step, unless told otherwise. It never sees the validation rows."""
    data = _data(degree, d, n, link, seed)
    model = LayerwiseRegressor(n_steps=1, random_state=seed).set_params(**options)
    model.fit(data.X, data.y)
    learned = model.network_.feature(data.unseen)
    row = data.errors(model.network_.link(learned)) | {
        "method": LAYERWISE,
        "correlation": np.corrcoef(learned.reshape(_HELD_ROWS, -1)[:, 0], data.feature)[0, 1],
        "chosen": model.activation_,
    }
    if drawn:
        row["_features"] = np.stack([data.feature, learned])[:, :_DRAWN_ROWS].round(3)
    return row


def baseline(
    method: str, degree: int, d: int, n: int, seed: int, link: str = "tanh", **options: Any
) -> Row:
    data = _data(degree, d, n, link, seed)
    if method in (RBF, NTK):
        kernel = rbf if method == RBF else three_layer_ntk
        return data.errors(kernel_ridge(kernel, data.X, data.y, data.unseen, **options))
    return _network(data, 1 if method == TWO_LAYERS else 2, seed, **options)


def _network(
    data: _Split, depth: int, seed: int, *, width: int, rate: float, decay: float, updates: int
) -> Row:
    """Adam on a cosine schedule, stopped early if the validation rows favour that."""
    epochs = max(updates * _BATCH_ROWS // len(data.X), 4)
    model = DenseModel(Task.of(data.X, data.y, alpha=decay / len(data.X)), [width] * depth)
    recipe = Recipe("adam", rate, epochs, _BATCH_ROWS, warmup=0.05)
    run = train(model, recipe, seed=seed, snapshots={epochs // 8, epochs // 2})
    rows = [data.errors(each.network.predict(data.unseen)[:, 0]) for each in (*run.snapshots, run)]
    return min(rows, key=lambda row: row["validation_error"])


SEEDS = range(3)

_RIDGES = (1e-4, 1e-3, 0.01, 0.05, 0.25, 1.0, 5.0)
_KERNEL_CHOICES = {
    RBF: {"ridge": _RIDGES, "shape": (0.06, 0.15, 0.35, 0.8, 1.6, 3.2)},
    NTK: {"ridge": _RIDGES, "shape": (0.0, 0.3, 1.0, 3.0)},
}
_NETWORK_CHOICES = {
    "decay": (0.002, 0.015, 0.1, 0.5, 1.5, 4.0, 12.0),
    "rate": (0.001, 0.003, 0.01, 0.03, 0.1),
}
# A kernel's cost is cubic in the rows, so it is tuned on no more than these.
_MOST_KERNEL_ROWS = 4096


def tuned(lab: Lab, cases: Sequence[Row]) -> DataFrame:
    """Each case names a method. Its best settings on the first seed are run on all the seeds."""
    tables, winners = [], dict[str, Row]()
    for case in cases:
        method, pilot = case["method"], case | {"seed": 0}
        choices = _KERNEL_CHOICES.get(method, _NETWORK_CHOICES)
        if method in _KERNEL_CHOICES:
            pilot["n"] = min(case["n"], _MOST_KERNEL_ROWS)
        # The case before is alike, so its winner is a good start.
        middle = {name: values[len(values) // 2] for name, values in choices.items()}
        winners[method], tried = _local_search(lab, pilot, choices, winners.get(method, middle))
        final = lab.run(baseline, grid([case | winners[method]], seed=SEEDS))
        tables += [tried.assign(stage="tuning"), final.assign(stage="final")]
    return pd.concat(tables, ignore_index=True)


def _local_search(
    lab: Lab, pilot: Row, choices: dict[str, tuple[float, ...]], best: Row
) -> tuple[Row, DataFrame]:
    """Move to the best neighbour until none gains 1%, or once if quick. Returns the runs too.

    A grid that reached as far would cost five times as much.
    """
    seen = [best]
    while True:
        for name, values in choices.items():
            place = values.index(best[name])
            near = [best | {name: value} for value in values[max(place - 1, 0) : place + 2]]
            seen += [each for each in near if each not in seen]
        tried = lab.run(baseline, grid([pilot], seen))
        errors = tried.validation_error
        settled = errors.min() >= 0.99 * errors[seen.index(best)]
        best = seen[errors.idxmin()]
        if settled or lab.quick:
            return best, tried


TARGETS = {1: "single index", 2: "quadratic", 3: "cubic"}
ERROR = "test error / variance of y"
COLOURS = {LAYERWISE: VERMILLION, RBF: GREY, NTK: PLUM, TWO_LAYERS: BLUE, TOGETHER: INK}

_WIDTHS = {TWO_LAYERS: 256, TOGETHER: 128}
_MOST_NTK_ROWS = 8192
# One step is cheap, and its error varies by an eighth between seeds: too much to compare on three.
_COMPARISON_SEEDS = range(16)


def run_layerwise(lab: Lab, cases: Sequence[Row], seeds: range = SEEDS) -> DataFrame:
    defaults = {"n_random_features": 2048} if lab.quick else {}
    return lab.run(layerwise, grid([defaults], cases, seed=seeds)).assign(stage="final")


def run_all_methods(lab: Lab, cases: Sequence[Row], **options: str) -> DataFrame:
    """Every method on every case. `options` are the layer-wise network's."""
    entries = []
    for case in cases:
        entries += [case | {"method": RBF}]
        entries += [case | {"method": NTK}] * (case["n"] <= _MOST_NTK_ROWS)
        updates = 160 if lab.quick else max(1000, case["n"] // 4)
        for method, width in _WIDTHS.items():
            entries += grid([case], method=method, width=width, updates=updates)
    seeds = SEEDS if lab.quick else _COMPARISON_SEEDS
    tables = [run_layerwise(lab, grid(cases, **options), seeds), tuned(lab, entries)]
    return pd.concat(tables, ignore_index=True)


def finals(table: DataFrame, **settings: object) -> DataFrame:
    """The runs with these settings, without those that only served the tuning."""
    for name, value in ({"stage": "final"} | settings).items():
        table = table[table[name] == value]
    return table


def error_ratio(table: DataFrame, other: str) -> float:
    """Layer-wise over `other`, of the median errors, at the most rows that `other` was given."""
    theirs = finals(table, method=other)
    n = theirs.n.max()
    return finals(table, method=LAYERWISE, n=n).error.median() / finals(theirs, n=n).error.median()


def draw_methods(ax: Axes, table: DataFrame, x: str, label: str) -> None:
    for method, colour in COLOURS.items():
        # The two kernels often coincide.
        style = {"linestyle": ":", "marker": "x"} if method == NTK else {}
        runs = finals(table, method=method)
        median_and_range(ax, runs, x, "error", color=colour, label=method, **style)
    log_axes(ax, finals(table)[x], label)


def log_axes(ax: Axes, places: pd.Series, label: str, ylabel: str = ERROR) -> None:
    ax.set(yscale="log", ylabel=ylabel)
    log_ticks(ax, places.astype(int), label, "{:,}")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
