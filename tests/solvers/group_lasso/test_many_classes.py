"""The output weights of fixed neurons under softmax, as a tabular member's finish needs them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import make_case

from surefit.networks.atoms import Gates, unit_rows
from surefit.networks.relu import ReLUFamily
from surefit.solvers.design import neuron_design
from surefit.solvers.group_lasso.solver import GroupLasso
from surefit.solvers.newton import Curvature
from surefit.solvers.stopping import Monitor


def design_of(loss, n):
    case = make_case(loss, 3, n=n)
    training = case.estimator("neurons")._training_set(case.X, case.y, case.weight, reset=True)
    problem = training.merged().problem
    hidden = np.random.default_rng(0).normal(size=(12, problem.rows.n_columns))
    return neuron_design(problem, ReLUFamily(True), Gates.unsigned(unit_rows(hidden)))


def test_a_start_that_shifts_all_classes_still_reaches_the_optimum():
    design, cold, warm = design_of("log_loss", 60), Monitor(1e-6, 200), Monitor(1e-6, 200)
    best = GroupLasso(design, cold).run().best
    GroupLasso(design, warm, (0.9 * best.W + 0.05, best.intercept)).run()
    assert warm.history[-1].lower_bound == pytest.approx(cold.history[-1].objective, rel=1e-5)
    assert warm.history[-1].objective == pytest.approx(cold.history[-1].objective, rel=1e-5)


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge"])
def test_a_wider_gram_matrix_extends_a_narrower_one(loss):
    design = design_of(loss, 2000)
    design.move_to(np.random.default_rng(1).normal(size=design.shape), np.zeros(3))
    curvature = Curvature(design, 0.01)
    narrow, wide = (curvature.gram(np.arange(count), 1).matrix for count in (4, 12))
    assert_allclose(wide[:4, :4], narrow, atol=1e-14)
