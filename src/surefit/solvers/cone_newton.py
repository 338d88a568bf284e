"""The interior-point method's linear system: the loss's Hessian plus one small block per atom."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.memory import require_memory
from surefit.solvers.constraints import FEWER_PATTERNS
from surefit.solvers.design import Curvature
from surefit.solvers.directed import Directed, DirectedGrams
from surefit.solvers.linear import Cholesky, conjugate_gradients, times

# Up to this many unknowns, one output's system is factorised whole. Beyond it, groups of atoms are
# factorised apart and precondition conjugate gradients.
MAX_DIRECT = 4096
_GROUP_UNKNOWNS = 1024

# From right sides for the hidden weights and the intercept, and a test of what is left over.
Solve = Callable[[NDArray, NDArray, Callable[[float], bool]], tuple[NDArray, NDArray]]


class ConeNewton:
    """Holds what depends on the curvature alone."""

    def __init__(self, curvature: Curvature, atoms: Directed) -> None:
        self._curvature, self._paired = curvature, atoms.paired
        self._atoms = atoms.positive_half if atoms.paired else atoms
        size = curvature.design.shape[1]
        unknowns, n_groups = atoms.n_patterns * size, 1
        if unknowns > MAX_DIRECT:
            n_groups = min(-(-unknowns // _GROUP_UNKNOWNS), atoms.n_patterns)
        rounds = np.arange(len(self._atoms)).reshape(-1, atoms.n_patterns)
        self._groups = [row for part in np.array_split(rounds, n_groups, axis=1) for row in part]
        require_memory(
            16 * sum((len(group) * size) ** 2 for group in self._groups),
            purpose="The interior-point method on these patterns",
            remedy=FEWER_PATTERNS,
        )
        grams = DirectedGrams(curvature, self._atoms)
        self._hessians = [grams.between(group) for group in self._groups]
        fit_intercept = curvature.design.problem.fit_intercept
        self._totals = curvature.totals if fit_intercept else np.inf

    def factorise(self, blocks: NDArray) -> Solve:
        """`blocks` (P, k, k) are added along the diagonal."""
        if not self._paired:
            return self._factorise_single(blocks)
        # The loss sees only the difference of a pair, so eliminating the rest halves the system.
        plus, minus = np.split(blocks, 2)
        identity = np.broadcast_to(np.eye(blocks.shape[1]), plus.shape)
        shares = np.linalg.solve(plus + minus, np.concatenate([plus, minus, identity], axis=2))
        of_plus, of_minus, inverse = np.split(shares, 3, axis=2)
        in_series = plus @ of_minus
        solve_differences = self._factorise_single((in_series + in_series.mT) / 2)

        def solve(
            right: NDArray, right_intercept: NDArray, good_enough: Callable[[float], bool]
        ) -> tuple[NDArray, NDArray]:
            up, down = np.split(right, 2)
            reduced = times(of_minus.mT, up) - times(of_plus.mT, down)
            difference, intercept = solve_differences(reduced, right_intercept, good_enough)
            common = times(inverse, up + down)
            halves = [common + times(of_minus, difference), common - times(of_plus, difference)]
            return np.concatenate(halves), intercept

        return solve

    def _factorise_single(self, blocks: NDArray) -> Solve:
        atoms, (count, size, _) = self._atoms, blocks.shape
        factors = [
            Cholesky(lambda hessian=hessian, own=blocks[group]: _with_blocks(hessian, own))  # type: ignore[misc]
            for group, (hessian, _) in zip(self._groups, self._hessians, strict=True)
        ]

        def split(vector: NDArray) -> tuple[NDArray, NDArray]:
            return vector[: count * size].reshape(count, size), vector[count * size :]

        def apply(vector: NDArray) -> NDArray:
            hidden, intercept = split(vector)
            bent, bent_intercept = self._curvature.product(atoms.spread(hidden), intercept)
            return np.append(atoms.collect(bent) + times(blocks, hidden), bent_intercept)

        def precondition(vector: NDArray) -> NDArray:
            right, right_intercept = split(vector)
            hidden, left = np.empty_like(right), right_intercept.copy()
            for group, (_, cross), factor in zip(
                self._groups, self._hessians, factors, strict=True
            ):
                part = factor.solve(right[group].ravel() - cross @ (right_intercept / self._totals))
                hidden[group] = part.reshape(-1, size)
                left -= part @ cross
            return np.append(hidden, left / self._totals)

        def solve(
            right: NDArray, right_intercept: NDArray, good_enough: Callable[[float], bool]
        ) -> tuple[NDArray, NDArray]:
            def done(left_over: NDArray) -> bool:
                hidden, intercept = split(left_over)
                error = np.abs(intercept).max() if np.isfinite(self._totals).all() else 0.0
                return good_enough(error + np.sqrt(np.vecdot(hidden, hidden).max()))

            whole = np.append(right, right_intercept)
            return split(conjugate_gradients(apply, precondition, whole, done, 500)[0])

        return solve


def _with_blocks(hessian: NDArray, blocks: NDArray) -> NDArray:
    count, size, _ = blocks.shape
    matrix = hessian.copy()
    np.einsum("papb->pab", matrix.reshape(count, size, count, size))[:] += blocks
    return matrix
