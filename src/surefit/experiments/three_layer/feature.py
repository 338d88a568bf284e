"""The feature after one step: by activation, and as the first layer widens to its kernel."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.three_layer.contest import (
    TARGETS,
    finals,
    log_axes,
    ours,
)
from surefit.plot.canvas import BLUE, VERMILLION

_SUITED = {1: "relu", 2: "abs"}


def measure(lab: Lab) -> pd.DataFrame:
    sizes = [(1, 32, 2048), (2, 8, 2048)] if lab.quick else [(1, 64, 4096), (2, 16, 8192)]
    cases = []
    for degree, d, n in sizes:
        case = {"degree": degree, "d": d, "n": n}
        counts = [64, 1024, 16384] if lab.quick else [64, 256, 1024, 4096, 16384]
        options = [
            *grid(activation=["auto"], n_random_features=counts),
            *grid(activation=["auto"], n_random_features=["infinite"], drawn=[True]),
            *grid(activation=[_SUITED[3 - degree]], n_random_features=counts[-1:]),
        ]
        cases += [case | each for each in options]
    return ours(lab, cases)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    for degree, suited in _SUITED.items():
        runs, name = finals(table, degree=degree), TARGETS[degree]
        limit = finals(runs, n_random_features="infinite")
        widest = finals(runs, activation="auto", n_random_features=16384)
        yield Claim(
            f"At infinite width, one step finds the {name} feature (the median correlation).",
            limit.correlation.median(),
            ">=",
            0.95,
        )
        yield Claim(
            f"On the {name} target, 16,384 random features are nearly as good as infinitely many "
            "(the ratio of median errors).",
            widest.error.median() / limit.error.median(),
            "<=",
            1.25,
        )
        yield Claim(
            f"On the {name} target, the activation {_SUITED[3 - degree]} fails (the median error).",
            finals(runs, activation=_SUITED[3 - degree]).error.median(),
            ">=",
            0.5,
        )
        yield Claim(
            f"On the {name} target, held-out rows pick {suited} (the share of runs).",
            (finals(runs, activation="auto").chosen == suited).mean(),
            ">=",
            1.0,
        )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    *clouds, errors = figure.subplots(1, 3)
    for ax, degree, colour in zip(clouds, _SUITED, (BLUE, VERMILLION), strict=True):
        runs = finals(table, degree=degree, activation="auto")
        infinite = runs.n_random_features == "infinite"
        ax.scatter(*runs[infinite]["_features"].iloc[0], s=6, color=colour, alpha=0.5, lw=0)
        ax.set(xlabel="hidden feature", ylabel="learned feature")
        ax.set_title(f"{TARGETS[degree].capitalize()}, d = {runs.d.max()}", size="medium")
        finite = runs[~infinite].astype({"n_random_features": int})
        median_and_range(errors, finite, "n_random_features", "error", color=colour)
        errors.axhline(runs[infinite].error.median(), color=colour, linestyle=":")
    log_axes(errors, finite.n_random_features, "random features")
    errors.set_title("Dotted: infinite width", size="medium")


EXPERIMENT = Experiment("feature", measure, judge, draw, inches=(10.0, 3.2))
