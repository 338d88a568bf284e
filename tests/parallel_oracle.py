"""The convex programs of three-layer parallel networks, for cvxpy."""

import cvxpy as cp
import numpy as np
from oracle import minimise


def estimator(case, **parameters):
    return case.estimator("parallel", **parameters)


def fit(case, **parameters):
    return case.fit("parallel", **parameters)


def optimum_on_patterns(case, masks, signs, directions, m2):
    """Three layers. masks (n, P, m1 + 1) ends in the second layer's; signs is (P, m1)."""
    X, F, penalty, constraints = case.rows, np.zeros(case.targets.shape), 0, []
    for own, s, direction in zip(masks.transpose(1, 0, 2), signs, directions, strict=True):
        U, D, E = cp.Variable((X.shape[1], len(s))), 1.0 * own[:, :-1], 1.0 * own[:, -1:]
        h = cp.multiply(D, X @ U) @ s[:, None]
        F, penalty = F + cp.multiply(E, h) @ direction[None], penalty + cp.norm(U, "fro")
        constraints += [cp.multiply(2 * D - 1, X @ U) >= 0, cp.multiply(2 * E - 1, h) >= 0]
    return minimise(case, F, penalty / np.sqrt(m2), constraints)


def gated_designs(case, gates, signs):
    for G, s in zip(gates, signs, strict=True):
        D, E = case.rows @ G > 0, np.maximum(case.rows @ G, 0) @ s > 0
        yield np.hstack([case.rows * (mask & E)[:, None] for mask in D.T])
