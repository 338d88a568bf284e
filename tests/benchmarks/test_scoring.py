from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss

from benchmarks.cases import largest_alpha
from benchmarks.problem import Problem, Weights
from benchmarks.scoring import is_feasible, objective


def random_problem(suite: str) -> Problem:
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(700, 2)), np.ones(700)])
    return Problem(suite, X, X[:, 0] ** 2 - 1, 0.1, rng.normal(size=(3, 4)))


def test_gated_objective_is_the_group_lasso_on_the_expanded_matrix() -> None:
    problem, groups = random_problem("gated"), np.random.default_rng(1).normal(size=(4, 3))
    residual = problem.expanded() @ groups.ravel() - problem.y
    expected = np.mean(residual**2) / 2 + 0.1 * np.linalg.norm(groups, axis=1).sum()
    assert objective(problem, Weights.gated(groups)) == pytest.approx(expected)


def test_cone_solutions_are_scored_as_relu_networks() -> None:
    problem = Problem("cones", np.array([[2.0, 1], [-2, 1]]), np.zeros(2), 0.1, np.ones((2, 1)))
    weights = Weights.signed(np.array([[3.0, 4]]), np.array([[0.0, 1]]))
    assert objective(problem, weights) == pytest.approx((9**2 + 1) / 4 + 0.1 * 6)


@pytest.mark.parametrize("classes", [2, 4])
def test_log_loss_with_a_balanced_penalty_and_a_free_intercept(classes: int) -> None:
    problem = replace(random_problem("grown"), y=np.arange(700) % classes, loss="log_loss")
    rng, c = np.random.default_rng(1), problem.n_outputs
    U, A, b = rng.normal(size=(3, 5)), rng.normal(size=(5, c)), rng.normal(size=c)
    odds = np.exp(np.maximum(problem.X @ U, 0) @ A + b)
    odds = np.column_stack([np.ones(700), odds]) if classes == 2 else odds
    expected = log_loss(problem.y, odds / odds.sum(axis=1, keepdims=True))
    expected += 0.1 * np.linalg.norm(U, axis=0) @ np.linalg.norm(A, axis=1)
    assert objective(problem, Weights(7 * U, A / 7, b)) == pytest.approx(expected)


def test_diverged_weights_score_infinity() -> None:
    assert objective(random_problem("gated"), Weights.gated(np.full((4, 3), np.nan))) == np.inf


def test_only_neurons_on_the_given_patterns_are_feasible() -> None:
    problem = random_problem("cones")
    gates = problem.gates.T
    assert is_feasible(problem, Weights.signed(gates, 2 * gates[::-1]))
    assert not is_feasible(problem, Weights.signed(gates, gates + 0.1))


def test_largest_alpha_counts_only_what_a_cone_allows() -> None:
    # The one cone is u >= 0, so only one coordinate of the correlation (3, -4) can be used.
    problem = Problem("cones", np.eye(2), np.array([6.0, -8]), 0.1, np.ones((2, 1)))
    assert largest_alpha(problem) == pytest.approx(4)
    assert largest_alpha(replace(problem, suite="gated")) == pytest.approx(5)
