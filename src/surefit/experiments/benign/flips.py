"""The number k of flipped labels: the signal that it calls for, and the error that it leaves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.benign.trial import HARMFUL, TEST_ROWS, trial
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.trends import log_log_slope
from surefit.plot.canvas import GREY, INK, series_colour

_STRONG = 0.3


def measure(lab: Lab) -> pd.DataFrame:
    flips, gammas, seeds = [2, 5, 10, 20, 30, 40], [0.003, 0.01, 0.03, 0.1, _STRONG], 5
    if lab.quick:
        flips, gammas, seeds = [5, 10, 20, 40], [0.01, _STRONG], 3
    runs = grid(n=[100], d=[200], k=flips, gamma=gammas, learning_rate=["auto"], seed=range(seeds))
    return lab.run(trial, runs)


def _exponents(table: pd.DataFrame) -> pd.DataFrame:
    """The runs with a strong signal, and errors large enough to measure, but short of chance."""
    runs = table[(table.gamma == _STRONG) & table.k.between(5, 30)]
    return runs.assign(exponent=-np.log(runs.error.clip(lower=0.5 / TEST_ROWS)))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    enough = table[(table.gamma * table.k >= 1) & (table.k <= table.n / 10)]
    yield Claim(
        "With gamma >= 1 / k and k <= n / 10, overfitting is benign (the worst median test error).",
        enough.groupby(["k", "gamma"]).error.median().max(),
        "<",
        HARMFUL,
    )
    yield Claim(
        "The error falls as exp(-C d / k) (the distance from -1 of the log-log slope of its "
        "exponent against k).",
        abs(log_log_slope(_exponents(table), "k", "exponent") + 1),
        "<",
        0.5,
    )
    yield Claim(
        "With 40% of the labels flipped, no signal is enough (the least median test error).",
        table[table.k == 40].groupby("gamma").error.median().min(),
        ">=",
        HARMFUL,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    for index, (k, runs) in enumerate(table.groupby("k")):
        median_and_range(left, runs, "gamma", "error", color=series_colour(index), label=f"k = {k}")
    left.axhline(HARMFUL, color=GREY, linestyle=":")
    left.set(xscale="log", xlabel="gamma", ylabel="clean test error")
    left.legend(fontsize="small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))

    runs = _exponents(table)
    median_and_range(right, runs, "k", "exponent", color=INK, label=f"gamma = {_STRONG}")
    medians = runs.groupby("k").exponent.median()
    flips = medians.index.to_numpy()
    right.loglog(flips, medians.iloc[0] * flips[0] / flips, "--", color=GREY, label="slope -1")
    right.minorticks_off()
    right.set_xticks(flips, map(str, flips))
    right.set_yticks([1, 2, 4, 8], ["1", "2", "4", "8"])
    right.set(xlabel="flipped labels, k", ylabel="-log(clean test error)")
    right.legend(fontsize="small", frameon=False)


EXPERIMENT = Experiment("flips", measure, judge, draw)
