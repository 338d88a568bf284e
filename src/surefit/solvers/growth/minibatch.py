"""Growing on minibatches: reseed with small random neurons, train all weights, and prune.

    minimise  loss + alpha / 2 * (|hidden weights|^2 + |output weights|^2)

At balanced weights this weight decay equals the convex penalty. While a seed is small, gradient
steps move it towards a higher price, so the seeds stand in for pricing.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.record import Status
from surefit.core.losses import Loss, Quantile
from surefit.core.problem import Problem
from surefit.core.rows import Array, Block, Rows, namespace
from surefit.core.runtime.deadline import Deadline
from surefit.networks.atoms import Atoms
from surefit.networks.interface import AtomFamily
from surefit.solvers.descent.first_order import OrthogonalMomentum, Recipe, Update, minimize
from surefit.solvers.growth.smoothed import KINK_WIDTH, differentiable_near, pass_over
from surefit.solvers.objective import AtomSearch, most_atoms
from surefit.solvers.standard_columns import StandardColumns

# Below these sizes, exact gradients are cheap enough.
_FEWEST_ROWS, _FEWEST_COLUMNS, _FEWEST_ENTRIES = 2000, 64, 640_000
_FEWEST_ATOMS = 64

_FULL_ROWS = 15_000  # Fewer rows get narrower and shorter rounds, with smaller samples.
_FIRST_SLOTS = 384
_FIRST_STEPS = 500, 2000  # The least and the most. Between them, a dozen passes' worth of rows.
_MOST_ROUNDS, LEAST_GAIN = 5, 0.02
_WIDENING = 1.4
_SEED_SHARE = 0.01  # Of the objective, for all seeds' penalty together.
_FADED = 0.05  # Of the mean strength.

# A step's length is a share of the weights' own, so no scale of the data or of alpha enters.
STEP_SHARES = 0.06, 0.025  # For the hidden weights, and for the outputs.
_TYPICAL_STEPS = 500
_WARMUP_STEPS = 20
INTERCEPT_RATE = 0.3

Weights = TypeVar("Weights")

_BLOCK_ROWS = 4096
_SAMPLE_ROWS = 1000
_LEAST_RESIDUAL = 0.15  # Of the mean. Every row keeps some chance of being drawn.
_LARGE_SPREAD = 4  # Times the median.


class MinibatchRound(ABC, Generic[Weights]):
    """One round from `start`. The attributes below are the arguments of `minimize`."""

    start: Weights
    recipe: Recipe
    n_rows: int
    decay: tuple[float, int] = (0.0, 0)

    @abstractmethod
    def reseed(self, rng: np.random.Generator) -> NDArray:
        """The weights of `start` and of the seeds, as one float32 vector."""

    @abstractmethod
    def gradient(self, x: NDArray, batch: NDArray | None) -> NDArray: ...

    @abstractmethod
    def prune(self, x: NDArray, *, finished: bool) -> Weights:
        """The trained vector as a network, whose faded neurons no longer count."""

    def train(
        self, rng: np.random.Generator, deadline: Deadline, update: Update | None = None
    ) -> Weights:
        """A round that diverges returns `start`."""
        x, n_epochs = minimize(
            self.gradient,
            self.reseed(rng),
            self.recipe,
            n_rows=self.n_rows,
            rng=rng,
            deadline=deadline,
            update=update,
            decay=self.decay,
        )
        if not np.isfinite(x).all():
            return self.start
        return self.prune(x, finished=n_epochs == self.recipe.epochs)


def worth_minibatches(problem: Problem, start: Atoms, tol: float) -> bool:
    """Only exact rounds can improve a narrow network to a tight tolerance."""
    rows = problem.rows
    large = rows.n_rows >= _FEWEST_ROWS and rows.n_columns >= _FEWEST_COLUMNS
    large &= rows.n_rows * rows.n_columns >= _FEWEST_ENTRIES
    # A step would cost a message on a cluster, and for sparse rows as much as a whole pass.
    near = not rows.sharded and rows.row_entries == rows.n_columns
    return large and near and (tol >= LEAST_GAIN or not 0 < len(start) < _FEWEST_ATOMS)


def _size(problem: Problem) -> float:
    return float(np.clip(problem.rows.n_rows / _FULL_ROWS, 1 / 3, 1))


class MinibatchGrowth(AtomSearch, MinibatchRound[Atoms]):
    """Opens the search on a large table, with rounds that are each longer and wider.

    A minibatch is a sample from one block of rows, so `n_rows` counts the blocks.
    """

    patience = 1

    def run(self) -> Self:
        self.sampled = SampledGradient(
            differentiable_near(self.problem, self.objective), self.family
        )
        self._seconds_per_atom_step = 0.0
        self.least_gain, size = max(LEAST_GAIN, self.monitor.tol), _size(self.problem)
        self.n_rows = self.sampled.n_blocks
        self._width = max(int(size * _FIRST_SLOTS) // self.family.slots, 16)
        self._steps = int(size * np.clip(self.problem.rows.n_rows / 80, *_FIRST_STEPS))
        return super().run()

    def step(self) -> bool:
        rows, deadline, steps = self.problem.rows, self.monitor.deadline, self._steps
        self._width = width = max(min(self._width, most_atoms(self.family)), len(self.best))
        # A round gains most at its end, so the last one that fits takes all the time.
        if self._seconds_per_atom_step:
            affordable = deadline.remaining / (self._seconds_per_atom_step * width)
            steps = int(1.1 * affordable) + 1 if affordable < 2.5 * steps else steps
        rate, epochs = min(_TYPICAL_STEPS / steps, 1) ** 0.3, -(-steps // self.n_rows)
        self.recipe = Recipe("momentum", rate, epochs, batch_size=1, schedule="constant")
        shapes = (width * self.family.slots, rows.n_columns), (width, rows.n_outputs)
        self._momenta = [OrthogonalMomentum(shape) for shape in shapes]
        self.start, self._seconds, clock = self.best, deadline.remaining, Deadline()
        atoms = self.train(self.rng, deadline, self._update)
        self._seconds_per_atom_step = clock.elapsed / (steps * width)

        self.offer(atoms)
        self._width, self._steps = int(_WIDENING * len(self.best)), 2 * steps
        if len(self.best) < _FEWEST_ATOMS or self.n_steps == _MOST_ROUNDS:
            self.status = Status.STALLED
        return False

    def reseed(self, rng: np.random.Generator) -> NDArray:
        sampled, atoms = self.sampled, self.start
        if count := self._width - len(atoms):
            hidden, signs = sampled.family.draw(np.zeros((count, len(sampled.columns.means))), rng)
            output = rng.standard_normal((count, len(atoms.intercept)))
            seeds = Atoms(sampled.columns.to_raw(hidden), output, atoms.intercept, signs)
            strength = _SEED_SHARE * self.objective / self.problem.alpha / count
            atoms = atoms.joined(seeds.with_strengths(np.full(count, strength)))
        self._signs = atoms.signs
        hidden = sampled.columns.to_standard(atoms.hidden)
        intercept = atoms.intercept - sampled.shift
        return np.concatenate([hidden, atoms.output, intercept], axis=None, dtype=np.float32)

    def gradient(self, x: NDArray, batch: NDArray | None) -> NDArray:
        atoms, block = Atoms(*self._parts(x), self._signs), 0 if batch is None else int(batch[0])
        return np.concatenate(self.sampled.gradient(atoms, block, self.rng.random()), axis=None)

    def prune(self, x: NDArray, *, finished: bool) -> Atoms:
        hidden, output, intercept = self._parts(x.astype(np.float64))
        hidden, intercept = self.sampled.columns.to_raw(hidden), intercept + self.sampled.shift
        atoms = Atoms(hidden, output, intercept, self._signs).balanced()
        return atoms.take(atoms.strengths > _FADED * atoms.strengths.sum() / max(len(atoms), 1))

    def _update(self, x: NDArray, gradient: NDArray, rate: float, count: int) -> None:
        """The steps shrink to nothing by the last one, or by the deadline if that comes first."""
        left = 1 - (count - 1) / (self.recipe.epochs * self.n_rows)
        if self._seconds < math.inf:
            left = min(left, self.monitor.deadline.remaining / self._seconds)
        rate *= left * min(count / _WARMUP_STEPS, 1)
        (*layers, intercept), (*slopes, slope) = self._parts(x), self._parts(gradient)
        for at, (own, share) in enumerate(zip(layers, STEP_SHARES, strict=True)):
            self._momenta[at].move(own, slopes[at], rate * share)
        intercept -= self.problem.fit_intercept * self.sampled.intercept_rate * left * slope

    def _parts(self, x: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        m, size, c = self._width, self.start.hidden.shape[1], len(self.start.intercept)
        return x[: m * size].reshape(m, size), x[m * size : -c].reshape(m, c), x[-c:]


class SampledGradient:
    """Stochastic gradients from a few rows, drawn by the size of their last residuals.

    Once most rows are fitted, few of them matter. Drawing those more often, at a lower weight,
    gives the same gradient on average with several times less noise.

    Hidden weights are in the terms of `columns`, and the intercept is less `shift`. The columns are
    centred, and large ones are shrunk. Small ones stay small, since the penalty is on the raw
    weights.
    """

    def __init__(self, problem: Problem, family: AtomFamily) -> None:
        self.problem, self.family = problem, family
        standard = StandardColumns.of(problem, family.bias)
        spread = np.maximum(standard.spread, _LARGE_SPREAD * np.median(standard.spread))
        self.columns = replace(standard, spread=spread)
        self._single = replace(standard, means=_single(standard.means), spread=_single(spread))
        self._variances = _single(np.tile(standard.spread / spread, family.slots) ** 2)
        self.shift, self.intercept_rate = problem.centre, INTERCEPT_RATE
        if problem.loss.link == "log" or isinstance(problem.loss, Quantile):
            # The curvature depends on the targets' size, where that of other losses is at most 1.
            curvature = problem.rows.sum(_curvature, problem.loss, problem.best_constant)
            self.intercept_rate /= float(curvature.max())
        assert isinstance(problem.rows, Rows)
        self._rows = problem.rows.in_fair_blocks(_BLOCK_ROWS)
        self._rows.each(_prepare, standard.means, spread, self.shift, self._rows.n_blocks)
        self.n_blocks, self.activations_computed = self._rows.n_blocks, 0
        self._n_drawn = int(_size(problem) * _SAMPLE_ROWS)

    def gradient(self, atoms: Atoms, block: int, offset: float) -> tuple[NDArray, ...]:
        """In float32, under weight decay. `offset` is to be uniform on [0, 1)."""
        problem, hidden = self.problem, atoms.hidden
        self.activations_computed += len(atoms) * self._n_drawn
        widths = KINK_WIDTH * np.sqrt((hidden * hidden) @ self._variances) + 1e-30
        arguments = (
            self.family,
            problem.loss,
            (self._n_drawn, offset),
            atoms.intercept,
            *atoms.gates,
            atoms.output,
        )
        to_hidden, to_output, to_intercept = map(
            _single, self._rows.one(block, _negative_gradient_of_sample, *arguments, widths)
        )
        decay = self._single.gradient_to_standard(self._single.to_raw(hidden))
        alpha = problem.alpha
        return alpha * decay - to_hidden, alpha * atoms.output - to_output, -to_intercept


def _single(array: NDArray) -> NDArray:
    return array.astype(np.float32, copy=False)


def _curvature(block: Block, loss: Loss, constant: Array) -> Array:
    xp = namespace(block.Y)
    diagonal = loss.curvature(xp.zeros_like(block.weight) + constant, block.Y, 1.0)[0]
    return xp.sum(block.weight * diagonal, axis=0)


def _prepare(block: Block, means: Array, spread: Array, shift: Array, count: int) -> None:
    xp = namespace(block.X)
    parts = (block.X - means) / spread, block.Y - shift, count * block.weight
    block.source, block.Y, block.weight = (xp.astype(part, xp.float32) for part in parts)
    block.state["sizes"] = xp.ones_like(block.weight[:, 0])


def _negative_gradient_of_sample(
    block: Block,
    family: AtomFamily,
    loss: Loss,
    draw: tuple[int, float],
    intercept: Array,
    *atoms: Array,
) -> tuple[Array, ...]:
    n_drawn, offset = draw
    xp, weight, sizes = namespace(block.X), block.weight[:, 0], block.state["sizes"]
    chance = weight * (sizes + _LEAST_RESIDUAL * xp.mean(sizes) + 1e-30)
    for _ in range(3):
        chance = xp.minimum(n_drawn * (chance / xp.sum(chance)), 1.0)
    count = xp.floor(xp.cumulative_sum(chance, dtype=xp.float64, include_initial=True) + offset)
    drawn = count[1:] > count[:-1]

    factors, rows = weight[drawn] / chance[drawn], pass_over(block.X[drawn], family, loss)
    _, z, *gradients = rows.evaluate(block.Y[drawn], factors[:, None], intercept, *atoms)
    # A size falls by halves, so that a row which was hard is soon looked at again.
    fresh = xp.linalg.vector_norm(z / factors[:, None], axis=1)
    fresh = xp.where(xp.isfinite(fresh), fresh, 0.0)  # A round that diverges must still end.
    sizes[drawn] = xp.maximum(fresh, (fresh + sizes[drawn]) / 2)
    return *gradients, xp.sum(z, axis=0)
