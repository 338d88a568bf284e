"""Rows brought near the setting of the theory: centred, and as wide in every direction."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.covariance import ledoit_wolf_shrinkage

_ROUNDING = 16 * np.finfo(np.float64).eps
_LEAST_RANGE, _FARTHEST = 1e-200, 1e20  # Between them, no later product overflows.
_LEAST_SHRINKAGE = 1e-4
_MOST_DECORRELATED = 2048  # Columns. The eigenvectors' cost is cubic in them.


@dataclass(frozen=True, eq=False)
class Whitening:
    """`(x - centre) * scale`, then stretched by `1 + stretch` (k,) along `axes` (features, k)."""

    centre: NDArray
    scale: NDArray
    axes: NDArray
    stretch: NDArray

    @classmethod
    def of(cls, X: NDArray) -> Self:
        """The rows' mean squared length becomes their number of columns.

        Correlations are shrunk as far as they could be chance. So isotropic rows keep their shape,
        and a repeated column is not blown up by its rounding error.
        """
        n, d = X.shape
        centre, scale = centres_and_scales(X)
        live = np.flatnonzero(scale)
        axes, stretch, variances = np.zeros((d, 0)), np.zeros(0), np.ones(len(live))
        if 1 < len(live) <= min(n - 1, _MOST_DECORRELATED):
            Z = X[:, live] - centre[live]
            Z *= scale[live]
            shrinkage = max(ledoit_wolf_shrinkage(Z, assume_centered=True), _LEAST_SHRINKAGE)
            axes = np.zeros((d, len(live)))
            variances, axes[live] = np.linalg.eigh(Z.T @ Z / n)
            shrunk = (1 - shrinkage) * variances + shrinkage
            stretch, variances = shrunk**-0.5 - 1, variances / shrunk
        return cls(centre, scale * np.sqrt(d / (variances.sum() or d)), axes, stretch)

    def __call__(self, X: NDArray) -> NDArray:
        Z = X - self.centre
        Z *= self.scale
        Z.clip(-_FARTHEST, _FARTHEST, out=Z)
        Z += (Z @ self.axes * self.stretch) @ self.axes.T
        return Z


def centres_and_scales(X: NDArray, rounding: float = _ROUNDING) -> tuple[NDArray, NDArray]:
    """Each column's mean, and 1 over its standard deviation, or 0 if it varies only by rounding."""
    low, high = X.min(axis=0), X.max(axis=0)
    live = high - low > np.maximum(rounding * np.maximum(-low, high), _LEAST_RANGE)
    width = np.where(live, high - low, np.inf)
    # On the unit interval, squares neither overflow nor underflow.
    position = X - low
    position /= width
    width[~live] = 0
    spread = width * position.std(axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=live)
    return low + width * position.mean(axis=0), scale
