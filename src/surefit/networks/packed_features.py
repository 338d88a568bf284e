"""The expanded matrix's products for NumPy blocks, with the masks as bits.

Rows that agree on a few masks are added into one bucket first, and the few buckets are then shared
out to those masks. That replaces a multiplication per mask by an addition per eight masks, and in
the Gram matrix one per pair of masks by an addition per sixteen pairs.
"""

import numpy as np
from numpy.typing import NDArray

from surefit.rows.lanes import add, aligned_zeros, kernel, load, splat, store, times, total
from surefit.rows.windows import Window, is_mapped, read

_LANES = 8
_BYTES_AT_ONCE = 16  # Of each row's masks. Their look-up tables then stay in the cache.
_TILE = 2 * _LANES  # Entries of x x' that one pass over the rows carries.


class PackedFeatures:
    """See `Features`."""

    gram_speedup = 8.0

    def __init__(self, M: NDArray, X: NDArray | Window) -> None:
        self.n_masks = M.shape[1]
        self._codes = np.ascontiguousarray(np.packbits(M, axis=1, bitorder="little"))
        self._source, self._n_columns = X, X.shape[1]
        # Rows in a file are laid out afresh for each product, so that they need no memory.
        self._kept = None if is_mapped(X) else _in_lanes(self.X)

    @property
    def X(self) -> NDArray:
        return read(self._source)

    def _lanes(self) -> NDArray:
        """Columns in groups of one vector each: (groups, n, lanes)."""
        return _in_lanes(self.X) if self._kept is None else self._kept

    def outputs(self, W: NDArray) -> NDArray:
        padded = np.zeros((8 * self._codes.shape[1], W.shape[1]))
        outputs, tables, X = np.zeros((W.shape[2], len(self._codes))), _tables(), self._lanes()
        for output, column in enumerate(outputs):
            padded[: self.n_masks] = W[:, :, output]
            _add_outputs(self._codes, X, _in_lanes(padded), tables, column)
        return outputs.T

    def correlations(self, Z: NDArray) -> NDArray:
        X, tables = self._lanes(), _tables()
        sums = np.empty((Z.shape[1], len(X), 8 * self._codes.shape[1], _LANES))
        for output, column in enumerate(np.array(Z.T, order="C")):
            _correlate(self._codes, X, column, tables, sums[output])
        by_mask = sums[:, :, : self.n_masks].transpose(2, 1, 3, 0)
        return by_mask.reshape(self.n_masks, len(X) * _LANES, -1)[:, : self._n_columns]

    def gram(self, chosen: NDArray, weight: NDArray) -> NDArray:
        used, d = np.flatnonzero(weight), self._n_columns
        gram = np.empty((len(chosen), d, len(chosen), d))
        left, right = np.ascontiguousarray(np.triu_indices(d))
        _gram(
            _nibbles(self._codes, used, np.ascontiguousarray(chosen, dtype=np.intp)),
            np.ascontiguousarray(self.X[used] * np.sqrt(weight[used])[:, None]),
            left,
            right,
            aligned_zeros((len(used), _TILE), np.float64),
            aligned_zeros((256, _TILE), np.float64),
            gram,
        )
        return gram.reshape(len(chosen) * d, len(chosen) * d)

    def masks(self, chosen: NDArray) -> NDArray:
        shifts = (chosen % 8).astype(np.uint8)
        return ((self._codes.take(chosen // 8, axis=1) >> shifts) & 1).view(bool)


def _in_lanes(matrix: NDArray) -> NDArray:
    grouped = aligned_zeros((-(-matrix.shape[1] // _LANES), len(matrix), _LANES), np.float64)
    for group, start in zip(grouped, range(0, matrix.shape[1], _LANES), strict=True):
        columns = matrix[:, start : start + _LANES]
        group[:, : columns.shape[1]] = columns
    return grouped


def _tables() -> NDArray:
    return aligned_zeros((_BYTES_AT_ONCE, 256, _LANES), np.float64)


@kernel
def _add_outputs(codes: NDArray, X: NDArray, W: NDArray, tables: NDArray, out: NDArray) -> None:
    n, n_bytes = codes.shape
    for group in range(len(X)):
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
                out[row] += total(times(slope, load(X, (group * n + row) * _LANES)))


@kernel
def _correlate(codes: NDArray, X: NDArray, z: NDArray, tables: NDArray, out: NDArray) -> None:
    n, n_bytes = codes.shape
    for group in range(len(X)):
        for first in range(0, n_bytes, _BYTES_AT_ONCE):
            count = min(_BYTES_AT_ONCE, n_bytes - first)
            for code in range(256 * count):
                store(tables, code * _LANES, splat(0.0))
            for row in range(n):
                product = times(splat(z[row]), load(X, (group * n + row) * _LANES))
                for byte in range(count):
                    at = (256 * byte + codes[row, np.uintp(first + byte)]) * _LANES
                    store(tables, at, add(load(tables, at), product))
            for byte in range(count):
                mask = (group * n_bytes + first + byte) * 8
                _share_out(tables, 256 * byte * _LANES, 8, _LANES, out, mask * _LANES)


@kernel
def _share_out(buckets: NDArray, at: int, n_bits: int, width: int, out: NDArray, to: int) -> None:
    """For each bit, sum the buckets of `width` numbers whose index has it. Overwrites them."""
    for bit in range(n_bits - 1, -1, -1):
        half = (1 << bit) * width
        for lane in range(0, width, _LANES):
            with_bit = splat(0.0)
            for low in range(at + lane, at + half, width):
                high = load(buckets, low + half)
                with_bit = add(with_bit, high)
                store(buckets, low, add(load(buckets, low), high))
            store(out, to + bit * width + lane, with_bit)


@kernel
def _nibbles(codes: NDArray, rows: NDArray, chosen: NDArray) -> NDArray:
    """The chosen masks of these rows, four to a byte: (groups, rows)."""
    nibbles = np.zeros(((len(chosen) + 3) // 4, len(rows)), dtype=np.uint8)
    for place in range(len(chosen)):
        byte, bit = np.uintp(chosen[place] // 8), chosen[place] % 8
        for row in range(len(rows)):
            nibbles[place >> 2, row] |= ((codes[np.uintp(rows[row]), byte] >> bit) & 1) << (
                place & 3
            )
    return nibbles


@kernel
def _gram(
    nibbles: NDArray,
    X: NDArray,
    left: NDArray,
    right: NDArray,
    products: NDArray,
    buckets: NDArray,
    gram: NDArray,
) -> None:
    """Fill `gram` (P, d, P, d). Each d by d block is symmetric: `left`, `right` list its half."""
    by_high = np.empty((4, 16, _TILE))
    by_pair = np.empty((4, 4, _TILE))
    for first in range(0, len(left), _TILE):
        count = min(_TILE, len(left) - first)
        for row in range(len(X)):
            for entry in range(count):
                products[row, entry] = X[row, left[first + entry]] * X[row, right[first + entry]]
        for high in range(len(nibbles)):
            for low in range(high + 1):
                for at in range(0, 256 * _TILE, _LANES):
                    store(buckets, at, splat(0.0))
                for row in range(len(X)):
                    at = (16 * np.intp(nibbles[high, row]) + nibbles[low, row]) * _TILE
                    for lane in (0, _LANES):
                        product = load(products, row * _TILE + lane)
                        store(buckets, at + lane, add(load(buckets, at + lane), product))
                _share_out(buckets, 0, 4, 16 * _TILE, by_high, 0)
                for bit in range(4):
                    _share_out(by_high, bit * 16 * _TILE, 4, _TILE, by_pair, bit * 4 * _TILE)
                for j in range(4 * high, min(4 * high + 4, len(gram))):
                    for k in range(4 * low, min(4 * low + 4, j + 1)):
                        for entry in range(count):
                            a, b = left[first + entry], right[first + entry]
                            value = by_pair[j & 3, k & 3, entry]
                            gram[j, a, k, b] = gram[j, b, k, a] = value
                            gram[k, a, j, b] = gram[k, b, j, a] = value
