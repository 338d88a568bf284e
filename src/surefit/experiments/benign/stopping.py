"""Test error under the two stopping rules, against reference figures for the same settings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.benign.trial import HARMFUL, TEST_ROWS, trial
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.plot.canvas import INK, series_colour

_PAPER = {"gamma": 0.05, "stop": "loss", "learning_rate": 1.0, "fit_intercept": False}
_DEFAULTS = _PAPER | {"learning_rate": "auto", "fit_intercept": True}
_AT_ZERO_LOSS = {200: 0.060, 300: 0.034, 500: 0.010}
# Each case's settings, and an independent implementation's mean error over 16 seeds, by d.
_CASES = {
    "zero hinge loss": (_PAPER, _AT_ZERO_LOSS),
    "zero errors": (_PAPER | {"stop": "errors"}, {200: 0.024, 300: 0.005, 500: 0.0}),
    "the estimator's defaults": (_DEFAULTS, _AT_ZERO_LOSS),
    "weak signal": (_PAPER | {"gamma": 0.001}, {500: 0.42}),
}
_ROUNDING = 0.0005


def measure(lab: Lab) -> pd.DataFrame:
    tables = []
    for case, (settings, reference) in _CASES.items():
        dimensions, seeds = (list(reference)[:2], 8) if lab.quick else (list(reference), 16)
        runs = grid(d=dimensions, seed=range(seeds))
        table = lab.run(trial, [settings | run for run in runs])
        tables.append(table.assign(case=case, reference=table.d.map(reference)))
    return pd.concat(tables, ignore_index=True)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    yield Claim(
        "Every run fits all its labels, the flipped ones too (the share that do).",
        table.fitted.mean(),
        ">=",
        1,
    )
    for case, runs in table.groupby("case", sort=False):
        by_d = runs.groupby("d")
        excess = by_d.error.mean() - by_d.reference.first()
        # The defaults add an intercept, which the reference lacks, so they may do better.
        own = _CASES[str(case)][0] is _DEFAULTS
        miss = ((excess if own else excess.abs()) - _ROUNDING).clip(lower=0)
        yield Claim(
            f"With {case}, the mean test error is {'at most ' * own}the reference's (the worst "
            "miss, in standard deviations over seeds).",
            (miss / by_d.error.std().clip(lower=1 / TEST_ROWS)).max(),
            "<=",
            1,
        )
    errors = table.pivot(index=["d", "seed"], columns="case", values="error")
    yield Claim(
        "Stopping at zero errors generalises better than at zero loss (its least mean lead).",
        (errors["zero hinge loss"] - errors["zero errors"]).groupby("d").mean().min(),
        ">",
        0,
    )
    yield Claim(
        "With a weak signal, overfitting is harmful (the least test error).",
        errors["weak signal"].min(),
        ">=",
        HARMFUL,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    strong = table[table.case != "weak signal"]
    for index, (case, runs) in enumerate(strong.groupby("case", sort=False)):
        by_d = runs.groupby("d")
        places = np.arange(by_d.ngroups) + 0.26 * (index - 1)
        bars = {"color": series_colour(index), "label": case, "capsize": 3}
        ax.bar(places, by_d.error.mean(), 0.24, yerr=by_d.error.std(), **bars)
        label = None if index else "reference"
        ax.plot(places, by_d.reference.first(), "D", color=INK, mfc="white", label=label)
    ax.set_xticks(range(strong.d.nunique()), [f"d = {d}" for d in strong.d.unique()])
    ax.set(ylabel="clean test error: mean and deviation", ylim=(0, None))
    ax.legend(frameon=False)


EXPERIMENT = Experiment("stopping", measure, judge, draw, inches=(6.0, 3.4))
