"""A ReLU network on binned columns, trained by rounds of minibatch Adam steps.

    minimise  weighted mean loss + alpha / 2 * (|hidden weights|^2 + |output weights|^2)

The rounds stop short of convergence on purpose. A converged network is sparser and fits the noise
better, and its error on new rows is higher.

A small table's rows are a plain float32 matrix that ends in a column of ones, and NumPy trains on
it. Other tables come as `LookupRows`, for compiled kernels.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.core.kernels.growth.lookup_rows import WIDTH_STEP, LookupRows, in_slabs
from surefit.core.losses import Loss
from surefit.core.rows import Rows
from surefit.core.rows.arrays import aligned_zeros
from surefit.core.runtime.deadline import Deadline
from surefit.networks.relu import ReLUNetwork
from surefit.solvers.descent.first_order import Recipe
from surefit.solvers.growth.minibatch import MinibatchRound

_MOST_BATCH_ROWS = 1024
_FADED = 0.02  # Of the mean strength.
_SEED_LENGTHS = 0.05, 0.3  # The least that later seeds have, and that of the first.
_SEED_SHARE = 0.3  # A seed's length over a neuron's, and its output's length over its own.
_SEED_BIAS = 0.4


class DenseLayer:
    """See `LookupLayer`."""

    def __init__(self, rows: NDArray, gains: NDArray) -> None:
        self._rows = rows * np.append(gains, np.float32(1))

    def outputs(self, chosen: NDArray, hidden: NDArray, output: NDArray) -> NDArray:
        self._batch = self._rows.take(chosen, axis=0)
        sums = self._batch @ hidden
        self._is_on = sums > 0
        self._activations = np.multiply(sums, self._is_on, out=sums)
        return (self._activations @ output.mT).sum(axis=0)

    def pull_back(
        self, Z: NDArray, output: NDArray, to_hidden: NDArray, to_output: NDArray
    ) -> None:
        np.matmul(Z.T, self._activations, out=to_output)
        gradients = Z * output if Z.shape[1] == 1 else Z @ output
        gradients *= self._is_on
        np.matmul(self._batch.T, gradients, out=to_hidden)


def _layer(rows: LookupRows | NDArray, gains: NDArray, width: int, most_rows: int) -> Any:
    if not isinstance(rows, LookupRows):
        return DenseLayer(rows, gains)
    from surefit.core.kernels.growth.lookup_layer import LookupLayer  # Late: it loads numba.

    return LookupLayer(rows, gains, width, most_rows)


def _batch_gradient(
    loss: Loss, Y: NDArray, weight: NDArray, batch: NDArray, F: NDArray, bias: NDArray, out: NDArray
) -> None:
    """See the kernel `batch_gradient`."""
    F[:] = loss.evaluate(F + bias, Y[batch], weight[batch, None] / -len(batch))[1]
    F.sum(axis=0, out=out)


@dataclass(frozen=True)
class AdamSchedule:
    """Inputs and target have known scales, so one rate serves every table."""

    steps: int
    batch_rows: int
    rate: float


@dataclass(frozen=True, eq=False)
class LookupWeights:
    """A network of a width that `LookupLayer` takes, on inputs times `gains`.

    `weights` holds the hidden weights (inputs + 1, width), the output weights (c, width) and the
    intercept, one after another.
    """

    weights: NDArray
    gains: NDArray
    width: int

    def parts(self, weights: NDArray | None = None) -> tuple[NDArray, NDArray, NDArray]:
        weights, m = self.weights if weights is None else weights, self.width
        n_hidden = (len(self.gains) + 1) * m
        c = (len(weights) - n_hidden) // (m + 1)
        hidden, output = weights[:n_hidden], weights[n_hidden:-c]
        return hidden.reshape(-1, m), output.reshape(c, m), weights[-c:]

    def by_slab(self, weights: NDArray) -> NDArray:
        """The same numbers, in the order in which the layer takes them."""
        hidden, output, intercept = self.parts(weights)
        return np.concatenate([in_slabs(hidden), in_slabs(output), intercept], axis=None)

    def slabs(self, by_slab: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        hidden, output, intercept = self.parts(by_slab)
        shape = self.width // WIDTH_STEP, -1, WIDTH_STEP
        return hidden.reshape(shape), output.reshape(shape), intercept

    def by_input(self, by_slab: NDArray) -> NDArray:
        """The inverse of `by_slab`."""
        hidden, output, intercept = self.slabs(by_slab)
        return np.concatenate([hidden.swapaxes(0, 1), output.swapaxes(0, 1), intercept], axis=None)

    @property
    def in_use(self) -> NDArray:
        hidden, output, _ = self.parts()
        strengths = np.linalg.norm(hidden, axis=0) * np.linalg.norm(output, axis=0)
        return strengths > max(_FADED * strengths.mean(), 1e-6)

    def network(self) -> ReLUNetwork:
        hidden, output, intercept = self.parts(self.weights.astype(np.float64))
        kept = self.in_use
        return ReLUNetwork(hidden[:-1, kept], hidden[-1, kept], output[:, kept].T, intercept)

    def outputs(self, rows: LookupRows | NDArray, chosen: NDArray) -> NDArray:
        hidden, output, intercept = self.slabs(self.by_slab(self.weights))
        layer = _layer(rows, self.gains, self.width, _MOST_BATCH_ROWS)
        batches = np.split(chosen, range(_MOST_BATCH_ROWS, len(chosen), _MOST_BATCH_ROWS))
        outputs = [layer.outputs(batch, hidden, output) + intercept for batch in batches]
        return np.concatenate(outputs, dtype=np.float64)

    def with_gains(self, gains: NDArray) -> "LookupWeights":
        """The same function on other gains, with balanced neurons."""
        copy = LookupWeights(self.weights.copy(), gains.astype(np.float32), self.width)
        hidden, output, _ = copy.parts()
        hidden[:-1] *= (self.gains / copy.gains)[:, None]
        lengths = [np.linalg.norm(each, axis=0) + 1e-12 for each in (output, hidden)]
        hidden *= np.sqrt(lengths[0] / lengths[1])
        output *= np.sqrt(lengths[1] / lengths[0])
        return copy


@dataclass(frozen=True, eq=False)
class LookupTrainer:
    """`Y` (n, c) holds the coded targets, and `spreads` the inputs' standard deviations."""

    rows: LookupRows | NDArray
    spreads: NDArray
    Y: NDArray
    loss: Loss
    rng: np.random.Generator

    def __post_init__(self) -> None:
        object.__setattr__(self, "Y", np.ascontiguousarray(self.Y, np.float32))

    def empty(self, gains: NDArray, width: int, weight: NDArray) -> LookupWeights:
        """The best constant, with places for `width` neurons."""
        c = self.loss.n_outputs(self.Y)
        weights = np.zeros((len(gains) + 1 + c) * width + c, np.float32)
        # A class may be absent from these rows, and its intercept must still be finite.
        shares = weight + 1e-6 * weight.mean()
        rows = Rows(self.Y, self.Y, shares / shares.sum(), n_outputs=c)
        weights[-c:] = self.loss.best_constant(rows)
        return LookupWeights(weights, gains.astype(np.float32), width)

    def balancing_alpha(self, weights: LookupWeights, weight: NDArray) -> float:
        """The penalty under which no multiple of these output weights would do better."""
        F = weights.outputs(self.rows, np.arange(len(weight)))
        residuals = self.loss.evaluate(F, self.Y, weight[:, None] / weight.sum())[1]
        return float(np.sum(residuals * (F - weight @ F / weight.sum()))) / (
            weights.network().penalty or 1
        )

    def train(
        self,
        start: LookupWeights,
        weight: NDArray,
        alpha: float,
        schedule: AdamSchedule,
        deadline: Deadline,
    ) -> LookupWeights:
        """One round on the rows of positive weight. If time is up, `start` comes back as it was."""
        if deadline.expired:
            return start
        return _LookupRound(self, start, weight, alpha, schedule).train(self.rng, deadline)


