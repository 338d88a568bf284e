"""Coordinates in which the rows have mean zero and unit covariance."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from surefit.features.columns import centres_and_spreads

# Of the largest singular value. A column copied through float32 differs by less than this.
_RANK_TOLERANCE = 1e-6


def unit(W: NDArray) -> NDArray:
    """Columns of length 1, without overflow. A zero column stays zero."""
    peak = np.abs(W).max(axis=0)
    W = W / np.where(peak > 0, peak, 1)
    return W / np.maximum(np.linalg.norm(W, axis=0), 1)


@dataclass(frozen=True, eq=False)
class Whitening:
    """`Z = (X - mean) @ basis` is (n, rank), and `X - mean = Z @ loadings`."""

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
