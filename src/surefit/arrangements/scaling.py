"""Scales of rows and columns. They change no cell, but they change which cells look thin."""

import numpy as np
from numpy.typing import NDArray

# An entry this far below the largest of both its row and its column may be a rounded zero.
_DUST = 1e-13
_MOST_SWEEPS = 200
_SETTLED_BITS = 0.01


def column_exponents(X: NDArray) -> NDArray:
    """The powers of two c that best fit `log2 |X_ij| = r_i + c_j`, as Curtis and Reid proposed.

    Unlike a norm of each column, this fit does not depend on the scales of the rows.
    """
    sizes = np.abs(X)
    counted = sizes > _DUST * sizes.max(axis=1, initial=0)[:, None]
    counted |= sizes > _DUST * sizes.max(axis=0, initial=0)
    bits = np.frexp(sizes)[1] * counted
    row_bits, column_bits = bits.sum(axis=1), bits.sum(axis=0)
    in_row, in_column = np.maximum(counted.sum(axis=1), 1), np.maximum(counted.sum(axis=0), 1)
    pattern, columns = counted.astype(float), np.zeros(X.shape[1])
    for _ in range(_MOST_SWEEPS):
        rows = (row_bits - pattern @ columns) / in_row
        previous, columns = columns, (column_bits - rows @ pattern) / in_column
        if np.abs(columns - previous).max(initial=0) < _SETTLED_BITS:
            break
    return np.rint(columns).astype(np.intc)


def unit_rows(X: NDArray, exponents: NDArray) -> tuple[NDArray, NDArray]:
    """The rows of `X / 2**exponents` as unit vectors and lengths. No row may be zero."""
    fractions, bits = np.frexp(X)
    bits -= exponents
    # Work on the exponents, so that no square overflows or vanishes.
    largest = bits.max(axis=1, where=X != 0, initial=np.iinfo(bits.dtype).min)
    rows = np.ldexp(fractions, bits - largest[:, None])
    lengths = np.sqrt(np.vecdot(rows, rows))
    with np.errstate(over="ignore"):
        return rows / lengths[:, None], np.ldexp(lengths, largest)
