"""The gated ReLU network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from surefit.networks.inputs import append_ones, open_gates, predict_in_blocks
from surefit.networks.sparse_features import SparseFeatures


@dataclass(frozen=True, eq=False)
class GatedNetwork:
    """`sum_j [x . gates[:, j] > 0] (x @ weights[j]) + output_bias`. It can jump where a gate flips.

    Attributes
    ----------
    gates : ndarray of shape (d, m)
        A column for each gate.
    weights : ndarray of shape (m, d, c)
        Unused gates have zero weights.
    output_bias : ndarray of shape (c,)
        The intercept, which is not penalised.
    bias : bool
        Whether x ends in a constant 1, so that d is one more than the number of features.
    """

    gates: NDArray
    weights: NDArray
    output_bias: NDArray
    bias: bool

    @property
    def n_features(self) -> int:
        """The number of columns that `predict` takes."""
        return len(self.gates) - self.bias

    @property
    def n_neurons(self) -> int:
        """The number of gates in use."""
        return int(self.weights.any(axis=(1, 2)).sum())

    @property
    def penalty(self) -> float:
        """The sum over gates of the Frobenius norm of their weights."""
        return float(np.linalg.norm(self.weights, axis=(1, 2)).sum())

    def predict(self, X: ArrayLike) -> NDArray:
        """The raw outputs, (n, c), in float64."""
        m, d, c = self.weights.shape
        return predict_in_blocks(self._forward, X, self.n_features, c, width=max(m, d * c))

    def _forward(self, X: NDArray) -> NDArray:
        X = append_ones(X) if self.bias else X
        if issparse(X):
            return (
                SparseFeatures(open_gates(X, self.gates), X).outputs(self.weights)
                + self.output_bias
            )
        m, d, c = self.weights.shape
        slopes = open_gates(X, self.gates).astype(X.dtype) @ self.weights.reshape(m, d * c)
        return np.einsum("nd,ndc->nc", X, slopes.reshape(len(X), d, c)) + self.output_bias
