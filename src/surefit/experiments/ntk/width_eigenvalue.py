"""How many random gates keep half the smallest eigenvalue, as two rows draw together."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.cache import Row
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.ntk.samples import randomly_labelled
from surefit.ntk import min_eigenvalue, width_needed
from surefit.plot.canvas import BLUE, GREY

_ROWS, _FEATURES = 16, 8
_LINES = {"bound": ("the matrix Chernoff bound", GREY), "width": ("measured", BLUE)}


def _widths(angle: float, draws: int, seed: int) -> Row:
    X = randomly_labelled(_ROWS, _FEATURES, seed)[0]
    aside = X[1] - (X[0] @ X[1]) * X[0]
    X[1] = np.cos(angle) * X[0] + np.sin(angle) * aside / np.linalg.norm(aside)
    found = width_needed(X, n_draws=draws, max_time=None, random_state=seed)
    return {
        "eigenvalue": min_eigenvalue(X).value,
        "width": found.eigenvalue_width or np.nan,
        "bound": found.eigenvalue_bound or np.nan,
    }


def measure(lab: Lab) -> pd.DataFrame:
    count, draws, seeds = (4, 20, 3) if lab.quick else (6, 50, 5)
    angles = [0.1 / 3**k for k in range(count)]
    return lab.run(_widths, grid(angle=angles, draws=[draws], seed=range(seeds)))


def _slope(table: pd.DataFrame, column: str) -> float:
    """Each seed has its own eigenvalues, so the line goes through all the runs."""
    x, y = np.log(table.eigenvalue), np.log(table[column])
    return float(np.cov(x, y)[0, 1] / x.var())


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    yield Claim(
        "The matrix Chernoff width keeps half the smallest eigenvalue (the largest share of it "
        "that was needed).",
        (table.width / table.bound).max(skipna=False),
        "<=",
        1,
    )
    yield Claim(
        "The width needed grows as 1 / eigenvalue (the log-log slope's distance from -1).",
        abs(_slope(table, "width") + 1),
        "<=",
        0.2,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    for column, (name, colour) in _LINES.items():
        label = f"{name}: slope {_slope(table, column):.2f}"
        ax.loglog(table.eigenvalue, table[column], "o", ms=4, alpha=0.7, color=colour, label=label)
    ax.set(xlabel="smallest eigenvalue at infinite width", ylabel="gates that keep half of it")
    ax.legend(frameon=False, fontsize="small")
    ax.grid(True, alpha=0.25)


EXPERIMENT = Experiment("width-eigenvalue", measure, judge, draw, inches=(6.5, 3.4))
