"""The margin ratio and the test error against the number of neurons, 2 m."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.benign.trial import SLOPE, trial
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.trends import log_log_slope
from surefit.plot.canvas import BLUE, GREY, VERMILLION


def measure(lab: Lab) -> pd.DataFrame:
    widths, seeds = ([2, 8, 32], 3) if lab.quick else ([2, 8, 32, 128, 512], 5)
    table = lab.run(trial, grid(width=widths, seed=range(seeds)))
    return table.assign(ratio_bound=1 / (SLOPE * np.sqrt(table.width / 2)))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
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


def draw(table: pd.DataFrame, figure: Figure) -> None:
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
        ax.set(xscale="log", xlabel="neurons, 2 m")
        ax.set_xticks(table.width.unique(), map(str, table.width.unique()))
        ax.set_xticks([], minor=True)
        ax.legend(fontsize="small", frameon=False)


EXPERIMENT = Experiment("width", measure, judge, draw, inches=(8.0, 3.2))
