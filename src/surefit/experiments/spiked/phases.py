"""The rows needed to find the direction, over the spike's size and its alignment."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.cache import Row
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.spiked.exponents import phase
from surefit.experiments.spiked.recovery import ladder, rows_needed


def _cell(r1: float, r2: float, features: int, seeds: int) -> list[Row]:
    model = {"n_features": features, "spike": features**r2, "alignment": features**-r1}
    return ladder(8 * features, 256 * features, seeds, **model)


def measure(lab: Lab) -> pd.DataFrame:
    if lab.quick:
        return lab.run(_cell, grid(r1=[0.1, 0.5], r2=[0.0, 0.8], features=[48], seeds=[5]))
    r2 = [0.0, 0.25, 0.5, 0.75, 1.0]
    return lab.run(_cell, grid(r1=[0.1, 0.3, 0.5], r2=r2, features=[128], seeds=[12]))


def _needed(table: pd.DataFrame) -> pd.DataFrame:
    cells = rows_needed(table, ["r1", "r2"])
    return cells.assign(phase=list(map(phase, cells.r1, cells.r2)))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    cells = _needed(table)
    typical = np.exp(np.log(cells.rows).groupby(cells.phase).mean())
    for harder, easier, least in (
        ("hard", "intermediate", 1),
        ("intermediate", "easy", 1),
        ("hard", "easy", 2),
    ):
        # A lower bound on the easier phase's rows proves nothing.
        known = cells[cells.phase == easier].reached.all()
        yield Claim(
            f"The {harder} phase needs more rows than the {easier} one (the ratio of geometric "
            "means over the cells).",
            typical[harder] / typical[easier] if known else np.nan,
            ">",
            least,
        )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    ax, cells = figure.subplots(), _needed(table)
    rows = cells.pivot(index="r1", columns="r2", values="rows")
    logs = np.log(rows.to_numpy(float))
    ax.imshow(logs, cmap="Oranges", origin="lower", aspect="auto", vmax=logs.max() + 1.5)
    for cell in cells.itertuples():
        text = f"{'' if cell.reached else 'over '}{round(cell.rows, -1):,.0f}\n{cell.phase}"
        place = rows.columns.get_loc(cell.r2), rows.index.get_loc(cell.r1)
        ax.annotate(text, place, ha="center", va="center", fontsize="small")
    ax.set_xticks(range(rows.shape[1]), rows.columns)
    ax.set_yticks(range(rows.shape[0]), rows.index)
    ax.set(xlabel="r2, where the spike is d^r2", ylabel="r1, where the alignment is d^-r1")
    ax.set_title(f"rows at which half the runs succeed, for d = {table.features.iloc[0]}")


EXPERIMENT = Experiment("phases", measure, judge, draw, inches=(6.5, 3.6))
