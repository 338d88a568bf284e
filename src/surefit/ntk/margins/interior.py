"""A primal-dual interior-point method for the margin, with one n by n factorisation a step.

It minimises `sum_j t_j` over q in the simplex and `|pulls(q)[j]| <= t_j`. The multipliers are the
weights W, the margin, and each row's slack above it. All iterates are feasible, so each gives
both bounds. Unlike a gradient method it does not mind gates whose pull is zero at the optimum.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError, get_blas_funcs

from surefit.ntk.margins.problem import MarginProblem, lengths
from surefit.runtime.deadline import Deadline
from surefit.runtime.threads import blas_threads_for
from surefit.solvers.linear import Cholesky
from surefit.solvers.norm_cone import Scaling, inverse_step_limit

_MOST_STEPS = 100
_ENTRIES_AT_ONCE = 2**22


class _Point(NamedTuple):
    """An iterate, or a step. Rows of x are (t_j, pull_j), and rows of z are (1, -W_j)."""

    q: NDArray
    slack: NDArray
    margin: float
    x: NDArray
    z: NDArray

    def moved(self, step: "_Point", length: float) -> "_Point":
        return _Point._make(mine + length * its for mine, its in zip(self, step, strict=True))

    def longest(self, step: "_Point") -> float:
        on_rows = max(np.max(-step.q / self.q), np.max(-step.slack / self.slack))
        on_gates = max(inverse_step_limit(self.x, step.x), inverse_step_limit(self.z, step.z))
        return 1 / np.max([on_rows, on_gates, 1e-3])

    @property
    def gap(self) -> float:
        return float(self.q @ self.slack + np.vdot(self.x, self.z))


class _RankOneScaling(Scaling):
    def factors(self) -> tuple[NDArray, NDArray]:
        """`blocks()` as `size * (I - v v')`, since P blocks of d by d can be too many to hold."""
        v = self._point[:, 1:]
        return 1 / self._squared_size, v / np.sqrt(0.5 + np.vecdot(v, v))[:, None]


def step_cost(n_rows: int, n_gates: int) -> float:
    """In the units of `MarginProblem.pass_cost`."""
    products = (2 * n_gates + n_rows / 3) * n_rows**2 / 5e10
    return 8e-4 + products + (4e-9 * n_rows + 1e-6) * n_gates


def interior_points(
    problem: MarginProblem, deadline: Deadline
) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield (W, q) after each step, until rounding stops the progress or the deadline passes."""
    n, P = problem.n_rows, problem.n_gates
    q = np.full(n, 1 / n)
    pulls = problem.pulls(q)
    size = lengths(pulls).sum() + 1e-6
    x = np.column_stack([lengths(pulls) + size / P, pulls])
    z = np.zeros_like(x)
    z[:, 0] = 1
    point = _Point(q, np.full(n, size), -size, x, z)
    for _ in range(_MOST_STEPS):
        try:
            with np.errstate(divide="raise", invalid="raise", over="raise"):
                point = _Newton(problem, point, deadline).next_point()
        except (LinAlgError, FloatingPointError, TimeoutError):
            return
        yield -point.z[:, 1:], point.q / point.q.sum()
        if point.gap < 1e-16:
            return


class _Newton:
    """Mehrotra's predictor and corrector at one point."""

    def __init__(self, problem: MarginProblem, point: _Point, deadline: Deadline) -> None:
        self._problem, self._point, self._deadline = problem, point, deadline
        self._scaling = _RankOneScaling(point.x, point.z)
        self._size, self._radial = self._scaling.factors()
        self._ratio = point.slack / point.q
        self._excess = problem.margins(-point.z[:, 1:]) - point.margin - point.slack
        # The matrix is nearly singular along q. Steps sum to 0, so a constant may be added to it.
        self._shift = float(self._size[:, 0] @ problem.masses**2) / problem.n_rows
        self._factor = Cholesky(self._matrix)
        self._level = self._factor.solve(np.ones(problem.n_rows))

    def next_point(self) -> _Point:
        point = self._point
        guess = self._step(-point.slack, -point.x)
        shrinkage = max(point.moved(guess, min(point.longest(guess), 1)).gap / point.gap, 0)
        centre = shrinkage**2 * point.gap / (len(point.q) + len(point.x))
        step = self._step(
            (centre - guess.q * guess.slack) / point.q - point.slack,
            self._scaling.corrected_aim(centre, guess.x, guess.z),
        )
        return point.moved(step, min(0.98 * point.longest(step), 1))

    def _step(self, slack_aim: NDArray, cone_aim: NDArray) -> _Point:
        problem = self._problem
        dq, rise = np.zeros(problem.n_rows), 0.0
        pulls, dW = np.zeros_like(self._radial), -self._bend(cone_aim[:, 1:])
        # The second round corrects the first, which loses digits as the gap closes.
        for _ in range(2):
            left_over = slack_aim - self._ratio * dq + rise - self._excess - problem.margins(dW)
            free = self._factor.solve(left_over)
            more = -free.sum() / self._level.sum()
            change = free + more * self._level
            moved = problem.pulls(change)
            dq, rise, pulls, dW = dq + change, rise + more, pulls + moved, dW + self._bend(moved)
        dx = np.column_stack([self._scaling.step_in_t(cone_aim, -dW), pulls])
        dz = np.column_stack([np.zeros(len(dW)), -dW])
        return _Point(dq, slack_aim - self._ratio * dq, rise, dx, dz)

    def _bend(self, V: NDArray) -> NDArray:
        return self._size * (V - self._radial * np.vecdot(self._radial, V)[:, None])

    def _matrix(self) -> NDArray:
        """`(Z Z') * (M S M') - B B'` and the diagonal, built in the one array that holds it."""
        Z, masks, n = self._problem.Z, self._problem.masks, self._problem.n_rows
        roots = np.sqrt(self._size[:, 0]) * self._problem.masses
        step = max(_ENTRIES_AT_ONCE // n, 1)
        parts = [slice(start, start + step) for start in range(0, len(roots), step)]
        K = np.zeros((n, n))
        for gates in parts:
            self._add_square(K, 1.0, masks[:, gates] * roots[gates])
        for start in range(0, n, step):
            K[start : start + step] *= Z[start : start + step] @ Z.T
        for gates in parts:
            along = Z @ (self._radial[gates] * roots[gates, None]).T
            along *= masks[:, gates]
            self._add_square(K, -1.0, along)
        K += self._shift
        np.einsum("ii->i", K)[:] += self._ratio
        return K

    def _add_square(self, K: NDArray, sign: float, A: NDArray) -> None:
        if self._deadline.expired:
            raise TimeoutError
        with blas_threads_for(A.size * len(A)):
            get_blas_funcs("syrk", (A,))(sign, A.T, beta=1.0, c=K.T, trans=1, overwrite_c=1)
