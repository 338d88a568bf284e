"""A training objective, its gradient in flat weights, and timed runs of gradient methods on it.

Scoring is left to the task, off the clock.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from types import SimpleNamespace
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from surefit.core.losses import LOSSES, Loss
from surefit.core.rows.arrays import aligned_zeros
from surefit.core.runtime.arguments import check_choice
from surefit.core.runtime.deadline import Deadline
from surefit.solvers.descent.first_order import OrthogonalMomentum, Recipe, Update, minimize
from surefit.solvers.descent.lbfgs import lbfgs
from surefit.solvers.growth.minibatch import INTERCEPT_RATE, STEP_SHARES

_BLOCK_ENTRIES = 2**18  # Activations in a block: about what a core's own cache holds.
_FEWEST_BLOCK_ROWS = 256  # Below this, BLAS spends its time repacking the weights.


class Scorable(Protocol):
    """A network of any kind, convex or trained by gradients."""

    @property
    def penalty(self) -> float: ...

    def predict(self, X: ArrayLike) -> NDArray: ...


@dataclass(frozen=True, eq=False)
class Task:
    """The mean loss plus alpha times a network's own penalty: the one scorer of every network.

    Parameters
    ----------
    X : ndarray of shape (n, d)
        The rows.
    Y : ndarray of shape (n, c)
        The targets, coded for the loss. `Task.of` does that.
    loss : Loss
        The loss of one row.
    alpha : float
        The penalty's weight.
    fit_intercept : bool
        Whether the outputs have an intercept, which is not penalised.
    classes : ndarray, optional
        The labels, for classification.

    Examples
    --------
    >>> task = Task.of([[0.0], [1.0]], ["no", "yes"], alpha=0.01, loss="log_loss")
    >>> task.Y.tolist()
    [[-1.0], [1.0]]
    """

    X: NDArray
    Y: NDArray
    loss: Loss
    alpha: float
    fit_intercept: bool = True
    classes: NDArray | None = None

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        *,
        alpha: float,
        loss: str = "squared_error",
        huber_delta: float = 1.0,
        fit_intercept: bool = True,
    ) -> Self:
        """The objective of the estimator that has these arguments."""
        X, y = np.asarray(X), np.asarray(y)
        check_choice("loss", loss, LOSSES)
        chosen = LOSSES[loss].from_arguments(SimpleNamespace(huber_delta=huber_delta))
        if not chosen.classifies:
            return cls(X, y.reshape(len(y), -1).astype(float), chosen, alpha, fit_intercept)
        classes = np.unique(y)
        return cls(X, *chosen.code_classes(y[:, None] == classes), alpha, fit_intercept, classes)

    def objective(self, network: Scorable) -> float:
        """In float64. Infinite for a run that diverged."""
        with np.errstate(all="ignore"):
            losses = self.loss.evaluate(network.predict(self.X), self.Y)[0]
            value = float(losses.sum()) / len(self.X) + self.alpha * network.penalty
        return value if math.isfinite(value) else math.inf

    def accuracy(self, network: Scorable, X: ArrayLike, y: ArrayLike) -> float:
        """The share of the rows of X that get their label y."""
        assert self.classes is not None
        with np.errstate(all="ignore"):
            outputs = network.predict(X)
        winners = outputs.argmax(axis=1) if outputs.shape[1] > 1 else (outputs[:, 0] > 0) * 1
        return float(np.mean(self.classes[winners] == np.asarray(y)))


class GradientModel(ABC):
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
    def network(self, x: NDArray) -> Scorable:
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
        for index, (X, Y) in enumerate(self._blocks(rows, n)):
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

    def orthogonal_update(self, top_rate: float) -> Update:
        """The steps of surefit's own minibatch rounds, for a schedule that peaks at `top_rate`."""
        *layers, _ = self._shapes
        momenta = [OrthogonalMomentum((shape[0], math.prod(shape[1:]))) for shape in layers]
        first, later = STEP_SHARES

        def update(x: NDArray, gradient: NDArray, rate: float, count: int) -> None:
            weights, slopes = self._parts(x), self._parts(gradient)
            for at, momentum in enumerate(momenta):
                momentum.move(weights[at], slopes[at], rate * (later / first if at else 1.0))
            weights[-1] -= INTERCEPT_RATE * rate / top_rate * slopes[-1]

        return update

    def _blocks(self, rows: NDArray | None, n: int) -> Iterator[tuple[NDArray, NDArray]]:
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


