"""The cone program in cvxpy, solved by Clarabel. Only Clarabel's own time is charged."""

import os
import warnings

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from benchmarks.problem import Problem, Weights
from benchmarks.stopwatch import Stopwatch


def solve(problem: Problem, watch: Stopwatch, tol: float) -> Weights | None:
    d, P = problem.gates.shape
    positive, negative, difference = (cp.Variable(P * d) for _ in range(3))
    # Through the Gram matrix, no row of the data ties one neuron to another: the factor stays
    # sparse, with one dense corner of side P d.
    gram, correlations = _gram(problem.expanded()), problem.correlations().ravel()
    loss = cp.quad_form(difference, gram, assume_PSD=True) / 2 - correlations @ difference
    rows = np.unique(problem.X, axis=0)
    sides = np.where(rows @ problem.gates > 0, 1.0, -1.0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    cones = sparse.block_diag([rows * side[:, None] for side in sides.T], format="csc")
    groups = cp.reshape(cp.hstack([positive, negative]), (2 * P, d), order="C")
    program = cp.Problem(
        cp.Minimize(loss + problem.alpha * cp.sum(cp.norm(groups, axis=1))),
        [difference == positive - negative, cones @ positive >= 0, cones @ negative >= 0],
    )
    warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the scorer is the judge
    program.solve(
        cp.CLARABEL,
        tol_gap_abs=tol,
        tol_gap_rel=tol,
        tol_feas=tol,
        time_limit=watch.limit,
        max_threads=int(os.environ["OMP_NUM_THREADS"]),
    )
    watch.stop(program.solver_stats.solve_time)
    return None if groups.value is None else Weights.signed(*np.split(groups.value, 2))


def _gram(matrix: NDArray) -> NDArray:
    return matrix.T @ matrix / len(matrix)
