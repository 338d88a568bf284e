"""The cells into which the rows of a matrix cut the space of gates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.arrangements.counts import most_cells, readable
from surefit.arrangements.planes import Planes
from surefit.arrangements.walk import THIN, Walk, proved_thickness
from surefit.runtime.errors import InputError
from surefit.runtime.memory import require_memory

# Either is some minutes of work.
MAX_CELLS = 50_000_000
MAX_MASK_ENTRIES = 200_000_000_000

_SMALLER = "Use fewer rows or fewer features."


@dataclass(frozen=True)
class Cells:
    """Masks (n, P), and for each a unit gate (d, P) strictly inside: `X @ gates > 0` is `masks`."""

    masks: NDArray
    gates: NDArray


class Arrangement:
    """The planes `x . u = 0` for the rows x of X, (n, d). Zero rows are False in every mask.

    Once the columns are balanced and the rows have unit length, a cell thinner than 1e-12 is taken
    for rounding in the data, and is not listed. `blur` bounds what that can hide.
    """

    def __init__(self, X: ArrayLike) -> None:
        X = np.asarray(X, dtype=float)
        if X.ndim != 2:
            raise InputError(f"X has shape {X.shape}. Pass a matrix with one row for each plane.")
        if not np.isfinite(X).all():
            raise InputError("X holds NaN or infinity. Remove or fill those entries.")
        self._n_rows, self._n_columns = X.shape
        self._planes = Planes(X, balance=True)

    @property
    def rank(self) -> int:
        return self._planes.rank

    @cached_property
    def most_cells(self) -> int:
        """The count if the distinct planes are in general position, and otherwise more."""
        return most_cells(len(self._planes), self.rank)

    @cached_property
    def blur(self) -> NDArray:
        """(n,): any unit u has a listed cell that is wrong only where `|x_i . u| <= blur[i]`."""
        return self._planes.blur(proved_thickness(THIN, self.rank))

    def require_listable(self, remedy: str = _SMALLER) -> None:
        """Raise if listing the cells could take more than some minutes."""
        limit = min(MAX_CELLS, MAX_MASK_ENTRIES // max(self._n_rows, 1))
        if self.most_cells > limit:
            raise InputError(
                f"{self._n_rows:,} rows of rank {self.rank} have up to {readable(self.most_cells)} "
                f"activation patterns, and the limit for listing them is {limit:,}. {remedy}"
            )

    def in_turn(self, *, one_of_each_pair: bool = False) -> Iterator[Cells]:
        """Every cell once, in chunks that are quick to make. A chunk may be empty.

        The mirror image of a cell has the opposite gate. `one_of_each_pair` leaves those out.
        """
        planes = self._planes
        if not len(planes):
            yield Cells(np.zeros((self._n_rows, 1), dtype=bool), np.eye(self._n_columns, 1))
            return
        for signs, centres in Walk(planes.normals).in_turn(self._n_rows + self._n_columns):
            sides = signs.take(planes.plane, axis=1) * planes.orientation
            gates = planes.gates(centres)
            yield Cells((sides > 0).T, gates)
            if not one_of_each_pair:
                yield Cells((sides < 0).T, -gates)

    def cells(self, *, one_of_each_pair: bool = False, remedy: str = _SMALLER) -> Cells:
        """All the cells, or an error at once if they could take too much time or memory."""
        self.require_listable(remedy)
        count = self.most_cells // 2 if one_of_each_pair else self.most_cells
        require_memory(
            # Joining the chunks holds everything twice.
            2 * count * (self._n_rows + 8 * self._n_columns),
            purpose=f"Up to {readable(count)} activation patterns",
            remedy=remedy,
        )
        chunks = list(self.in_turn(one_of_each_pair=one_of_each_pair))
        return Cells(
            np.hstack([chunk.masks for chunk in chunks]),
            np.hstack([chunk.gates for chunk in chunks]),
        )
