"""How the overlap of a random start scales with d, for kappa = d^r2 and u . theta = d^-r1."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.cache import Row
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.plot.canvas import BLUE, PLUM, VERMILLION

PHASES = ("hard", "intermediate", "easy")
_SIZES = {"small": np.geomspace(32, 1024, 6), "large": np.geomspace(1e6, 1e12, 7)}


def phase(r1: float, r2: float) -> str:
    return PHASES[0 if r2 < r1 else 1 if r2 <= 2 * r1 else 2]


def exponent(r1: float, r2: float) -> float:
    return (-0.5, r2 - r1 - 0.5, (r2 - 1) / 2)[PHASES.index(phase(r1, r2))]


def start_overlaps(
    d: float, spike: float, alignment: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """A start matters only through two coordinates and its length, so any d costs the same."""
    along, across = rng.standard_normal((2, count))
    product = (1 + spike) * alignment * along + np.sqrt(1 - alignment**2) * across
    square = (1 + spike) * along**2 + across**2 + rng.chisquare(d - 2, count)
    return np.abs(product) / np.sqrt(square * (1 + spike * alignment**2))


def _slopes(r1: float, starts: int, seed: int) -> list[Row]:
    rng, found = np.random.default_rng(seed), []
    for r2 in np.arange(11) / 10:
        for name, sizes in _SIZES.items():
            medians = [np.median(start_overlaps(d, d**r2, d**-r1, starts, rng)) for d in sizes]
            slope = np.polyfit(np.log(sizes), np.log(medians), 1)[0]
            row = {"r2": r2, "sizes": name, "phase": phase(r1, r2), "slope": slope}
            found.append(row | {"predicted": exponent(r1, r2)})
    return found


def measure(lab: Lab) -> pd.DataFrame:
    seeds = range(3 if lab.quick else 5)
    return lab.run(_slopes, grid(r1=[0.1, 0.25, 0.4], starts=[2000], seed=seeds))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    large = table[table.sizes == "large"]
    for name, formula in zip(PHASES, ("-1/2", "r2 - r1 - 1/2", "(r2 - 1) / 2"), strict=True):
        runs = large[large.phase == name]
        yield Claim(
            f"In the {name} phase, a random start's overlap has the exponent {formula} (the "
            "largest error of a slope, for d from 1e6 to 1e12).",
            (runs.slope - runs.predicted).abs().max(skipna=False),
            "<=",
            0.05,
        )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    titles = {"large": "d from 1e6 to 1e12", "small": "d from 32 to 1,024"}
    axes, fine = figure.subplots(1, 2, sharey=True), np.linspace(0, 1, 101)
    for ax, (sizes, title) in zip(axes, titles.items(), strict=True):
        groups = table[table.sizes == sizes].groupby("r1")
        for (r1, runs), colour in zip(groups, (BLUE, PLUM, VERMILLION), strict=False):
            ax.plot(fine, [exponent(r1, r2) for r2 in fine], color=colour, lw=1)
            ax.plot(runs.groupby("r2").slope.median(), "o", color=colour, ms=4, label=f"r1 = {r1}")
        ax.set(title=title, xlabel="r2, where the spike is d^r2")
    axes[0].set_ylabel("exponent of the starting overlap")
    axes[0].legend(frameon=False, fontsize="small", title="lines are predictions")


EXPERIMENT = Experiment("exponents", measure, judge, draw)
