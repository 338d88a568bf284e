"""`alpha="auto"`, `standardize=True`, and the warnings that point to them."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from oracle import PARALLEL_SOLVERS, SOLVERS, make_case
from scipy import sparse
from sklearn.preprocessing import StandardScaler

import surefit
from surefit import GatedReLUClassifier, GatedReLURegressor, ReLURegressor
from surefit.estimators.convex import training_set

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 3))
TRUTH = np.abs(X[:, 0]) + X[:, 1]
NOISE = RNG.normal(size=1200)
UNITS = X * [1e-4, 1, 1e5] + [0, 300, 0]


def gated(alpha="auto", **settings):
    return GatedReLURegressor(alpha, **{"gates": 30, "random_state": 0} | settings)


@pytest.mark.parametrize("noise", [0.03, 1.0])
def test_the_choice_is_nearly_the_best_of_a_grid_on_new_rows(noise):
    def error(alpha):
        model = gated(alpha).fit(X[:300], TRUTH[:300] + noise * NOISE[:300])
        return np.mean((model.predict(X[300:]) - TRUTH[300:]) ** 2) + noise**2

    assert error("auto") < 1.1 * min(map(error, np.geomspace(1e-5, 0.3, 10)))


@pytest.mark.parametrize("solver", [*SOLVERS, *PARALLEL_SOLVERS, "global"])
def test_the_certificate_is_for_the_chosen_alpha_and_survives_a_file(solver, tmp_path):
    case = make_case("log_loss", 2, n=60, alpha="auto")
    model = case.fit(solver, standardize=True, tol=0.01)
    surefit.save(model, tmp_path / "m")
    loaded = surefit.load(tmp_path / "m")
    assert (loaded.alpha, loaded.alpha_) == ("auto", model.alpha_)
    assert loaded.alpha_path_ == model.alpha_path_ == sorted(model.alpha_path_, reverse=True)
    assert case.verify(loaded).ok
    loaded._chosen_alpha *= 2
    assert case.verify(loaded).verdict == "refuted"


def test_the_choice_follows_the_units_of_y():
    small, large = (gated().fit(X[:200], unit * (TRUTH + NOISE)[:200]) for unit in (1e-6, 1e6))
    assert large.alpha_ / small.alpha_ == pytest.approx(1e12, rel=0.3)


def test_pure_noise_gives_a_constant_and_the_reason():
    with pytest.warns(UserWarning, match="No alpha beat a constant"):
        assert gated().fit(X, NOISE).network_.n_neurons == 0


@pytest.mark.parametrize("n", [2, 12])
def test_few_rows_and_a_class_of_one_row(n):
    y = np.where(np.arange(n), np.sign(X[:n, 0]), 7)
    model = GatedReLUClassifier("auto", gates=5, random_state=0).fit(X[:n], y)
    assert 7 in model.classes_ and surefit.verify(model, X[:n], y).ok


@pytest.mark.parametrize("container", [np.asarray, torch.tensor, sparse.csr_array])
def test_standardize_is_a_scaler_before_the_network(container):
    weight, gates = np.arange(200) % 3, RNG.normal(size=(4, 6))
    rows, settings = UNITS[:200], {"gates": gates, "tol": 1e-9}
    model = gated(0.01, standardize=True, **settings).fit(container(rows), TRUTH[:200], weight)
    scaled = StandardScaler().fit(rows, sample_weight=weight).transform(rows)
    assert_allclose(model.scaling_(rows), scaled, atol=1e-9)
    plain = gated(0.01, **settings).fit(scaled, TRUTH[:200], weight)
    assert_allclose(model.predict(container(rows)), plain.predict(scaled), atol=1e-4)
    assert surefit.verify(model, rows, TRUTH[:200], weight).ok


def test_a_large_sparse_matrix_is_scaled_and_stays_sparse(monkeypatch):
    monkeypatch.setattr(training_set, "MOST_COPIED_FROM_SPARSE", 0)
    rows = sparse.csr_array(np.where(X > 0, X, 0) * [1e-4, 1, 1e5])
    model = gated(standardize=True).fit(rows, TRUTH)
    scaled = model.scaling_(rows)
    assert sparse.issparse(scaled) and np.allclose((scaled**2).mean(axis=0), 1)
    assert surefit.verify(model, rows, TRUTH).ok


@pytest.mark.filterwarnings("ignore:A linear model fits")
def test_a_scaling_that_hides_a_larger_alpha_is_refuted(tmp_path):
    rows, y = X[:50], TRUTH[:50]
    model = gated(0.01, standardize=True).fit(rows, y)
    assert str(model.certificate_).startswith("On standardised columns")
    assert not surefit.verify(copy(model).set_params(standardize=False), rows, y).ok

    forged = gated(0.01).fit(model.scaling_(rows) / 30, y).set_params(standardize=True)
    forged._scaling = replace(model.scaling_, scale=30 * model.scaling_.scale)
    forged._keep(forged.network_, forged.certificate_)
    surefit.save(forged, tmp_path / "m")
    assert "scaling" in surefit.verify(surefit.load(tmp_path / "m"), rows, y).reason


def test_a_fit_that_small_units_hold_back_says_so_and_the_remedy_works():
    rows, y = X[:200] * [1e-4, 1, 1], X[:200, 0] + 0.3 * np.abs(X[:200, 1])
    model = ReLURegressor(certify="neurons", random_state=0)
    with pytest.warns(UserWarning, match="linear model fits.*standardize=True"):
        model.fit(rows, y)
    assert model.set_params(standardize=True, alpha="auto").fit(rows, y).score(rows, y) > 0.99
    model.set_params(standardize=False, alpha=1e-3).fit(rows, np.abs(rows[:, 1]))  # In silence.


def test_a_picture_of_a_scaled_model_is_in_the_users_units():
    from surefit.plot.scene import Scene

    rows = 1e3 * X[:80, :1] + 5e3
    model = ReLURegressor(0.01, standardize=True, random_state=0).fit(rows, np.abs(X[:80, 0]))
    scene = Scene(model, rows, np.abs(X[:80, 0]))
    assert_allclose(scene.heights(rows)[:, 0], model.predict(rows))
    kinks = scene.network.kinks()
    assert_allclose(-kinks.offsets / kinks.normals[:, 0], 5e3, atol=200)
