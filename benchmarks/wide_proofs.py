"""Global proofs on wide data, beside cvxpy: python -m benchmarks.wide_proofs [ROWS ...]."""

import sys
import time
import warnings

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import surefit
from surefit.certificates.global_bounds.max_cut import FIT_STEPS, max_cut_bound
from surefit.certificates.global_bounds.pricing_problem import PricingProblem
from surefit.core.runtime.deadline import Deadline
from surefit.datasets import make_benign

_ALPHA, _AGREEMENT, _CVXPY_SECONDS, _MOST_CVXPY_ROWS = 1e-3, 2e-3, 30, 250


def semidefinite_bound(A: NDArray, B: NDArray, eps: float) -> tuple[float, float]:
    """One side's max-cut bound as SCS reports it, and the solver's own seconds."""
    m, L, top = cp.Variable(len(A)), cp.Variable((len(B), len(A))), cp.Variable()
    M = A - L.T @ B
    block = cp.bmat([[cp.diag(m), M], [M.T, top * np.eye(A.shape[1])]])
    constraints = [block >> 0, cp.sum(cp.abs(L), axis=1) <= 1]
    program = cp.Problem(cp.Minimize((cp.sum(m) + top) / 2), constraints)
    value = program.solve(cp.SCS, eps=eps, time_limit_secs=_CVXPY_SECONDS)
    return value, program.solver_stats.solve_time


def cvxpy_seconds(pricing: PricingProblem, bounds: NDArray) -> str:
    """At the loosest tolerance that comes near our bounds."""
    total = 0.0
    for side, ours in zip(pricing.sides, bounds, strict=True):
        for eps in 1e-2, 1e-3, 1e-4:
            value, seconds = semidefinite_bound(*side, eps)
            if seconds >= _CVXPY_SECONDS:
                return f"> {total + seconds:.3g}"
            if ours * (1 - 10 * _AGREEMENT) <= value <= ours * (1 + _AGREEMENT):
                break
        total += seconds
    return f"{total:.3g}"


def row(n: int, bias: bool) -> list[str]:
    X, y, _ = make_benign(n, n_features=5 * n, n_flipped=n // 10, random_state=1)
    model = surefit.ReLUClassifier(_ALPHA, bias=bias, fit_intercept=bias, certify="global")
    start = time.perf_counter()
    certificate = model.set_params(random_state=0).fit(X, y).certificate_
    cells = [f"{certificate.gap:.3%}", f"{time.perf_counter() - start:.2g}"]
    if not surefit.verify(model, X, y).ok:
        raise SystemExit("A certificate was not verified.")
    if bias:
        return cells
    pricing = PricingProblem.of_rows(X, certificate.dual[:, 0] / _ALPHA, 1.0)
    start = time.perf_counter()
    bounds = max_cut_bound(pricing, 0.0, FIT_STEPS, Deadline())[0]
    cells.append(f"{time.perf_counter() - start:.2g}")
    return [*cells, cvxpy_seconds(pricing, bounds) if n <= _MOST_CVXPY_ROWS else "not run"]


def main(sizes: list[int]) -> None:
    print("| Rows | Gap | Fit, s | Bound, s | cvxpy, s | With biases: gap | Fit, s |")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        row(20, bias=True)  # Compiles the kernels.
        for n in sizes:
            print(f"| {' | '.join([str(n), *row(n, False), *row(n, True)])} |", flush=True)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [60, 120, 250, 500])
