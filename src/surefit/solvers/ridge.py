"""The gated problem at fixed group norms eta: a ridge regression, in Gram form or kernel form.

Each form factorises `G + alpha / eta` over the patterns in use, for one output's Hessian G, or for
all outputs if they share it.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.memory import require_memory
from surefit.solvers.design import Curvature
from surefit.solvers.gram_form import GramFactor, Grams
from surefit.solvers.kernel_form import Kernel, KernelFactor

# Condition numbers up to which a kernel's factor is a good preconditioner.
_SINGLE_CONDITION = 1e7
_DOUBLE_CONDITION = 1e13
_SMALLEST_SINGLE = 256  # Rows below which float32 saves nothing.


class RidgeFactor(Protocol):
    """Arrays hold only this factor's outputs in their last axis."""

    def solve(self, right: NDArray, right_intercept: NDArray) -> tuple[NDArray, NDArray]: ...

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        """The Hessian in these patterns' eta, over alpha. Q is the correlations over alpha."""


class Ridge:
    """Factorises the ridge problem at any eta, and keeps what does not depend on eta."""

    def __init__(self, curvature: Curvature, mean_square: float) -> None:
        self.curvature, self.design = curvature, curvature.design
        self._mean_square = mean_square
        self._grams = Grams(curvature)
        self._kernel: Kernel | None = None

    def factorise(self, eta: NDArray, working: NDArray) -> "Factors":
        """`working` lists the patterns in use and those that may come next."""
        alpha, n_factors = self.design.problem.alpha, len(self.curvature.totals)
        condition = eta.sum() * self._mean_square * self.curvature.totals.max() / alpha
        n, size = self.design.problem.rows.n_rows, self.design.shape[1]
        single = condition < _SINGLE_CONDITION and n >= _SMALLEST_SINGLE
        in_use = np.count_nonzero(eta) * size
        if self._kernel_is_cheaper(in_use, working, single) and (
            condition < _DOUBLE_CONDITION or len(working) * size > max(2 * n, 3000)
        ):
            _require(n * n * (n_factors + 1) * (8 if single else 16))
            self._kernel = self._kernel or Kernel(self.curvature)
            dtype = np.float32 if single else np.float64
            factors: list[RidgeFactor] = [
                KernelFactor(self._kernel, output, eta, dtype) for output in range(n_factors)
            ]
        else:
            _require(8 * (n_factors * 2 + 2) * (len(working) * size) ** 2)
            factors = [GramFactor(self._grams, output, eta, working) for output in range(n_factors)]
        return Factors(factors)

    def _kernel_is_cheaper(self, in_use: int, working: NDArray, single: bool) -> bool:
        """Costs count operations; the constants stand for passes over memory."""
        n, width = self.design.problem.rows.n_rows, len(working) * self.design.shape[1]
        kernel_cost = (n**3 / 3 + n * n * (2 * len(working) + 60)) * (0.6 if single else 1)
        gram_cost = in_use**3 / 3 + in_use**2 * (len(working) + 500)
        if not self._grams.covers(working):
            # A fixed Hessian's Gram matrix serves a few steps.
            uses = 4 if self.design.problem.loss.quadratic and self._kernel is None else 1
            gram_cost += width**2 * (n / self.design.gram_speedup + 600) / uses
        return kernel_cost < gram_cost


class Factors:
    """One factor for all outputs, or one for each."""

    def __init__(self, factors: list[RidgeFactor]) -> None:
        shared = len(factors) == 1
        self._parts = [
            (factor, slice(None) if shared else slice(output, output + 1))
            for output, factor in enumerate(factors)
        ]

    def solve(self, right: NDArray, right_intercept: NDArray) -> tuple[NDArray, NDArray]:
        W, intercept = np.empty_like(right), np.empty_like(right_intercept)
        for factor, own in self._parts:
            W[:, :, own], intercept[own] = factor.solve(right[:, :, own], right_intercept[own])
        return W, intercept

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        hessians = (factor.eta_hessian(patterns, Q[:, :, own]) for factor, own in self._parts)
        return sum(hessians, start=np.zeros((len(patterns), len(patterns))))


def _require(size: float) -> None:
    require_memory(
        size,
        purpose="A Newton step on these gates",
        remedy="Use fewer gates, fewer columns or fewer rows.",
    )