@dataclass(frozen=True, eq=False)
class Run:
    """The result of `train` and `train_lbfgs`.

    Attributes
    ----------
    network : network
        The weights, in float64.
    epochs : int
        The passes over the rows so far.
    seconds : float
        The time so far.
    snapshots : tuple of Run
        The same at each earlier epoch that was asked for.

    Examples
    --------
    >>> from surefit.experiments.baselines import DenseModel
    >>> X = np.linspace(-1, 1, 20)[:, None]
    >>> task = Task.of(X, abs(X), alpha=1e-4)
    >>> run = train(DenseModel(task, [8]), Recipe("sgd", 0.1, 20), seed=0, snapshots=[5])
    >>> run.epochs, run.snapshots[0].epochs
    (20, 5)
    """

    network: Scorable
    epochs: int
    seconds: float
    snapshots: tuple["Run", ...] = ()


class _Spent(Exception):
    """L-BFGS has used its passes over the rows."""


def train(
    model: GradientModel, recipe: Recipe, *, seed: int, snapshots: Collection[int] = ()
) -> Run:
    """Train by SGD, momentum, Adam or orthogonalised momentum, from a random start.

    Parameters
    ----------
    model : DenseModel or ParallelModel
        The network and its task.
    recipe : Recipe
        The method, its rate and its number of epochs.
    seed : int
        Seeds the start and the minibatches.
    snapshots : collection of int
        The epochs at which to keep the network.

    Returns
    -------
    Run

    Examples
    --------
    >>> from surefit.experiments.baselines import DenseModel
    >>> X = np.linspace(-1, 1, 20)[:, None]
    >>> task = Task.of(X, abs(X), alpha=1e-4)
    >>> run = train(DenseModel(task, [8]), Recipe("adam", 0.05, 200), seed=0)
    >>> task.objective(run.network) < 0.01
    True
    """
    rng, clock, kept = np.random.default_rng(seed), Deadline(), []

    def keep(epoch: int, x: NDArray) -> None:
        if epoch in snapshots:
            kept.append(Run(model.network(x), epoch, clock.elapsed))

    def gradient(x: NDArray, rows: NDArray | None) -> NDArray:
        return model.evaluate(x, rows)[1]

    start, n = model.start(rng), len(model.task.X)
    update = model.orthogonal_update(recipe.rate) if recipe.method == "orthogonal" else None
    x, epochs = minimize(
        gradient, start, recipe, n_rows=n, rng=rng, deadline=clock, callback=keep, update=update
    )
    return Run(model.network(x), epochs, clock.elapsed, tuple(kept))


def train_lbfgs(model: GradientModel, epochs: int, *, seed: int) -> Run:
    """Train by L-BFGS from a random start, and keep the best weights that it evaluates.

    Parameters
    ----------
    model : DenseModel or ParallelModel
        The network and its task.
    epochs : int
        The most evaluations of the objective.
    seed : int
        Seeds the start.

    Returns
    -------
    Run

    Examples
    --------
    >>> from surefit.experiments.baselines import DenseModel
    >>> X = np.linspace(-1, 1, 20)[:, None]
    >>> task = Task.of(X, abs(X), alpha=1e-4)
    >>> run = train_lbfgs(DenseModel(task, [8]), 50, seed=0)
    >>> task.objective(run.network) < 0.01
    True
    """
    clock = Deadline()
    best, lowest, done = model.start(np.random.default_rng(seed)), math.inf, 0

    def evaluate(x: NDArray) -> tuple[float, NDArray]:
        nonlocal best, lowest, done
        if done >= epochs or clock.expired:
            raise _Spent
        weights = x.astype(model.dtype)
        value, gradient = model.evaluate(weights)
        done += 1
        if value < lowest:
            best, lowest = weights, value
        return value, gradient.astype(np.float64)

    with suppress(_Spent), np.errstate(all="ignore"):
        # A kink can defeat the line search. Without its memory, the method often gets further.
        while True:
            before = lowest
            lbfgs(evaluate, best.astype(np.float64), lambda g: g, steps=epochs, deadline=clock)
            if not lowest < before:
                break
    return Run(model.network(best), done, clock.elapsed)
