"""The expanded matrix's products for NumPy blocks, with the masks as bits.

Rows that agree on a few masks are added into one bucket first, and the few buckets are then shared
out to those masks. That replaces a multiplication per mask by an addition per eight masks.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.networks.packed_gram import packed_gram, share_out
from surefit.rows.lanes import (
    add,
    aligned_zeros,
    inlined,
    kernel,
    load,
    prefetch,
    splat,
    store,
    times,
    total,
)
from surefit.rows.windows import Window, is_mapped, read

_LANES = 8
_ROWS_AHEAD = 32
_BYTES_AT_ONCE = 16  # Of each row's masks. Their look-up tables then stay in the cache.


class PackedFeatures:
    """See `Features`."""

    gram_speedup = 8.0

    def __init__(self, M: NDArray, X: NDArray | Window) -> None:
        self.n_masks = M.shape[1]
        self._codes = np.ascontiguousarray(np.packbits(M, axis=1, bitorder="little"))
        self._source, self._n_columns = X, X.shape[1]
        # Where X's layout allows, whole vectors of columns are read in place, and the rest copied.
        self._plain = X.plain() if isinstance(X, Window) else None
        self._n_plain = 0 if self._plain is None else self._plain.shape[1] // _LANES
        # Rows in a file are copied afresh for each product, so that they need no memory.
        self._kept = None if is_mapped(X) else self._copied()

    @property
    def X(self) -> NDArray:
        return read(self._source)

    def _copied(self) -> NDArray:
        if self._plain is None:
            return _in_lanes(self.X)
        rest = self._plain[:, _LANES * self._n_plain :]
        return _in_lanes(rest, ones=self._n_columns > self._plain.shape[1])

    def _groups(self) -> list[tuple[slice, NDArray, tuple[int, int]]]:
        """Runs of groups of columns: which, their numbers, and a group's and a row's stride."""
        copied = self._copied() if self._kept is None else self._kept
        runs = [
            (slice(self._n_plain, None), copied.reshape(-1), (_LANES * len(self._codes), _LANES))
        ]
        if self._plain is not None:
            runs += [
                (slice(self._n_plain), self._plain.reshape(-1), (_LANES, self._plain.shape[1]))
            ]
        return runs

    def outputs(self, W: NDArray) -> NDArray:
        padded, runs = np.zeros((8 * self._codes.shape[1], W.shape[1])), self._groups()
        outputs, tables = np.zeros((W.shape[2], len(self._codes))), _tables()
        for output, column in enumerate(outputs):
            padded[: self.n_masks] = W[:, :, output]
            weights = _in_lanes(padded)
            for own, X, strides in runs:
                _add_outputs(self._codes, X, strides, weights[own], tables, column)
        return outputs.T

    def correlations(self, Z: NDArray) -> NDArray:
        runs, tables, n_groups = self._groups(), _tables(), -(-self._n_columns // _LANES)
        sums = np.empty((Z.shape[1], n_groups, 8 * self._codes.shape[1], _LANES))
        for output, column in enumerate(np.array(Z.T, order="C")):
            for own, X, strides in runs:
                _correlate(self._codes, X, strides, column, tables, sums[output, own])
        by_mask = sums[:, :, : self.n_masks].transpose(2, 1, 3, 0)
        return by_mask.reshape(self.n_masks, n_groups * _LANES, -1)[:, : self._n_columns]

    def gram(self, chosen: NDArray, weight: NDArray) -> NDArray:
        if not len(used := np.flatnonzero(weight)) or not len(chosen):
            return np.zeros((len(chosen) * self._n_columns,) * 2)
        X = read(self._source[used, :]) * np.sqrt(weight[used])[:, None]
        return packed_gram(self._codes[used], chosen, X)

    def masks(self, chosen: NDArray) -> NDArray:
        shifts = (chosen % 8).astype(np.uint8)
        return ((self._codes.take(chosen // 8, axis=1) >> shifts) & 1).view(bool)


def _in_lanes(matrix: NDArray, *, ones: bool = False) -> NDArray:
    """Columns in groups of one vector each, (groups, n, lanes), and then any column of ones."""
    n, d = matrix.shape
    grouped = aligned_zeros((-(-(d + ones) // _LANES), n, _LANES), np.float64)
    if ones:
        grouped[-1, :, d % _LANES] = 1
    for group, start in zip(grouped, range(0, d, _LANES), strict=False):
        columns = matrix[:, start : start + _LANES]
        group[:, : columns.shape[1]] = columns
    return grouped


def _tables() -> NDArray:
    return aligned_zeros((_BYTES_AT_ONCE, 256, _LANES), np.float64)


@inlined
def _row_of(X: NDArray, strides: tuple, group: int, row: int) -> Any:
    """The processor does not foresee long strides. The vector may straddle two cache lines."""
    at = group * strides[0] + row * strides[1]
    prefetch(X, at + _ROWS_AHEAD * strides[1])
    prefetch(X, at + _ROWS_AHEAD * strides[1] + _LANES - 1)
    return load(X, at)


@kernel
def _add_outputs(
    codes: NDArray, X: NDArray, strides: tuple, W: NDArray, tables: NDArray, out: NDArray
) -> None:
    n, n_bytes = codes.shape
    for group in range(len(W)):
        for first in range(0, n_bytes, _BYTES_AT_ONCE):
            count = min(_BYTES_AT_ONCE, n_bytes - first)
            for byte in range(count):
                for bit in range(8):
                    weights = load(W, ((group * n_bytes + first + byte) * 8 + bit) * _LANES)
                    for code in range(256 * byte, 256 * byte + (1 << bit)):
                        with_bit = add(load(tables, code * _LANES), weights)
                        store(tables, (code + (1 << bit)) * _LANES, with_bit)
            for row in range(n):
                slope = splat(0.0)
                for byte in range(count):
                    code = 256 * byte + codes[row, np.uintp(first + byte)]
                    slope = add(slope, load(tables, code * _LANES))
                out[row] += total(times(slope, _row_of(X, strides, group, row)))


@kernel
def _correlate(
    codes: NDArray, X: NDArray, strides: tuple, z: NDArray, tables: NDArray, out: NDArray
) -> None:
    # Margins and hinges leave most rows without a pull.
    n_bytes, used = codes.shape[1], np.flatnonzero(z)
    for group in range(len(out)):
        for first in range(0, n_bytes, _BYTES_AT_ONCE):
            count = min(_BYTES_AT_ONCE, n_bytes - first)
            for code in range(256 * count):
                store(tables, code * _LANES, splat(0.0))
            for row in used:
                product = times(splat(z[row]), _row_of(X, strides, group, row))
                for byte in range(count):
                    at = (256 * byte + codes[row, np.uintp(first + byte)]) * _LANES
                    store(tables, at, add(load(tables, at), product))
            for byte in range(count):
                mask = (group * n_bytes + first + byte) * 8
                share_out(tables, 256 * byte * _LANES, 8, _LANES, out, mask * _LANES)
