"""Momentum steps on a matrix of weights, with every singular value of the step about the same.

A few directions dominate a layer's gradient, and plain steps starve the rest.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

_MOMENTUM = np.float32(0.93)
_DAMPING = 1e-5
_PERIOD = 6


class OrthogonalMomentum:
    """The factor that evens out the smaller side is renewed only every few steps."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._mean, self._count = np.zeros(shape, np.float32), 0
        self._period = max(_PERIOD, min(shape) // 25)
        self._gram = self._factor = np.zeros((min(shape), min(shape)), np.float32)

    def direction(self, gradient: NDArray) -> NDArray:
        """Of length 1, or zero."""
        change = (1 - _MOMENTUM) * (gradient.reshape(self._mean.shape) - self._mean)
        self._mean += change
        ahead = self._mean + _MOMENTUM * change
        tall = ahead if len(ahead) >= ahead.shape[1] else ahead.T
        if self._count < 5 or not self._count % self._period:
            self._renew(_unit(tall))
        self._count += 1
        even = _unit(tall @ self._factor)
        return (even if tall is ahead else even.T).reshape(gradient.shape)

    def _renew(self, tall: NDArray) -> None:
        self._gram = (self._gram + tall.T @ tall) / 2
        values, vectors = eigh(np.nan_to_num(self._gram), driver="evd", check_finite=False)
        self._factor = vectors / np.sqrt(np.maximum(values, 0) + _DAMPING) @ vectors.T


def _unit(matrix: NDArray) -> NDArray:
    return matrix / (np.linalg.norm(matrix) or np.float32(1))
