"""How many random gates separate the alternating circle, with fixed and with refitted weights."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.datasets import make_alternating_circle
from surefit.experiments.cache import Row
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.trends import log_log_slope
from surefit.ntk import margin, width_needed
from surefit.plot.canvas import BLUE, GREY, VERMILLION

_LINES = {
    "bound": ("Hoeffding's bound", GREY),
    "fixed": ("the infinite-width weights", VERMILLION),
    "refitted": ("weights refitted to the gates", BLUE),
}


def _widths(rows: int, draws: int, seed: int) -> Row:
    X, y = make_alternating_circle(rows)
    found = width_needed(X, y, n_draws=draws, max_time=None, random_state=seed)
    widths = {"bound": found.margin_bound, "fixed": found.fixed, "refitted": found.refitted}
    return {"margin": margin(X, y).lower} | {name: m or np.nan for name, m in widths.items()}


def measure(lab: Lab) -> pd.DataFrame:
    rows, draws, seeds = ([8, 16, 32], 20, 3) if lab.quick else ([8, 16, 32, 64], 50, 5)
    return lab.run(_widths, grid(rows=rows, draws=[draws], seed=range(seeds)))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    yield Claim(
        "Hoeffding's width, of order log(rows) / margin^2, is enough (the largest share of it that "
        "the infinite-width weights needed).",
        (table.fixed / table.bound).max(skipna=False),
        "<=",
        1,
    )
    yield Claim(
        "Those weights do need a width of order 1 / margin^2 (the log-log slope).",
        log_log_slope(table, "margin", "fixed"),
        "<=",
        -1.8,
    )
    yield Claim(
        "With refitted weights the width grows much more slowly (the log-log slope).",
        log_log_slope(table, "margin", "refitted"),
        ">=",
        -1.5,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    for column, (label, colour) in _LINES.items():
        slope = log_log_slope(table, "margin", column)
        median_and_range(
            ax, table, "margin", column, color=colour, label=f"{label}: slope {slope:.2f}"
        )
    ax.set(xscale="log", yscale="log", ylabel="gates that separate in half the draws")
    margins = table.groupby("rows").margin.first()
    ax.set_xticks(margins, [f"{gamma:.2g}\n({rows} rows)" for rows, gamma in margins.items()])
    ax.set_xticks([], minor=True)
    ax.set_xlabel("infinite-width margin of the alternating circle")
    ax.legend(frameon=False, fontsize="small")


EXPERIMENT = Experiment("width-margin", measure, judge, draw, inches=(6.5, 3.8))
