"""The two-layer ReLU network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.networks.inputs import predict_in_blocks


@dataclass(frozen=True, eq=False)
class ReLUNetwork:
    """`relu(X @ hidden_weights + hidden_bias) @ output_weights + output_bias`.

    Attributes
    ----------
    hidden_weights : ndarray of shape (features, m)
        A column for each neuron.
    hidden_bias : ndarray of shape (m,)
        Zeros without `bias`.
    output_weights : ndarray of shape (m, c)
        A row for each neuron.
    output_bias : ndarray of shape (c,)
        The intercept, which is not penalised.
    """

    hidden_weights: NDArray
    hidden_bias: NDArray
    output_weights: NDArray
    output_bias: NDArray

    @property
    def n_features(self) -> int:
        """The number of columns that `predict` takes."""
        return len(self.hidden_weights)

    @property
    def n_neurons(self) -> int:
        """The width, m."""
        return len(self.hidden_bias)

    @property
    def penalty(self) -> float:
        """The sum over neurons of `|u| |a|`, where u includes the neuron's bias."""
        hidden = np.hypot(np.linalg.norm(self.hidden_weights, axis=0), self.hidden_bias)
        return float(hidden @ np.linalg.norm(self.output_weights, axis=1))

    def predict(self, X: ArrayLike) -> NDArray:
        """The raw outputs, (n, c), in float64."""
        return predict_in_blocks(self._forward, X, self.n_features, len(self.output_bias))

    def _forward(self, X: NDArray) -> NDArray:
        hidden = X @ self.hidden_weights
        hidden += self.hidden_bias
        return np.maximum(hidden, 0, out=hidden) @ self.output_weights + self.output_bias
