"""How rows enter a network."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.rows import Array, namespace
from surefit.runtime.errors import InputError

_EPSILON = float(np.finfo(np.float64).eps)
_ROWS_AT_ONCE = 512


def append_ones(X: NDArray) -> NDArray:
    return np.concatenate([X, np.ones((len(X), 1))], axis=1)


def gate_rounding(n_columns: int) -> float:
    """A product `x . g` is rounded by less than this times `|x| . |g|`."""
    return 2 * (n_columns + 2) * _EPSILON


def open_gates(X: Array, gates: Array) -> Array:
    """`X @ gates > 0`, where a product that is zero to within its own rounding counts as zero.

    Otherwise a row on a gate's plane would fall on whichever side the order of summation put it,
    and that differs between machines, and between one row and many.
    """
    xp, (n, d) = namespace(X), X.shape
    rounding = gate_rounding(d) * xp.abs(gates)
    parts, step = [], max(2**16 // max(gates.shape[1], 1), 64)
    for start in range(0, n, step):
        rows = X[start : min(start + step, n), :]
        products = rows @ gates
        positive = products > 0
        if xp.any(positive ^ (products > xp.max(xp.abs(rows)) * xp.sum(rounding, axis=0))):
            positive = products > xp.abs(rows) @ rounding
        parts.append(positive)
    return xp.concat(parts)


def predict_in_blocks(
    forward: Callable[[NDArray], NDArray], X: ArrayLike, n_features: int, n_outputs: int
) -> NDArray:
    """Apply `forward` to a few rows at a time, so that memory does not grow with rows by width."""
    X = np.asarray(X)
    if X.ndim != 2 or X.shape[1] != n_features:
        raise InputError(
            f"X has shape {X.shape}, but the network takes {n_features} features. "
            f"Pass a dense array of shape (rows, {n_features})."
        )
    outputs = np.empty((len(X), n_outputs))
    for start in range(0, len(X), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        outputs[rows] = forward(np.ascontiguousarray(X[rows], dtype=np.float64))
    return outputs
