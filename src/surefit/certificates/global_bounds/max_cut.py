"""A semidefinite bound on the price, which is nearly exact on tables with more columns than rows.

On one side, with convex rows A (p, r), concave rows B (q, r) and the signs s of `A u`, any matrix L
whose rows have absolute sums of at most 1 has `|L s| <= 1`. So, with `M = A - L' B`,

    |A u|_1 - |B u|_1  <=  s' A u - (L s)' B u  =  s' M u  <=  |M u|_1

The largest `|M u|_1` over unit u is a max-cut problem. By the Cauchy-Schwarz inequality, for any
m > 0 it is at most the root of `sum(m) * lambda_max(M' diag(1 / m) M)`: one eigenvalue.

L answers the convex rows' signs with signs for the concave ones. A fixed answer, such as
`relu(t) >= mu t`, uses only its first column, and cannot follow a bias, which moves every row.

The best L and m solve a semidefinite program. Its dual relaxes each sign to a unit vector of a few
dimensions. Power steps raise those vectors while projected gradient steps lower L.
"""

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.dual_point import EPSILON
from surefit.certificates.global_bounds.pricing_problem import LocalMaxima, PricingProblem
from surefit.certificates.global_bounds.spectral import without_tiny
from surefit.core.runtime.deadline import Deadline
from surefit.networks.atoms import unit_rows

MOST_ROWS = 4000
FIT_STEPS = 320

_LEAST_RANK = 10
_DIMENSIONS = 12
_FIRST_CHECK = 10
_MOMENTUM, _POWER_STEPS, _SETTLING_STEPS = 0.8, 3, 30
# A row's own term holds its sign in place, so flipping leaves most of it out.
_SHIFT = 0.7
_ROUNDINGS, _FLIP_ROUNDS, _PROJECTION_STEPS = 24, 4, 60


def is_worth_trying(pricing: PricingProblem) -> bool:
    """At a lower rank, branch and bound is exact."""
    return pricing.rank >= _LEAST_RANK and len(pricing.rows) <= MOST_ROWS


def is_wide(pricing: PricingProblem) -> bool:
    """With a direction for every two rows, no other bound or search does as well."""
    return is_worth_trying(pricing) and len(pricing.rows) <= 2 * pricing.rank


def max_cut_bound(
    pricing: PricingProblem, enough: float, steps: int, deadline: Deadline
) -> tuple[NDArray, LocalMaxima]:
    """Each side's bound on the price, improved until it is `enough`, and highly priced neurons."""
    relaxations = [Relaxation(*side) for side in pricing.sides]
    done = 0
    while done < steps:
        count = max(done, _FIRST_CHECK)
        for relaxation in relaxations:
            if relaxation.bound > enough and not (done and deadline.expired):
                relaxation.improve(count, deadline)
        done += count
    maxima = LocalMaxima.none(len(pricing.basis))
    for side, relaxation in enumerate(relaxations):
        if relaxation.bound > enough and not deadline.expired:
            points, prices = relaxation.rounded()
            own = LocalMaxima(points @ pricing.basis.T, np.full(len(prices), side), prices)
            maxima = maxima.joined(own)
    return np.array([relaxation.bound for relaxation in relaxations]), maxima


