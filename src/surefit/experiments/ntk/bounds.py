"""The margin's two bounds closing, by the paper's gradient descent and by the default method."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.cache import Row
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.ntk.samples import randomly_labelled
from surefit.ntk import margin
from surefit.plot.canvas import BLUE, VERMILLION

_ROWS, _FEATURES, _GATES = 60, 6, 200
_LOOSE, _TIGHT = 1e-2, 1e-6
_MOST_POINTS = 300
_METHODS = {"gradient": ("gradient descent", VERMILLION), "auto": ("the default", BLUE)}


def _solve(method: Literal["auto", "gradient"], tol: float, seed: int) -> Row:
    X, y = randomly_labelled(_ROWS, _FEATURES, seed)
    margin(X[:8], y[:8], 20, method="auto", random_state=seed)  # Loads the code, off the clock.
    result = margin(X, y, _GATES, tol, method=method, random_state=seed)
    history = np.array(result.history)
    seconds, lower, upper = history.T
    loose = seconds[upper - lower <= _LOOSE * upper]
    return {
        "status": result.status,
        "lower": result.lower,
        "upper": result.upper,
        "seconds": seconds[-1],
        "seconds_to_one_percent": loose[0] if len(loose) else np.inf,
        "_history": history[np.unique(np.geomspace(1, len(history), _MOST_POINTS).astype(int)) - 1],
    }


def measure(lab: Lab) -> pd.DataFrame:
    tol, seeds = (_LOOSE, range(3)) if lab.quick else (1e-3, range(5))
    runs = grid(method=["gradient"], tol=[tol], seed=seeds)
    table = lab.run(_solve, runs + grid(method=["auto"], tol=[_TIGHT], seed=seeds), timed=True)
    return table.assign(gap=1 - table.lower / table.upper)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    slow, fast = (table[table.method == method].set_index("seed") for method in _METHODS)
    yield Claim(
        "Gradient descent, with a doubling radius, brings the bounds within 1% (the largest gap).",
        slow.gap.max(skipna=False),
        "<=",
        _LOOSE,
    )
    yield Claim(
        "The default method closes them (the largest gap).",
        fast.gap.max(skipna=False),
        "<=",
        _TIGHT,
    )
    yield Claim(
        "Neither method's lower bound passes the other's upper bound (the largest difference).",
        np.maximum(slow.lower - fast.upper, fast.lower - slow.upper).max(skipna=False),
        "<=",
        0,
    )
    yield Claim(
        "The default method is much sooner within 1% (the median ratio of times).",
        (slow.seconds_to_one_percent / fast.seconds_to_one_percent).median(),
        ">=",
        3,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2, sharex=True)
    for run in table.to_dict("records"):
        (label, colour), (seconds, lower, upper) = (
            _METHODS[run["method"]],
            np.transpose(run["_history"]),
        )
        right.loglog(seconds, 1 - lower / upper, color=colour, lw=1, drawstyle="steps-post")
        if run["seed"] == 0:
            for bound, name, style in ((upper, "upper", "-"), (lower, "lower", "--")):
                left.step(
                    seconds, bound, style, where="post", color=colour, label=f"{label}, {name}"
                )
    left.set(xlabel="seconds", ylabel="bound on the margin")
    left.set_title("The first seed", size="medium")
    left.legend(frameon=False, fontsize="small", loc="upper right")
    right.set(xlabel="seconds", ylabel="(upper - lower) / upper")
    right.set_title("The gap, on every seed", size="medium")
    right.grid(True, alpha=0.25)


EXPERIMENT = Experiment("bounds", measure, judge, draw, inches=(9.0, 3.3))
