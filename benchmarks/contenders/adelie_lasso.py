"""adelie's group lasso on its own gated ReLU matrix. It shows no iterates, only its solution."""

import logging
import os
import signal

import adelie
import numpy as np

from benchmarks.problem import Problem, Weights
from benchmarks.stopwatch import Stop, Stopwatch


def solve(problem: Problem, watch: Stopwatch, tol: float, path: int) -> Weights | None:
    """`path` is the number of alphas, each started from the last; 1 is a cold start."""
    X, y, masks = problem.X, problem.y, problem.masks
    (d, P), threads = problem.gates.shape, int(os.environ["OMP_NUM_THREADS"])
    matrix = adelie.matrix.convex_relu(
        np.asfortranarray(X), np.asfortranarray(masks), gated=True, n_threads=threads
    )
    largest = np.linalg.norm(problem.correlations(), axis=1).max()
    alphas = np.geomspace(problem.alpha, largest, path)[::-1].copy()

    signal.signal(signal.SIGALRM, _stop)  # adelie checks for signals at every sweep
    logging.disable(logging.WARNING)  # and logs a traceback when one arrives
    watch.start()
    signal.setitimer(signal.ITIMER_REAL, watch.limit)
    try:
        state = adelie.grpnet(
            matrix,
            adelie.glm.gaussian(y),
            groups=np.arange(P) * d,
            penalty=np.ones(P),
            lmda_path=alphas,
            tol=tol,
            max_iters=10**9,
            n_threads=threads,
            intercept=False,
            early_exit=False,
            progress_bar=False,
        )
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    watch.stop()
    if len(state.lmdas) < path:
        return None
    return Weights.gated(state.betas[-1].toarray().reshape(P, d))


def _stop(*_: object) -> None:
    raise Stop
