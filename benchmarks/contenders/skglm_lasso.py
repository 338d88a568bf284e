"""skglm's group lasso on the expanded matrix, watched at every epoch."""

from unittest.mock import patch

from numpy.typing import NDArray
from skglm import GroupLasso
from skglm.solvers import group_bcd

from benchmarks.problem import Problem, Weights
from benchmarks.stopwatch import Stopwatch


def solve(problem: Problem, watch: Stopwatch) -> Weights:
    d, c, expanded = problem.X.shape[1], problem.n_outputs, problem.expanded()

    # skglm has no callback, but hands each epoch's weights to its accelerator.
    class Watched(group_bcd.AndersonAcceleration):
        def extrapolate(self, w: NDArray, Xw: NDArray) -> tuple[NDArray, NDArray, bool]:
            watch.offer(lambda: Weights.gated(w.reshape(-1, d, c)))
            return super().extrapolate(w, Xw)

    # The tolerance only decides when to stop: the iterates do not depend on it.
    model = GroupLasso(d * c, problem.alpha / c, max_iter=10**5, tol=1e-14, fit_intercept=False)
    with patch.object(group_bcd, "AndersonAcceleration", Watched):
        watch.start()
        model.fit(expanded, problem.y.ravel())
    return Weights.gated(model.coef_.reshape(-1, d, c))
