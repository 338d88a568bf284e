"""The solvers run unchanged on other row containers and on another family of atoms."""

from dataclasses import dataclass

import array_api_strict
import numpy as np
import pytest
from oracle import TASKS, group_optimum, make_case

from surefit.certificates.problem import Problem
from surefit.losses import SquaredError
from surefit.networks.atoms import Atoms
from surefit.networks.features import masked_features
from surefit.networks.relu_atoms import ReLUFamily
from surefit.rows import Rows
from surefit.search.gated_fit import fit_gated
from surefit.search.grow import grow
from surefit.solvers import proximal, ridge
from surefit.solvers.cones import solve_cones
from surefit.solvers.design import Design
from surefit.solvers.directed import Directed
from surefit.solvers.groups import solve_groups
from surefit.solvers.monitor import Monitor


def problem_of(case, convert=np.asarray, block_rows=7):
    Y, loss = case.estimator("gated")._targets(case.y, case.weight, reset=True)
    rows = Rows(convert(case.rows), convert(Y), convert(case.shares), block_rows)
    return Problem(rows, loss, case.alpha, case.fit_intercept)


@pytest.mark.parametrize(("loss", "count"), TASKS)
def test_gated_fits_on_blocks_that_offer_only_the_array_api(loss, count):
    case, monitor = make_case(loss, count), Monitor(1e-7, 100)
    fit_gated(problem_of(case, array_api_strict.asarray, 12), case.gates, True, monitor, None)
    expected = case.fit("gated", tol=1e-7).certificate_.objective
    assert monitor.history[-1].objective == pytest.approx(expected, rel=2e-7)
    assert monitor.history[-1].lower_bound == pytest.approx(expected, rel=2e-7)


@pytest.mark.parametrize(("loss", "count"), [("squared_error", 1), ("log_loss", 3)])
def test_growing_on_blocks_that_offer_only_the_array_api(loss, count):
    case, monitor = make_case(loss, count), Monitor(1e-2, 6)
    problem = problem_of(case, array_api_strict.asarray, 12)
    nothing = Atoms.none(3, problem.best_constant)
    grow(problem, ReLUFamily(bias=True), nothing, np.random.default_rng(0), monitor)
    expected = case.fit("neurons").certificate_.objective
    assert monitor.history[-1].objective == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("kernel_form", [True, False])
def test_groups_that_span_two_masks(monkeypatch, kernel_form):
    monkeypatch.setattr(ridge.Ridge, "_kernel_is_cheaper", lambda *arguments: kernel_form)
    case, monitor = make_case("huber", 2, n_gates=6), Monitor(1e-8, 100)
    design = Design(problem_of(case), lambda b: masked_features(b.X @ case.gates > 0, b.X), slots=2)
    solve_groups(design, monitor)
    blocks = [case.rows * mask[:, None] for mask in (case.rows @ case.gates > 0).T]
    optimum = group_optimum(case, [np.hstack(blocks[j : j + 2]) for j in (0, 2, 4)])
    assert monitor.history[-1].objective == pytest.approx(optimum, rel=1e-7)


@dataclass
class Subnetworks:
    """Atoms `relu(relu(X U) . signs)` with two first-layer units, whose weights are `signs * U`."""

    signs: np.ndarray
    slots = 2

    def patterns(self, X, hidden):
        products = np.einsum("nd,pad->npa", X, hidden.reshape(len(hidden), 2, -1))
        first = products * self.signs > 0
        return np.dstack([first, (products * first).sum(axis=2) > 0])

    def cones(self, X, patterns):
        first, second = patterns[:, :, :2], patterns[:, :, 2:]
        own = (2 * first - 1)[:, :, :, None] * self.signs[:, :, None] * np.eye(2)
        coefficients = np.concatenate([own, ((2 * second - 1) * first)[:, :, None]], axis=2)
        normals = np.einsum("npta,nd->ptnad", coefficients, X).reshape(
            len(self.signs), 3 * len(X), -1
        )
        return ListedCones((first & second).reshape(len(X), -1), normals)


@dataclass
class ListedCones:
    masks: np.ndarray
    all_normals: np.ndarray

    @property
    def scale(self):
        return np.ones(self.all_normals.shape[1])

    def slacks(self, patterns, hidden):
        return np.einsum("prk,pk->pr", self.all_normals[patterns], hidden)

    def normals(self, patterns, constraints):
        return self.all_normals[patterns, constraints]


@pytest.mark.parametrize("proximal_steps", [25, 1])
def test_the_cone_solver_trains_a_path_regularised_parallel_network(monkeypatch, proximal_steps):
    monkeypatch.setattr(proximal, "_MOST_STEPS", proximal_steps)
    X, y = np.c_[np.arange(-2.0, 3), np.ones(5)], np.c_[[1.0, -1, 1, 1, -1]]
    rng = np.random.default_rng(0)
    anchors = rng.standard_normal((20_000, 4))
    signs = np.c_[np.ones(20_000), rng.choice([-1, 1], 20_000)]
    patterns = Subnetworks(signs).patterns(X, anchors).transpose(1, 0, 2).reshape(20_000, -1)
    distinct = np.unique(np.c_[patterns, signs], axis=0, return_index=True)[1]

    problem = Problem(Rows(X, y, np.full(5, 0.2)), SquaredError(), 0.1 / 5, fit_intercept=False)
    atoms, monitor = Directed.both_signs(len(distinct), 1), Monitor(1e-6, 100)
    solve_cones(problem, Subnetworks(signs[distinct]), anchors[distinct], atoms, monitor)
    # The optimum over all patterns, from a general cone solver.
    assert 5 * monitor.history[-1].objective == pytest.approx(0.631927, abs=2e-6)
    assert 5 * monitor.history[-1].lower_bound == pytest.approx(0.631927, abs=2e-6)
