"""One proximal step of the cone program, by a semismooth Newton method on its dual.

The step minimises the loss's quadratic model, the penalty and `|u - u0|^2 / (2 sigma)` over the
cones. Any trial weights w give the model's pull q, and with it the best u in closed form: project
`u0 + sigma q` on each cone and shorten it by `sigma alpha`. Newton's method drives w and u
together. Its matrix has a row for each dimension of the faces that the atoms in use lie on. Most of
those faces are edges, so it is far smaller than the number of weights.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.deadline import Deadline
from surefit.solvers.face_hessian import AtomHessian
from surefit.solvers.linear import Cholesky, conjugate_gradients
from surefit.solvers.projection import Projector

MOST_NEWTON_STEPS = 30
_MOST_FACTORISED = 6000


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
        for n_steps in range(MOST_NEWTON_STEPS):
            mismatch = trial.u - trial.w
            bent = self.hessian.times(mismatch)
            # Below this error, u is sure to beat the centre.
            hidden, intercept = self._split(trial.u)
            distance = np.vdot(hidden, hidden) + intercept @ intercept / (self.intercept_scale or 1)
            if mismatch @ bent <= distance / self.sigma or deadline.expired:
                return trial, n_steps
            direction = mismatch - self._correction(trial, bent)
            improved = self._search_line(trial, direction, slope=-direction @ bent)
            if improved is None:
                break
            trial = improved
        return trial, MOST_NEWTON_STEPS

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
