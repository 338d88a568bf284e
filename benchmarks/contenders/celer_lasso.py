"""celer's group lasso on the expanded matrix, watched whenever it checks its gap."""

from contextlib import redirect_stdout
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from celer import GroupLasso, homotopy

from benchmarks.problem import Problem, Weights
from benchmarks.stopwatch import Stopwatch

_WEIGHTS_ARGUMENT = 11


def solve(problem: Problem, watch: Stopwatch) -> Weights:
    d, expanded = problem.X.shape[1], problem.expanded()
    compiled = homotopy.celer_grp

    # The compiled loop has no callback, but it updates w in place and prints at each check.
    def watched(*arguments: Any, **options: Any) -> Any:
        groups = arguments[_WEIGHTS_ARGUMENT].reshape(-1, d)
        listener = SimpleNamespace(write=lambda _: watch.offer(lambda: Weights.gated(groups)))
        with redirect_stdout(listener):
            return compiled(*arguments, **options | {"verbose": 2})

    # The tolerance only decides when to stop: the iterates do not depend on it.
    model = GroupLasso(d, problem.alpha, max_iter=10**5, tol=1e-14, fit_intercept=False)
    with patch.object(homotopy, "celer_grp", watched):
        watch.start()
        model.fit(expanded, problem.y)
    return Weights.gated(model.coef_.reshape(-1, d))
