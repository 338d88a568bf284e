"""How one column becomes inputs of a network."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.tabular.cells import Kind
from surefit.tabular.curves import CurveColumn
from surefit.tabular.frames import Name
from surefit.tabular.moments import centre_and_spread, is_finite

MAX_LEVELS = 40

_SOFT_LIMIT = 4.0


@dataclass(frozen=True)
class ScaledColumn:
    """Numbers or dates as z-scores that bend towards `soft_limit`; a missing cell is 0.

    If training cells were missing, a second input marks them, centred by `missing_share`.
    """

    name: Name
    kind: Kind
    low: float
    high: float
    centre: float
    scale: float
    soft_limit: float
    missing_share: float

    @property
    def width(self) -> int:
        return 2 if self.missing_share > 0 else 1

    def encode(self, cells: NDArray) -> NDArray:
        missing = np.isnan(cells)
        limited = np.where(missing, self.centre, cells.clip(self.low, self.high))
        z = (limited - self.centre) / self.scale
        inputs = [z / np.sqrt(1 + np.square(z / self.soft_limit)), missing - self.missing_share]
        return np.column_stack(inputs[: self.width])

    def node_values(self, weights: NDArray) -> NDArray:
        """Its inputs are its nodes."""
        return weights

    def is_outside(self, cells: NDArray, *, margin: float) -> NDArray:
        """Which finite cells lie past the training range by over `margin` times its width."""
        slack = margin * (self.high - self.low)
        return is_finite(cells) & ((cells < self.low - slack) | (cells > self.high + slack))


@dataclass(frozen=True)
class OneHotColumn:
    """One input per level, centred by its share. Any other value is 0 in all: the average row."""

    name: Name
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    kind: ClassVar[Kind] = Kind.CATEGORY

    @property
    def width(self) -> int:
        return len(self.levels)

    def encode(self, cells: NDArray) -> NDArray:
        codes = self.locate(cells)[0]
        known = np.flatnonzero(codes < self.width)
        inputs = np.zeros((len(cells), self.width))
        inputs[known] = -np.array(self.shares)
        inputs[known, codes[known]] += 1
        return inputs

    def locate(self, cells: NDArray) -> tuple[NDArray, NDArray]:
        """As for a curve, with a node for each level and then a blank one."""
        codes = pd.Index(self.levels, dtype=object).get_indexer(cells)
        return np.where(codes < 0, self.width, codes), np.zeros(len(cells))

    def node_values(self, weights: NDArray) -> NDArray:
        """What the column adds to each neuron at each node, under `weights` (width, neurons)."""
        return np.vstack([weights - np.array(self.shares) @ weights, np.zeros(weights.shape[1])])


Column = CurveColumn | OneHotColumn | ScaledColumn


def fit_column(
    name: Name, kind: Kind, cells: NDArray, weight: NDArray, most_levels: int = MAX_LEVELS
) -> OneHotColumn | ScaledColumn | None:
    """The encoding for these training cells, or None if they are all alike."""
    if kind is Kind.CATEGORY:
        return _fit_one_hot(name, cells, weight, most_levels)
    finite = is_finite(cells)
    if not finite.any():
        return None
    centre, spread = centre_and_spread(cells[finite], weight[finite])
    missing_share = float(weight[np.isnan(cells)].sum() / weight.sum())
    if spread == 0 and missing_share == 0:
        return None
    low, high = float(cells[finite].min()), float(cells[finite].max())
    return ScaledColumn(name, kind, low, high, centre, spread or 1.0, _SOFT_LIMIT, missing_share)


def _fit_one_hot(name: Name, cells: NDArray, weight: NDArray, most: int) -> OneHotColumn | None:
    codes, levels = pd.factorize(cells, sort=True)
    if len(levels) == 1:
        return None
    shares = np.bincount(codes, weight) / weight.sum()
    commonest = np.argsort(-shares, kind="stable")[:most]
    # Beyond the first few, a level that only one row has would just memorise that row.
    commonest = commonest[
        (np.bincount(codes)[commonest] > 1) | (np.arange(len(commonest)) < MAX_LEVELS)
    ]
    return OneHotColumn(name, tuple(levels[commonest]), tuple(shares[commonest].tolist()))
