"""Kernel matrices a tile at a time, so that each entry is finished while it is in the cache."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from surefit.networks.inputs import open_gates
from surefit.runtime.deadline import Deadline
from surefit.runtime.memory import require_memory
from surefit.runtime.threads import in_threads, one_blas_thread

Result = TypeVar("Result")

# An odd number of cache lines, so that a tile's columns do not evict each other.
_SIDE = 33 * 8
_GATES_AT_ONCE = 2048
_WORTH_THREADS = 1000**2  # Entries.


class Tiles(Protocol):
    shape: tuple[int, int]
    symmetric: bool

    def tile(self, rows: slice, columns: slice, scratch: NDArray) -> NDArray:
        """Those entries, in a corner of `scratch`."""


class ExactTiles:
    """The infinitely wide network's kernel. Without Y, of X with itself."""

    def __init__(self, X: NDArray, Y: NDArray | None = None) -> None:
        from surefit.ntk.entries import scale_rows

        self.symmetric = Y is None
        self.shape = len(X), len(X if Y is None else Y)
        self._left = scale_rows(_plain(X))
        self._right = self._left if Y is None else scale_rows(_plain(Y))

    def tile(self, rows: slice, columns: slice, scratch: NDArray) -> NDArray:
        from surefit.ntk.entries import finish_tile

        left = tuple(part[rows] for part in self._left)
        right = tuple(part[columns] for part in self._right)
        tile = np.matmul(left[0], right[0].T, out=scratch[: len(left[0]), : len(right[0])])
        finish_tile(scratch, left, right)
        return tile


class GatedTiles:
    """The kernel of the given gates. Without `masses`, they share a mass of 1 equally."""

    def __init__(
        self, X: NDArray, Y: NDArray | None, gates: NDArray, masses: NDArray | None = None
    ) -> None:
        self.symmetric = Y is None
        self._X, self._Y, self._masses = X, X if Y is None else Y, masses
        self.shape = len(X), len(self._Y)
        self._left = masks_of(X, gates)
        self._right = self._left if Y is None else masks_of(Y, gates)

    def tile(self, rows: slice, columns: slice, scratch: NDArray) -> NDArray:
        X, Y, n_gates = self._X[rows], self._Y[columns], self._left.shape[1]
        shared = np.zeros((len(X), len(Y)))
        for some in _slices(n_gates, _GATES_AT_ONCE):
            left, right = self._left[rows, some], self._right[columns, some]
            if self._masses is None:
                # Counts this small are exact in float32, which is twice as fast.
                shared += left.astype(np.float32) @ right.astype(np.float32).T
            else:
                shared += (left * self._masses[some]) @ right.astype(float).T
        if self._masses is None:
            shared /= n_gates
        return np.multiply(X @ Y.T, shared, out=scratch[: len(X), : len(Y)])


def masks_of(X: NDArray, gates: NDArray) -> NDArray:
    """(n, m): which gates each row opens, by the gated network's own rule."""
    shape = len(X), gates.shape[1]
    require_memory(
        shape[0] * shape[1],
        purpose=f"The masks of {shape[0]:,} rows and {shape[1]:,} gates",
        remedy="Use fewer rows or fewer gates.",
    )
    masks = np.empty(shape, dtype=bool)
    for some in _slices(shape[1], _GATES_AT_ONCE):
        masks[:, some] = open_gates(X, gates[:, some])
    return masks


def require_room(n_rows: int, n_columns: int) -> None:
    require_memory(
        8 * n_rows * n_columns,
        purpose=f"A kernel matrix of {n_rows:,} by {n_columns:,}",
        remedy="Take it in parts, such as kernel(X[:1000], X). min_eigenvalue never stores one "
        "this large.",
    )


def matrix(tiles: Tiles) -> NDArray:
    """The whole kernel. A symmetric one is mirrored from its lower half, so it is exactly so."""
    out = np.empty(tiles.shape)

    def fill(rows: slice) -> None:
        for columns, tile in _stripe(tiles, rows):
            out[rows, columns] = tile
            if tiles.symmetric and columns != rows:
                out[columns, rows] = tile.T

    for _ in _each_stripe(fill, tiles):
        pass
    return out


def product(tiles: Tiles, vector: NDArray, deadline: Deadline) -> NDArray | None:
    """A symmetric kernel times a vector, without storing it. None if the time runs out first."""

    def part(rows: slice) -> NDArray | None:
        sums = np.zeros(min(rows.stop, len(vector)))
        for columns, tile in _stripe(tiles, rows):
            if deadline.expired:
                return None
            sums[rows] += tile @ vector[columns]
            if columns != rows:
                sums[columns] += vector[rows] @ tile
        return sums

    out = np.zeros(len(vector))
    for sums in _each_stripe(part, tiles):
        if sums is None or deadline.expired:
            return None
        out[: len(sums)] += sums
    return out


def _stripe(tiles: Tiles, rows: slice) -> Iterator[tuple[slice, NDArray]]:
    """The tiles of these rows; of a symmetric kernel, up to the diagonal."""
    scratch = np.zeros((min(_SIDE, tiles.shape[0]), _SIDE))
    for columns in _slices(rows.stop if tiles.symmetric else tiles.shape[1], _SIDE):
        tile = tiles.tile(rows, columns, scratch)
        if tiles.symmetric and columns == rows:
            np.copyto(tile, tile.T, where=~np.tri(len(tile), dtype=bool))
        yield columns, tile


def _each_stripe(work: Callable[[slice], Result], tiles: Tiles) -> Iterator[Result]:
    stripes = _slices(tiles.shape[0], _SIDE)
    if tiles.shape[0] * tiles.shape[1] < _WORTH_THREADS:
        yield from map(work, stripes)
        return
    with one_blas_thread():
        done = 0
        for result in in_threads(work, stripes, Deadline()):
            done += 1
            yield result
        # Ctrl-C can expire even that deadline, and a matrix with stripes missing is of no use.
        yield from map(work, stripes[done:])


def _slices(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]


def _plain(X: NDArray) -> NDArray:
    # Numba would compile again for a read-only array.
    return np.require(X, requirements=["C", "W", "A"])
