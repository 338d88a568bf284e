"""The expanded matrix's products for sparse rows, at a cost that follows their stored entries."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_ENTRIES_AT_ONCE = 2**21


class SparseFeatures:
    """See `Features`."""

    gram_speedup = 1.0

    def __init__(self, M: NDArray, X: csr_array) -> None:
        self._M, self.X, self.n_masks = M, X, M.shape[1]

    def outputs(self, W: NDArray) -> NDArray:
        by_output = (self.X @ np.ascontiguousarray(each) for each in W.T)
        return np.array([np.sum(products * self._M, axis=1) for products in by_output]).T

    def correlations(self, Z: NDArray) -> NDArray:
        return np.array([self.X.T @ (self._M * z[:, None]) for z in Z.T]).T

    def gram(self, chosen: NDArray, weight: NDArray) -> NDArray:
        """It is asked for only where the columns are few, so a few rows at a time can be dense."""
        used, size = np.flatnonzero(weight), len(chosen) * self.X.shape[1]
        gram, step = np.zeros((size, size)), max(_ENTRIES_AT_ONCE // max(size, 1), 256)
        for rows in np.split(used, range(step, len(used), step)):
            X = self.X[rows].toarray() * np.sqrt(weight[rows, None])
            expanded = (self._M[rows][:, chosen, None] * X[:, None, :]).reshape(len(rows), size)
            gram += expanded.T @ expanded
        return gram

    def masks(self, chosen: NDArray) -> NDArray:
        return self._M[:, chosen]
