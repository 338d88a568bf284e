"""Two changes of coordinates that decorrelate the columns.

`Whitening` is exact, and drops the directions in which the rows do not vary. The single-index
search runs in its coordinates. `ShrunkWhitening` is part of the layer-wise network, whose random
first layer weighs all directions alike: exact whitening would amplify those that hold only noise.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.covariance import ledoit_wolf_shrinkage

from surefit.core.moments import centres_and_scales, centres_and_spreads
from surefit.core.runtime.warning_filters import in_turn

FARTHEST = 1e20  # Within it, no later product overflows.

# Of the largest singular value. A column copied through float32 differs by less than this.
_RANK_TOLERANCE = 1e-6
_LEAST_SHRINKAGE = 1e-4
_MOST_DECORRELATED = 2048  # Columns. The eigenvectors' cost is cubic in them.


def unit_columns(W: NDArray) -> NDArray:
    """Columns of length 1, without overflow. A zero column stays zero."""
    peak = np.abs(W).max(axis=0)
    W = W / np.where(peak > 0, peak, 1)
    return W / np.maximum(np.linalg.norm(W, axis=0), 1)


def longest_row(n_columns: int) -> float:
    """Under 1 Gaussian row in 300 is longer."""
    return float(np.sqrt(n_columns)) + 2.0


@dataclass(frozen=True, eq=False)
class Whitening:
    """`Z = (X - mean) @ basis` (n, rank) has unit covariance, and `X - mean = Z @ loadings`."""

    Z: NDArray
    mean: NDArray
    basis: NDArray
    loadings: NDArray

    @classmethod
    def of(cls, X: NDArray) -> Self:
        mean, spread = centres_and_spreads(X)
        # The rank is judged on standardised columns, so that no unit of measure decides it.
        inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        U, sizes, Vt = np.linalg.svd((X - mean) * inverse, full_matrices=False)
        rank = int(np.sum(sizes > _RANK_TOLERANCE * sizes[0]))
        root = np.sqrt(len(X))
        sizes, Vt = sizes[:rank, None] / root, Vt[:rank]
        Z = np.multiply(U[:, :rank], root, order="F")
        return cls(Z, mean, (Vt * inverse / sizes).T, Vt * spread * sizes)

    @property
    def rank(self) -> int:
        return self.Z.shape[1]

    @property
    def variances(self) -> NDArray:
        """Of the standardised columns, along each axis of Z."""
        spread = np.linalg.norm(self.loadings, axis=0)
        return np.sum((self.loadings / np.where(spread > 0, spread, 1)) ** 2, axis=1)

    def without(self, V: NDArray) -> tuple["Whitening", NDArray]:
        """The part that is uncorrelated with `Z @ V`, and its axes in these coordinates."""
        if not V.shape[1]:
            return self, np.eye(self.rank)
        axes = np.linalg.qr(V, mode="complete")[0][:, V.shape[1] :]
        return Whitening(self.Z @ axes, self.mean, self.basis @ axes, axes.T @ self.loadings), axes

    def principal_axes(self) -> tuple[NDArray, NDArray]:
        """As columns, and the rows' standard deviations along them, as shares of the first."""
        axes, sizes, _ = np.linalg.svd(self.loadings, full_matrices=False)
        return axes, np.maximum(sizes / sizes[0], 1e-30)


@dataclass(frozen=True, eq=False)
class ShrunkWhitening:
    """`(x - centre) * scale`, then stretched by `1 + stretch` (k,) along `axes` (features, k).

    A row that is then far longer than the rest is shortened.
    """

    centre: NDArray
    scale: NDArray
    axes: NDArray
    stretch: NDArray

    @classmethod
    def of(cls, X: NDArray) -> Self:
        """The rows' mean squared length becomes their number of columns.

        Correlations get Ledoit-Wolf shrinkage. So isotropic rows keep their shape,
        and a repeated column is not blown up by its rounding error.
        """
        n, d = X.shape
        centre, scale = centres_and_scales(X)
        live = np.flatnonzero(scale)
        axes, stretch, variances = np.zeros((d, 0)), np.zeros(0), np.ones(len(live))
        if 1 < len(live) <= min(n - 1, _MOST_DECORRELATED):
            Z = X[:, live] - centre[live]
            Z *= scale[live]
            with in_turn():
                shrinkage = max(ledoit_wolf_shrinkage(Z, assume_centered=True), _LEAST_SHRINKAGE)
            axes = np.zeros((d, len(live)))
            variances, axes[live] = np.linalg.eigh(Z.T @ Z / n)
            shrunk = (1 - shrinkage) * variances + shrinkage
            stretch, variances = shrunk**-0.5 - 1, variances / shrunk
        return cls(centre, scale * np.sqrt(d / (variances.sum() or d)), axes, stretch)

    @classmethod
    def by_channel(cls, X: NDArray, channels: int) -> Self:
        """For images, all of whose pixels must be treated alike."""
        d = X.shape[1]
        centre, scale = centres_and_scales(X.reshape(-1, channels))
        return cls(np.resize(centre, d), np.resize(scale, d), np.zeros((d, 0)), np.zeros(0))

    def __call__(self, X: NDArray) -> NDArray:
        Z = X - self.centre
        Z *= self.scale
        Z.clip(-FARTHEST, FARTHEST, out=Z)
        Z += (Z @ self.axes * self.stretch) @ self.axes.T
        # The kernel grows with a row's length, so a few outliers would become the feature.
        longest = longest_row(Z.shape[1])
        Z *= (longest / np.maximum(np.sqrt(np.vecdot(Z, Z)), longest))[:, None]
        return Z
