"""The time of a fit against rows, features and the two widths."""

import math
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.estimators import ParallelReLURegressor
from surefit.experiments.cache import Row
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.path_regularization.fits import fit_figures
from surefit.plot.canvas import BLUE, INK, VERMILLION

_BASE = {"rows": 500, "features": 4, "m1": 2, "m2": 1}
_SIZES = {
    "rows": (250, 1000, 4000, 16000),
    "features": (2, 4, 8, 16, 32),
    "m1": (1, 2, 4, 8),
    "m2": (1, 4, 16, 64),
}
_QUICK_SIZES = {"rows": (125, 1000), "features": (2, 6), "m1": (1, 3), "m2": (1, 64)}
_QUICK_BASE = _BASE | {"rows": 125, "features": 3}
_PATTERNS = {"grow": ("grown patterns", BLUE, "o"), 16: ("16 sampled patterns", VERMILLION, "s")}
# Each kind keeps one scope, where "auto" would change it with the size.
_SCOPES = {"grow": "neurons", 16: "patterns", "all": "global"}
_LISTED = "rows of 1 feature"


def _timed(
    varied: str, patterns: str | int, rows: int, features: int, m1: int, m2: int, seed: int
) -> Row:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features))
    y = np.abs(X[:, 0]) * np.tanh(X[:, -1]) + 0.1 * rng.standard_normal(rows)
    # m2 divides alpha by its root. With that undone, the time is not that of a weaker penalty.
    alpha, scope = 0.01 * math.sqrt(m2), _SCOPES[patterns]
    model = ParallelReLURegressor(
        alpha, widths=(m1, m2), patterns=patterns, certify=scope, random_state=seed
    )
    seconds = []
    # The first fit may load or compile a kernel, so the quicker of two counts.
    for _ in range(2):
        start = time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - start)
    return {"seconds": min(seconds)} | fit_figures(model)


def measure(lab: Lab) -> pd.DataFrame:
    base, seeds = (_QUICK_BASE, range(2)) if lab.quick else (_BASE, range(3))
    settings = [
        {"varied": varied, "patterns": patterns} | base | {varied: size, "seed": seed}
        for varied, sizes in (_QUICK_SIZES if lab.quick else _SIZES).items()
        for size in sizes
        for patterns in _PATTERNS
        for seed in seeds
    ]
    settings += [
        {"varied": _LISTED, "patterns": "all"} | base | {"features": 1} | each
        for each in grid(rows=(4, 8) if lab.quick else (4, 8, 16, 32), seed=seeds)
    ]
    return lab.run(_timed, settings, timed=True)


def _exponent(table: pd.DataFrame, varied: str) -> float:
    """The steepest of the log-log slopes of the median time, over the kinds of patterns."""
    slopes = []
    for _, fits in table[table.varied == varied].groupby("patterns", sort=False):
        medians = fits.groupby(varied).seconds.median()
        slopes.append(np.polyfit(np.log(medians.index), np.log(medians), 1)[0])
    return max(slopes, key=abs)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    # An interior-point step is linear in the rows, and cubic in the unknowns.
    for varied, limit in ("rows", 1.5), ("features", 3.0), ("m1", 3.0):
        yield Claim(
            f"With grown or sampled patterns, time is a low power of {varied} (the larger "
            "log-log slope).",
            _exponent(table, varied),
            "<=",
            limit,
        )
    yield Claim(
        "The second width m2 costs no time (the size of the larger log-log slope).",
        abs(_exponent(table, "m2")),
        "<=",
        0.2,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    looks, entries = _PATTERNS | {"all": ("all patterns: a global optimum", INK, "^")}, {}
    for ax, varied in zip(figure.subplots(1, 5, sharey=True), [*_SIZES, _LISTED], strict=True):
        fits, column = table[table.varied == varied], "rows" if varied == _LISTED else varied
        for patterns, chosen in fits.groupby("patterns", sort=False):
            label, colour, marker = looks[patterns]
            median_and_range(ax, chosen, column, "seconds", color=colour, marker=marker)
            entries[label] = ax.lines[-1]
        ax.set(xscale="log", yscale="log", xlabel=varied, xmargin=0.15)
        sizes = sorted(set(fits[column]))
        ax.set_xticks(sizes, [f"{size // 1000}k" if size >= 1000 else str(size) for size in sizes])
        ax.set_xticks([], minor=True)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.tick_params(which="minor", labelleft=False)
    figure.axes[0].set_ylabel("seconds")
    held = ", ".join(f"{name} = {table[name].mode()[0]}" for name in _BASE)
    figure.suptitle(f"One size varies, from {held}", size="medium")
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=3, frameon=False)


EXPERIMENT = Experiment("scaling", measure, judge, draw, inches=(9.0, 3.4))
