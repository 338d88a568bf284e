"""What a contender is given, and what it gives back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Problem:
    """X (n, d) ends in a column of ones. For the log loss, y holds class numbers from 0.

    The suites "gated" and "cones" have gates (d, P) and no intercept; "grown" has the reverse.
    In "gated", X may be a sparse array and y may have a column for each of several outputs.
    """

    suite: str
    X: Any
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
        return classes if classes > 2 else self.y[0].size

    def correlations(self) -> NDArray:
        """(P, d c): each masked copy of X against y, over n."""
        by_output = [self.X.T @ (self.masks * y[:, None]) for y in self.targets.T]
        by_gate = np.stack(by_output, axis=2).swapaxes(0, 1)
        return by_gate.reshape(len(by_gate), -1) / len(self.y)

    @property
    def targets(self) -> NDArray:
        return self.y.reshape(len(self.y), -1)

    @property
    def dense_X(self) -> NDArray:
        return self.X.toarray() if sparse.issparse(self.X) else self.X

    def expanded(self) -> Any:
        """The (n c, P d c) matrix of masked copies of X: dense in Fortran order, or else CSC."""
        if self.n_outputs == 1 and not sparse.issparse(self.X):
            columns = np.einsum("np,nd->pdn", self.masks, self.X, order="C")
            return columns.reshape(-1, len(self.X)).T
        X = sparse.csr_array(self.X)
        copies = sparse.hstack([X * mask[:, None] for mask in self.masks.T])
        matrix = sparse.csc_matrix(sparse.kron(copies, sparse.identity(self.n_outputs)))
        matrix.eliminate_zeros()
        # This constructor narrows the indices to the 32 bits that the peers need.
        return sparse.csc_matrix((matrix.data, matrix.indices, matrix.indptr), matrix.shape)

    def shrunk(self) -> "Problem":
        """A small problem of the same kind, to warm a contender up on."""
        rows = np.random.default_rng(0).permutation(len(self.y))[:200]
        columns = np.r_[: min(self.X.shape[1] - 1, 99), -1]
        gates = None if self.gates is None else self.gates[columns, :12]
        return replace(self, X=self.X[rows][:, columns].copy(), y=self.y[rows], gates=gates)


@dataclass(frozen=True, eq=False)
class Weights:
    """hidden (d, m), output (m, c), intercept (c,). In "gated", each gate has c neurons in turn."""

    hidden: NDArray
    output: NDArray
    intercept: NDArray

    @classmethod
    def gated(cls, groups: NDArray) -> "Weights":
        """From each gate's weights, (P, d) or (P, d, c)."""
        P, d, c = np.atleast_3d(groups).shape
        hidden = groups.reshape(P, d, c).swapaxes(0, 1).reshape(d, P * c)
        return cls(hidden, np.tile(np.eye(c), (P, 1)), np.zeros(c))

    @classmethod
    def signed(cls, positive: NDArray, negative: NDArray) -> "Weights":
        """From the rows of the neurons that are added and of those that are subtracted."""
        signs = np.repeat([1.0, -1.0], [len(positive), len(negative)])
        return cls(np.vstack([positive, negative]).T, signs[:, None], np.zeros(1))
