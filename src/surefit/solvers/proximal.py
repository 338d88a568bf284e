"""Proximal steps of growing length on the cone program, each by semismooth Newton on its dual.

A step minimises the loss's quadratic model, the penalty and `|u - u0|^2 / (2 sigma)` over the
cones. Any trial weights w give the model's pull q, and with it the best u in closed form: project
`u0 + sigma q` on each cone and shorten it by `sigma alpha`. Newton's method drives w and u
together. Its matrix has a row for each dimension of the faces that the atoms in use lie on. Most of
those faces are edges, so it is far smaller than the number of weights.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.deadline import Deadline
from surefit.solvers.cone_program import ConeProgram
from surefit.solvers.descend import Caution
from surefit.solvers.design import Curvature
from surefit.solvers.face_hessian import AtomHessian, atom_hessian
from surefit.solvers.linear import Cholesky, conjugate_gradients
from surefit.solvers.projection import Projector

# Step sizes, in units of one over the loss's curvature along a typical row.
_FIRST_STEP = 300.0
_FIRST_WARM_STEP = 3e4
_MOST_STEPS = 25
_MOST_NEWTON_STEPS = 50
_MOST_FACTORISED = 6000


class ProximalSteps:
    """Every point lies in the cones, and the atoms that are not needed are exactly zero."""

    def __init__(self, program: ConeProgram, deadline: Deadline, *, warm: bool) -> None:
        self._program, self._deadline = program, deadline
        self._hessian: AtomHessian | None = None
        self._caution = Caution(program.problem.loss)
        self._step_size, self._n_steps = _FIRST_WARM_STEP if warm else _FIRST_STEP, 0
        self._point = self._trial_weights = program.best
        self._objective = program.move_to(self._point)
        program.offer_dual()
        self.crawling = False

    def step(self) -> None:
        """The design is at the current point before and after."""
        program, problem, centre = self._program, self._program.problem, self._point
        if self._hessian is None or not problem.loss.quadratic:
            curvature = Curvature(program.design, self._caution.value)
            self._hessian = atom_hessian(curvature, program.atoms)
        pull, row_size = program.pull(), float(np.sum(problem.column_sizes**2)) or 1.0
        trial, n_newton_steps = ProximalProblem(
            self._hessian,
            program.projector,
            centre=program.split(centre)[0],
            pull=pull,
            alpha=problem.alpha,
            sigma=self._step_size / (row_size * self._hessian.mean_curvature),
            intercept_scale=problem.fit_intercept * 10 * row_size,
            most_rank=problem.rows.n_rows * problem.rows.n_outputs,
        ).solve(self._trial_weights - centre, self._deadline)

        # The residuals at w are nearer to dual feasibility than those at u.
        program.move_to(centre + trial.w)
        program.offer_dual()
        promised = program.penalty(centre) - program.penalty(centre + trial.u)
        promised += trial.u @ (pull - self._hessian.times(trial.u) / 2)
        length, self._objective = self._caution.search_line(
            lambda length: program.move_to(centre + length * trial.u), self._objective, promised
        )
        self._point = centre + length * trial.u
        program.offer_point(self._point, self._objective)
        self._trial_weights = centre + trial.w if length == 1 else self._point
        self._step_size *= 1 if length < 1 else 8 if n_newton_steps <= 2 else 3
        self._n_steps += 1
        self.crawling = n_newton_steps == _MOST_NEWTON_STEPS or self._n_steps == _MOST_STEPS


@dataclass(frozen=True)
class Trial:
    """Vectors are changes from the centre: hidden weights, flattened, then the intercept."""

    w: NDArray
    bent: NDArray  # The Hessian times w.
    u: NDArray
    projections: NDArray
    dual_value: float  # To be lowered.


@dataclass(frozen=True)
class ProximalProblem:
    """Around hidden weights `centre`, where minus the loss's gradient is `pull`.

    The intercept's step size is `sigma * intercept_scale`; a scale of zero holds it still.
    """

    hessian: AtomHessian
    projector: Projector
    centre: NDArray
    pull: NDArray
    alpha: float
    sigma: float
    intercept_scale: float
    most_rank: int

    def solve(self, w: NDArray, deadline: Deadline) -> tuple[Trial, int]:
        """Returns the last trial, and the number of Newton steps."""
        trial = self._try(w, self.hessian.times(w))
        for n_steps in range(_MOST_NEWTON_STEPS):
            mismatch = trial.u - trial.w
            bent = self.hessian.times(mismatch)
            # At any factor below 2, u is sure to beat the centre.
            hidden, intercept = self._split(trial.u)
            distance = np.vdot(hidden, hidden) + intercept @ intercept / (self.intercept_scale or 1)
            if mismatch @ bent <= 1.9 * distance / self.sigma or deadline.expired:
                return trial, n_steps
            direction = mismatch - self._correction(trial, bent)
            improved = self._search_line(trial, direction, slope=-direction @ bent)
            if improved is None:
                break
            trial = improved
        return trial, _MOST_NEWTON_STEPS

    def _try(self, w: NDArray, bent: NDArray) -> Trial:
        sigma, (pull, intercept_pull) = self.sigma, self._split(self.pull - bent)
        projections = self.projector.project(self.centre + sigma * pull, sigma * self.alpha)
        hidden = self._kept_share(projections)[:, None] * projections
        intercept = sigma * self.intercept_scale * intercept_pull
        value = w @ bent + np.vdot(hidden, hidden) / sigma + intercept @ intercept_pull
        u = np.concatenate([hidden - self.centre, intercept], axis=None)
        return Trial(w, bent, u, projections, value / 2 - np.vdot(pull, self.centre))

    def _kept_share(self, projections: NDArray) -> NDArray:
        least = self.sigma * self.alpha
        return 1 - least / np.maximum(np.sqrt(np.vecdot(projections, projections)), least)

    def _correction(self, trial: Trial, bent: NDArray) -> NDArray:
        """`N (N' H N + 1 / sigma)^-1 N' bent`, where `N N'` is the derivative of u in its point."""
        shares = self._kept_share(trial.projections)
        owners, vectors = self.projector.faces(np.flatnonzero(shares))
        # Shortening scales a face by the kept share, except along the projection itself.
        own, root = trial.projections[owners], np.sqrt(shares[owners])
        radial = (1 - root) * np.vecdot(vectors, own) / np.vecdot(own, own)
        vectors = root[:, None] * vectors + radial[:, None] * own
        count, scale = len(owners), np.sqrt(self.intercept_scale)

        def narrow(vector: NDArray) -> NDArray:
            hidden, intercept = self._split(vector)
            return np.append(np.vecdot(hidden[owners], vectors), scale * intercept)

        def widen(amounts: NDArray) -> NDArray:
            hidden = np.zeros_like(self.centre)
            np.add.at(hidden, owners, amounts[:count, None] * vectors)
            return np.concatenate([hidden, scale * amounts[count:]], axis=None)

        right = narrow(bent)
        if count > min(_MOST_FACTORISED, 2 * self.most_rank + 200):
            # The Hessian's rank limits the number of steps.
            amounts, _ = conjugate_gradients(
                lambda x: narrow(self.hessian.times(widen(x))) + x / self.sigma,
                lambda x: x,
                right,
                lambda left: self.sigma * (left @ left) <= 1e-6 * (bent @ (trial.u - trial.w)),
                max_iter=1000,
            )
            return widen(amounts)
        matrix = self.hessian.along(owners, vectors)
        matrix[count:] *= scale
        matrix[:, count:] *= scale
        np.einsum("ii->i", matrix)[:] += 1 / self.sigma
        return widen(Cholesky(matrix.copy).solve(right))

    def _search_line(self, start: Trial, direction: NDArray, slope: float) -> Trial | None:
        bent, length = self.hessian.times(direction), 1.0
        for _ in range(25 if slope < 0 else 0):
            trial = self._try(start.w + length * direction, start.bent + length * bent)
            change = trial.dual_value - start.dual_value
            # The value's last digits are noise, but a slope that still falls proves a gain.
            if change <= 1e-4 * length * slope or (trial.u - trial.w) @ bent >= 0:
                return trial
            best = -slope * length / (2 * (change - slope * length))
            length *= min(max(best, 0.1), 0.5)
        return None

    def _split(self, vector: NDArray) -> tuple[NDArray, NDArray]:
        return vector[: self.centre.size].reshape(self.centre.shape), vector[self.centre.size :]
