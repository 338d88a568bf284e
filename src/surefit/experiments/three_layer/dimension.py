"""Error against the dimension: with the rows fixed, and with as many as the theory asks for."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.drawing import median_and_range, shared_legend
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.three_layer.contest import (
    TARGETS,
    contest,
    draw_methods,
    finals,
    log_axes,
    ours,
)
from surefit.experiments.trends import log_log_slope
from surefit.plot.canvas import VERMILLION

_RULES = {1: "n = d^2", 2: "n = d^4 / 8"}


def measure(lab: Lab) -> pd.DataFrame:
    if lab.quick:
        fixed = grid(degree=[1], d=[16, 32], n=[1024]) + grid(degree=[2], d=[6, 10], n=[1024])
        single, quadratic = [16, 32, 64], [6, 8, 12]
    else:
        fixed = grid(degree=[1], d=[16, 64, 128], n=[1024])
        fixed += grid(degree=[2], d=[8, 16, 24], n=[4096])
        single, quadratic = [16, 32, 64, 128], [8, 12, 16, 24]
    growing = [{"degree": 1, "d": d, "n": d**2} for d in single]
    growing += [{"degree": 2, "d": d, "n": d**4 // 8} for d in quadratic]
    tables = [contest(lab, fixed).assign(rows="fixed"), ours(lab, growing).assign(rows="growing")]
    return pd.concat(tables, ignore_index=True)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    for degree, rule in _RULES.items():
        yield Claim(
            f"On the {TARGETS[degree]} target, {rule} rows keep the error from growing with d (the "
            "log-log slope).",
            log_log_slope(finals(table, degree=degree, rows="growing"), "d", "error"),
            "<=",
            0.0,
        )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    *panels, growing = figure.subplots(1, 3)
    for ax, (degree, rule), style in zip(panels, _RULES.items(), ("-", "--"), strict=True):
        runs, name = finals(table, degree=degree, rows="fixed"), TARGETS[degree]
        draw_methods(ax, runs, "d", "d")
        ax.set_title(f"{name.capitalize()}, n = {runs.n.max():,}", size="medium")
        runs = finals(table, degree=degree, rows="growing")
        median_and_range(
            growing, runs, "d", "error", color=VERMILLION, linestyle=style, label=f"{name}, {rule}"
        )
    log_axes(growing, finals(table, rows="growing").d, "d")
    growing.set_title("Layer-wise, as the rows grow with d", size="medium")
    growing.set_ylim(bottom=0.6 * growing.get_ylim()[0])  # Room for the legend.
    growing.legend(frameon=False, fontsize="small", loc="lower left")
    shared_legend(figure, ax)


EXPERIMENT = Experiment("dimension", measure, judge, draw, inches=(10.0, 3.5))
