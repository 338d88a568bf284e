"""The baseline of starting at the top principal component."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.datasets import make_spiked
from surefit.experiments.cache import Row
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.spiked.recovery import FOUND, fitted_overlap
from surefit.plot.canvas import BLUE, GREY, PLUM

_LINES = {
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


def measure(lab: Lab) -> pd.DataFrame:
    alignments = [0.0, _PARTLY, 1.0] if lab.quick else [0.0, 0.1, 0.2, _PARTLY, 0.5, 0.7, 1.0]
    seeds = range(3 if lab.quick else 16)
    return lab.run(_starts, grid(alignment=alignments, rows=[4096], seed=seeds))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    share = (table[list(_LINES)] > FOUND).groupby(table.alignment).mean()
    yield Claim(
        "If the spike is the target, the top component finds it without descent (the share of "
        "runs).",
        share.component[1.0],
        ">=",
        0.9,
    )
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


def draw(table: pd.DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    for column, (label, colour) in _LINES.items():
        median_and_range(left, table, "alignment", column, color=colour)
        share = (table[column] > FOUND).groupby(table.alignment).mean()
        right.plot(share, "o-", color=colour, ms=4, label=label)
    left.set(xlabel="alignment of the spike with the target", ylabel="whitened overlap")
    right.set(xlabel=left.get_xlabel(), ylabel="share of runs that found the target")
    figure.legend(frameon=False, fontsize="small", loc="outside upper center", ncols=3)


EXPERIMENT = Experiment("principal", measure, judge, draw)
