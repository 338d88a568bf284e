"""The rows needed to find the direction, over the spike's size and its alignment."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.cache import Row
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.spiked.exponents import phase
from surefit.experiments.spiked.recovery import FAMILIES, ladder, rows_needed


def _cell(family: str, r1: float, r2: float, features: int, seeds: int) -> list[Row]:
    model = {"n_features": features, "spike": features**r2, "alignment": features**-r1}
    return ladder(8 * features, 512 * features, seeds, link=FAMILIES[family][4], **model)


def measure(lab: Lab) -> pd.DataFrame:
    if lab.quick:
        cells = grid(r1=[0.1, 0.5], r2=[0.0, 0.8], features=[32], seeds=[6])
    else:
        cells = grid(r1=[0.1, 0.3, 0.5], r2=[0.0, 0.25, 0.5, 0.75, 1.0], features=[48], seeds=[24])
    return lab.run(_cell, [{"family": family} | cell for family in FAMILIES for cell in cells])


def _needed(table: pd.DataFrame) -> pd.DataFrame:
    cells = rows_needed(table, ["family", "r1", "r2"])
    return cells.assign(phase=list(map(phase, cells.r1, cells.r2)))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    for family, cells in _needed(table).groupby("family"):
        typical = np.exp(np.log(cells.rows).groupby(cells.phase).mean())
        for harder, easier, least in (
            ("hard", "intermediate", 1),
            ("intermediate", "easy", 1),
            ("hard", "easy", 2),
        ):
            # A lower bound on the easier phase's rows proves nothing.
            known = cells[cells.phase == easier].reached.all()
            yield Claim(
                f"For the {family} link, the {harder} phase needs more rows than the {easier} one "
                "(the ratio of geometric means over the cells).",
                typical[harder] / typical[easier] if known else np.nan,
                ">",
                least,
            )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    panels, needed = figure.subplots(1, 2, sharey=True), _needed(table)
    # The darkest shades are left unused, so that the text stays readable.
    shades = {"vmin": np.log(needed.rows.min()), "vmax": np.log(needed.rows.max()) + 3.5}
    for ax, (family, cells) in zip(panels, needed.groupby("family"), strict=True):
        rows = cells.pivot(index="r1", columns="r2", values="rows")
        logs = np.log(rows.to_numpy(float))
        ax.imshow(logs, cmap="Oranges", origin="lower", aspect="auto", **shades)
        for cell in cells.itertuples():
            text = f"{'' if cell.reached else '> '}{round(cell.rows, -1):,.0f}\n{cell.phase}"
            place = rows.columns.get_loc(cell.r2), rows.index.get_loc(cell.r1)
            ax.annotate(text, place, ha="center", va="center", fontsize="small")
        ax.set_xticks(range(rows.shape[1]), rows.columns)
        ax.set_yticks(range(rows.shape[0]), rows.index)
        ax.set_xlabel("r2, where the spike is d^r2")
        ax.set_title(f"{family.capitalize()} link of degree 4", size="medium")
    panels[0].set_ylabel("r1, where the alignment is d^-r1")
    figure.suptitle(f"Rows at which half the runs succeed, for d = {table.features.iloc[0]}")


EXPERIMENT = Experiment("phases", measure, judge, draw, inches=(10.5, 3.6))
