"""The best weights and the best q that a solver has found, and whether they are enough."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefit.ntk.margins.problem import MarginProblem
from surefit.runtime.deadline import Deadline

ZERO_MARGIN = 1e-7  # An upper bound under this counts as 0.


class MarginStep(NamedTuple):
    """One entry of a margin's `history`."""

    seconds: float
    lower: float
    upper: float


class Bracket:
    """Closes at the relative gap `tol`, or as soon as it is known which side of `target` holds."""

    def __init__(
        self, problem: MarginProblem, tol: float, deadline: Deadline, target: float | None = None
    ) -> None:
        self.problem, self.deadline = problem, deadline
        self._tol, self._target = tol, target
        self.W = np.zeros((problem.n_gates, problem.n_features))
        self.q = np.full(problem.n_rows, 1 / problem.n_rows)
        self.lower, self.upper = 0.0, np.inf
        self.history: list[MarginStep] = []
        self.cost = 0.0  # As `MarginProblem.pass_cost` counts.

    def offer(self, W: NDArray, lower: float, q: NDArray, upper: float) -> None:
        """Take weights in the unit balls and q in the simplex, with the values they give."""
        lower, upper = lower - self.problem.rounding, upper + self.problem.rounding
        improved = lower > self.lower or upper < self.upper
        if lower > self.lower:
            self.W, self.lower = W, float(lower)
        if upper < self.upper:
            self.q, self.upper = q, float(upper)
        if improved:
            self.history.append(MarginStep(self.deadline.elapsed, self.lower, self.upper))

    @property
    def closed(self) -> bool:
        # The factors leave room for the final bounds, which are summed in another order.
        if self.upper < 0.9 * ZERO_MARGIN or self.lower >= (1 - 0.9 * self._tol) * self.upper:
            return True
        return self._target is not None and not self.lower <= self._target < self.upper

    @property
    def done(self) -> bool:
        return self.closed or self.deadline.expired
