"""The top of the network: ridge regression on ReLUs of the one learned feature."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from surefit.features.ridge import tuned_ridge

_BLOCK_ENTRIES = 2**17
_FAR = 10.0  # In standard deviations of the feature.


@dataclass(frozen=True, eq=False)
class Link:
    """`relu(signs * t + biases) . weights + intercept`, a function of the feature t."""

    signs: NDArray
    biases: NDArray
    weights: NDArray
    intercept: float

    @classmethod
    def start(cls, width: int, rng: np.random.Generator) -> Self:
        """Pairs of neurons that share a Gaussian bias, and whose outputs cancel while W is 0.

        A neuron with a negative bias has no gradient and stays silent, so it is left out. The
        rest are all on at 0, which ties the slope there to the sum of the two tails' slopes. One
        pair with far kinks unties them, so that a link can level off.
        """
        biases = rng.standard_normal(width // 2)
        biases[0] = _FAR
        biases = np.repeat(biases[biases > 0], 2)
        signs = np.resize([1.0, -1.0], len(biases))
        return cls(signs, biases, signs / width, 0.0)

    def __call__(self, t: NDArray) -> NDArray:
        return np.concatenate([F @ self.weights for _, F in self._blocks(t)]) + self.intercept

    def slopes(self, t: NDArray) -> NDArray:
        return np.concatenate([(F > 0) @ (self.signs * self.weights) for _, F in self._blocks(t)])

    def fitted(self, t: NDArray, y: NDArray, alphas: NDArray) -> tuple[Self, float, float]:
        """The link of least leave-one-out error over `alphas`, with that alpha and that error."""
        fit = tuned_ridge(lambda: self._blocks(t), y, len(self.biases), alphas)
        return replace(self, weights=fit.weights, intercept=fit.intercept), fit.alpha, fit.error

    def _blocks(self, t: NDArray) -> Iterator[tuple[slice, NDArray]]:
        size = max(_BLOCK_ENTRIES // (len(self.biases) + 1), 256)
        layer = np.stack([self.signs, self.biases])
        for start in range(0, len(t), size):
            part = t[start : start + size]
            F = np.column_stack([part, np.ones(len(part))]) @ layer
            yield slice(start, start + size), F.clip(0, np.inf, out=F)
