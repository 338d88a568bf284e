"""What the gradient-trained networks share: flat weights, and rows taken a block at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from surefit.experiments.baselines.task import Scorable, Task
from surefit.rows.lanes import aligned_zeros

Network = TypeVar("Network", bound=Scorable)

_BLOCK_ENTRIES = 2**18  # Activations in a block: about what a core's own cache holds.
_FEWEST_BLOCK_ROWS = 256  # Below this, BLAS spends its time repacking the weights.


class Model(ABC, Generic[Network]):
    """A task's objective as a function of flat weights, whose last part is the intercept.

    Activations are (units, rows), so that the elementwise steps run along the rows.
    """

    def __init__(
        self, task: Task, shapes: Sequence[tuple[int, ...]], n_units: int, dtype: DTypeLike
    ) -> None:
        self.task, self.dtype = task, np.dtype(dtype)
        self._X = np.ones((len(task.X), task.X.shape[1] + 1), dtype)
        self._X[:, :-1] = task.X
        self._Y = task.Y.astype(dtype)
        self._shapes = [*shapes, (task.Y.shape[1], 1)]
        self._ends = [0, *accumulate(map(math.prod, self._shapes))]
        self._total, self._addend = (aligned_zeros((self._ends[-1],), dtype) for _ in range(2))
        self._total_parts, self._addend_parts = self._parts(self._total), self._parts(self._addend)
        self._block_rows = max(_BLOCK_ENTRIES // n_units // 64 * 64, _FEWEST_BLOCK_ROWS)
        self._workspace: dict[tuple[str, int, int], NDArray] = {}

    @abstractmethod
    def start(self, rng: np.random.Generator) -> NDArray:
        """Random weights, which give every hidden layer inputs of about unit size."""

    @abstractmethod
    def network(self, x: NDArray) -> Network:
        """A copy in float64."""

    @abstractmethod
    def _forward(self, weights: list[NDArray], X: NDArray) -> NDArray:
        """The outputs (c, rows) without the intercept. Keeps what `_backward` needs."""

    @abstractmethod
    def _backward(self, weights: list[NDArray], X: NDArray, Z: NDArray, out: list[NDArray]) -> None:
        """Overwrite `out` with the gradient, given Z (c, rows), the gradient in the outputs."""

    @abstractmethod
    def _penalise(self, weights: list[NDArray], out: list[NDArray]) -> float:
        """Add the gradient of alpha times the penalty to `out`, and return its value."""

    def evaluate(self, x: NDArray, rows: NDArray | None = None) -> tuple[float, NDArray]:
        """The objective on these rows, and its gradient, which the next call overwrites."""
        weights, n, value = self._parts(x), len(self._X if rows is None else rows), 0.0
        for index, (X, Y) in enumerate(self._blocks(rows)):
            out = self._addend_parts if index else self._total_parts
            outputs = self._forward(weights, X) + weights[-1]
            losses, residuals = self.task.loss.evaluate(outputs.T, np.asfortranarray(Y))
            value += float(losses.sum(dtype=np.float64))
            Z = residuals.T * (-1 / n)
            self._backward(weights, X, Z, out)
            if self.task.fit_intercept:
                Z.sum(axis=1, keepdims=True, out=out[-1])
            if index:
                self._total += self._addend
        return value / n + self._penalise(weights, self._total_parts), self._total

    def _blocks(self, rows: NDArray | None) -> Iterator[tuple[NDArray, NDArray]]:
        n = len(self._X if rows is None else rows)
        # A minibatch a little over one block is not worth splitting.
        step = n if 2 * n <= 3 * self._block_rows else self._block_rows
        for start in range(0, n, step):
            if rows is None:
                yield self._X[start : start + step], self._Y[start : start + step]
            else:
                chosen = rows[start : start + step]
                yield self._X.take(chosen, axis=0), self._Y.take(chosen, axis=0)

    def _parts(self, x: NDArray) -> list[NDArray]:
        spans = zip(pairwise(self._ends), self._shapes, strict=True)
        return [x[start:end].reshape(shape) for (start, end), shape in spans]

    def _buffer(self, name: str, n_units: int, n_rows: int) -> NDArray:
        """The same array at each step: fresh pages would cost as much as the arithmetic."""
        key = name, n_units, n_rows
        if key not in self._workspace:
            self._workspace[key] = aligned_zeros((n_units, n_rows), self.dtype)
        return self._workspace[key]

    def _first_layer(self, n_units: int, rng: np.random.Generator) -> NDArray:
        """Planes (units, features + 1) that cut through the rows, whatever their scale and mean."""
        X = self._X[:: max(len(self._X) // 2048, 1), :-1].astype(float)
        spread = math.sqrt(X.var(axis=0).sum()) or 1.0
        normals = rng.standard_normal((n_units, X.shape[1])) / spread
        offsets = rng.uniform(-1, 1, n_units) - normals @ X.mean(axis=0)
        return np.column_stack([normals, offsets])

    def _flat(self, *parts: NDArray) -> NDArray:
        intercept = np.zeros(self._shapes[-1])
        return np.concatenate([part.ravel() for part in (*parts, intercept)]).astype(self.dtype)


def pull_back(layer: NDArray, Z: NDArray, out: NDArray) -> NDArray:
    """`layer.T @ Z`. BLAS is slow on an outer product, which is what one output makes it."""
    if len(layer) == 1:
        return np.multiply(layer.T, Z, out=out)
    return np.matmul(layer.T, Z, out=out)
