"""Projected L-BFGS on the dual, which is smooth as long as every gate is pulled somewhere.

With `phi(q)` the upper bound, minimise `phi(a)^2 / 2 - sum(a)` over `a >= 0`. Since phi is
homogeneous, the minimiser is a multiple of the best q, and the simplex has become an orthant.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from surefit.ntk.margins.bracket import Bracket
from surefit.ntk.margins.problem import EPSILON, lengths

_MEMORY = 10
_MOST_HALVINGS = 12


class QuasiNewton:
    """Starts at `q`, and can be resumed."""

    def __init__(self, bracket: Bracket, q: NDArray) -> None:
        self._bracket = bracket
        self._pairs: deque[tuple[NDArray, NDArray]] = deque(maxlen=_MEMORY)
        self.stuck = False
        phi, self.margins = self._evaluate(q)
        scale = 1 / max(phi, EPSILON)
        self._a, self._value = q * scale**2, -(scale**2) / 2
        self._gradient = scale * self.margins - 1

    @property
    def q(self) -> NDArray:
        return self._a / self._a.sum()

    def step(self) -> None:
        direction = self._direction()
        for halvings in range(_MOST_HALVINGS):
            a = np.maximum(self._a + direction / 2**halvings, 0)
            if not (total := a.sum()) > 0:
                continue
            phi, margins = self._evaluate(a / total)
            value, gradient = (total * phi) ** 2 / 2 - total, total * phi * margins - 1
            move = a - self._a
            slope = self._gradient @ move
            # Near the end the decrease is lost in rounding, and only the slopes still show it.
            level = value <= self._value + 1e3 * EPSILON * total and gradient @ move <= -0.8 * slope
            if slope < 0 and (value < self._value + 1e-4 * slope or level):
                self._pairs.append((move, gradient - self._gradient))
                self._a, self._value, self._gradient, self.margins = a, value, gradient, margins
                return
            if self._bracket.done:
                return
        self.stuck = not self._pairs
        self._pairs.clear()

    def _evaluate(self, q: NDArray) -> tuple[float, NDArray]:
        problem = self._bracket.problem
        pulls = problem.pulls(q)
        sizes = lengths(pulls)
        W = pulls / np.maximum(sizes, 1e-150)[:, None]
        phi, margins = float(sizes.sum()), problem.margins(W)
        self._bracket.offer(W, margins.min(), q, phi)
        self._bracket.cost += problem.pass_cost
        return phi, margins

    def _direction(self) -> NDArray:
        """The two-loop recursion, on the rows that are not held at zero."""
        free = np.flatnonzero((self._a > 0) | (self._gradient < 0))
        pairs = [(move[free], change[free]) for move, change in self._pairs]
        usable = [(s, y, sy) for s, y in pairs if (sy := s @ y) > EPSILON * (y @ y)]
        step, shares = -self._gradient[free], []
        for s, y, sy in reversed(usable):
            shares.append(s @ step / sy)
            step -= shares[-1] * y
        if usable:
            _, y, sy = usable[-1]
            step *= sy / (y @ y)
        else:
            step *= self._a.max() / max(np.abs(step).max(), 1)
        for (s, y, sy), share in zip(usable, reversed(shares), strict=True):
            step += (share - y @ step / sy) * s
        direction = np.zeros(len(self._a))
        direction[free] = step
        return direction
