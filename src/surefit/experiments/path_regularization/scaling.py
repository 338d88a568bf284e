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
from surefit.experiments.lab import Lab
from surefit.experiments.path_regularization.fits import fit_figures
from surefit.plot.canvas import BLUE, VERMILLION

_BASE = {"rows": 500, "features": 4, "m1": 2, "m2": 1}
_SIZES = {
    "rows": (250, 1000, 4000, 16000),
    "features": (2, 4, 8, 16, 32),
    "m1": (1, 2, 4, 8),
    "m2": (1, 4, 16, 64),
}
_QUICK_SIZES = {"rows": (125, 500, 2000), "features": (2, 4, 8), "m1": (1, 2, 3), "m2": (1, 8, 64)}
_PATTERNS = {"grow": ("grown patterns", BLUE, "o"), 16: ("16 sampled patterns", VERMILLION, "s")}


def _timed(
    varied: str, patterns: str | int, rows: int, features: int, m1: int, m2: int, seed: int
) -> Row:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features))
    y = np.abs(X[:, 0]) * np.tanh(X[:, 1]) + 0.1 * rng.standard_normal(rows)
    # m2 divides alpha by its root. Undoing that times the width, and not a weaker penalty.
    model = ParallelReLURegressor(
        0.01 * math.sqrt(m2), widths=(m1, m2), patterns=patterns, random_state=seed
    )
    seconds = []
    # The first fit may load or compile a kernel, so the quicker of two counts.
    for _ in range(2):
        start = time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - start)
    return {"seconds": min(seconds)} | fit_figures(model)


def measure(lab: Lab) -> pd.DataFrame:
    settings = [
        {"varied": varied, "patterns": patterns} | _BASE | {varied: size, "seed": seed}
        for varied, sizes in (_QUICK_SIZES if lab.quick else _SIZES).items()
        for size in sizes
        for patterns in _PATTERNS
        for seed in range(2 if lab.quick else 3)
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
    for ax, varied in zip(figure.subplots(1, 4, sharey=True), _SIZES, strict=True):
        fits = table[table.varied == varied]
        for patterns, (label, colour, marker) in _PATTERNS.items():
            chosen = fits[fits.patterns == patterns]
            median_and_range(
                ax, chosen, varied, "seconds", color=colour, marker=marker, label=label
            )
        ax.set(xscale="log", yscale="log", xlabel=varied)
        sizes = sorted(set(fits[varied]))
        ax.set_xticks(sizes, map(str, sizes))
        ax.set_xticks([], minor=True)
        ax.yaxis.set_major_formatter("{x:g}")
    figure.axes[0].set_ylabel("seconds")
    held = ", ".join(f"{name} = {size}" for name, size in _BASE.items())
    figure.suptitle(f"One size varies, from {held}", size="medium")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False)


EXPERIMENT = Experiment("scaling", measure, judge, draw, inches=(9.0, 3.4))
