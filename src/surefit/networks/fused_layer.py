"""The rounded ReLU layer for float32 NumPy blocks, with its elementwise steps fused in.

With few columns, BLAS reaches a third of its peak on these products and the elementwise passes
between them cost as much again. Here a vector holds 16 rows, and four neurons share each load.
"""

from threading import current_thread

import numpy as np
from numpy.typing import NDArray

from surefit.rows.lanes import (
    add,
    aligned_zeros,
    kernel,
    larger,
    load,
    smaller,
    splat,
    store,
    times,
    total,
)

_LANES = 16
_TILE_ROWS = 33 * _LANES  # An odd number of cache lines, so that columns do not evict each other.
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


class FusedLayer:
    """See `Layer`. Arrays with a value per row are kept as (tiles, columns, rows of a tile)."""

    def __init__(self, X: NDArray, workspace: dict[str, NDArray]) -> None:
        self._n_rows = len(X)
        self._n_tiles = -(-len(X) // _TILE_ROWS)
        self._tile_rows = (-(-len(X) // (self._n_tiles * _LANES)) | 1) * _LANES
        self._X = self._tiled(X)
        self._Z: NDArray | None = None
        self._workspace = workspace
        self._scratch = aligned_zeros((2, 4, self._tile_rows), np.float32)

    def outputs(self, hidden: NDArray, signs: NDArray, output: NDArray, widths: NDArray) -> NDArray:
        self._widths = widths[:, None]
        self._output = _in_fours(output * self._widths)
        size = self._n_tiles * len(self._output) * self._tile_rows
        tape = own_tape(self._workspace, size)
        outputs = np.zeros((output.shape[1], self._n_tiles, self._tile_rows), np.float32)
        _forward(self._X, _in_fours(hidden / self._widths), self._output, tape, outputs)
        return outputs.reshape(len(outputs), -1)[:, : self._n_rows].T

    def pull_back(self, Z: NDArray) -> tuple[NDArray, NDArray]:
        to_hidden = np.zeros((len(self._output), self._X.shape[1]))
        to_output = np.zeros(self._output.shape)
        if self._Z is None or self._Z.shape[1] != Z.shape[1]:
            self._Z = self._tiled(Z)
        _fill_tiles(np.asarray(Z.T, dtype=np.float32, order="C"), self._Z)
        tape = own_tape(self._workspace, 0)
        _backward(self._X, self._Z, self._output, tape, self._scratch, to_hidden, to_output)
        count = len(self._widths)
        return to_hidden[:count] / self._widths, to_output[:count] * self._widths

    def _tiled(self, matrix: NDArray) -> NDArray:
        tiles = aligned_zeros((self._n_tiles, matrix.shape[1], self._tile_rows), np.float32)
        return _fill_tiles(np.asarray(matrix.T, dtype=np.float32, order="C"), tiles)


def own_tape(workspace: dict[str, NDArray], size: int) -> NDArray:
    """One tape for all of a thread's blocks stays in the cache, and does not grow with the rows."""
    owner = current_thread().name
    if len(workspace.get(owner, ())) <= size:
        workspace[owner] = aligned_zeros((size + size // 4 + 1,), np.float32)
    return workspace[owner]


def _in_fours(weights: NDArray) -> NDArray:
    padded = np.zeros((-(-len(weights) // 4) * 4, weights.shape[1]), np.float32)
    padded[: len(weights)] = weights
    return padded


@kernel
def _fill_tiles(columns: NDArray, tiles: NDArray) -> NDArray:
    n_tiles, n_columns, n = tiles.shape
    for tile in range(n_tiles):
        for column in range(n_columns):
            for row in range(min(n, columns.shape[1] - tile * n)):
                tiles[tile, column, row] = columns[column, np.uintp(tile * n + row)]
    return tiles


@kernel
def _four_sums(weights: NDArray, first: int, columns: NDArray, at: int, start: float) -> tuple:
    """For four neurons, `start` plus their weights times one vector of each column."""
    s0 = s1 = s2 = s3 = splat(start)
    j = np.uintp(first)
    for k in range(weights.shape[1]):
        x = load(columns, at + k * columns.shape[2])
        s0 = add(s0, times(splat(weights[j, k]), x))
        s1 = add(s1, times(splat(weights[j + np.uintp(1), k]), x))
        s2 = add(s2, times(splat(weights[j + np.uintp(2), k]), x))
        s3 = add(s3, times(splat(weights[j + np.uintp(3), k]), x))
    return s0, s1, s2, s3


@kernel
def _rounded(position: object) -> tuple:
    """The slope and the activation, in widths, where the kink spans positions 0 to 1."""
    slope = smaller(larger(position, splat(_ZERO)), splat(_ONE))
    return slope, times(slope, add(position, times(splat(-_HALF), slope)))


@kernel
def _forward(X: NDArray, hidden: NDArray, output: NDArray, tape: NDArray, out: NDArray) -> None:
    n_tiles, d, n = X.shape
    m, c = output.shape
    for tile in range(n_tiles):
        for j in range(0, m, 4):
            for row in range(0, n, _LANES):
                p0, p1, p2, p3 = _four_sums(hidden, j, X, tile * d * n + row, _HALF)
                at = (tile * m + j) * n + 4 * row
                store(tape, at, p0)
                store(tape, at + _LANES, p1)
                store(tape, at + 2 * _LANES, p2)
                store(tape, at + 3 * _LANES, p3)
                h0, h1, h2, h3 = _rounded(p0)[1], _rounded(p1)[1], _rounded(p2)[1], _rounded(p3)[1]
                for k in range(c):
                    at = (k * n_tiles + tile) * n + row
                    f = add(load(out, at), times(splat(output[j, k]), h0))
                    f = add(f, times(splat(output[j + 1, k]), h1))
                    f = add(f, times(splat(output[j + 2, k]), h2))
                    store(out, at, add(f, times(splat(output[j + 3, k]), h3)))


@kernel
def _backward(
    X: NDArray,
    Z: NDArray,
    output: NDArray,
    tape: NDArray,
    scratch: NDArray,
    to_hidden: NDArray,
    to_output: NDArray,
) -> None:
    n_tiles, _, n = X.shape
    m, c = output.shape
    for tile in range(n_tiles):
        for j in range(0, m, 4):
            for row in range(0, n, _LANES):
                pulls = _four_sums(output, j, Z, tile * c * n + row, _ZERO)
                for neuron in range(4):
                    at = 4 * row + neuron * _LANES
                    slope, activation = _rounded(load(tape, (tile * m + j) * n + at))
                    store(scratch, at, times(slope, pulls[neuron]))
                    store(scratch, 4 * n + at, activation)
            _add_products(scratch, 0, X, tile, to_hidden, j)
            _add_products(scratch, 4 * n, Z, tile, to_output, j)


@kernel
def _add_products(
    neurons: NDArray, start: int, columns: NDArray, tile: int, out: NDArray, j: int
) -> None:
    """Add the dot products of four interleaved neurons with every column of a tile."""
    _, d, n = columns.shape
    for k in range(d):
        s0 = s1 = s2 = s3 = splat(_ZERO)
        for row in range(0, n, _LANES):
            x, at = load(columns, (tile * d + k) * n + row), start + 4 * row
            s0 = add(s0, times(x, load(neurons, at)))
            s1 = add(s1, times(x, load(neurons, at + _LANES)))
            s2 = add(s2, times(x, load(neurons, at + 2 * _LANES)))
            s3 = add(s3, times(x, load(neurons, at + 3 * _LANES)))
        out[j, k] += total(s0)
        out[j + 1, k] += total(s1)
        out[j + 2, k] += total(s2)
        out[j + 3, k] += total(s3)
