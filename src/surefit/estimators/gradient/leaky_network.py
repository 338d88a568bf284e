"""A two-layer leaky ReLU network whose output weights are fixed signs, and its training.

For labels y of +1 and -1, full-batch subgradient descent from a small start works on

    minimise over W:  sum_i loss(y_i f(x_i)),    f(x) = sum_j (-1)^j leaky_relu(w_j . x)

with the hinge or the logistic loss. The problem is not convex, and it has no penalty. Where the
labels cannot all be fitted, `adam_epochs` lowers the same loss on minibatches.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lstsq
from scipy.optimize import nnls

from surefit.core.losses import Logistic
from surefit.core.runtime.deadline import Deadline
from surefit.networks.formula import Formula, NumPyOps, Tensor, Weights
from surefit.networks.inputs import predict_in_blocks
from surefit.solvers.descent.first_order import Recipe, minimize

MAX_LEARNING_RATE = 1e12  # The gradient is bounded, so below this nothing can overflow.

_START = 0.5  # The most that an output can be at the start, if all its neurons agree.
# Nearly in balance: a sharp cut at each kink of the loss shrinks the step until descent stalls.
_GROWTH, _CUT = 1.03, 0.97
_ENTRIES_AT_ONCE = 2**15  # Of the hidden layer, so that a block stays in the cache.
_MARGIN_TOLERANCE = 1e-6
_ADAM_STEP = 0.5  # About how far a step moves a row's output.
_AVERAGED_SHARE = 0.2  # Of the epochs so far.


def output_signs(width: int) -> NDArray:
    return np.resize([-1.0, 1.0], width)


@dataclass(frozen=True, eq=False)
class LeakyNetwork:
    """Output k is `leaky_relu(X @ hidden_weights[k] + hidden_bias[k]) @ (-1, 1, -1, 1, ...)`.

    Attributes
    ----------
    hidden_weights : ndarray of shape (c, features, width)
        A layer for each output.
    hidden_bias : ndarray of shape (c, width)
        Zeros without `fit_intercept`.
    slope : float
        The activation's slope below zero.

    Examples
    --------
    >>> from surefit import LeakyHingeClassifier
    >>> model = LeakyHingeClassifier(width=4, random_state=0).fit([[-1.0], [1.0]], [0, 1])
    >>> model.network_.hidden_weights.shape
    (1, 1, 4)
    >>> model.network_.predict([[-2.0], [2.0]])[:, 0] > 0
    array([False,  True])
    """

    hidden_weights: NDArray
    hidden_bias: NDArray
    slope: float

    def predict(self, X: ArrayLike) -> NDArray:
        """The raw outputs, (n, c), in float64."""
        n_outputs, n_features, _ = self.hidden_weights.shape
        return predict_in_blocks(partial(self.formula(), NumPyOps), X, n_features, n_outputs)

    def formula(self) -> Formula:
        n_outputs, width = self.hidden_bias.shape
        trained = {
            "hidden_weights": np.hstack(list(self.hidden_weights)),
            "hidden_bias": self.hidden_bias.ravel(),
        }
        forward = partial(_forward, slope=self.slope, shape=(n_outputs, width))
        return Formula(forward, n_outputs, trained, {"output_signs": output_signs(width)})


def _forward(xp: Any, w: Weights, X: Tensor, *, slope: float, shape: tuple[int, int]) -> Tensor:
    hidden = X @ w["hidden_weights"] + w["hidden_bias"]
    activations = xp.maximum(hidden, slope * hidden).reshape(-1, shape[1])
    return (activations @ w["output_signs"][:, None]).reshape(-1, shape[0])


@dataclass(frozen=True)
class LeakyIterate:
    """Hidden weights (d, width), with their summed loss and a subgradient of it."""

    weights: NDArray
    loss: float
    gradient: NDArray
    n_errors: int
    least_margin: float


def evaluate(W: NDArray, X: NDArray, signs: NDArray, *, slope: float, loss: str) -> LeakyIterate:
    """Shapes: W (d, width), X (n, d), signs (n,). A row on the boundary counts as an error."""
    outer = output_signs(W.shape[1])
    # A leaky ReLU is a line plus a ReLU, and the lines add up to one.
    outputs, relu_weights = X @ (slope * (W @ outer)), (1 - slope) * outer
    total, gradient, linear = 0.0, np.zeros_like(W), np.zeros(len(W))
    size = max(_ENTRIES_AT_ONCE // W.shape[1], 128)
    for start in range(0, len(X), size):
        block = slice(start, start + size)
        rows, hidden = X[block], X[block] @ W
        gates = hidden > 0
        outputs[block] += np.maximum(hidden, 0, out=hidden) @ relu_weights
        if loss == "log_loss":
            values, residuals = Logistic().evaluate(outputs[block], signs[block])
        else:
            values = np.maximum(1 - signs[block] * outputs[block], 0)
            residuals = signs[block] * (values > 0)
        total += values.sum()
        active = residuals.nonzero()[0]
        weighted = rows.take(active, axis=0) * residuals[active, None]
        gradient += weighted.T @ gates.take(active, axis=0).astype(np.float64)
        linear += residuals @ rows
    margins = signs * outputs
    gradient *= -relu_weights
    gradient -= linear[:, None] * (slope * outer)
    return LeakyIterate(W, float(total), gradient, int((margins <= 0).sum()), float(margins.min()))


@dataclass
class SubgradientDescent:
    """One output's training. `learning_rate` is a multiple of the paper's step, or None to adapt.

    `best` is the best iterate so far, and `done` says whether it meets the rule `stop`.
    """

    X: NDArray
    signs: NDArray
    width: int
    slope: float
    loss: str
    stop: str
    learning_rate: float | None
    rng: np.random.Generator
    done: bool = False

    def __post_init__(self) -> None:
        X, width = self.X, self.width
        longest = max(float(np.einsum("ij,ij->i", X, X).max()), 1.0)
        self._paper_step, self._rate = 2 / (width * len(X) * longest), self.learning_rate or 1.0
        start = _random_start(X, width, _START / (width * math.sqrt(longest)), self.rng)
        self.best = self._last = evaluate(start, X, self.signs, slope=self.slope, loss=self.loss)

    def step(self) -> None:
        W = self._last.weights - self._last.gradient * (self._rate * self._paper_step)
        new = evaluate(W, self.X, self.signs, slope=self.slope, loss=self.loss)
        if self.stop == "errors":
            self.done = new.n_errors == 0
            improved = (new.n_errors, new.loss) < (self.best.n_errors, self.best.loss)
        else:
            # The logistic loss is never 0, but one error alone would cost log 2.
            self.done = new.loss == 0 if self.loss == "hinge" else new.loss < math.log(2)
            improved = new.loss < self.best.loss
        if self.done or improved:
            self.best = new
        if self.learning_rate is None:
            self._rate = self._adapted_rate(new)
        self._last = new

    def margin_ratio(self) -> float | None:
        """`|W|_F / |w*|`, or None unless both the network and a plane separate the rows."""
        margin = self.best.least_margin
        if margin <= 0 or (linear := max_margin(self.X, self.signs)) is None:
            return None
        # Only zero hinge loss leaves the network at the scale of w*, a margin of 1.
        scale = min(margin, 1.0) if self.loss == "hinge" else margin
        return float(np.linalg.norm(self.best.weights) / np.linalg.norm(linear)) / scale

    def _adapted_rate(self, new: LeakyIterate) -> float:
        rate = self._rate * (_GROWTH if new.loss < self._last.loss else _CUT)
        # Up to Polyak's step, loss / |gradient|^2, a step adds no more to |W|^2 for each row
        # inside the margin than the paper's may, so the margin keeps its bound.
        decrease = self._paper_step * float(np.vdot(new.gradient, new.gradient))
        if rate * decrease > new.loss:
            rate = new.loss / decrease
        return min(max(rate, 1.0), MAX_LEARNING_RATE)


def _random_start(X: NDArray, width: int, length: float, rng: np.random.Generator) -> NDArray:
    start = rng.standard_normal((X.shape[1], width))
    start *= length / np.linalg.norm(start, axis=0)
    # No gradient would ever clear the random weights of an empty column.
    return start * np.any(X, axis=0, keepdims=True).T


def adam_epochs(
    X: NDArray,
    targets: NDArray,
    width: int,
    evaluate: Callable[[NDArray, NDArray, NDArray], LeakyIterate],
    epochs: int,
    seed: int,
    deadline: Deadline,
    is_enough: Callable[[int, NDArray], bool],
) -> tuple[NDArray, int]:
    """Weights (outputs, d, width) for standardised rows, averaged over the last epochs.

    `targets` is (outputs, n). `is_enough` sees each epoch's average. Returns the epochs done too.
    """
    rng, (n, d) = np.random.default_rng(seed), X.shape
    average = np.stack([_random_start(X, width, 1 / math.sqrt(width), rng) for _ in targets])
    batch, rate = int(np.clip(n // 16, 16, 256)), _ADAM_STEP / (width * math.sqrt(d))

    def gradient(flat: NDArray, rows: NDArray | None) -> NDArray:
        own, signs = (X, targets) if rows is None else (X[rows], targets[:, rows])
        layers = zip(flat.reshape(average.shape), signs, strict=True)
        return np.concatenate([evaluate(W, own, y).gradient for W, y in layers], axis=None)

    def after_epoch(epoch: int, flat: NDArray) -> bool:
        average[:] += (flat.reshape(average.shape) - average) / max(_AVERAGED_SHARE * epoch, 1)
        return is_enough(epoch, average)

    recipe = Recipe("adam", rate, epochs, batch, "constant", is_compiled=False)
    options: dict[str, Any] = {"n_rows": n, "rng": rng, "deadline": deadline}
    return average, minimize(gradient, average.ravel(), recipe, callback=after_epoch, **options)[1]


def max_margin(X: NDArray, signs: NDArray) -> NDArray | None:
    """Minimise `|w|` subject to `signs * (X @ w) >= 1`. None if no w is feasible.

    Non-negative least squares finds the support rows, so the answer is exact to rounding.
    """
    size = np.abs(X).max()
    if size == 0:
        return None
    signed = X * (signs / size)[:, None]
    # Only the rows' inner products matter, and n columns can hold those.
    narrow = np.linalg.qr(signed.T, mode="r") if X.shape[1] > len(X) else signed.T
    system = np.vstack([narrow, np.ones(len(X))])
    target = np.zeros(len(system))
    target[-1] = 1
    support = signed[nnls(system, target, maxiter=30 * len(X))[0] > 0]
    # The residual also gives w, but loses twice the digits when the margin is thin.
    w = lstsq(support, np.ones(len(support)), lapack_driver="gelsy")[0]
    return w / size if (signed @ w).min() >= 1 - _MARGIN_TOLERANCE else None
