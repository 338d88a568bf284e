"""A large aligned spike removes the dependence on the link's lowest Hermite degree."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.cache import Row
from surefit.experiments.drawing import shared_legend
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.spiked.recovery import FAMILIES, ladder, rows_needed
from surefit.experiments.trends import log_log_slope
from surefit.plot.canvas import BLUE, PLUM, VERMILLION


def _cell(family: str, degree: int, spiked: bool, features: int, seeds: int) -> list[Row]:
    model = {"n_features": features, "spike": features * spiked, "link": FAMILIES[family][degree]}
    return ladder(features, 512 * features, seeds, **model)


def measure(lab: Lab) -> pd.DataFrame:
    degrees, features, seeds = (
        ([1, 4], [8, 48], 6) if lab.quick else ([1, 2, 4], [8, 16, 32, 64], 24)
    )
    cells = grid(family=FAMILIES, degree=degrees, spiked=[False, True], features=features)
    return lab.run(_cell, [cell | {"seeds": seeds} for cell in cells])


def _needed(table: pd.DataFrame) -> pd.DataFrame:
    return rows_needed(table, ["family", "spiked", "degree", "features"])


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    for family, cells in _needed(table).groupby("family"):
        lines = dict(list(cells.groupby(["spiked", "degree"])))
        slope = {key: log_log_slope(line, "features", "rows") for key, line in lines.items()}
        known = 1 if cells[cells.spiked].reached.all() else np.nan
        yield Claim(
            f"For {family} links without a spike, the rows needed grow faster with d for degree 4 "
            "than for degree 1 (the difference of the log-log slopes).",
            slope[False, 4] - slope[False, 1],
            ">=",
            0.5,
        )
        yield Claim(
            f"For {family} links with an aligned spike of size d, they do not (the same "
            "difference).",
            known * (slope[True, 4] - slope[True, 1]),
            "<",
            0.5,
        )
        yield Claim(
            f"For the {family} link of degree 4, the spike saves most of the rows (the ratio, at "
            "the largest d).",
            known * lines[False, 4].rows.iloc[-1] / lines[True, 4].rows.iloc[-1],
            ">=",
            4,
        )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    panels, colours = figure.subplots(1, 2, sharey=True), {1: BLUE, 2: PLUM, 4: VERMILLION}
    for ax, (family, cells) in zip(panels, _needed(table).groupby("family"), strict=True):
        for (degree, spiked), line in cells.groupby(["degree", "spiked"]):
            label = f"degree {degree}, {'spike of size d' if spiked else 'no spike'}"
            style = {"color": colours[degree], "ms": 4, "label": label}
            ax.loglog(line.features, line.rows, "o-" if spiked else "o--", **style)
            short = line[~line.reached]
            ax.plot(short.features, short.rows, "^", color=colours[degree], ms=9)
        ax.set_xticks(cells.features.unique(), cells.features.unique())
        ax.set_xticks([], minor=True)
        ax.set_xlabel("d")
        ax.set_title(f"{family.capitalize()} links", size="medium")
    panels[0].set_ylabel("rows at which half the runs succeed")
    if not _needed(table).reached.all():
        panels[0].text(0.03, 0.92, "A triangle is a lower bound", transform=panels[0].transAxes)
    shared_legend(figure, ax, columns=table.degree.nunique())


EXPERIMENT = Experiment("degrees", measure, judge, draw)
