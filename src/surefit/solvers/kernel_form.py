"""The ridge problem through an n by n kernel, for tables of few rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs
from scipy.sparse import issparse

from surefit.rows import Array, Block
from surefit.solvers.design import Curvature
from surefit.solvers.linear import Cholesky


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
        return self.rows.gather(_masks, self.design.mask_indices(patterns))

    def outputs(self, W: NDArray) -> NDArray:
        return self.rows.gather(_outputs, self.design.by_mask(W))

    def correlations(self, Z: NDArray) -> NDArray:
        self.rows.assign("kernel", Z)
        return self.rows.sum(_correlations).reshape(*self.design.shape[:2], -1)

    def images(self, patterns: NDArray, Q: NDArray) -> Iterator[NDArray]:
        """For each output, what each of these patterns adds to it with the weights Q."""
        masks, slots = self.masks(patterns), self.design.slots
        for q in np.moveaxis(self.design.by_mask(Q[patterns]), 2, 0):
            images = self.X @ q.T
            images *= masks
            yield images.reshape(len(images), -1, slots).sum(axis=2) if slots > 1 else images


class KernelFactor:
    """Inverts through `K + alpha`, where `K = (X X') * (M eta M')` under the rows' curvature."""

    def __init__(self, kernel: Kernel, output: int, eta: NDArray, dtype: type) -> None:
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
        hessian = np.zeros((len(patterns), len(patterns)))
        for images in self._kernel.images(patterns, Q):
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
