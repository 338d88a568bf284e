"""The two-layer leaky ReLU network whose output weights are fixed signs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.networks.inputs import predict_in_blocks


def output_signs(width: int) -> NDArray:
    return np.resize([-1.0, 1.0], width)


@dataclass(frozen=True, eq=False)
class LeakyNetwork:
    """Output k is `leaky_relu(X @ hidden_weights[k] + hidden_bias[k]) @ (-1, 1, -1, 1, ...)`.

    Attributes
    ----------
    hidden_weights : ndarray of shape (c, features, width)
        A layer for each output.
    hidden_bias : ndarray of shape (c, width)
        Zeros without `fit_intercept`.
    slope : float
        The activation's slope below zero.
    """

    hidden_weights: NDArray
    hidden_bias: NDArray
    slope: float

    def predict(self, X: ArrayLike) -> NDArray:
        """The raw outputs, (n, c), in float64."""
        n_outputs, n_features, _ = self.hidden_weights.shape
        return predict_in_blocks(self._forward, X, n_features, n_outputs)

    def _forward(self, X: NDArray) -> NDArray:
        hidden = X @ self.hidden_weights + self.hidden_bias[:, None]
        return (np.maximum(hidden, self.slope * hidden) @ output_signs(hidden.shape[2])).T
