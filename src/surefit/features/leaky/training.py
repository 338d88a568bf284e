"""Full-batch subgradient descent on the hidden layer, for every output side by side."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.descent.first_order import Recipe, minimize
from surefit.features.leaky.max_margin import max_margin
from surefit.features.leaky.objective import Evaluation, evaluate
from surefit.runtime.deadline import Deadline
from surefit.runtime.progress import Report

MAX_LEARNING_RATE = 1e12  # The gradient is bounded, so below this nothing can overflow.

_START = 0.5  # The most that an output can be at the start, if all its neurons agree.
# Nearly in balance: a sharp cut at each kink of the loss shrinks the step until descent stalls.
_GROWTH, _CUT = 1.03, 0.97
_REPORT_EVERY = 100


@dataclass(frozen=True)
class Rules:
    """`learning_rate` is a multiple of the paper's step, or None to adapt it."""

    width: int
    slope: float
    loss: str
    stop: str
    learning_rate: float | None

    def is_met(self, state: Evaluation) -> bool:
        if self.stop == "errors":
            return state.n_errors == 0
        # The logistic loss is never 0, but one error alone would cost log 2.
        return state.loss == 0 if self.loss == "hinge" else state.loss < math.log(2)

    def rank(self, state: Evaluation) -> tuple[int, float]:
        return state.n_errors if self.stop == "errors" else 0, state.loss


class Descent:
    """One output's descent. `weights` are the best so far, and `best` is their evaluation."""

    def __init__(self, X: NDArray, signs: NDArray, rules: Rules, rng: np.random.Generator) -> None:
        self.X, self.signs, self.rules, self.done = X, signs, rules, False
        longest = max(float(np.einsum("ij,ij->i", X, X).max()), 1.0)
        self._paper_step = 2 / (rules.width * len(X) * longest)
        self._rate = rules.learning_rate or 1.0
        start = rng.standard_normal((X.shape[1], rules.width))
        start *= _START / (rules.width * math.sqrt(longest)) / np.linalg.norm(start, axis=0)
        # No gradient would ever clear the random weights of an empty column.
        self.weights = start * np.any(X, axis=0, keepdims=True).T
        self.best = self._last = self._evaluate(self.weights)

    def scaled_gradient(self) -> NDArray:
        return self._last.gradient * (0.0 if self.done else self._rate * self._paper_step)

    def arrive(self, weights: NDArray) -> None:
        state = self._evaluate(weights)
        self.done = self.rules.is_met(state)
        if self.done or self.rules.rank(state) < self.rules.rank(self.best):
            self.weights, self.best = weights.copy(), state
        if self.rules.learning_rate is None:
            self._rate = self._adapted_rate(state)
        self._last = state

    def margin_ratio(self) -> float | None:
        """`|W|_F / |w*|`, or None unless both the network and a plane separate the rows."""
        margin = self.best.least_margin
        if margin <= 0 or (linear := max_margin(self.X, self.signs)) is None:
            return None
        # Only zero hinge loss leaves the network at the scale of w*, a margin of 1.
        scale = min(margin, 1.0) if self.rules.loss == "hinge" else margin
        return float(np.linalg.norm(self.weights) / np.linalg.norm(linear)) / scale

    def _adapted_rate(self, state: Evaluation) -> float:
        rate = self._rate * (_GROWTH if state.loss < self._last.loss else _CUT)
        # Up to Polyak's step, loss / |gradient|^2, a step adds no more to |W|^2 for each row
        # that it pulls than the paper's may, so the margin keeps its bound.
        fall = self._paper_step * float(np.vdot(state.gradient, state.gradient))
        if rate * fall > state.loss:
            rate = state.loss / fall
        return min(max(rate, 1.0), MAX_LEARNING_RATE)

    def _evaluate(self, weights: NDArray) -> Evaluation:
        return evaluate(weights, self.X, self.signs, slope=self.rules.slope, loss=self.rules.loss)


def train(descents: list[Descent], max_iter: int, deadline: Deadline, report: Report) -> int:
    """Advance the outputs together, so that an early stop leaves none untrained. Returns steps."""
    start = np.stack([descent.weights for descent in descents])

    def gradient(x: NDArray, rows: NDArray | None) -> NDArray:
        return np.concatenate([descent.scaled_gradient().ravel() for descent in descents])

    def update(x: NDArray, gradient: NDArray, rate: float, count: int) -> None:
        x -= gradient  # Each output has applied a rate of its own.

    def arrive(steps: int, x: NDArray) -> bool:
        for descent, weights in zip(descents, x.reshape(start.shape), strict=True):
            if not descent.done:
                descent.arrive(weights)
        if steps % _REPORT_EVERY == 1:
            report(steps / max_iter, f"step {steps}, loss {mean_loss(descents):.4g}")
        return all(descent.done for descent in descents)

    recipe = Recipe("sgd", 1.0, max_iter, schedule="constant")
    return minimize(
        gradient, start.ravel(), recipe, deadline=deadline, callback=arrive, update=update
    )[1]


def mean_loss(descents: list[Descent]) -> float:
    return sum(descent.best.loss for descent in descents) / len(descents[0].X)
