"""The one scorer. It shares no code with any contender."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from benchmarks.problem import Problem, Weights

_ROWS_AT_ONCE = 512
_ROUNDING = 1e-7


def objective(problem: Problem, weights: Weights) -> float:
    """Mean loss plus alpha * sum_j |u_j| |a_j|, in float64; infinite for a diverged run."""
    hidden, output = weights.hidden.astype(float), weights.output.astype(float)
    blocks = (problem.X[at : at + _ROWS_AT_ONCE] for at in range(0, len(problem.y), _ROWS_AT_ONCE))
    outputs = np.vstack([_activations(problem, X, hidden) @ output for X in blocks])
    strengths = np.linalg.norm(hidden, axis=0) * np.linalg.norm(output, axis=1)
    together = problem.n_outputs if problem.suite == "gated" else 1
    penalty = np.linalg.norm(strengths.reshape(-1, together), axis=1).sum()
    value = _losses(problem, outputs + weights.intercept).mean() + problem.alpha * penalty
    return float(value) if np.isfinite(value) else np.inf


def is_feasible(problem: Problem, weights: Weights) -> bool:
    """Whether the weights belong to the problem, and so bound its optimum from above.

    A network that breaks the cone constraints can score below the optimum over the given patterns.
    """
    if problem.suite != "grown" and weights.intercept.any():
        return False
    if problem.suite != "cones":
        return True
    inputs = problem.X @ weights.hidden * np.linalg.norm(weights.output, axis=1)
    masks = problem.masks
    wrong_side = np.maximum(inputs, 0).T @ ~masks + np.maximum(-inputs, 0).T @ masks
    return bool(wrong_side.min(axis=1).sum() <= _ROUNDING * np.abs(inputs).sum())


def _activations(problem: Problem, X: NDArray, hidden: NDArray) -> NDArray:
    inputs = X @ hidden
    if problem.suite == "gated":
        return inputs * np.repeat(X @ problem.gates > 0, problem.n_outputs, axis=1)
    return np.maximum(inputs, 0, out=inputs)


def _losses(problem: Problem, outputs: NDArray) -> NDArray:
    y = problem.y
    if problem.loss == "squared_error":
        return np.sum((outputs - problem.targets) ** 2, axis=1) / 2
    if problem.n_outputs == 1:
        return np.logaddexp(0, (1 - 2 * y) * outputs[:, 0])
    return logsumexp(outputs, axis=1) - outputs[np.arange(len(y)), y]
