"""Both regimes under noise that is not Gaussian, which the theory does not cover."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.benign.trial import HARMFUL, trial
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.plot.canvas import BLUE, GREY, VERMILLION

_NOISES = ["gaussian", "rademacher", "uniform", "laplace", "student"]
_STRONG, _WEAK = 0.05, 0.001


def measure(lab: Lab) -> pd.DataFrame:
    noises, seeds = (_NOISES[::2], 3) if lab.quick else (_NOISES, 8)
    # The longest row sets the paper's step, and under heavy tails that makes it crawl.
    runs = grid(noise=noises, gamma=[_STRONG, _WEAK], learning_rate=["auto"], seed=range(seeds))
    return lab.run(trial, runs)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    errors = table[table.gamma == _STRONG].groupby("noise").error.median()
    yield Claim(
        "Other noise leaves the benign error as it is (the farthest median from the Gaussian one).",
        (errors - errors["gaussian"]).abs().max(),
        "<",
        0.03,
    )
    yield Claim(
        "Under every noise, a weak signal is harmful (the least test error).",
        table[table.gamma == _WEAK].error.min(),
        ">=",
        HARMFUL,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    for gamma, colour, marker in (_WEAK, VERMILLION, "s"), (_STRONG, BLUE, "o"):
        runs = table[table.gamma == gamma]
        ax.plot(runs.noise, runs.error, marker, color=colour, alpha=0.5, label=f"gamma = {gamma}")
    ax.axhline(HARMFUL, color=GREY, linestyle=":", label="1/8")
    ax.set(ylabel="clean test error of each seed", ylim=(0, None))
    ax.legend(fontsize="small", frameon=False, loc="center")


EXPERIMENT = Experiment("noise", measure, judge, draw, inches=(6.0, 3.2))
