"""celer's group lasso on the expanded matrix, watched wherever a tolerance could stop it."""

import signal
from contextlib import redirect_stdout
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from celer import GroupLasso, homotopy

from benchmarks.problem import Problem, Weights
from benchmarks.stopwatch import Stopwatch

_WEIGHTS_ARGUMENT = 11
_OVERTIME = 1.0


def solve(problem: Problem, watch: Stopwatch) -> Weights:
    d, c, expanded = problem.X.shape[1], problem.n_outputs, problem.expanded()
    compiled = homotopy.celer_grp

    # The compiled loop has no callback, but it updates w in place and prints between subproblems.
    def watched(*arguments: Any, **options: Any) -> Any:
        groups = arguments[_WEIGHTS_ARGUMENT].reshape(-1, d, c)

        def write(_: str) -> None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            watch.offer(lambda: Weights.gated(groups))
            # A subproblem can take minutes and heeds no handler, so the alarm ends the process.
            signal.setitimer(signal.ITIMER_REAL, max(watch.limit - watch.seconds, 0) + _OVERTIME)

        try:
            with redirect_stdout(SimpleNamespace(write=write)):
                return compiled(*arguments, **options | {"verbose": True})
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    # The tolerance only decides when to stop: the iterates do not depend on it.
    model = GroupLasso(d * c, problem.alpha / c, max_iter=10**5, tol=1e-14, fit_intercept=False)
    with patch.object(homotopy, "celer_grp", watched):
        watch.start()
        # Its set-up is deaf too, and is very slow on wide sparse groups.
        signal.setitimer(signal.ITIMER_REAL, watch.limit + _OVERTIME)
        model.fit(expanded, problem.y.ravel())
    return Weights.gated(model.coef_.reshape(-1, d, c))
