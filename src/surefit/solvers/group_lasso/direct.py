"""The ridge problem by a Cholesky factor. With A the design, H the curvature and E = diag(eta):

    Gram form, for many rows      E^(1/2) A' H A E^(1/2) + alpha I, over the patterns in use
    kernel form, for few rows     H^(1/2) A E A' H^(1/2) / alpha + I, which is n by n

Each factor is a `RidgeFactor`, with any free intercept eliminated from its matrix.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs
from scipy.sparse import issparse

from surefit.core.rows import Array
from surefit.core.runtime.threads import own_threads, thread_count
from surefit.solvers.linear import Cholesky, conjugate_gradients, spans
from surefit.solvers.newton import Curvature, Gram

# On long tables a sample's Gram matrix preconditions, and each iteration gains about a digit.
_SAMPLE_ROWS_PER_COLUMN = 50
_BORROWED_ERROR = 1e-6
_SHARED_BYTES = 2**31


class Grams:
    """Each output's Gram matrix, kept until a pattern outside it is wanted."""

    def __init__(self, curvature: Curvature) -> None:
        self.curvature = curvature
        self._patterns = np.zeros(0, dtype=int)
        self._grams: list[Gram] = []

    def covers(self, patterns: NDArray) -> bool:
        return bool(self._grams) and bool(np.isin(patterns, self._patterns).all())

    def covering(self, patterns: NDArray, output: int) -> tuple[Gram, NDArray]:
        """A Gram matrix that holds these patterns, and where they are in it."""
        if not self.covers(patterns):
            self._patterns, self._grams = patterns, []
            outputs = range(len(self.curvature.totals))
            # With one column to a pattern, a product costs about as much as the whole matrix.
            sample = _SAMPLE_ROWS_PER_COLUMN if self.curvature.design.shape[1] > 1 else np.inf
            # Each thread holds a block's matrix, its own sum, and that sum's successor.
            thread_bytes = 24 * (len(patterns) * self.curvature.design.shape[1]) ** 2
            with own_threads(max(min(thread_count(), _SHARED_BYTES // (thread_bytes + 1)), 1)):
                self._grams = [self.curvature.gram(patterns, each, sample) for each in outputs]
        return self._grams[output], np.searchsorted(self._patterns, patterns)


class GramFactor:
    """See `RidgeFactor`."""

    def __init__(self, grams: Grams, output: int, eta: NDArray, working: NDArray) -> None:
        self._grams, self._output, design = grams, output, grams.curvature.design
        self._alpha, self._size = design.problem.alpha, design.shape[1]
        self._used = np.flatnonzero(eta)
        self._root = np.repeat(np.sqrt(eta[self._used]), self._size)[:, None]
        gram, places = grams.covering(working, output)
        self._factorise(gram, spans(places[np.searchsorted(working, self._used)], self._size))

    def _factorise(self, gram: Gram, columns: NDArray) -> None:
        self._cross, self._total, self._sample = gram.cross[columns, None], gram.total, gram.sample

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

    def solve(self, rhs: NDArray, intercept_rhs: NDArray) -> tuple[NDArray, NDArray]:
        c = rhs.shape[2]
        centred = rhs[self._used].reshape(-1, c) - self._cross * (intercept_rhs / self._total)
        solution = self._root * self._factor.solve(self._root * centred)
        W = np.zeros_like(rhs)
        W[self._used] = solution.reshape(-1, self._size, c)
        return W, (intercept_rhs - self._cross[:, 0] @ solution) / self._total

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        gram, places = self._grams.covering(patterns, self._output)
        used = spans(places[np.searchsorted(patterns, self._used)], self._size)
        if gram.sample != self._sample:
            # With the factor of other rows, the difference below could be indefinite.
            self._factorise(gram, used)
        block_rows = gram.matrix.reshape(-1, self._size, len(gram.matrix))
        hessian = np.zeros((len(patterns), len(patterns)))
        for q in np.moveaxis(Q[patterns], 2, 0):
            if self._size == 1:
                images = q * gram.matrix[places]
            else:  # A loop, since indexing would copy the whole matrix.
                pairs = zip(q, places, strict=True)
                images = np.array([q_j @ block_rows[place] for q_j, place in pairs])
            hessian += np.vecdot(images.reshape(len(patterns), -1, self._size)[:, places], q)
            half_solved = self._factor.half_solve(self._root * images[:, used].T)
            hessian -= half_solved.T @ half_solved
        return hessian / self._alpha


class Kernel:
    """The rows on this machine, and their inner products."""

    def __init__(self, curvature: Curvature) -> None:
        self.curvature, self.design = curvature, curvature.design
        self.rows = self.design.problem.rows
        self.X = self.rows.gather(lambda block: block.state["features"].X)
        self._inner: NDArray | None = None

    def inner(self, dtype: type) -> NDArray:
        if self._inner is None or self._inner.dtype != dtype:
            X: Array = self.X.astype(dtype)
            if issparse(X):
                self._inner = (X @ X.T).toarray()
            else:  # One triangle is all that the factorisation reads.
                self._inner = get_blas_funcs("syrk", (X,))(1.0, X.T, trans=1).T
        return self._inner

    def masks(self, patterns: NDArray) -> NDArray:
        chosen = self.design.mask_indices(patterns)
        return self.rows.gather(lambda block, own: block.state["features"].masks(own), chosen)

    def outputs(self, W: NDArray) -> NDArray:
        by_mask = self.design.by_mask(W)
        return self.rows.gather(lambda block, V: block.state["features"].outputs(V), by_mask)

    def correlations(self, Z: NDArray) -> NDArray:
        self.rows.assign("kernel", Z)
        by_mask = self.rows.sum(
            lambda block: block.state["features"].correlations(block.state["kernel"])
        )
        return by_mask.reshape(*self.design.shape[:2], -1)

    def images(self, patterns: NDArray, Q: NDArray) -> Iterator[NDArray]:
        """For each output, what each of these patterns adds to it with the weights Q."""
        masks, slots = self.masks(patterns), self.design.slots
        for q in np.moveaxis(self.design.by_mask(Q[patterns]), 2, 0):
            images = self.X @ q.T
            images *= masks
            yield images.reshape(len(images), -1, slots).sum(axis=2) if slots > 1 else images


class KernelFactor:
    """Inverts through `K + alpha`, where `K = (X X') * (M eta M')` under the rows' curvature.

    The factor of an `earlier` one at a nearby eta saves a factorisation: it preconditions a few
    iterations, and stands in for the Hessian.
    """

    def __init__(
        self, kernel: Kernel, output: int, eta: NDArray, dtype: type, earlier: Self | None = None
    ) -> None:
        self._kernel, self._eta = kernel, eta[:, None, None]
        problem, used = kernel.design.problem, np.flatnonzero(eta)
        self._alpha = problem.alpha
        self._root = np.sqrt(kernel.curvature.diagonal(output))[:, None]
        self._total = float(np.sum(self._root**2)) if problem.fit_intercept else np.inf
        self._cross = kernel.correlations(self._root**2) if problem.fit_intercept else 0.0
        # The intercept projects this unit vector out of every feature.
        self._constant = self._root / np.sqrt(self._total)
        self._is_borrowed = earlier is not None
        if earlier:
            self._factor: Cholesky = earlier._factor
            return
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

    def solve(self, rhs: NDArray, intercept_rhs: NDArray) -> tuple[NDArray, NDArray]:
        free = self._eta / self._alpha * (rhs - self._cross * (intercept_rhs / self._total))
        dual = self._invert(self._projected(self._kernel.outputs(free)))
        dual -= self._constant * (self._constant.T @ dual)
        W = free - self._eta / self._alpha * self._kernel.correlations(self._root * dual)
        return W, (intercept_rhs - np.sum(self._cross * W, axis=(0, 1))) / self._total

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        hessian = np.zeros((len(patterns), len(patterns)))
        for images in self._kernel.images(patterns, Q):
            half_solved = self._factor.half_solve(self._projected(images))
            hessian += half_solved.T @ half_solved
        return hessian / self._alpha

    def _invert(self, rhs: NDArray) -> NDArray:
        if not self._is_borrowed:
            return self._factor.solve(rhs)

        def apply(dual: NDArray) -> NDArray:
            inside = self._root * (dual - self._constant * (self._constant.T @ dual))
            W = self._eta / self._alpha * self._kernel.correlations(inside)
            return dual + self._projected(self._kernel.outputs(W))

        enough = _BORROWED_ERROR**2 * np.vdot(rhs, rhs)
        return conjugate_gradients(
            apply, self._factor.solve, rhs, lambda left: np.vdot(left, left) <= enough, 50
        )[0]

    def _projected(self, outputs: NDArray) -> NDArray:
        outputs *= self._root
        if np.isfinite(self._total):
            outputs -= self._constant * (self._constant.T @ outputs)
        return outputs
