"""The loss's Hessian in directed atoms' hidden weights, whole and along the faces of their cones.

A vector here is the hidden weights, flattened, followed by the intercept.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dsymv

from surefit.rows import Array, Block, namespace
from surefit.solvers.design import Curvature
from surefit.solvers.directed import Directed

_MOST_STORED_COLUMNS = 1500
_ROWS_AT_ONCE = 1024


def atom_hessian(curvature: Curvature, atoms: Directed) -> "AtomHessian":
    design = curvature.design
    small = design.shape[0] * design.shape[1] <= _MOST_STORED_COLUMNS
    kind = _StoredHessian if small and design.problem.loss.quadratic else AtomHessian
    return kind(curvature, atoms)


class AtomHessian:
    """Works from the rows each time."""

    def __init__(self, curvature: Curvature, atoms: Directed) -> None:
        self._curvature, self._atoms, self._design = curvature, atoms, curvature.design
        self.mean_curvature = float(curvature.totals.mean())

    def times(self, vector: NDArray) -> NDArray:
        c = self._design.shape[2]
        W = self._atoms.spread(vector[:-c].reshape(len(self._atoms), -1))
        bent, bent_intercept = self._product(W, vector[-c:])
        return np.concatenate([self._atoms.collect(bent), bent_intercept], axis=None)

    def along(self, owners: NDArray, vectors: NDArray) -> NDArray:
        """The Hessian between changes of one atom's weights each, followed by the intercept."""
        directions = np.vstack([self._atoms.directions[owners], np.eye(self._design.shape[2])])
        return self._along(self._atoms.patterns[owners], vectors, directions)

    def _product(self, W: NDArray, intercept: NDArray) -> tuple[NDArray, NDArray]:
        return self._curvature.product(W, intercept)

    def _along(self, patterns: NDArray, vectors: NDArray, directions: NDArray) -> NDArray:
        design = self._design
        by_mask = vectors.reshape(len(vectors) * design.slots, design.shape[1] // design.slots)
        return design.problem.rows.sum(_along, design.mask_indices(patterns), by_mask, directions)


class _StoredHessian(AtomHessian):
    """A Hessian that never changes is worth one Gram matrix, after which no step reads the rows."""

    def __init__(self, curvature: Curvature, atoms: Directed) -> None:
        super().__init__(curvature, atoms)
        self._gram = curvature.gram(np.arange(atoms.n_patterns), 0)

    def _product(self, W: NDArray, intercept: NDArray) -> tuple[NDArray, NDArray]:
        gram, columns = self._gram, W.reshape(-1, W.shape[2])
        bent_intercept = gram.cross @ columns + self.mean_curvature * intercept
        bent = np.outer(gram.cross / gram.total, bent_intercept)
        if W.shape[2] == 1:
            # The product is bound by memory, and this one reads half of the matrix.
            bent[:, 0] += dsymv(1.0, gram.matrix.T, columns[:, 0])
        else:
            bent += gram.matrix @ columns
        return bent.reshape(W.shape), bent_intercept

    def _along(self, patterns: NDArray, vectors: NDArray, directions: NDArray) -> NDArray:
        from surefit.solvers.face_gram import add_face_gram  # Late: it loads numba.

        gram, (count, size) = self._gram, vectors.shape
        means = np.vecdot(gram.cross.reshape(-1, size)[patterns], vectors)
        means = np.append(means, np.full(len(directions) - count, self.mean_curvature))
        hessian = np.outer(means / self.mean_curvature, means)
        add_face_gram(gram.matrix, patterns, vectors, hessian)
        return hessian * (directions @ directions.T)


def _along(block: Block, masks: Array, vectors: Array, directions: Array) -> Array:
    xp, n, (count, c) = namespace(block.X), block.X.shape[0], directions.shape
    on = block.state["features"].masks(masks)
    roots, coupling = xp.sqrt(block.weight * block.state["diagonal"]), block.state["coupling"]
    hessian = xp.zeros((count, count), dtype=block.X.dtype, device=block.X.device)
    for start in range(0, n, _ROWS_AT_ONCE):
        rows = slice(start, min(start + _ROWS_AT_ONCE, n))
        X = block.X[rows, :]
        columns = X @ vectors.T * on[rows, :]
        if columns.shape[1] > count - c:
            columns = xp.sum(xp.reshape(columns, (X.shape[0], count - c, -1)), axis=2)
        columns = xp.concat([columns, xp.ones_like(block.Y[rows, :])], axis=1)
        if roots.shape[1] == 1:
            scaled = columns * roots[rows, :]
            hessian += scaled.T @ scaled * (directions @ directions.T)
            continue
        for output in range(c):
            _add_output(hessian, columns, roots[rows, output], directions[:, output])
        if coupling is not None:
            scaled = columns * (xp.sqrt(block.weight[rows, :]) * coupling[rows, :] @ directions.T)
            hessian -= scaled.T @ scaled
    return hessian


def _add_output(hessian: Array, columns: Array, root: Array, share: Array) -> None:
    # Atoms along the axes feed one output each, so most of a share is zero.
    xp = namespace(columns)
    used = xp.nonzero(share)[0]
    scaled = xp.take(columns, used, axis=1) * root[:, None] * xp.take(share, used)
    hessian[used[:, None], used[None, :]] += scaled.T @ scaled
