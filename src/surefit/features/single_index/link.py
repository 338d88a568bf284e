"""Stage two: ridge regression on fixed ReLUs of the standardised projections."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.features.ridge import Blocks, moments, tuned_ridge

_REACH = 4.0  # The kinks lie within so many standard deviations of the mean.
_BLOCK_ENTRIES = 2**17
_PENALTIES = np.logspace(4, -5, 19)  # On the summed squared error.


@dataclass(frozen=True, eq=False)
class Hinges:
    """The ReLUs `relu(T @ weights + bias)` of projections T (n, k)."""

    weights: NDArray
    bias: NDArray

    @classmethod
    def spread(cls, count: int, n_directions: int = 1) -> Self:
        # Evenly, since random biases leave gaps that the link cannot bend in.
        bias = np.linspace(-_REACH, _REACH, count + 2)[1:-1]
        if n_directions == 1:
            signs = np.resize([1.0, -1.0], count)
            return cls(signs[None], signs * bias)
        # Part of the model's form, like the biases, so the user's seed does not move them.
        normals = np.random.default_rng(0).standard_normal((n_directions, count))
        return cls(normals / np.linalg.norm(normals, axis=0), bias)

    def blocks(self, T: NDArray) -> Iterator[tuple[slice, NDArray]]:
        """Some rows and their activations (count, rows), which the next block overwrites."""
        step = min(max(_BLOCK_ENTRIES // len(self.bias), 256), len(T))
        layer = np.column_stack([self.weights.T, self.bias])
        inputs = np.vstack([T.T, np.ones(len(T))])
        buffer, zeros = np.empty((len(self.bias), step)), np.zeros(step)
        for start in range(0, len(T), step):
            rows, size = slice(start, start + step), min(step, len(T) - start)
            values = np.matmul(layer, inputs[:, rows], out=buffer[:, :size])
            yield rows, np.maximum(values, zeros[:size], out=values)


@dataclass(frozen=True, eq=False)
class Link:
    """`relu(T @ hinges.weights + hinges.bias) @ coef + intercept`, for projections T (n, k)."""

    hinges: Hinges
    coef: NDArray
    intercept: float

    def __call__(self, T: ArrayLike) -> NDArray:
        T = np.asarray(T, dtype=np.float64)
        T = T[:, None] if T.ndim == 1 else T
        return np.concatenate([self.coef @ H for _, H in self.hinges.blocks(T)]) + self.intercept

    def with_slopes(self, T: NDArray) -> tuple[NDArray, NDArray]:
        """The values (n,), and their derivatives in the projections (n, k)."""
        values, slopes = np.empty(len(T)), np.empty(T.shape)
        for rows, H in self.hinges.blocks(T):
            values[rows] = self.coef @ H + self.intercept
            slopes[rows] = ((self.hinges.weights * self.coef) @ (H > 0).astype(float)).T
        return values, slopes


def ridge_link(hinges: Hinges, T: NDArray, y: NDArray, penalty: float) -> Link:
    """Minimise the summed squared error plus `penalty * |coef|^2`."""
    means, covariance, with_y = moments(_by_rows(hinges, T), y, len(hinges.bias))
    covariance.flat[:: len(means) + 1] += penalty / len(y)
    coef = np.linalg.solve(covariance, with_y)
    return Link(hinges, coef, float(y.mean() - means @ coef))


def tuned_link(T: NDArray, y: NDArray, spent: int = 0) -> tuple[Link, float]:
    """The link of least leave-one-out error, and an estimate of its mean squared error.

    The estimate allows for `spent` parameters that were fitted to make T.
    """
    n, k = T.shape
    hinges = Hinges.spread(100 if k == 1 else min(200 * k, 1000), k)
    fit = tuned_ridge(_by_rows(hinges, T), y, len(hinges.bias), _PENALTIES / n)
    return Link(hinges, fit.weights, fit.intercept), fit.error / max(1 - spent / n, 1e-9) ** 2


def _by_rows(hinges: Hinges, T: NDArray) -> Blocks:
    return lambda: ((rows, H.T) for rows, H in hinges.blocks(T))
