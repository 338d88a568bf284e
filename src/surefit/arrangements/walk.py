"""A depth-first walk over the cells of distinct planes, a little at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

# A cone is dropped only on a proof that no unit point is farther than this from all its walls.
THIN = 1e-12

_CHUNK_ENTRIES = 2**21
_CHUNK_CELLS = 4096
_CHUNK_OPERATIONS = 2**23


def proved_thickness(measured: float, rank: int) -> float:
    """A thickness as the walk computed it, plus the most that rounding can have hidden."""
    return measured + (rank + 3) * float(np.finfo(float).eps)


class Walk:
    """Lists the cells on the positive side of the first of these unit normals, (m, rank).

    With `n_walls`, they are the cells on the positive side of that many of the first normals.
    A cell is left out only if it is no thicker than `thickness`, which is final when the walk ends.
    """

    def __init__(self, normals: NDArray, n_walls: int = 0) -> None:
        self._normals, self._n_walls = np.ascontiguousarray(normals), n_walls
        self._thickest_dropped = 0.0

    @property
    def thickness(self) -> float:
        return proved_thickness(self._thickest_dropped, self._normals.shape[1])

    def in_turn(self, width: int) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield signs (P, m) and the cells' centres (P, rank), with P possibly 0.

        `width` is how many numbers the caller will make of each cell.
        """
        from surefit.arrangements import tree

        m, rank = self._normals.shape
        if m == 0:
            yield np.empty((1, 0), dtype=np.int8), np.empty((1, 0))
            return
        room = min(max(_CHUNK_ENTRIES // max(width, m), 1), _CHUNK_CELLS)
        path, cones = tree.at_root(m, rank)
        depth, cursor = 0, m
        if self._n_walls:
            depth = cursor = self._n_walls
            if (thickness := tree.enter(self._normals, depth, THIN, path, cones)) <= THIN:
                self._thickest_dropped, depth = thickness, -1
        while depth >= 0:
            signs, centres = np.empty((room, m), dtype=np.int8), np.empty((room, rank))
            depth, cursor, found, thickest = tree.advance(
                self._normals, THIN, _CHUNK_OPERATIONS, depth, cursor, path, cones, signs, centres
            )
            self._thickest_dropped = max(self._thickest_dropped, thickest)
            yield signs[:found], centres[:found]
