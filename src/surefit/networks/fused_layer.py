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
    inlined,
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
_STRIDE = 3 * _LANES  # Rows that the forward pass takes at once.
_TILE_ROWS = 33 * _LANES  # An odd number of cache lines, so that columns do not evict each other.
_MOST_TALL_COLUMNS, _SHORT_TILE_ROWS = 256, 9 * _LANES  # A tile must fit the cache.
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


class FusedLayer:
    """See `Layer`. Arrays with a value per row are kept as (tiles, columns, rows of a tile)."""

    def __init__(self, X: NDArray, workspace: dict[str, NDArray]) -> None:
        self._n_rows = len(X)
        most_rows = _TILE_ROWS if X.shape[1] <= _MOST_TALL_COLUMNS else _SHORT_TILE_ROWS
        self._n_tiles = -(-len(X) // most_rows)
        self._tile_rows = (-(-len(X) // (self._n_tiles * _STRIDE)) | 1) * _STRIDE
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
def _plus_multiple(sums: tuple, factors: tuple, x: object) -> tuple:
    return (
        add(sums[0], times(factors[0], x)),
        add(sums[1], times(factors[1], x)),
        add(sums[2], times(factors[2], x)),
        add(sums[3], times(factors[3], x)),
    )


@kernel
def _four_weights(weights: NDArray, first: int, k: int) -> tuple:
    j, one = np.uintp(first), np.uintp(1)
    return (
        splat(weights[j, k]),
        splat(weights[j + one, k]),
        splat(weights[j + one + one, k]),
        splat(weights[j + one + one + one, k]),
    )


@kernel
def _four_sums(weights: NDArray, first: int, columns: NDArray, at: int, start: float) -> tuple:
    """For four neurons, `start` plus their weights times one vector of each column."""
    sums = splat(start), splat(start), splat(start), splat(start)
    for k in range(weights.shape[1]):
        x = load(columns, at + k * columns.shape[2])
        sums = _plus_multiple(sums, _four_weights(weights, first, k), x)
    return sums


@inlined
def _twelve_positions(hidden: NDArray, first: int, X: NDArray, at: int) -> tuple:
    """`_four_sums` for three vectors of rows. So many independent sums keep the processor busy."""
    a = b = c = splat(_HALF), splat(_HALF), splat(_HALF), splat(_HALF)
    for k in range(hidden.shape[1]):
        weights, column = _four_weights(hidden, first, k), at + k * X.shape[2]
        a = _plus_multiple(a, weights, load(X, column))
        b = _plus_multiple(b, weights, load(X, column + _LANES))
        c = _plus_multiple(c, weights, load(X, column + 2 * _LANES))
    return a, b, c


@kernel
def _rounded(position: object) -> tuple:
    """The slope and the activation, in widths, where the kink spans positions 0 to 1."""
    slope = smaller(larger(position, splat(_ZERO)), splat(_ONE))
    return slope, times(slope, add(position, times(splat(-_HALF), slope)))


@kernel
def _forward(X: NDArray, hidden: NDArray, output: NDArray, tape: NDArray, out: NDArray) -> None:
    n_tiles, d, n = X.shape
    m = len(output)
    for tile in range(n_tiles):
        for j in range(0, m, 4):
            for row in range(0, n, _STRIDE):
                first, second, third = _twelve_positions(hidden, j, X, tile * d * n + row)
                at, to = (tile * m + j) * n + 4 * row, tile * n + row
                _emit(first, tape, at, output, j, out, to)
                _emit(second, tape, at + 4 * _LANES, output, j, out, to + _LANES)
                _emit(third, tape, at + 8 * _LANES, output, j, out, to + 2 * _LANES)


@inlined
def _emit(
    positions: tuple, tape: NDArray, at: int, output: NDArray, j: int, out: NDArray, to: int
) -> None:
    """Record four neurons' positions, and add their activations to the outputs."""
    p0, p1, p2, p3 = positions
    store(tape, at, p0)
    store(tape, at + _LANES, p1)
    store(tape, at + 2 * _LANES, p2)
    store(tape, at + 3 * _LANES, p3)
    h0, h1, h2, h3 = _rounded(p0)[1], _rounded(p1)[1], _rounded(p2)[1], _rounded(p3)[1]
    for k in range(output.shape[1]):
        a0, a1, a2, a3 = _four_weights(output, j, k)
        place = k * out.shape[1] * out.shape[2] + to
        f = add(add(load(out, place), times(a0, h0)), times(a1, h1))
        store(out, place, add(add(f, times(a2, h2)), times(a3, h3)))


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
    zeros = splat(_ZERO), splat(_ZERO), splat(_ZERO), splat(_ZERO)
    for k in range(0, d - 2, 3):
        a = b = c = zeros
        for row in range(0, n, _LANES):
            own, at = _four_vectors(neurons, start + 4 * row), (tile * d + k) * n + row
            a = _plus_multiple(a, own, load(columns, at))
            b = _plus_multiple(b, own, load(columns, at + n))
            c = _plus_multiple(c, own, load(columns, at + 2 * n))
        _add_totals(a, out, j, k)
        _add_totals(b, out, j, k + 1)
        _add_totals(c, out, j, k + 2)
    for k in range(d - d % 3, d):
        a = zeros
        for row in range(0, n, _LANES):
            x = load(columns, (tile * d + k) * n + row)
            a = _plus_multiple(a, _four_vectors(neurons, start + 4 * row), x)
        _add_totals(a, out, j, k)


@kernel
def _four_vectors(array: NDArray, at: int) -> tuple:
    first, second = load(array, at), load(array, at + _LANES)
    return first, second, load(array, at + 2 * _LANES), load(array, at + 3 * _LANES)


@inlined
def _add_totals(sums: tuple, out: NDArray, j: int, k: int) -> None:
    out[j, k] += total(sums[0])
    out[j + 1, k] += total(sums[1])
    out[j + 2, k] += total(sums[2])
    out[j + 3, k] += total(sums[3])
