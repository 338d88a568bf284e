"""The ridge problem for sparse tables of many weights, by conjugate gradients on the rows.

The system is the kernel form's, `1 + S' K S`, where `S S'` is each row's Hessian, with softmax's
coupling. K is never built, and a model of it preconditions.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from surefit.networks.packed_sparse import PackedSparseFeatures
from surefit.rows import Array, Block
from surefit.runtime.deadline import Deadline
from surefit.solvers.design import Curvature
from surefit.solvers.kernel_form import Kernel
from surefit.solvers.kernel_model import Columns, KernelModel, ModelInverse
from surefit.solvers.linear import conjugate_gradients

_ACCURACY = 0.01
_FEW_ITERATIONS, _MOST_ITERATIONS = 5, 200


class SparseKernel(Kernel):
    """S is `root` times the symmetric root of `1 - v v'`, where v is a row of `coupling`."""

    def __init__(self, curvature: Curvature) -> None:
        super().__init__(curvature)
        self.X = csc_array(self.X)  # Each factor's products then share it.
        problem, self.columns = self.design.problem, Columns(self.X)
        self.root = np.sqrt(self.rows.gather(_diagonal))
        self.coupling = np.zeros((1, self.rows.n_outputs))
        if problem.loss.coupled:
            self.coupling = self.rows.gather(_coupling)
        squares = _row_products(self.coupling, self.coupling)
        self._shrinking = self.coupling / (1 + np.sqrt(np.maximum(1 - squares, 0)))
        shared = self.root * self.coupling
        hessian = np.eye(self.rows.n_outputs) * np.sum(self.root**2, axis=0) - shared.T @ shared
        self._intercept_inverse = problem.fit_intercept * np.linalg.pinv(hessian, hermitian=True)

    def shrunk(self, U: NDArray) -> NDArray:
        if not self.design.problem.loss.coupled:
            return U
        return U - self._shrinking * _row_products(self.coupling, U)

    def inward(self, outputs: NDArray) -> NDArray:
        """S' times each row."""
        return self.shrunk(self.root * outputs)

    def outward(self, U: NDArray) -> NDArray:
        """S times each row."""
        return self.root * self.shrunk(U)

    def intercept_step(self, pull: NDArray) -> NDArray:
        return self._intercept_inverse @ pull

    def fitted_intercept(self, U: NDArray) -> NDArray:
        return self.intercept_step(self.outward(U).sum(axis=0))

    def centred(self, U: NDArray) -> NDArray:
        return U - self.inward(self.fitted_intercept(U))


class RowFactor:
    """See `RidgeFactor`. It serves all outputs."""

    def __init__(self, kernel: SparseKernel, eta: NDArray, deadline: Deadline) -> None:
        self._kernel, self._deadline, problem = kernel, deadline, kernel.design.problem
        self._alpha, self._give = problem.alpha, eta[:, None, None] / problem.alpha
        used = np.flatnonzero(eta) if eta.any() else np.zeros(1, dtype=int)
        masks, self._scales = kernel.masks(used), np.repeat(self._give[used], kernel.design.slots)
        self._features = PackedSparseFeatures(masks, kernel.X)
        self._model = KernelModel(kernel.columns, masks, self._scales)
        self._inverses = [
            ModelInverse(self._model, root[:, None], problem.fit_intercept)
            for root in kernel.root.T
        ]
        # Softmax ignores a shift of a row's outputs. These find the one that suits the model best.
        shares = kernel.coupling / np.hstack([each.diagonal for each in self._inverses])
        self._shares = shares / np.maximum(_row_products(shares, kernel.coupling), 1e-300)

    def solve(self, right: NDArray, right_intercept: NDArray) -> tuple[NDArray, NDArray]:
        kernel, allowed = self._kernel, _ACCURACY**2 * np.vdot(right, self._give * right)

        def good_enough(left_over: NDArray) -> bool:
            # The energy is the weights' own left-over, in the measure of `allowed`.
            energy = self._model.energy(kernel.outward(left_over))
            return energy <= allowed or self._deadline.expired

        # The unknown is S' times the step in the outputs. The intercept's equation fixes a part.
        fixed = kernel.inward(kernel.intercept_step(right_intercept))
        free = kernel.inward(kernel.outputs(self._give * right))
        U = fixed + self._iterate(free - self._bent(fixed), good_enough, _MOST_ITERATIONS)
        W = self._give * (right - kernel.correlations(kernel.outward(U)))
        return W, kernel.fitted_intercept(U + self._bent(U) - free)

    def eta_hessian(self, patterns: NDArray, Q: NDArray) -> NDArray:
        kernel, hessian = self._kernel, np.zeros((len(patterns), len(patterns)))

        def images() -> Iterator[tuple[int, NDArray]]:
            for output, image in enumerate(kernel.images(patterns, Q)):
                yield output, kernel.root[:, output % len(self._inverses), None] * image

        coupled = kernel.design.problem.loss.coupled
        shift = sum(self._shares[:, [k]] * image for k, image in images()) if coupled else 0
        for output, image in images():
            image -= kernel.coupling[:, [output]] * shift
            hessian += image.T @ self._inverses[output % len(self._inverses)].solve(image)
        # The model is often off by half along eta itself. A rough solve and a BFGS update mend it.
        scaled = kernel.inward(kernel.outputs(self._give * Q))
        U = self._iterate(scaled, lambda left_over: self._deadline.expired, _FEW_ITERATIONS)
        seen = np.sum(Q * kernel.correlations(kernel.outward(U)), axis=(1, 2))[patterns]
        step = self._give[patterns, 0, 0]
        if (modelled := hessian @ step) @ step > 0 and seen @ step > 0:
            hessian += np.outer(seen, seen / (seen @ step))
            hessian -= np.outer(modelled, modelled / (modelled @ step))
        return hessian / self._alpha

    def _iterate(
        self, right: NDArray, good_enough: Callable[[NDArray], bool], max_iter: int
    ) -> NDArray:
        def apply(U: NDArray) -> NDArray:
            return U + self._kernel.centred(self._bent(U))

        right = self._kernel.centred(right)
        return conjugate_gradients(apply, self._precondition, right, good_enough, max_iter)[0]

    def _bent(self, U: NDArray) -> NDArray:
        kernel = self._kernel
        return kernel.inward(self._features.there_and_back(kernel.outward(U), self._scales))

    def _precondition(self, U: NDArray) -> NDArray:
        if not self._kernel.design.problem.loss.coupled:
            return self._kernel.centred(self._by_output(U))
        v, shares = self._kernel.coupling, self._shares
        solved = self._by_output(U - v * _row_products(shares, U))
        # Along v the system is nearly 1, which the outputs' own inverses cannot know.
        solved += v * _row_products(v, U) - shares * _row_products(v, solved)
        return self._kernel.centred(solved)

    def _by_output(self, U: NDArray) -> NDArray:
        parts = zip(self._inverses, np.hsplit(U, len(self._inverses)), strict=True)
        return np.hstack([inverse.solve(own) for inverse, own in parts])


def _row_products(left: NDArray, right: NDArray) -> NDArray:
    return np.einsum("nc,nc->n", left, right)[:, None]


def _diagonal(block: Block) -> Array:
    return block.weight * block.state["diagonal"]


def _coupling(block: Block) -> Array:
    return block.state["coupling"] / np.sqrt(block.state["diagonal"])
