"""A large aligned spike removes the dependence on the link's lowest Hermite degree."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.cache import Row
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.spiked.recovery import ladder, rows_needed
from surefit.experiments.trends import log_log_slope
from surefit.plot.canvas import BLUE, PLUM, VERMILLION

# With the signs that they have in a ReLU, which has no third degree.
_LINKS = {1: "hermite1", 2: "hermite2", 4: "-hermite4"}


def _cell(degree: int, spiked: bool, features: int, seeds: int) -> list[Row]:
    model = {"n_features": features, "spike": features * spiked, "link": _LINKS[degree]}
    return ladder(features, 256 * features, seeds, **model)


def measure(lab: Lab) -> pd.DataFrame:
    degrees, features, seeds = (
        ([1, 4], [8, 48], 5) if lab.quick else (_LINKS, [16, 32, 64, 128], 12)
    )
    settings = grid(degree=degrees, spiked=[False, True], features=features, seeds=[seeds])
    return lab.run(_cell, settings)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    cells = rows_needed(table, ["spiked", "degree", "features"])
    lines = dict(list(cells.groupby(["spiked", "degree"])))
    slope = {key: log_log_slope(line, "features", "rows") for key, line in lines.items()}
    known = 1 if cells[cells.spiked].reached.all() else np.nan
    yield Claim(
        "Without a spike, the rows needed grow faster with d for degree 4 than for degree 1 (the "
        "difference of the log-log slopes).",
        slope[False, 4] - slope[False, 1],
        ">=",
        0.5,
    )
    yield Claim(
        "With an aligned spike of size d, they do not (the same difference).",
        known * (slope[True, 4] - slope[True, 1]),
        "<",
        0.5,
    )
    yield Claim(
        "For degree 4, the spike saves most of the rows (the ratio, at the largest d).",
        known * lines[False, 4].rows.iloc[-1] / lines[True, 4].rows.iloc[-1],
        ">=",
        4,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    cells = rows_needed(table, ["spiked", "degree", "features"])
    axes, colours = figure.subplots(1, 2, sharey=True), {1: BLUE, 2: PLUM, 4: VERMILLION}
    for (spiked, degree), line in cells.groupby(["spiked", "degree"]):
        ax, short = axes[int(spiked)], line[~line.reached]
        label = f"degree {degree}: slope {log_log_slope(line, 'features', 'rows'):.2f}"
        ax.loglog(line.features, line.rows, "o-", color=colours[degree], ms=4, label=label)
        if len(short):
            ax.plot(short.features, short.rows, "^", color=colours[degree], label="at least")
    for ax, title in zip(axes, ("no spike", "an aligned spike of size d"), strict=True):
        ax.set_xticks(cells.features.unique(), cells.features.unique())
        ax.set_xticks([], minor=True)
        ax.set(title=title, xlabel="d")
        ax.legend(frameon=False, fontsize="small")
    axes[0].set_ylabel("rows at which half the runs succeed")


EXPERIMENT = Experiment("degrees", measure, judge, draw)
