"""The expanded matrix's products for sparse rows, with the masks as bits.

Each goes down one column at a time. So the weights are read in order, and all that is read at
random is a number and a few bytes for each row.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from surefit.networks.sparse_features import SparseFeatures
from surefit.rows.lanes import add, aligned_zeros, inlined, kernel, load, splat, store, times, total

_LANES = 8
# A vector of zeros and ones for each value of a byte.
_BITS = aligned_zeros((256 * _LANES,), np.float64)
_BITS[:] = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little")


class PackedSparseFeatures(SparseFeatures):
    """See `Features`. The masks are boolean."""

    def __init__(self, M: NDArray, X: csr_array | csc_array) -> None:
        super().__init__(M, X)
        self._codes = np.ascontiguousarray(np.packbits(M, axis=1, bitorder="little").T)
        columns = csc_array(X)
        starts, rows = columns.indptr.astype(np.uintp), columns.indices.astype(np.uint32)
        self._columns = starts, rows, columns.data

    def outputs(self, W: NDArray) -> NDArray:
        outputs = np.zeros((W.shape[2], self.X.shape[0]))
        for output, column in enumerate(outputs):
            weights = np.ascontiguousarray(W[:, :, output])
            _add_outputs(self._codes, self._columns, _BITS, weights, column)
        return outputs.T

    def correlations(self, Z: NDArray) -> NDArray:
        sums = np.empty((Z.shape[1], self.n_masks, self.X.shape[1]))
        for z, own in zip(np.array(Z.T, order="C"), sums, strict=True):
            _correlate(self._codes, self._columns, _BITS, z, own)
        return np.moveaxis(sums, 0, 2)

    def there_and_back(self, Z: NDArray, scales: NDArray) -> NDArray:
        """`outputs(scales * correlations(Z))` for a scale on each mask, with no weights stored."""
        padded, outputs = np.zeros(_LANES * len(self._codes)), np.zeros(Z.shape[::-1])
        padded[: self.n_masks] = scales
        for z, column in zip(np.array(Z.T, order="C"), outputs, strict=True):
            _add_there_and_back(self._codes, self._columns, _BITS, padded, z, column)
        return outputs.T


@inlined
def _pull(codes: NDArray, columns: tuple, bits: NDArray, column: int, z: NDArray) -> object:
    starts, rows, values = columns
    sums = splat(0.0)
    for at in range(starts[column], starts[column + 1]):
        row = rows[at]
        sums = add(sums, times(splat(values[at] * z[row]), load(bits, codes[row] * _LANES)))
    return sums


@inlined
def _push(
    codes: NDArray, columns: tuple, bits: NDArray, column: int, weights: object, out: NDArray
) -> None:
    starts, rows, values = columns
    for at in range(starts[column], starts[column + 1]):
        row = rows[at]
        out[row] += values[at] * total(times(weights, load(bits, codes[row] * _LANES)))


@kernel
def _add_outputs(codes: NDArray, columns: tuple, bits: NDArray, W: NDArray, out: NDArray) -> None:
    for byte in range(len(codes)):
        own, weights, vector = codes[byte], W[8 * byte : 8 * byte + 8], np.zeros(_LANES)
        for column in range(W.shape[1]):
            for bit in range(len(weights)):
                vector[bit] = weights[bit, column]
            _push(own, columns, bits, column, load(vector, 0), out)


@kernel
def _correlate(codes: NDArray, columns: tuple, bits: NDArray, z: NDArray, out: NDArray) -> None:
    for byte in range(len(codes)):
        own, sums, vector = codes[byte], out[8 * byte : 8 * byte + 8], np.zeros(_LANES)
        for column in range(out.shape[1]):
            store(vector, 0, _pull(own, columns, bits, column, z))
            for bit in range(len(sums)):
                sums[bit, column] = vector[bit]


@kernel
def _add_there_and_back(
    codes: NDArray, columns: tuple, bits: NDArray, scales: NDArray, z: NDArray, out: NDArray
) -> None:
    for byte in range(len(codes)):
        own, scale = codes[byte], load(scales, byte * _LANES)
        for column in range(len(columns[0]) - 1):
            weights = times(scale, _pull(own, columns, bits, column, z))
            _push(own, columns, bits, column, weights, out)
