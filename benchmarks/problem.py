"""What a contender is given, and what it gives back."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Problem:
    """X (n, d) ends in a column of ones. For the log loss, y holds class numbers from 0.

    The suites "gated" and "cones" have gates (d, P) and no intercept; "grown" has the reverse.
    """

    suite: str
    X: NDArray
    y: NDArray
    alpha: float
    gates: NDArray | None = None
    loss: str = "squared_error"

    @property
    def masks(self) -> NDArray:
        return self.X @ self.gates > 0

    @property
    def n_outputs(self) -> int:
        classes = int(self.y.max()) + 1 if self.loss == "log_loss" else 0
        return classes if classes > 2 else 1

    def correlations(self) -> NDArray:
        """(P, d): each masked copy of X against y, over n."""
        return self.masks.T @ (self.X * self.y[:, None]) / len(self.y)

    def expanded(self) -> NDArray:
        """The (n, P d) matrix of masked copies of X, in Fortran order."""
        columns = np.einsum("np,nd->pdn", self.masks, self.X, order="C")
        return columns.reshape(-1, len(self.X)).T

    def shrunk(self) -> "Problem":
        """A small problem of the same kind, to warm a contender up on."""
        rows = np.random.default_rng(0).permutation(len(self.y))[:200]
        gates = None if self.gates is None else self.gates[:, :12].copy()
        return replace(self, X=self.X[rows], y=self.y[rows], gates=gates)


@dataclass(frozen=True, eq=False)
class Weights:
    """hidden (d, m), output (m, c), intercept (c,). In "gated", neuron j belongs to gate j."""

    hidden: NDArray
    output: NDArray
    intercept: NDArray

    @classmethod
    def gated(cls, groups: NDArray) -> "Weights":
        """From one row of weights per gate."""
        return cls(groups.T, np.ones((len(groups), 1)), np.zeros(1))

    @classmethod
    def signed(cls, positive: NDArray, negative: NDArray) -> "Weights":
        """From the rows of the neurons that are added and of those that are subtracted."""
        signs = np.repeat([1.0, -1.0], [len(positive), len(negative)])
        return cls(np.vstack([positive, negative]).T, signs[:, None], np.zeros(1))
