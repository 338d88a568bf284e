"""Growing on minibatches, which large tables get."""

from dataclasses import replace

import numpy as np
import pytest
from oracle import make_case

from surefit.networks.atoms import Atoms
from surefit.solvers.descent.first_order import OrthogonalMomentum
from surefit.solvers.growth import minibatch
from surefit.solvers.growth.minibatch import SampledGradient
from surefit.solvers.objective import exact_objective


@pytest.mark.parametrize("solver", ["neurons", "parallel"])
def test_sampled_gradients_average_to_the_slope_of_the_objective(monkeypatch, solver):
    monkeypatch.setattr(minibatch, "_BLOCK_ROWS", 100)
    monkeypatch.setattr(minibatch, "_SAMPLE_ROWS", 40)
    monkeypatch.setattr(minibatch, "KINK_WIDTH", 1e-5)
    case, rng = make_case("squared_error", 2, n=200, alpha=0.5), np.random.default_rng(0)
    model = case.estimator(solver)
    given = model._training_set(case.X * [1, 30] + 2, case.y + 5, case.weight, reset=True)
    problem, family = given.merged().problem, given.objective.family
    sampled, (hidden, signs) = SampledGradient(problem, family), family.draw(np.zeros((3, 3)), rng)
    atoms = Atoms(hidden, rng.standard_normal((3, 2)), np.zeros(2), signs)
    draws = [sampled.gradient(atoms, step % 2, rng.random())[0] for step in range(1500)]

    def objective(hidden):
        raw = replace(atoms, hidden=sampled.columns.to_raw(hidden), intercept=sampled.shift)
        decay = np.sum(raw.hidden**2) / 2 - raw.strengths.sum()
        return exact_objective(problem, family, raw) + problem.alpha * decay

    steps = 1e-6 * np.eye(hidden.size).reshape(-1, *hidden.shape)
    slopes = [(objective(hidden + step) - objective(hidden - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(np.mean(draws, axis=0).ravel(), slopes, rtol=0.02, atol=0.005)


@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
def test_a_step_is_the_gradient_with_even_singular_values(shape):
    gradient = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    direction = OrthogonalMomentum(shape).direction(gradient)
    np.testing.assert_allclose(direction, left @ right / 2, atol=1e-3)


@pytest.mark.parametrize(
    ("solver", "loss", "count"),
    [("parallel", "squared_error", 2), ("neurons", "huber", 2), ("neurons", "log_loss", 3)],
)
def test_one_minibatch_round_comes_near_the_exact_search(monkeypatch, solver, loss, count):
    case = make_case(loss, count, n=200, features=4, alpha=0.01)
    exact = case.fit(solver, certify="neurons").certificate_.objective
    for name, value in {
        "_FEWEST_ROWS": 1,
        "_FEWEST_COLUMNS": 1,
        "_FEWEST_ENTRIES": 1,
        "_FULL_ROWS": 1,
        "_FIRST_SLOTS": 64,
    }.items():
        monkeypatch.setattr(minibatch, name, value)
    model = case.fit(solver, certify="neurons")
    assert exact * 0.99 < model.history_[0].objective < exact * 1.2
    assert model.certificate_.objective == pytest.approx(exact, rel=0.01)
    assert case.verify(model).ok
