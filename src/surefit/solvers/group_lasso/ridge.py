"""The group lasso at fixed group norms eta: a ridge regression, and the choice among its forms.

    (A' H A + alpha * diag(1 / eta)) W = rhs,    over the patterns with eta > 0

A is the design, and H one output's curvature, or that of all outputs if they share it. The Gram and
kernel forms factorise the system exactly. The Kronecker and sparse forms only approximate it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.errors import MAX_WORKING_BYTES, require_memory
from surefit.solvers.group_lasso.direct import GramFactor, Grams, Kernel, KernelFactor
from surefit.solvers.group_lasso.kronecker import KroneckerFactor, SecondMoments
from surefit.solvers.newton import Curvature

if TYPE_CHECKING:
    from surefit.solvers.group_lasso.sparse import SparseKernel

# Condition numbers up to which a kernel's factor is a good preconditioner.
_SINGLE_CONDITION = 1e7
_DOUBLE_CONDITION = 1e13
_SMALLEST_SINGLE = 256  # Rows below which float32 saves nothing.
# A kernel's factor is lent to later steps from this many rows, within this relative change of eta.
_FEWEST_BORROWING, _NEARBY, _MOST_LOANS = 2000, 0.3, 3
# Matrix-free steps cost about this many products each, and need this many columns to converge well.
_PRODUCTS = 100
_FEWEST_COLUMNS = 32
_NEGLIGIBLE_COST = 5e10
_ROW_FORM_COST = 5e9  # What its preconditioner is worth, whatever the table.
_MOST_FACTOR_BYTES = 2**31


class RidgeFactor(Protocol):
    """Arrays hold only this factor's outputs in their last axis."""

    def solve(self, rhs: NDArray, intercept_rhs: NDArray) -> tuple[NDArray, NDArray]: ...

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        """The Hessian in these patterns' eta, over alpha. Q is the correlations over alpha."""


