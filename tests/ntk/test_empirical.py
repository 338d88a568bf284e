"""A module's kernel against its whole Jacobian, and the tools that take a kernel matrix."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from surefit import ntk
from surefit.ntk import empirical

ROWS = np.random.default_rng(0).normal(size=(7, 4))
LABELS = np.array([1, -1, 1, 1, -1, -1, 1])


class Tied(nn.Module):
    """One layer is called twice, and another's weight is also used outside it."""

    def __init__(self):
        super().__init__()
        self.twice, self.shared, self.idle = (nn.Linear(4, 4) for _ in range(3))

    def forward(self, X):
        return self.shared(self.twice(self.twice(X).tanh())).sin() @ self.shared.weight[:, :2]


def partly_frozen():
    module = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3), nn.Tanh(), nn.Linear(3, 1))
    for weights in (*module[0].parameters(), module[2].weight):
        weights.requires_grad_(False)
    return module


MODULES = {
    "dense": lambda: nn.Sequential(nn.Linear(4, 6), nn.ReLU(True), nn.Dropout(), nn.Linear(6, 2)),
    "convolutional": lambda: nn.Sequential(
        *(nn.Unflatten(1, (1, 4)), nn.Conv1d(1, 3, 2), nn.BatchNorm1d(3), nn.GELU()),
        *(nn.Linear(3, 2), nn.Flatten(), nn.Linear(6, 1), nn.Flatten(0)),
    ),
    "tied": Tied,
    "frozen": partly_frozen,
}


def jacobian(module, rows):
    """(rows, outputs, weights), one gradient at a time."""
    module, gradients = module.double().eval(), []
    trained = [each for each in module.parameters() if each.requires_grad]
    for value in module(torch.tensor(rows)).ravel():
        found = torch.autograd.grad(value, trained, retain_graph=True, materialize_grads=True)
        gradients.append(torch.cat([each.ravel() for each in found]).numpy())
    return np.reshape(gradients, (len(rows), -1, len(gradients[0])))


@pytest.mark.parametrize("name", MODULES)
def test_blocks_add_up_to_the_jacobians_products(name, monkeypatch):
    monkeypatch.setattr(empirical, "_MOST_BLOCK_ROWS", 3)
    torch.manual_seed(0)
    module = MODULES[name]()
    with torch.no_grad():
        K = ntk.empirical_kernel(module, ROWS)
    cross = ntk.empirical_kernel(module, ROWS[:2], torch.tensor(ROWS), output=0)
    assert module.training and next(module.parameters()).dtype == torch.float32
    J = jacobian(module, ROWS)
    assert_allclose(K, np.einsum("icw,jcw->ij", J, J), atol=1e-12)
    assert_allclose(cross, J[:2, 0] @ J[:, 0].T, atol=1e-12)
    assert_array_equal(K, K.T)


def test_a_wide_hidden_layer_has_the_kernel_of_its_gates():
    module = nn.Sequential(nn.Linear(4, 50, bias=False), nn.ReLU(), nn.Linear(50, 1, bias=False))
    module.double()[2].weight.requires_grad_(False).fill_(50**-0.5)
    gates = module[0].weight.detach().numpy().T
    assert_allclose(ntk.empirical_kernel(module, ROWS), ntk.kernel(ROWS, gates=gates), atol=1e-12)


@pytest.mark.parametrize(
    ("module", "rows", "options", "message"),
    [
        (nn.ReLU(), ROWS, {}, "no weights"),
        (nn.Linear(3, 1), ROWS, {}, r"rows of shape \(4,\)"),
        (nn.Linear(4, 1), ROWS * np.nan, {}, "NaN"),
        (nn.Linear(4, 2), ROWS, {"output": 2}, "has 2"),
    ],
)
def test_bad_input(module, rows, options, message):
    with pytest.raises(ValueError, match=message):
        ntk.empirical_kernel(module, rows, **options)


def test_a_matrix_gets_both_bounds_on_its_eigenvalue():
    K = 1e6 * ntk.kernel(ROWS)
    found, true = ntk.min_eigenvalue(K, precomputed=True), np.linalg.eigvalsh(K)[0]
    assert true * (1 - 1e-9) < found.lower < true < found.upper < true * (1 + 1e-9)
    singular = ntk.min_eigenvalue(ROWS @ ROWS.T, precomputed=True)
    assert singular.lower == 0 and singular.upper < 1e-12


def test_a_kernels_margin_against_cvxpy():
    K, q = 9 * ntk.kernel(ROWS), cp.Variable(7, nonneg=True)
    squared = cp.quad_form(cp.multiply(q, LABELS), K)
    true = cp.Problem(cp.Minimize(squared), [cp.sum(q) == 1]).solve(cp.CLARABEL) ** 0.5
    found = ntk.kernel_margin(K, LABELS)
    assert found.status == "converged" and found.lower <= found.upper
    assert (found.lower, found.upper) == pytest.approx((true, true), rel=1e-5)
    assert (LABELS * (K @ found.coefficients)).min() >= found.lower
    assert found.coefficients @ K @ found.coefficients <= 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_kernel_that_float32_left_indefinite_has_bounds_in_order():
    features = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)
    for labels in features[:, 0] > 0, np.arange(200) % 2:
        found = ntk.kernel_margin(features @ features.T, labels)
        assert found.lower <= found.upper < found.lower + 1e-3


def test_equal_rows_with_other_labels_have_no_margin():
    found = ntk.kernel_margin(ntk.kernel(ROWS[[0, 1, 2, 0]]), [1, -1, 1, -1])
    assert found.lower == 0 and found.upper < 1e-6 and set(found.hard_rows) == {0, 3}


@pytest.mark.parametrize(
    ("K", "message"),
    [
        ([[1, 2], [2, 1]], "no kernel"),
        ([[0, 1], [1, 0]], "no kernel"),
        ([[1, 0], [1, 1]], "symmetric"),
        ([[1, 0]], "shape"),
    ],
)
def test_what_is_no_kernel_is_refused(K, message):
    with pytest.raises(ValueError, match=message):
        ntk.kernel_margin(K, [1, -1])
    with pytest.raises(ValueError, match=message):
        ntk.min_eigenvalue(K, precomputed=True)
