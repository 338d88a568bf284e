"""Ordinary ReLU networks of any depth, under weight decay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from surefit.experiments.baselines.model import Model, pull_back
from surefit.experiments.baselines.task import Task
from surefit.networks.inputs import append_ones, predict_in_blocks


@dataclass(frozen=True, eq=False)
class DenseNetwork:
    """Each hidden layer is (units, inputs + 1), with its bias last. `output` is (c, units)."""

    hidden: tuple[NDArray, ...]
    output: NDArray
    intercept: NDArray

    @property
    def penalty(self) -> float:
        """Half the sum of the squares of all but the intercept."""
        return sum(float(np.sum(layer**2)) for layer in (*self.hidden, self.output)) / 2

    def predict(self, X: ArrayLike) -> NDArray:
        """The raw outputs, (n, c), in float64."""

        def outputs(values: NDArray) -> NDArray:
            for layer in self.hidden:
                values = np.maximum(append_ones(values) @ layer.T, 0)
            return values @ self.output.T + self.intercept

        return predict_in_blocks(outputs, X, self.hidden[0].shape[1] - 1, len(self.intercept))


class DenseModel(Model[DenseNetwork]):
    """`widths` are the hidden layers: one for a two-layer network, two for three layers."""

    def __init__(self, task: Task, widths: Sequence[int], *, dtype: DTypeLike = np.float32) -> None:
        sizes = zip(widths, (task.X.shape[1], *widths), strict=False)
        shapes = [(units, inputs + 1) for units, inputs in sizes]
        super().__init__(task, [*shapes, (task.Y.shape[1], widths[-1])], 2 * sum(widths), dtype)

    def start(self, rng: np.random.Generator) -> NDArray:
        first, *middle, last, _ = self._shapes
        layers = [rng.standard_normal(shape) * math.sqrt(2 / shape[1]) for shape in middle]
        output = rng.uniform(-1, 1, last) / math.sqrt(last[1])
        return self._flat(self._first_layer(first[0], rng), *layers, output)

    def network(self, x: NDArray) -> DenseNetwork:
        *hidden, output, intercept = self._parts(x.astype(np.float64))
        return DenseNetwork(tuple(hidden), output, intercept[:, 0])

    def _forward(self, weights: list[NDArray], X: NDArray) -> NDArray:
        self._values = [X.T]
        for depth, layer in enumerate(weights[:-2]):
            values = self._buffer(f"values {depth}", len(layer) + 1, len(X))
            np.matmul(layer, self._values[-1], out=values[:-1])
            values[-1] = 1
            # Against an array, since NumPy does not vectorise a maximum with a scalar.
            np.maximum(values, self._buffer("zeros", *values.shape), out=values)
            self._values.append(values)
        return weights[-2] @ self._values[-1][:-1]

    def _backward(self, weights: list[NDArray], X: NDArray, Z: NDArray, out: list[NDArray]) -> None:
        onward = weights[-2]
        np.matmul(Z, self._values[-1][:-1].T, out=out[-2])
        for depth in reversed(range(len(weights) - 2)):
            values = self._values[depth + 1][:-1]
            Z = pull_back(onward, Z, self._buffer(f"pulls {depth}", *values.shape))
            Z *= values > 0
            np.matmul(Z, self._values[depth].T, out=out[depth])
            onward = weights[depth][:, :-1]

    def _penalise(self, weights: list[NDArray], out: list[NDArray]) -> float:
        value = 0.0
        for layer, gradient in zip(weights[:-1], out, strict=False):
            gradient += self.task.alpha * layer
            value += float(np.vdot(layer, layer))
        return self.task.alpha * value / 2
