"""Ridge regression on a link's ReLUs, with the penalty chosen by exact leave-one-out error.

Generalised cross-validation would not do. It overlooks a row that alone sets the slope of a tail,
and the link then runs wild beyond that row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Each call makes a new pass, over some rows and their features (rows, width) at a time.
Blocks = Callable[[], Iterator[tuple[slice, NDArray]]]


@dataclass(frozen=True, eq=False)
class Ridge:
    """`error` is the mean squared leave-one-out error."""

    weights: NDArray
    intercept: float
    alpha: float
    error: float


def moments(blocks: Blocks, y: NDArray, width: int) -> tuple[NDArray, NDArray, NDArray]:
    """The features' means, their covariance, and their covariance with y."""
    targets = np.column_stack([np.ones(len(y)), y - y.mean()])
    gram, sums = np.zeros((width, width)), np.zeros((2, width))
    for rows, F in blocks():
        gram += F.T @ F
        sums += targets[rows].T @ F
    means, with_y = sums / len(y)
    return means, gram / len(y) - np.outer(means, means), with_y


def tuned_ridge(blocks: Blocks, y: NDArray, width: int, alphas: NDArray) -> Ridge:
    """Each fit minimises the mean squared error plus `alpha |weights|^2`. The first wins a tie."""
    n, level = len(y), y.mean()
    means, covariance, with_y = moments(blocks, y, width)
    variances, axes = np.linalg.eigh(covariance)
    # Directions that hold only rounding error get no weight, however small alpha is.
    kept = variances > 1e-12 * (variances.sum() + means @ means)
    axes, inverses = axes[:, kept], 1 / (variances[kept, None] + alphas)
    solutions = (with_y @ axes)[:, None] * inverses
    errors = np.zeros(len(alphas))
    for rows, F in blocks():
        U = (F - means) @ axes
        residuals = (y[rows] - level)[:, None] - U @ solutions
        leverages = (1 + U**2 @ inverses) / n
        errors += np.square(residuals / np.maximum(1 - leverages, 1e-8)).sum(axis=0) / n
    best = errors.argmin()
    weights = axes @ solutions[:, best]
    return Ridge(weights, float(level - means @ weights), float(alphas[best]), float(errors[best]))
