"""Steps to zero hinge loss against the rows, with d, k and 1 / gamma in proportion to them."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.benign.trial import trial
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.trends import log_log_slope
from surefit.plot.canvas import BLUE, GREY, VERMILLION


def measure(lab: Lab) -> pd.DataFrame:
    sizes, seeds = ([20, 50, 100], 3) if lab.quick else ([20, 50, 100, 200], 5)
    runs = grid(n=sizes, learning_rate=[1.0, "auto"], seed=range(seeds))
    scaled = [run | {"d": 3 * run["n"], "k": run["n"] // 10, "gamma": 5 / run["n"]} for run in runs]
    return lab.run(trial, scaled)


def _by_step(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The runs at the paper's step, and the others. One that never fitted has no count."""
    table = table.assign(steps=table.steps.where(table.fitted))
    return table[table.learning_rate != "auto"], table[table.learning_rate == "auto"]


def judge(table: pd.DataFrame) -> Iterator[Claim]:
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


def draw(table: pd.DataFrame, figure: Figure) -> None:
    ax, (paper, adapted) = figure.subplots(), _by_step(table)
    median_and_range(ax, paper, "n", "step_bound", color=GREY, label="bound, with constant 1")
    median_and_range(ax, paper, "n", "steps", color=BLUE, label="the paper's step")
    median_and_range(ax, adapted, "n", "steps", color=VERMILLION, label='learning_rate="auto"')
    ax.set(xscale="log", yscale="log", xlabel="rows, n", ylabel="steps to zero hinge loss")
    ax.minorticks_off()
    ax.set_xticks(table.n.unique(), map(str, table.n.unique()))
    ax.legend(fontsize="small", frameon=False)


EXPERIMENT = Experiment("steps", measure, judge, draw, inches=(6.0, 3.4))
