"""Proximal steps of growing length on the cone program, each by semismooth Newton on its dual.

    minimise  model(u) + alpha * sum_j |u_j| + |u - u0|^2 / (2 sigma)    over u in the cones

where the model is the loss's quadratic one at u0. Any trial weights w give the model's negative
gradient q, and with it the best u in closed form: project `u0 + sigma q` on each cone and shorten
it by `sigma alpha`. Newton's method drives w and u together. Its matrix has a row for each
dimension of the faces that the atoms in use lie on. Most of those faces are edges, so it is far
smaller than the number of weights. For a related method on the Lasso, see Li, Sun and Toh, "A
highly efficient semismooth Newton augmented Lagrangian method for solving Lasso problems" (2018).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dsymv

from surefit.core.rows import Array, Block, namespace
from surefit.solvers.cones.program import ConeProgram, DirectedAtoms
from surefit.solvers.linear import Cholesky, conjugate_gradients
from surefit.solvers.newton import Curvature, Damping

_ALWAYS_STORED_COLUMNS, _MOST_STORED_COLUMNS = 1500, 3500  # Between them, half the rows.
_ROWS_AT_ONCE = 1024

# Step sizes, in units of one over the loss's curvature along a typical row.
_FIRST_STEP = 300.0
_FIRST_WARM_STEP = 3e4
_MOST_STEPS = 25
_MOST_NEWTON_STEPS = 50
_MOST_FACTORISED = 6000


class AtomHessian:
    """The loss's Hessian in the program's variables. It works from the rows each time."""

    def __init__(self, curvature: Curvature, atoms: DirectedAtoms) -> None:
        self._curvature, self._atoms, self._design = curvature, atoms, curvature.design
        self.mean_curvature = float(curvature.totals.mean())

    def times(self, vector: NDArray) -> NDArray:
        c = self._design.shape[2]
        W = self._atoms.to_design(vector[:-c].reshape(len(self._atoms), -1))
        image, intercept_image = self._product(W, vector[-c:])
        return np.concatenate([self._atoms.from_design(image), intercept_image], axis=None)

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

    def __init__(self, curvature: Curvature, atoms: DirectedAtoms) -> None:
        super().__init__(curvature, atoms)
        self._gram = curvature.gram(np.arange(atoms.n_patterns), 0)

    def _product(self, W: NDArray, intercept: NDArray) -> tuple[NDArray, NDArray]:
        gram, columns = self._gram, W.reshape(-1, W.shape[2])
        intercept_image = gram.cross @ columns + self.mean_curvature * intercept
        image = np.outer(gram.cross / gram.total, intercept_image)
        if W.shape[2] == 1:
            # The product is bound by memory, and this one reads half of the matrix.
            image[:, 0] += dsymv(1.0, gram.matrix.T, columns[:, 0])
        else:
            image += gram.matrix @ columns
        return image.reshape(W.shape), intercept_image

    def _along(self, patterns: NDArray, vectors: NDArray, directions: NDArray) -> NDArray:
        from surefit.core.kernels.face_gram import add_face_gram  # Late: it loads numba.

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
        columns = xp.concat([columns, xp.ones_like(block.Y[rows, :c])], axis=1)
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


class ProximalSteps:
    """Every point lies in the cones, and the atoms that are not needed are exactly zero."""

    def __init__(self, program: ConeProgram, *, warm: bool) -> None:
        self._program = program
        self._hessian: AtomHessian | None = None
        self._damping = Damping(program.problem.loss)
        self._step_size, self._n_steps = _FIRST_WARM_STEP if warm else _FIRST_STEP, 0
        self._point = self._trial_weights = program.best
        self._objective = program.move_to(self._point)
        program.offer_dual()
        self.is_slow = False

    def step(self) -> None:
        """The design is at the current point before and after."""
        program, problem, centre = self._program, self._program.problem, self._point
        if self._hessian is None or not problem.loss.quadratic:
            curvature = Curvature(program.design, self._damping.value)
            most = min(max(problem.rows.n_rows / 2, _ALWAYS_STORED_COLUMNS), _MOST_STORED_COLUMNS)
            small = program.design.shape[0] * program.design.shape[1] <= most
            kind = _StoredHessian if small and problem.loss.quadratic else AtomHessian
            self._hessian = kind(curvature, program.atoms)
        q, row_size = program.negative_gradient(), float(np.sum(problem.column_sizes**2)) or 1.0
        sigma = self._step_size / (row_size * self._hessian.mean_curvature)
        intercept_scale = problem.fit_intercept * 10 * row_size
        hidden = program.split(centre)[0]
        step = _ProximalProblem(program, self._hessian, hidden, q, sigma, intercept_scale)
        trial, n_newton_steps = step.solve(self._trial_weights - centre)

        # The residuals at w are nearer to dual feasibility than those at u.
        program.move_to(centre + trial.w)
        program.offer_dual()
        promised = program.penalty(centre) - program.penalty(centre + trial.u)
        promised += trial.u @ (q - self._hessian.times(trial.u) / 2)
        length, self._objective = self._damping.search_line(
            lambda length: program.move_to(centre + length * trial.u), self._objective, promised
        )
        self._point = centre + length * trial.u
        program.offer_point(self._point, self._objective)
        self._trial_weights = centre + trial.w if length == 1 else self._point
        self._step_size *= 1 if length < 1 else 8 if n_newton_steps <= 2 else 3
        self._n_steps += 1
        self.is_slow = n_newton_steps == _MOST_NEWTON_STEPS or self._n_steps == _MOST_STEPS


@dataclass(frozen=True)
class _DualIterate:
    """Vectors are changes from the centre: hidden weights, flattened, then the intercept.

    H is the loss's Hessian.
    """

    w: NDArray
    Hw: NDArray
    u: NDArray
    projections: NDArray
    dual_value: float  # To be lowered.


@dataclass(frozen=True)
class _ProximalProblem:
    """Around hidden weights `centre`, where the loss has this `negative_gradient`.

    The intercept's step size is `sigma * intercept_scale`; a scale of zero holds it still.
    """

    program: ConeProgram
    hessian: AtomHessian
    centre: NDArray
    negative_gradient: NDArray
    sigma: float
    intercept_scale: float

    def solve(self, w: NDArray) -> tuple[_DualIterate, int]:
        """Returns the last trial, and the number of Newton steps."""
        trial, deadline = self._evaluate(w, self.hessian.times(w)), self.program.monitor.deadline
        for n_steps in range(_MOST_NEWTON_STEPS):
            mismatch = trial.u - trial.w
            image = self.hessian.times(mismatch)
            # At any factor below 2, u is sure to beat the centre.
            hidden, intercept = self._split(trial.u)
            distance = np.vdot(hidden, hidden) + intercept @ intercept / (self.intercept_scale or 1)
            if mismatch @ image <= 1.9 * distance / self.sigma or deadline.expired:
                return trial, n_steps
            direction = mismatch - self._correction(trial, image)
            improved = self._search_line(trial, direction, slope=-direction @ image)
            if improved is None:
                break
            trial = improved
        return trial, _MOST_NEWTON_STEPS

    def _evaluate(self, w: NDArray, Hw: NDArray) -> _DualIterate:
        sigma, (q, intercept_q) = self.sigma, self._split(self.negative_gradient - Hw)
        projections = self.program.projector.project(self.centre + sigma * q, self._threshold)
        hidden = self._kept_share(projections)[:, None] * projections
        intercept = sigma * self.intercept_scale * intercept_q
        value = w @ Hw + np.vdot(hidden, hidden) / sigma + intercept @ intercept_q
        u = np.concatenate([hidden - self.centre, intercept], axis=None)
        return _DualIterate(w, Hw, u, projections, value / 2 - np.vdot(q, self.centre))

    @property
    def _threshold(self) -> float:
        return self.sigma * self.program.problem.alpha

    def _kept_share(self, projections: NDArray) -> NDArray:
        least = self._threshold
        return 1 - least / np.maximum(np.sqrt(np.vecdot(projections, projections)), least)

    def _correction(self, trial: _DualIterate, image: NDArray) -> NDArray:
        """`N (N' H N + 1 / sigma)^-1 N' image`, for `N N'` the derivative of u in its point."""
        shares = self._kept_share(trial.projections)
        owners, vectors = self.program.projector.faces(np.flatnonzero(shares))
        # Shortening scales a face by the kept share, except along the projection itself.
        own, root = trial.projections[owners], np.sqrt(shares[owners])
        radial = (1 - root) * np.vecdot(vectors, own) / np.vecdot(own, own)
        vectors = root[:, None] * vectors + radial[:, None] * own
        count, scale = len(owners), np.sqrt(self.intercept_scale)

        def to_faces(vector: NDArray) -> NDArray:
            hidden, intercept = self._split(vector)
            return np.append(np.vecdot(hidden[owners], vectors), scale * intercept)

        def from_faces(amounts: NDArray) -> NDArray:
            hidden = np.zeros_like(self.centre)
            np.add.at(hidden, owners, amounts[:count, None] * vectors)
            return np.concatenate([hidden, scale * amounts[count:]], axis=None)

        rhs, rows = to_faces(image), self.program.problem.rows
        if count > min(_MOST_FACTORISED, 2 * rows.n_rows * rows.n_outputs + 200):
            # The Hessian's rank limits the number of steps.
            allowed = 1e-6 * (image @ (trial.u - trial.w))
            amounts, _ = conjugate_gradients(
                lambda x: to_faces(self.hessian.times(from_faces(x))) + x / self.sigma,
                lambda x: x,
                rhs,
                lambda residual: self.sigma * (residual @ residual) <= allowed,
                max_iter=1000,
            )
            return from_faces(amounts)
        matrix = self.hessian.along(owners, vectors)
        matrix[count:] *= scale
        matrix[:, count:] *= scale
        np.einsum("ii->i", matrix)[:] += 1 / self.sigma
        return from_faces(Cholesky(matrix.copy).solve(rhs))

    def _search_line(
        self, start: _DualIterate, direction: NDArray, slope: float
    ) -> _DualIterate | None:
        image, length = self.hessian.times(direction), 1.0
        for _ in range(25 if slope < 0 else 0):
            trial = self._evaluate(start.w + length * direction, start.Hw + length * image)
            change = trial.dual_value - start.dual_value
            # The value's last digits are noise, but a slope that still falls proves a gain.
            if change <= 1e-4 * length * slope or (trial.u - trial.w) @ image >= 0:
                return trial
            best = -slope * length / (2 * (change - slope * length))
            length *= min(max(best, 0.1), 0.5)
        return None

    def _split(self, vector: NDArray) -> tuple[NDArray, NDArray]:
        return vector[: self.centre.size].reshape(self.centre.shape), vector[self.centre.size :]