class Ridge:
    """Factorises the ridge problem at any eta, and keeps what does not depend on eta."""

    def __init__(self, curvature: Curvature, mean_square: float, deadline: Deadline) -> None:
        self.curvature, self.design = curvature, curvature.design
        self._mean_square, self._deadline = mean_square, deadline
        self._grams = Grams(curvature)
        self._kernel: Kernel | None = None
        self._sparse: SparseKernel | None = None
        self._factorised: tuple[NDArray, list[KernelFactor]] | None = None
        self._n_loans = 0
        self._moments: list[SecondMoments] = []

    def factorise(self, eta: NDArray, working: NDArray) -> "Factors":
        """`working` lists the patterns in use and those that may come next."""
        rows, outputs = self.design.problem.rows, range(len(self.curvature.totals))
        condition = eta.sum() * self._mean_square * self.curvature.totals.max()
        condition /= self.design.problem.alpha
        n, size = rows.n_rows, self.design.shape[1]
        single = condition < _SINGLE_CONDITION and n >= _SMALLEST_SINGLE
        in_use, width = int(np.count_nonzero(eta)) * size, len(working) * size
        by_kernel = (
            not rows.sharded
            and self.design.is_masked
            and self._kernel_is_cheaper(in_use, working, single)
            and (condition < _DOUBLE_CONDITION or width > max(2 * n, 3000))
        )
        if by_kernel:
            cost, n_bytes = self._kernel_cost(working, single), n * n * (len(outputs) + 1)
            n_bytes *= 8 if single else 16
        else:
            cost, n_bytes = self._gram_cost(in_use, working), 8 * (len(outputs) * 2 + 2) * width**2
        if self._suits_rows(cost, len(working)):
            from surefit.solvers.group_lasso.sparse import RowFactor, SparseKernel

            rows.require_room(
                # The entries again by columns, and the preconditioners of two factors.
                130 * rows.row_entries + 48 * len(working) * self.design.slots + 1000,
                purpose=f"A Newton step on {n:,} sparse rows",
                remedy="Use fewer gates, or a sample of the rows.",
            )
            self._sparse = self._sparse or SparseKernel(self.curvature)
            return Factors([RowFactor(self._sparse, eta, self._deadline)], False)
        if self._moments or (
            self.design.is_masked and self._is_too_large(cost, n_bytes, len(working))
        ):
            _require(8 * (len(outputs) + 8) * (len(working) * self.design.slots) ** 2)
            self._moments = self._moments or [
                SecondMoments(self.curvature, each) for each in outputs
            ]
            return Factors([KroneckerFactor(each, eta, working) for each in self._moments], False)
        _require(n_bytes)
        if not by_kernel:
            return Factors([GramFactor(self._grams, output, eta, working) for output in outputs])
        self._kernel = self._kernel or Kernel(self.curvature)
        dtype = np.float32 if single else np.float64
        known, earlier = self._factorised or (0 * eta, [])
        is_near = np.abs(eta - known).sum() < _NEARBY * eta.sum() and self._n_loans < _MOST_LOANS
        if earlier and is_near and n >= _FEWEST_BORROWING:
            self._n_loans += 1
            return Factors([KernelFactor(self._kernel, k, eta, dtype, earlier[k]) for k in outputs])
        self._factorised, self._n_loans = None, 0  # Frees the old factors first.
        del earlier
        self._factorised = eta, [KernelFactor(self._kernel, k, eta, dtype) for k in outputs]
        return Factors(self._factorised[1])

    def _is_too_large(self, cost: float, n_bytes: float, n_patterns: int) -> bool:
        """For a factorisation, where steps without one would do."""
        size = self.design.shape[1]
        if size < _FEWEST_COLUMNS * self.design.slots:
            return size > 1 and n_bytes > MAX_WORKING_BYTES
        limit = max(_NEGLIGIBLE_COST, _PRODUCTS * self._product_cost(n_patterns))
        return n_bytes > _MOST_FACTOR_BYTES or cost > limit

    def _suits_rows(self, cost: float, n_patterns: int) -> bool:
        """A sparse table with more weights than rows, whose factorisation has this cost."""
        rows, (_, size, c) = self.design.problem.rows, self.design.shape
        n_masks, n_factors = n_patterns * self.design.slots, len(self.curvature.totals)
        n_bytes = 8 * rows.n_rows * (6 * n_masks + 16 * c) + 16 * n_factors * (n_masks + 1500) ** 2
        return (
            rows.row_entries < rows.n_columns == size // self.design.slots
            and rows.n_rows < n_patterns * size
            and n_bytes < MAX_WORKING_BYTES
            and cost > max(_ROW_FORM_COST, _PRODUCTS * self._product_cost(n_patterns))
        )

    def _product_cost(self, n_patterns: int) -> float:
        rows, size = self.design.problem.rows, self.design.shape[1]
        return 4 * n_patterns * self.design.slots * (rows.n_rows * rows.row_entries + 50 * size)

    def _kernel_is_cheaper(self, in_use: int, working: NDArray, single: bool) -> bool:
        return self._kernel_cost(working, single) < self._gram_cost(in_use, working)

    def _kernel_cost(self, working: NDArray, single: bool) -> float:
        """Costs count operations; the constants stand for passes over memory."""
        n = self.design.problem.rows.n_rows
        return (n**3 / 3 + n * n * (2 * len(working) + 60)) * (0.6 if single else 1)

    def _gram_cost(self, in_use: int, working: NDArray) -> float:
        n, width = self.design.problem.rows.n_rows, len(working) * self.design.shape[1]
        cost = in_use**3 / 3 + in_use**2 * (len(working) + 500)
        if not self._grams.covers(working):
            # A fixed Hessian's Gram matrix serves a few steps.
            uses = 4 if self.design.problem.loss.quadratic and self._kernel is None else 1
            cost += width**2 * (n / self.design.gram_speedup + 600) / uses
        return cost


class Factors:
    """One factor for all outputs, or one for each."""

    def __init__(self, factors: Sequence[RidgeFactor], exact: bool = True) -> None:
        self.exact, shared = exact, len(factors) == 1
        self.parts = [
            (factor, slice(None) if shared else slice(output, output + 1))
            for output, factor in enumerate(factors)
        ]

    def solve(self, rhs: NDArray, intercept_rhs: NDArray) -> tuple[NDArray, NDArray]:
        W, intercept = np.empty_like(rhs), np.empty_like(intercept_rhs)
        for factor, own in self.parts:
            W[..., own], intercept[own] = factor.solve(rhs[..., own], intercept_rhs[own])
        return W, intercept

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        hessians = (factor.eta_hessian(patterns, Q[..., own]) for factor, own in self.parts)
        return sum(hessians, start=np.zeros((len(patterns), len(patterns))))


def _require(size: float) -> None:
    require_memory(
        size,
        purpose="A Newton step on these gates",
        remedy="Use fewer gates, fewer columns or fewer rows.",
    )
