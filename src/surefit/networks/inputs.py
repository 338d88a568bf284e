"""How rows enter a network."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.runtime.errors import InputError

_ROWS_AT_ONCE = 512


def append_ones(X: NDArray) -> NDArray:
    return np.concatenate([X, np.ones((len(X), 1))], axis=1)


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
