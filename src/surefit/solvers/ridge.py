"""The gated problem at fixed group norms eta: a ridge regression, in Gram form or kernel form.

Each form factorises `G + alpha / eta` over the patterns in use, for one output's Hessian G, or for
all outputs if they share it.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs

from surefit.rows import Array, Block
from surefit.runtime.memory import require_memory
from surefit.solvers.design import Curvature, Gram
from surefit.solvers.linear import Cholesky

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
        self._gram_patterns = np.zeros(0, dtype=int)
        self._grams: list[Gram] = []
        self._kernel: _Kernel | None = None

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
            self._kernel = self._kernel or _Kernel(self.curvature)
            dtype = np.float32 if single else np.float64
            factors: list[RidgeFactor] = [
                _KernelFactor(self._kernel, output, eta, dtype) for output in range(n_factors)
            ]
        else:
            _require(8 * (n_factors * 2 + 2) * (len(working) * size) ** 2)
            factors = [_GramFactor(self, output, eta, working) for output in range(n_factors)]
        return Factors(factors)

    def gram(self, patterns: NDArray, output: int) -> tuple[Gram, NDArray]:
        """A Gram matrix that covers these patterns, and where they are in it."""
        if not (self._grams and self._covers(patterns)):
            self._gram_patterns, self._grams = patterns, []
            outputs = range(len(self.curvature.totals))
            self._grams = [self.curvature.gram(patterns, output) for output in outputs]
        return self._grams[output], np.searchsorted(self._gram_patterns, patterns)

    def _covers(self, patterns: NDArray) -> bool:
        return bool(np.isin(patterns, self._gram_patterns).all())

    def _kernel_is_cheaper(self, in_use: int, working: NDArray, single: bool) -> bool:
        """Costs count operations; the constants stand for passes over memory."""
        n, width = self.design.problem.rows.n_rows, len(working) * self.design.shape[1]
        kernel_cost = (n**3 / 3 + n * n * (2 * len(working) + 60)) * (0.6 if single else 1)
        gram_cost = in_use**3 / 3 + in_use**2 * (len(working) + 500)
        if not self._covers(working):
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
        return sum(factor.eta_hessian(patterns, Q[:, :, own]) for factor, own in self._parts)  # type: ignore[return-value]


def _require(size: float) -> None:
    require_memory(
        size,
        purpose="A Newton step on these gates",
        remedy="Use fewer gates, fewer columns or fewer rows.",
    )


class _GramFactor:
    def __init__(self, ridge: Ridge, output: int, eta: NDArray, working: NDArray) -> None:
        self._ridge, self._output = ridge, output
        self._alpha, self._size = ridge.design.problem.alpha, ridge.design.shape[1]
        self._used = np.flatnonzero(eta)
        self._root = np.repeat(np.sqrt(eta[self._used]), self._size)[:, None]
        gram, places = ridge.gram(working, output)
        columns = self._columns(places[np.searchsorted(working, self._used)])
        self._cross, self._total = gram.cross[columns, None], gram.total

        def scaled() -> NDArray:
            if len(columns) == len(gram.matrix):
                matrix = gram.matrix * self._root
            else:
                matrix = gram.matrix[np.ix_(columns, columns)]
                matrix *= self._root
            matrix *= self._root.T
            np.einsum("ii->i", matrix)[:] += self._alpha
            return matrix

        self._factor = Cholesky(scaled)

    def solve(self, right: NDArray, right_intercept: NDArray) -> tuple[NDArray, NDArray]:
        c = right.shape[2]
        centred = right[self._used].reshape(-1, c) - self._cross * (right_intercept / self._total)
        solution = self._root * self._factor.solve(self._root * centred)
        W = np.zeros_like(right)
        W[self._used] = solution.reshape(-1, self._size, c)
        return W, (right_intercept - self._cross[:, 0] @ solution) / self._total

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        gram, places = self._ridge.gram(patterns, self._output)
        used = self._columns(places[np.searchsorted(patterns, self._used)])
        block_rows = gram.matrix.reshape(-1, self._size, len(gram.matrix))
        hessian = np.zeros((len(patterns), len(patterns)))
        for q in np.moveaxis(Q[patterns], 2, 0):
            images = np.array(
                [q_j @ block_rows[place] for q_j, place in zip(q, places, strict=True)]
            )
            hessian += np.vecdot(images.reshape(len(patterns), -1, self._size)[:, places], q)
            absorbed = self._factor.half_solve(self._root * images[:, used].T)
            hessian -= absorbed.T @ absorbed
        return hessian / self._alpha

    def _columns(self, places: NDArray) -> NDArray:
        return (self._size * places[:, None] + np.arange(self._size)).ravel()


class _Kernel:
    """The rows on this machine, and their inner products."""

    def __init__(self, curvature: Curvature) -> None:
        self.curvature, self.design = curvature, curvature.design
        self.rows = self.design.problem.rows
        self.X = self.rows.gather(lambda block: block.state["features"].X)
        self._inner: NDArray | None = None

    def inner(self, dtype: type) -> NDArray:
        if self._inner is None or self._inner.dtype != dtype:
            X: NDArray = self.X.astype(dtype)
            # One triangle is all that the factorisation reads.
            self._inner = get_blas_funcs("syrk", (X,))(1.0, X.T, trans=1).T
        return self._inner

    def masks(self, patterns: NDArray) -> NDArray:
        return self.rows.gather(_masks, self.design.mask_indices(patterns))

    def outputs(self, W: NDArray) -> NDArray:
        return self.rows.gather(_outputs, self.design.by_mask(W))

    def correlations(self, Z: NDArray) -> NDArray:
        self.rows.assign("kernel", Z)
        return self.rows.sum(_correlations).reshape(*self.design.shape[:2], -1)


class _KernelFactor:
    """Inverts through `K + alpha`, where `K = (X X') * (M eta M')` under the rows' curvature."""

    def __init__(self, kernel: _Kernel, output: int, eta: NDArray, dtype: type) -> None:
        self._kernel, self._eta = kernel, eta[:, None, None]
        problem, used = kernel.design.problem, np.flatnonzero(eta)
        self._alpha = problem.alpha
        self._root = np.sqrt(kernel.curvature.diagonal(output))[:, None]
        self._total = float(np.sum(self._root**2)) if problem.fit_intercept else np.inf
        self._cross = kernel.correlations(self._root**2) if problem.fit_intercept else 0.0
        # The intercept projects this unit vector out of every feature.
        self._constant = self._root / np.sqrt(self._total)
        lengths = np.repeat(np.sqrt(eta[used] / self._alpha), kernel.design.slots)
        scaled_masks: NDArray = (kernel.masks(used) * self._root * lengths).astype(dtype)
        syrk, symv, syr2 = get_blas_funcs(("syrk", "symv", "syr2"), (scaled_masks,))

        def matrix() -> NDArray:
            K = syrk(1.0, scaled_masks.T, trans=1) if len(used) else np.zeros_like(inner.T)
            K *= inner.T
            if problem.fit_intercept:
                unit = self._constant[:, 0].astype(dtype)
                image = symv(1.0, K, unit)
                K = syr2(-1.0, unit, image - unit * (unit @ image / 2), a=K, overwrite_a=True)
            np.einsum("ii->i", K)[:] += 1
            return K.T

        inner = kernel.inner(dtype)
        self._factor = Cholesky(matrix)

    def solve(self, right: NDArray, right_intercept: NDArray) -> tuple[NDArray, NDArray]:
        free = self._eta / self._alpha * (right - self._cross * (right_intercept / self._total))
        pull = self._factor.solve(self._projected(self._kernel.outputs(free)))
        pull -= self._constant * (self._constant.T @ pull)
        W = free - self._eta / self._alpha * self._kernel.correlations(self._root * pull)
        return W, (right_intercept - np.sum(self._cross * W, axis=(0, 1))) / self._total

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        kernel, slots = self._kernel, self._kernel.design.slots
        masks, hessian = kernel.masks(patterns), np.zeros((len(patterns), len(patterns)))
        for q in np.moveaxis(kernel.design.by_mask(Q[patterns]), 2, 0):
            images = kernel.X @ q.T
            images *= masks
            if slots > 1:
                images = images.reshape(len(images), -1, slots).sum(axis=2)
            absorbed = self._factor.half_solve(self._projected(images))
            hessian += absorbed.T @ absorbed
        return hessian / self._alpha

    def _projected(self, outputs: NDArray) -> NDArray:
        outputs *= self._root
        if np.isfinite(self._total):
            outputs -= self._constant * (self._constant.T @ outputs)
        return outputs


def _masks(block: Block, chosen: Array) -> Array:
    return block.state["features"].masks(chosen)


def _outputs(block: Block, W: Array) -> Array:
    return block.state["features"].outputs(W)


def _correlations(block: Block) -> Array:
    return block.state["features"].correlations(block.state["kernel"])
