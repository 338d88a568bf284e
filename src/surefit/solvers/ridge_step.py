"""The weights at fixed group norms, by conjugate gradients on the loss's quadratic model.

The factors are exact for most problems, and then one iteration is enough.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.deadline import Deadline
from surefit.solvers.design import Curvature
from surefit.solvers.linear import conjugate_gradients
from surefit.solvers.ridge import Factors


@dataclass(frozen=True)
class Point:
    """Weights with the value and minus the gradient of the loss, or of its model, there."""

    W: NDArray
    intercept: NDArray
    loss: float
    pull: NDArray
    intercept_pull: NDArray

    def objective(self, alpha: float) -> float:
        return self.loss + alpha * float(group_norms(self.W).sum())


def ridge_step(
    curvature: Curvature,
    factors: Factors,
    base: Point,
    eta: NDArray,
    accuracy: float,
    deadline: Deadline,
) -> Point:
    """Minimise the quadratic model plus the ridge term, starting at `base`."""
    shape, c = base.W.shape, len(base.intercept)
    problem, used = curvature.design.problem, (eta > 0)[:, None, None]
    stiffness = problem.alpha / np.where(used, eta[:, None, None], np.inf)

    def split(vector: NDArray) -> tuple[NDArray, NDArray]:
        return vector[:-c].reshape(shape), vector[-c:]

    def apply(vector: NDArray) -> NDArray:
        W, intercept = split(vector)
        bent, bent_intercept = curvature.product(W, intercept)
        return np.append(bent + stiffness * W, bent_intercept)

    def precondition(vector: NDArray) -> NDArray:
        solution = np.append(*factors.solve(*split(vector))).reshape(-1, c)
        if problem.loss.coupled:
            # Softmax ignores a shift of all classes, so the optimum has none.
            solution -= solution.mean(axis=1, keepdims=True)
        return solution.ravel()

    def error_of(left_over: NDArray) -> float:
        W, intercept = split(left_over)
        error = group_norms(used * W).max(initial=0)
        return float(error + problem.fit_intercept * np.abs(intercept).max())

    # The step first clears the patterns that leave. Then the solve moves only those in use.
    cleared = np.append(np.where(used, 0, -base.W), np.zeros(c))
    right = np.append(base.pull - stiffness * base.W, base.intercept_pull)
    if cleared.any():
        right -= apply(cleared)
    if problem.loss.coupled or not factors.exact:
        # The factors only precondition, so each further digit costs many products.
        accuracy = max(accuracy, 0.02 * error_of(right))

    def good_enough(left_over: NDArray) -> bool:
        return error_of(left_over) <= accuracy or deadline.expired

    step, left_over = conjugate_gradients(apply, precondition, right, good_enough, 200)
    step, intercept_step = split(step + cleared)
    W, (left_over, intercept_pull) = used * (base.W + step), split(left_over)
    pull = left_over + stiffness * W
    gain = np.vdot(base.pull + pull, step) + (base.intercept_pull + intercept_pull) @ intercept_step
    return Point(W, base.intercept + intercept_step, base.loss - gain / 2, pull, intercept_pull)


def group_norms(W: NDArray) -> NDArray:
    return np.sqrt(np.einsum("pkc,pkc->p", W, W))
