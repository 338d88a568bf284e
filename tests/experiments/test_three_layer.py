"""The real experiments on tiny runs, and then on numbers that should fail."""

import numpy as np
import pytest
from experiments.small_lab import SmallLab, is_drawn, named, replaced
from numpy.testing import assert_allclose
from pandas import DataFrame
from sklearn.kernel_ridge import KernelRidge

from surefit.datasets import make_hierarchical
from surefit.experiments.three_layer import EXPERIMENTS
from surefit.experiments.three_layer.methods import (
    RBF,
    kernel_ridge,
    layerwise,
    rbf,
    three_layer_ntk,
    tuned,
)

BY_NAME = named(EXPERIMENTS)
TINY = {"n": 64, "d": 4, "n_random_features": 32, "width": 8, "updates": 1, "n_steps": 2, "seed": 0}
TINY |= {"ridge": 0.1, "shape": 1.0, "decay": 0.1, "rate": 0.01, "image_shape": (2, 2)}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


TINY_LAB = SmallLab(lambda each: replaced(each, TINY))


@pytest.mark.parametrize("name", BY_NAME)
def test_the_figure_is_drawn_and_the_claims_can_fail(name):
    table = BY_NAME[name].measure(TINY_LAB)
    assert is_drawn(BY_NAME[name], table)
    assert all(np.isfinite(claim.measured) for claim in BY_NAME[name].judge(table))
    broken = table.assign(error=np.nan, correlation=0.0, chosen="cubic")
    assert not any(claim.holds for claim in BY_NAME[name].judge(broken))


@pytest.mark.parametrize(
    ("degree", "d", "n", "correlation", "error"),
    [(1, 64, 4096, 0.98, 0.084), (2, 16, 8192, 0.97, 0.094)],
)
def test_one_step_matches_an_independent_prototype(degree, d, n, correlation, error):
    runs = DataFrame([layerwise(degree, d, n, seed) for seed in range(3)]).median(numeric_only=True)
    assert runs.correlation >= correlation - 0.01
    assert runs.error == pytest.approx(error, rel=0.2)


def test_tuning_follows_the_validation_rows_to_the_end_of_a_range():
    class Slope:
        quick = False

        def run(self, trial, settings):
            table = DataFrame(settings)
            return table.assign(validation_error=table.ridge / table["shape"], error=-table.ridge)

    table = tuned(Slope(), [{"method": RBF, "n": 10}])
    assert table[table.stage == "final"][["ridge", "shape"]].values.tolist() == [[1e-4, 3.2]] * 3


def test_kernel_ridge_against_scikit_learn():
    X, y, _ = make_hierarchical(100, n_features=4, random_state=0)
    level = y[:70].mean()
    peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.8 / 4).fit(X[:70], y[:70] - level)
    ours = kernel_ridge(rbf, X[:70], y[:70], X[70:], shape=0.8, ridge=0.1)
    assert_allclose(ours, peer.predict(X[70:]) + level, atol=1e-4)


def test_the_three_layer_ntk_against_a_wide_network():
    rng, m, angles = np.random.default_rng(0), 2000, np.array([0, 0.7, 1.6, 3.0])
    X = np.column_stack([np.cos(angles), np.sin(angles), np.ones(4)]) / np.sqrt(2)
    W, a = rng.standard_normal((m, m), np.float32), rng.standard_normal(m)
    first = np.maximum(X @ rng.standard_normal((3, m)), 0) * np.sqrt(2 / m)
    second = np.maximum(first @ W, 0) * np.sqrt(2 / m)
    late = (second > 0) * a * np.sqrt(2 / m)
    early = (late @ W.T) * (first > 0) * np.sqrt(2 / m)
    K = second @ second.T + (late @ late.T) * (first @ first.T) + (early @ early.T) * (X @ X.T)
    assert_allclose(K[0] / K[0, 0], three_layer_ntk(np.cos(angles), 1.0), atol=0.04)
