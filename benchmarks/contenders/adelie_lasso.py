"""adelie's group lasso on its own gated ReLU matrix. It shows no iterates, only its solution."""

import logging
import os
import signal

import adelie
import numpy as np
from scipy import sparse

from benchmarks.problem import Problem, Weights
from benchmarks.stopwatch import Stop, Stopwatch


def solve(problem: Problem, watch: Stopwatch, tol: float, path: int) -> Weights | None:
    """`path` is the number of alphas, each started from the last; 1 is a cold start."""
    X, y, masks = problem.X, problem.y, problem.masks
    (d, P), threads = problem.gates.shape, int(os.environ["OMP_NUM_THREADS"])
    matrix = adelie.matrix.convex_relu(
        sparse.csc_matrix(X) if sparse.issparse(X) else np.asfortranarray(X),
        np.asfortranarray(masks),
        gated=True,
        n_threads=threads,
    )
    largest = np.linalg.norm(problem.correlations(), axis=1).max()
    alphas = np.geomspace(problem.alpha, largest, path)[::-1].copy()
    c = problem.n_outputs  # Its loss is a mean over the outputs too.
    glm = adelie.glm.gaussian(y) if c == 1 else adelie.glm.multigaussian(y)

    signal.signal(signal.SIGALRM, _stop)  # adelie checks for signals at every sweep
    logging.disable(logging.WARNING)  # and logs a traceback when one arrives
    watch.start()
    signal.setitimer(signal.ITIMER_REAL, watch.limit)
    # It is deaf while it factors a wide group, so this one ends the process.
    signal.setitimer(signal.ITIMER_VIRTUAL, threads * (watch.limit + 2))
    try:
        state = adelie.grpnet(
            matrix,
            glm,
            groups=np.arange(P) * d,
            penalty=np.ones(P),
            lmda_path=alphas / c,
            tol=tol,
            max_iters=10**9,
            n_threads=threads,
            intercept=False,
            early_exit=False,
            progress_bar=False,
        )
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    watch.stop()
    if len(state.lmdas) < path:
        return None
    return Weights.gated(state.betas[-1].toarray().reshape(P, d, c))


def _stop(*_: object) -> None:
    raise Stop
