"""The margin problem over given masks, and the products that its solvers need."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from surefit.networks.features import DenseFeatures, Features, masked_features
from surefit.networks.inputs import open_gates

EPSILON = float(np.finfo(np.float64).eps)

# Smaller masks stay in the cache as floats, and do not repay loading the fused kernels.
_MOST_DENSE = 2**19
_LARGEST_AS_FLOATS = 2**21


class MarginProblem:
    """Maximise the least of `sum_j masses[j] masks[i, j] (Z[i] . W[j])` over `|W[j]| <= 1`.

    Z (n, d) holds the unit rows times their labels. Shapes: masks (n, P), masses (P,), W (P, d).
    `blur` is how far errors in the masks and masses can move the margin.
    """

    def __init__(self, Z: NDArray, masks: NDArray, masses: NDArray, blur: float = 0.0) -> None:
        self.Z, self.masks, self.masses, self.blur = Z, masks, masses, blur
        self.n_rows, self.n_gates, self.n_features = *masks.shape, Z.shape[1]
        # Each bound is a nested sum with this many roundings, of terms whose sizes add up to 1.
        self.rounding = (self.n_rows + self.n_gates + self.n_features + 8) * EPSILON + blur

    @classmethod
    def of_gates(cls, X: NDArray, signs: NDArray, gates: NDArray) -> "MarginProblem":
        masses = np.full(gates.shape[1], 1 / gates.shape[1])
        return cls(X * signs[:, None], open_gates(X, gates), masses)

    @cached_property
    def _features(self) -> Features:
        if self.masks.size <= _MOST_DENSE:
            return DenseFeatures(self.masks, self.Z)
        if self.masks.size <= _LARGEST_AS_FLOATS:
            return masked_features(self.masks, self.Z)
        from surefit.networks.packed_features import PackedFeatures  # Late: it loads numba.

        return PackedFeatures(self.masks, self.Z)

    def margins(self, W: NDArray) -> NDArray:
        """Each row's label times the network's output."""
        return self._features.outputs((W * self.masses[:, None])[:, :, None])[:, 0]

    def pulls(self, q: NDArray) -> NDArray:
        """The transpose of `margins`, (P, d). Their lengths add up to the upper bound at q."""
        return self._features.correlations(q[:, None])[:, :, 0] * self.masses[:, None]

    def on_rows(self, rows: NDArray) -> tuple["MarginProblem", NDArray]:
        """The problem on these rows, with gates that agree there merged, and each gate's place."""
        masks = self.masks[rows]
        codes = np.ascontiguousarray(np.packbits(masks, axis=0).T)
        keys = codes.view(np.dtype((np.void, codes.shape[1])))[:, 0]
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        merged = masks.take(first, axis=1)
        masses = np.bincount(places, self.masses)
        return MarginProblem(self.Z[rows], merged, masses, self.blur), places

    @property
    def pass_cost(self) -> float:
        """Rough seconds for both products. Choices go by this, since a clock would not repeat."""
        speed = 1.5e10 if isinstance(self._features, DenseFeatures) else 5e10
        by_gate = 2e-8 * self.n_gates * self.n_features
        return 1.5e-4 + by_gate + self.masks.size * (self.n_features + 4) / speed


def lengths(vectors: NDArray) -> NDArray:
    return np.sqrt(np.vecdot(vectors, vectors))


def directions(vectors: NDArray) -> NDArray:
    """Unit vectors, and zero for zero."""
    return vectors / np.maximum(lengths(vectors), 1e-150)[:, None]


def into_balls(W: NDArray) -> NDArray:
    return W / np.maximum(lengths(W), 1)[:, None]
