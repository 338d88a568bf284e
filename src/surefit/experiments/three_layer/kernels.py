"""Ridge regression with fixed kernels, on the sphere, where each is a function of the cosine."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError, cho_factor, cho_solve

Kernel = Callable[[NDArray, float], NDArray]

_BLOCK_ROWS = 32


def rbf(cosines: NDArray, gamma: float) -> NDArray:
    """`exp(-gamma |x - x'|^2 / d)`."""
    return np.exp(2 * gamma * (cosines - 1))


def three_layer_ntk(cosines: NDArray, bias: float) -> NDArray:
    """Of two infinitely wide ReLU layers, on unit rows with `bias` appended. Its diagonal is 1."""
    tangent = covariance = (cosines + bias**2) / (1 + bias**2)
    for _ in range(2):
        covariance = covariance.clip(-1, 1)
        both_open = 1 - np.arccos(covariance) / np.pi
        covariance = covariance * both_open + np.sqrt(1 - covariance**2) / np.pi
        tangent = covariance + tangent * both_open
    return tangent / 3


def kernel_ridge(
    kernel: Kernel, X: NDArray, y: NDArray, unseen: NDArray, *, shape: float, ridge: float
) -> NDArray:
    """Predictions for `unseen`. `ridge` is added to the diagonal; NaN if float32 needs more."""
    X, unseen = ((rows / X.shape[1] ** 0.5).astype(np.float32) for rows in (X, unseen))
    K = np.zeros((len(X), len(X)), np.float32)
    for start in range(0, len(X), _BLOCK_ROWS):
        end = start + _BLOCK_ROWS
        K[start:end, :end] = kernel(X[start:end] @ X[:end].T, shape)
    np.fill_diagonal(K, 1 + ridge)
    try:
        # The transpose is in LAPACK's order, so the one triangle is factored where it lies.
        factor = cho_factor(K.T, overwrite_a=True, check_finite=False)
    except LinAlgError:
        return np.full(len(unseen), np.nan)
    weights = cho_solve(factor, (y - y.mean()).astype(np.float32), check_finite=False)
    blocks = np.array_split(unseen, -(-len(unseen) // _BLOCK_ROWS))
    return y.mean() + np.concatenate([kernel(block @ X.T, shape) @ weights for block in blocks])