class Relaxation:
    """One side. `bound` is the least that has been proved so far."""

    def __init__(self, convex: NDArray, concave: NDArray) -> None:
        A, B = without_tiny(convex), without_tiny(concave)
        self._A, self._B, self.bound = A, B, np.inf if len(A) else 0.0
        self._L, self._velocity = np.zeros((2, len(B), len(A)))
        self._S = np.eye(1, _DIMENSIONS) + 0.3 * _draws(len(A), _DIMENSIONS) / _DIMENSIONS**0.5
        self._S = unit_rows(self._S)
        # Each concave row's step is scaled by its length, and by how alike those rows are.
        unit = unit_rows(B)
        self._rates = 1 / (np.vecdot(B, B)[:, None] * _top_eigenvalue(unit))

    def improve(self, steps: int, deadline: Deadline) -> None:
        """The iterates circle the solution, so it is the average L that is tested."""
        A, B, total, done = self._A, self._B, self._L.copy(), 1
        for step in range(steps):
            if deadline.expired:
                break
            S, ahead = self._S, self._L + _MOMENTUM * self._velocity
            U = A.T @ S - B.T @ (ahead @ S)
            ahead += (B @ U * (self._rates / _top_eigenvalue(S))) @ S.T
            L = _into_unit_balls(ahead)
            self._L, self._velocity = L, L - self._L
            for _ in range(_POWER_STEPS):
                U = A.T @ S - B.T @ (L @ S)
                S = _turned(A @ U - L.T @ (B @ U), S)
            self._S = S
            total, done = (total + L, done + 1) if 2 * step >= steps else (L, 1)
        self._test(total / done)

    def _test(self, L: NDArray) -> None:
        A, B, S = self._A, self._B, self._S
        L = L / np.maximum(np.abs(L).sum(axis=1, keepdims=True) * (1 + len(A) * EPSILON), 1)
        M = A - L.T @ B
        for _ in range(_SETTLING_STEPS):
            S = _turned(M @ (M.T @ S), S)
        U = M.T @ S
        # A row at right angles to U would otherwise set the eigenvalue.
        m = np.maximum(np.linalg.norm(M @ U, axis=1), np.vecdot(M, M)) + 1e-280
        scaled = M / np.sqrt(m)[:, None]
        # The eigenvalue is off by a share of the trace, and M by a share of its terms.
        n_terms = 2 * (len(A) + len(B)) + 8 * A.shape[1] + 16
        top = _top_eigenvalue(scaled) + n_terms * EPSILON * np.vdot(scaled, scaled)
        size = np.linalg.norm(A, axis=1).sum() + np.linalg.norm(B, axis=1).sum()
        self.bound = min(self.bound, float(np.sqrt(m.sum() * top) + n_terms * EPSILON * size))

    def rounded(self) -> tuple[NDArray, NDArray]:
        """Unit points and their prices. Each is the best for the signs that a random plane cuts."""
        A, B = self._A, self._B
        signs = np.where(self._S @ _draws(_DIMENSIONS, _ROUNDINGS) < 0, -1.0, 1.0)
        answers = self._L @ signs
        for _ in range(_FLIP_ROUNDS):
            corners, before = A.T @ signs, answers
            for step in range(_PROJECTION_STEPS):
                ahead = answers + step / (step + 3) * (answers - before)
                ahead += self._rates * (B @ (corners - B.T @ ahead))
                before, answers = answers, ahead.clip(-1, 1)
            U = corners - B.T @ answers
            signs = np.where(A @ U - _SHIFT * np.vecdot(A, A)[:, None] * signs < 0, -1.0, 1.0)
        points = unit_rows(U.T)
        return points, np.abs(points @ A.T).sum(axis=1) - np.abs(points @ B.T).sum(axis=1)


def _turned(pulls: NDArray, S: NDArray) -> NDArray:
    """Unit rows along the pulls. A row that nothing pulls stays as it is in S."""
    lengths = np.sqrt(np.vecdot(pulls, pulls))[:, None]
    return np.divide(pulls, lengths, out=S.copy(), where=lengths > 0)


def _draws(*shape: int) -> NDArray:
    return np.random.default_rng(0).standard_normal(shape)


def _top_eigenvalue(M: NDArray) -> float:
    """Of `M' M`."""
    gram = M.T @ M if len(M) > M.shape[1] else M @ M.T
    return float(np.linalg.eigvalsh(gram)[-1]) if gram.size else 1.0


def _into_unit_balls(L: NDArray) -> NDArray:
    """The nearest rows whose absolute sums are at most 1."""
    sizes = np.abs(L)
    sums = np.sort(sizes, axis=1)[:, ::-1].cumsum(axis=1)
    cuts = ((sums - 1) / np.arange(1, L.shape[1] + 1)).max(axis=1, initial=0, keepdims=True)
    return L - L.clip(-cuts, cuts)
