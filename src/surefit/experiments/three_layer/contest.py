"""The layer-wise network beside the tuned baselines: their runs, and how they are compared."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from surefit.experiments.cache import Row
from surefit.experiments.drawing import median_and_range
from surefit.experiments.lab import Lab
from surefit.experiments.three_layer.trials import (
    LAYERWISE,
    NTK,
    RBF,
    TOGETHER,
    TWO_LAYERS,
    layerwise,
)
from surefit.experiments.three_layer.tuning import SEEDS, tuned
from surefit.plot.canvas import BLUE, GREY, INK, PLUM, VERMILLION

TARGETS = {1: "single index", 2: "quadratic", 3: "cubic"}
ERROR = "test error / variance of y"
COLOURS = {LAYERWISE: VERMILLION, RBF: GREY, NTK: PLUM, TWO_LAYERS: BLUE, TOGETHER: INK}

_WIDTHS = {TWO_LAYERS: 256, TOGETHER: 128}
_MOST_NTK_ROWS = 8192
# One step is cheap, and its error varies by an eighth between seeds: too much to compare on three.
_CONTEST_SEEDS = range(16)


def ours(lab: Lab, cases: Sequence[Row], seeds: range = SEEDS) -> pd.DataFrame:
    settings = [case | {"seed": seed} for case in cases for seed in seeds]
    if lab.quick:
        settings = [{"n_random_features": 2048} | each for each in settings]
    return lab.run(layerwise, settings).assign(stage="final")


def contest(lab: Lab, cases: Sequence[Row], **options: str) -> pd.DataFrame:
    """Every method on every case. `options` are the layer-wise network's."""
    entries = []
    for case in cases:
        entries += [case | {"method": RBF}]
        entries += [case | {"method": NTK}] * (case["n"] <= _MOST_NTK_ROWS)
        updates = 160 if lab.quick else max(1000, case["n"] // 4)
        entries += [
            case | {"method": method, "width": width, "updates": updates}
            for method, width in _WIDTHS.items()
        ]
    seeds = SEEDS if lab.quick else _CONTEST_SEEDS
    tables = [ours(lab, [case | options for case in cases], seeds), tuned(lab, entries)]
    return pd.concat(tables, ignore_index=True)


def finals(table: pd.DataFrame, **settings: object) -> pd.DataFrame:
    """The runs with these settings, without those that only served the tuning."""
    for name, value in ({"stage": "final"} | settings).items():
        table = table[table[name] == value]
    return table


def error_ratio(table: pd.DataFrame, other: str) -> float:
    """Layer-wise over `other`, of the median errors, at the most rows that `other` was given."""
    theirs = finals(table, method=other)
    n = theirs.n.max()
    return finals(table, method=LAYERWISE, n=n).error.median() / finals(theirs, n=n).error.median()


def draw_methods(ax: Axes, table: pd.DataFrame, x: str, label: str) -> None:
    for method, colour in COLOURS.items():
        # The two kernels often coincide.
        style = {"linestyle": ":", "marker": "x"} if method == NTK else {}
        runs = finals(table, method=method)
        median_and_range(ax, runs, x, "error", color=colour, label=method, **style)
    log_axes(ax, finals(table)[x], label)


def log_axes(ax: Axes, places: pd.Series, label: str, ylabel: str = ERROR) -> None:
    ax.set(xscale="log", yscale="log", xlabel=label, ylabel=ylabel)
    ticks = sorted(set(places.astype(int)))
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set_xticks([], minor=True)
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