class _LookupRound(MinibatchRound[LookupWeights]):
    """The width is fixed, so a faded neuron keeps its place until a seed takes it."""

    def __init__(
        self,
        trainer: LookupTrainer,
        start: LookupWeights,
        weight: NDArray,
        alpha: float,
        schedule: AdamSchedule,
    ) -> None:
        self.start, self._spreads, self._used = start, trainer.spreads, np.flatnonzero(weight)
        self.n_rows = n = len(self._used)
        n_batches = max(round(n / schedule.batch_rows), -(-n // _MOST_BATCH_ROWS))
        batch_rows, epochs = -(-n // n_batches), math.ceil(schedule.steps / n_batches)
        is_compiled = isinstance(trainer.rows, LookupRows)
        self.recipe = Recipe(
            "adam", schedule.rate, epochs, batch_rows, warmup=0.05, is_compiled=is_compiled
        )
        self.decay = min(alpha, 1e6), len(start.weights) - len(start.parts()[2])
        self._layer = _layer(trainer.rows, start.gains, start.width, batch_rows)
        scale = (weight / weight[self._used].mean()).astype(np.float32)
        self._loss_gradient = partial(_batch_gradient, trainer.loss, trainer.Y, scale)
        if is_compiled:
            from surefit.core.kernels.losses import batch_gradient

            form = trainer.loss.compiled_form()
            self._loss_gradient = partial(batch_gradient, form, trainer.Y, scale)
        self._gradient = aligned_zeros(start.weights.shape, np.float32)
        self._gradient_parts = start.slabs(self._gradient)

    def reseed(self, rng: np.random.Generator) -> NDArray:
        start = self.start
        weights, kept = start.weights.copy(), start.in_use
        hidden, output, _ = start.parts(weights)
        least, length = _SEED_LENGTHS
        if kept.any():
            length = max(_SEED_SHARE * np.linalg.norm(output) / math.sqrt(start.width), least)
        spreads = start.gains * self._spreads
        scales = np.append(spreads / (np.linalg.norm(spreads) or 1), _SEED_BIAS)[:, None]
        for own, scale, size in ((hidden, scales, length), (output, 1, _SEED_SHARE * length)):
            seeds = scale * rng.standard_normal((len(own), np.count_nonzero(~kept)))
            own[:, ~kept] = size * seeds / np.linalg.norm(seeds, axis=0)
        return start.by_slab(weights)

    def gradient(self, x: NDArray, batch: NDArray | None) -> NDArray:
        chosen = self._used if batch is None else self._used[batch]
        hidden, output, intercept = self.start.slabs(x)
        to_hidden, to_output, to_intercept = self._gradient_parts
        Z = self._layer.outputs(chosen, hidden, output)
        self._loss_gradient(chosen, Z, intercept, to_intercept)
        self._layer.pull_back(Z, output, to_hidden, to_output)
        return self._gradient

    def prune(self, x: NDArray, *, finished: bool) -> LookupWeights:
        # Until the rate has fallen, the weights are noisier than those of the last round.
        if not finished and self.start.in_use.any():
            return self.start
        return replace(self.start, weights=self.start.by_input(x))
