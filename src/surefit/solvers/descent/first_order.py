"""SGD, momentum and Adam: one loop, on a flat vector of weights.

    minimise  f(x) + decay / 2 * |x|^2

f is known only through its gradients, on all rows or on minibatches.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from surefit.core.rows.arrays import aligned_zeros
from surefit.core.runtime.arguments import check_choice, check_positive
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.errors import InputError

METHODS = ("sgd", "momentum", "adam", "orthogonal")
SCHEDULES = ("constant", "cosine")

# Takes the weights and a minibatch's row numbers, or None for all rows. It may reuse its result.
Gradient = Callable[[NDArray, NDArray | None], NDArray]
# Takes the epochs done and the weights, which it may project in place. True stops the loop.
Callback = Callable[[int, NDArray], bool | None]

# Takes the weights, which it changes, their gradient, the rate, and the step's number from 1.
Update = Callable[[NDArray, NDArray, float, int], None]

_SQUARE_DECAY, _EPSILON = 0.999, 1e-8
_FLUSH_PERIOD, _FLUSH_MARGIN = 16, 100.0  # Subnormal numbers are slow, so tiny ones become zero.

# For `OrthogonalMomentum`.
_MOMENTUM = np.float32(0.93)
_DAMPING = 1e-5
_PERIOD = 6


@dataclass(frozen=True)
class Recipe:
    """An epoch is one pass over the rows, so one step if `batch_size` is None.

    The rate rises linearly over the share `warmup` of the steps. `momentum` is also Adam's first
    decay rate. The updates are those of torch's optimisers. Adam also has one that is not
    compiled, for short runs. "orthogonal" is orthogonalised momentum, whose rate is a share of each
    layer's length. It needs the layers' shapes, so the caller of `minimize` gives the update.
    """

    method: str
    rate: float
    epochs: int
    batch_size: int | None = None
    schedule: str = "cosine"
    warmup: float = 0.0
    momentum: float = 0.9
    is_compiled: bool = True

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("schedule", self.schedule, SCHEDULES)
        check_positive("rate", self.rate)
        if self.epochs < 0 or (self.batch_size is not None and self.batch_size < 1):
            raise InputError(
                f"epochs={self.epochs} and batch_size={self.batch_size} make no schedule. Give "
                "positive whole numbers."
            )

    def rate_at(self, step: int, n_steps: int) -> float:
        """Steps count from 0."""
        rate = self.rate * min((step + 1) / max(self.warmup * n_steps, 1), 1)
        if self.schedule == "constant":
            return rate
        return rate * (1 + math.cos(math.pi * step / n_steps)) / 2


def minimize(
    gradient: Gradient,
    start: NDArray,
    recipe: Recipe,
    *,
    n_rows: int = 1,
    rng: np.random.Generator | None = None,
    deadline: Deadline | None = None,
    callback: Callback | None = None,
    update: Update | None = None,
    decay: tuple[float, int] = (0.0, 0),
) -> tuple[NDArray, int]:
    """Return the last weights, in the precision of `start`, and the number of whole epochs.

    Minibatches need `n_rows`, and are shuffled by `rng`, or taken in order without one. A run that
    diverges stops soon after, and returns weights that are not finite. `update` replaces the
    recipe's method. `decay` is a weight decay to add to the gradient, and how many of the leading
    weights it applies to.
    """
    x, deadline = _aligned_copy(start), deadline or Deadline()
    update = update or _updater(recipe, x, *decay)
    n_batches = -(-n_rows // (recipe.batch_size or n_rows))
    step, n_steps = 0, recipe.epochs * n_batches
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        for epoch in range(recipe.epochs):
            for rows in _batches(n_rows, n_batches, rng):
                if deadline.expired or (step % 64 == 0 and not np.isfinite(x).all()):
                    return x, epoch
                update(x, gradient(x, rows), recipe.rate_at(step, n_steps), step + 1)
                step += 1
            if callback is not None and callback(epoch + 1, x):
                return x, epoch + 1
    return x, recipe.epochs


def _aligned_copy(start: NDArray) -> NDArray:
    x = aligned_zeros(start.shape, start.dtype)
    x[...] = start
    return x


def _batches(n_rows: int, count: int, rng: np.random.Generator | None) -> Sequence[NDArray | None]:
    # Of nearly equal sizes, since a short last batch would take a full step on little evidence.
    if count == 1:
        return [None]
    order = np.arange(n_rows) if rng is None else rng.permutation(n_rows)
    # This is `np.array_split`, which on a small table takes as long as a step.
    size, n_longer = divmod(n_rows, count)
    edges = [size * batch + min(batch, n_longer) for batch in range(count + 1)]
    return [order[start:stop] for start, stop in pairwise(edges)]


def _updater(recipe: Recipe, x: NDArray, decay: float, n_decayed: int) -> Update:
    assert recipe.method != "orthogonal"
    if recipe.is_compiled:
        from surefit.core.kernels import updates  # Late: it loads numba.

    mean, square = _aligned_copy(0 * x), _aligned_copy(0 * x)
    # A product of three weights above the floor is still a normal number.
    floor = float(np.finfo(x.dtype).smallest_normal) ** (1 / 3)
    momentum = 0.0 if recipe.method == "sgd" else recipe.momentum

    def heavy_ball(x: NDArray, gradient: NDArray, rate: float, count: int) -> None:
        constants = np.array([rate, momentum, floor, decay], x.dtype)
        updates.heavy_ball(x, gradient, mean, constants, n_decayed)

    def adam(x: NDArray, gradient: NDArray, rate: float, count: int) -> None:
        root = math.sqrt(1 - _SQUARE_DECAY**count)
        rate *= root / (1 - momentum**count)
        constants = [rate, 1 - momentum, 1 - _SQUARE_DECAY, _EPSILON * root, floor, decay]
        updates.adam(x, gradient, mean, square, np.array(constants, x.dtype), n_decayed)

    def plain_adam(x: NDArray, gradient: NDArray, rate: float, count: int) -> None:
        """Its `mean` and `square` are sums, which saves passes over the weights."""
        step = x * decay
        step[n_decayed:] = 0
        step += gradient
        np.add(np.multiply(mean, momentum, out=mean), step, out=mean)
        np.add(
            np.multiply(square, _SQUARE_DECAY, out=square), np.square(step, out=step), out=square
        )
        root = math.sqrt((1 - _SQUARE_DECAY**count) / (1 - _SQUARE_DECAY))
        np.add(np.sqrt(square, out=step), _EPSILON * root, out=step)
        np.divide(mean, step, out=step)
        x -= np.multiply(step, rate * root * (1 - momentum) / (1 - momentum**count), out=step)
        if not count % _FLUSH_PERIOD:
            for own in x, mean:
                own *= np.abs(own) > _FLUSH_MARGIN * floor

    if recipe.method != "adam":
        return heavy_ball
    return adam if recipe.is_compiled else plain_adam


class OrthogonalMomentum:
    """Momentum steps on a matrix of weights, with every singular value of the step about the same.

    A few directions dominate a layer's gradient, and plain steps neglect the rest. The factor that
    whitens the smaller side is renewed only every few steps.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._mean, self._count = np.zeros(shape, np.float32), 0
        self._period = max(_PERIOD, min(shape) // 25)
        self._gram = self._factor = np.zeros((min(shape), min(shape)), np.float32)

    def move(self, weights: NDArray, gradient: NDArray, share: float) -> None:
        """One step in place, by this share of the weights' own length."""
        weights -= share * np.linalg.norm(weights) * self.direction(gradient)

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
