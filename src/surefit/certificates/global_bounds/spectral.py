"""Bounds on the price that cost a few eigenvalue problems, at any rank.

**The spectral bound.** For unit u and any m > 0, `|t| <= (t^2 / m + m) / 2` and
`|b . u| >= (b . u)^2 / |b|`. So for the convex rows a_i and the concave rows b_j,

    price  <=  sum_i m_i / 2  +  lambda_max(sum_i a_i a_i' / (2 m_i) - sum_j b_j b_j' / |b_j|)

**Subspaces.** A unit atom's parts inside and outside a subspace are orthogonal, so

    price  <=  hypot(price inside, bound on what the outside part can add)

which extends a search of a few leading directions to all of them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.dual_point import EPSILON
from surefit.certificates.global_bounds.pricing_problem import PricingProblem
from surefit.certificates.prices import size_of_terms
from surefit.core.problem import Problem
from surefit.core.rows import Block, Rows
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.threads import blas_threads_for

_STEPS = 40
_MOST_GRAM_COLUMNS = 4096


def spectral_bound(pricing: PricingProblem, enough: float, deadline: Deadline) -> float:
    """An upper bound on the price. It is improved until it is `enough`, or the time is up."""
    return max(_side_bound(*side, enough, deadline) for side in pricing.sides)


def tail_bounds(pricing: PricingProblem, most_rank: int) -> NDArray:
    """Entry k bounds the sum of all absolute products, for unit vectors past the first k axes."""
    rows = without_tiny(pricing.rows)
    lengths = np.linalg.norm(rows, axis=1)
    gram, bounds = (rows.T / lengths) @ rows, np.zeros(min(most_rank, pricing.rank) + 1)
    for k in range(min(most_rank + 1, pricing.rank)):
        # By the Cauchy-Schwarz inequality.
        top = np.linalg.eigvalsh(gram[k:, k:])[-1] + _rounding(rows) * np.trace(gram[k:, k:])
        bounds[k] = np.sqrt(top * lengths.sum())
    return bounds


def _side_bound(convex: NDArray, concave: NDArray, enough: float, deadline: Deadline) -> float:
    """The spectral bound on one side, which is valid for any m.

    The best m solves a semidefinite program, whose dual variable, a distribution of u, is improved
    by matrix multiplicative weights.
    """
    convex, concave = without_tiny(convex), without_tiny(concave)
    if not len(convex):
        return 0.0
    below = (concave.T / np.linalg.norm(concave, axis=1)) @ concave
    lengths, rounding = np.linalg.norm(convex, axis=1), _rounding(np.vstack([convex, concave]))
    m, best, exponent = lengths / np.sqrt(len(below)), np.inf, np.zeros_like(below)
    for step in range(_STEPS):
        above = (convex.T / (2 * m)) @ convex
        values = np.linalg.eigvalsh(above - below)
        size = m.sum() + np.trace(above) + np.trace(below)
        best = min(best, max(m.sum() / 2 + values[-1] + rounding * size, 0.0))
        if best <= enough or deadline.expired:
            break
        exponent += 2 * (above - below) / (m.sum() * np.sqrt(1 + step / 4))
        values, vectors = np.linalg.eigh(exponent)
        shares = np.exp(values - values[-1])
        m = np.sqrt((convex @ vectors) ** 2 @ (shares / shares.sum()) + (1e-3 * lengths) ** 2)
    return float(best)


def without_tiny(rows: NDArray) -> NDArray:
    # The squares of shorter rows would underflow, and no alpha is small enough to notice them.
    return rows[np.abs(rows).max(axis=1, initial=0) > 1e-140]


def _rounding(rows: NDArray) -> float:
    return (2 * len(rows) + 8 * rows.shape[1] + 16) * EPSILON


@dataclass(frozen=True)
class Subspace:
    """`basis` (d, r) should be orthonormal. How far it is from that is measured and allowed for."""

    problem: Problem
    basis: NDArray

    def inside(self) -> Problem:
        """The problem on the rows' coordinates in the basis, with fresh state."""
        rows = self.problem.rows
        X = rows.gather(lambda block: block.X @ self.basis)
        Y, weight = rows.gather(lambda block: block.Y), rows.gather(lambda block: block.weight)
        inside = Rows(X, Y, weight[:, 0], rows.block_rows, n_outputs=rows.n_outputs)
        return replace(self.problem, rows=inside)

    def residual(self) -> float:
        """An upper bound on `|sqrt(p) * (X - X basis basis')|_2`, for the rows' weights p."""
        n, d = self.problem.rows.n_rows, self.problem.rows.n_columns
        rows, rounding = self.problem.rows.sample(n, block_rows=4096), (n + 8 * d) * EPSILON
        if d > _MOST_GRAM_COLUMNS:
            return math.sqrt((1 + rounding) * rows.sum(lambda b: np.sum(self._weighted(b) ** 2)))
        with blas_threads_for(n * d * d):
            gram = rows.sum(lambda block: (left_out := self._weighted(block)).T @ left_out)
            return math.sqrt(np.linalg.eigvalsh(gram)[-1] + rounding * np.trace(gram))

    def price_of_whole(self, inside: float, slots: int) -> float:
        """For the point in `state["dual"]`, given a bound on its price inside."""
        outside, error = self._outside(slots)
        return math.hypot(inside, outside) + 2 * error

    def limit_inside(self, whole: float, slots: int) -> float:
        """The highest price inside that keeps the whole at most `whole`, or -1 if none does."""
        outside, error = self._outside(slots)
        limit = whole - error
        return math.sqrt((limit - outside) * (limit + outside)) if limit >= outside else -1.0

    def _outside(self, slots: int) -> tuple[float, float]:
        """What the other directions can add to a price, and the allowance for rounding.

        No activation moves by more than the sum of the moves in its slots' inputs.
        """
        rows, (d, r) = self.problem.rows, self.basis.shape
        by_rows, squares = rows.sum(self._sizes)
        outside = min(by_rows, math.sqrt(squares) * self.residual())
        stretch = np.linalg.norm(self.basis.T @ self.basis - np.eye(r))
        share = 4 * stretch + 2 * (rows.n_rows + (d + 2) * (r + 2)) * EPSILON
        return math.sqrt(slots) * outside, math.sqrt(slots) * share * size_of_terms(self.problem)

    def _sizes(self, block: Block) -> tuple[float, float]:
        weight, dual = block.weight[:, 0], block.state["dual"][:, 0]
        lengths = np.linalg.norm(self._left_out(block), axis=1)
        return (weight * np.abs(dual)) @ lengths, weight @ dual**2

    def _weighted(self, block: Block) -> NDArray:
        return np.sqrt(block.weight) * self._left_out(block)

    def _left_out(self, block: Block) -> NDArray:
        return block.X - block.X @ self.basis @ self.basis.T


def empty_subspace(problem: Problem) -> Subspace:
    """The subspace with no directions, whose bound is weak and costs one eigenvalue problem."""
    return Subspace(problem, np.zeros((problem.rows.n_columns, 0)))
