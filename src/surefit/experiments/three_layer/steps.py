"""One step on the middle layer against several, on all the rows or on minibatches."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.three_layer.contest import (
    TARGETS,
    log_axes,
    ours,
)
from surefit.plot.canvas import BLUE, VERMILLION

_BATCH_ROWS = 256


def measure(lab: Lab) -> pd.DataFrame:
    sizes = [(1, 32, 2048), (2, 8, 2048)] if lab.quick else [(1, 64, 4096), (2, 16, 8192)]
    counts = [1, 4, 16] if lab.quick else [1, 2, 4, 16, 64]
    cases = [
        {"degree": degree, "d": d, "n": n, "n_random_features": 1024 if lab.quick else 4096} | each
        for degree, d, n in sizes
        for each in grid(n_steps=counts, batch_size=[n // 2, _BATCH_ROWS])
    ]
    return ours(lab, cases)


def _by_batch(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    small = table.batch_size == _BATCH_ROWS
    return {"full batches": table[~small], f"batches of {_BATCH_ROWS}": table[small]}


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    for degree, runs in table.groupby("degree"):
        for name, chosen in _by_batch(runs).items():
            errors = chosen.groupby("n_steps").error.median()
            yield Claim(
                f"On the {TARGETS[degree]} target, {errors.index[-1]} steps on {name} clearly beat "
                "one step (the ratio of median errors).",
                errors.iloc[-1] / errors.iloc[0],
                "<=",
                0.7,
            )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    for ax, (degree, runs) in zip(figure.subplots(1, 2), table.groupby("degree"), strict=True):
        for (name, chosen), colour in zip(_by_batch(runs).items(), (VERMILLION, BLUE), strict=True):
            median_and_range(ax, chosen, "n_steps", "error", color=colour, label=name)
        log_axes(ax, runs.n_steps, "steps on the middle layer")
        title = f"{TARGETS[degree].capitalize()}, d = {runs.d.max()}, n = {runs.n.max():,}"
        ax.set_title(title, size="medium")
    ax.legend(frameon=False, fontsize="small")


EXPERIMENT = Experiment("steps", measure, judge, draw, inches=(9.0, 3.2))
