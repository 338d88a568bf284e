import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from surefit import SingleIndexRegressor
from surefit.datasets import make_spiked
from surefit.estimators.gradient.single_index_search import METHODS, ProfileLoss, neuron_gradient


def fit(X, y, doubts="error", **arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter(doubts, ConvergenceWarning)
        return SingleIndexRegressor(random_state=0, **arguments).fit(X, y)


def sample(rows=300, features=4, link=np.tanh, **arguments):
    return make_spiked(rows, n_features=features, link=link, random_state=0, **arguments)


def differences(function, x, h=1e-6):
    return np.array([function(x + h * e) - function(x - h * e) for e in np.eye(len(x))]) / (2 * h)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_steps_along_its_gradient(method):
    rng = np.random.default_rng(0)
    X, y, variances = rng.normal(size=(50, 3)), rng.normal(size=50), np.array([1, 0.5, 0.1])

    def loss(w):
        size = np.linalg.norm(w if method == "spherical" else w * np.sqrt(variances))
        return np.mean((np.maximum(X @ w / size, 0) - y) ** 2) / 2

    w = np.array([2, -1, 2]) / 3
    expected = differences(loss, w) / (variances if method == "preconditioned" else 1)
    np.testing.assert_allclose(neuron_gradient(w, X, y, variances, method), expected, atol=1e-7)


@pytest.mark.parametrize("k", [1, 2])
def test_the_gradient_allows_for_refitting_the_link(k):
    rng = np.random.default_rng(0)
    profile, w = (
        ProfileLoss(rng.normal(size=(80, 3)), rng.normal(size=80), k),
        rng.normal(size=3 * k),
    )
    expected = differences(lambda w: profile.evaluate(w)[0], w)
    np.testing.assert_allclose(profile.evaluate(w)[1], expected, atol=1e-6)


@pytest.mark.parametrize(
    "link",
    ["-hermite1", "-hermite2", "hermite3", "hermite4", "-hermite4", lambda z: np.sin(3 * z)],
)
def test_the_defaults_find_any_link_on_raw_columns(link):
    X, y, truth = sample(1500, 8, link, spike=0, noise=0.05)
    mixing = np.random.default_rng(0).normal(size=(8, 8)) * np.logspace(-3, 9, 8)
    X, y = X @ mixing + 500, 40 * y - 7
    model = fit(X, y)
    assert truth.overlap(mixing @ model.direction_) > 0.995
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize("method", METHODS)
def test_only_spherical_descent_misses_the_spike(method):
    X, y, truth = sample(4000, 8, "-hermite4")
    model = fit(X, y, "ignore", method=method)
    assert (truth.overlap(model.direction_) > 0.9) == (method != "spherical")


@pytest.mark.parametrize("method", ["auto", "preconditioned"])
def test_the_top_component_is_a_start(method):
    X, y, truth = sample(1000, 30, "-hermite4", spike=100)
    assert truth.overlap(fit(X, y, method=method, init="pca").direction_) > 0.9


def test_one_far_row_does_not_throw_the_link_off_beyond_it():
    X, y, _ = sample(5600, 32, "-hermite4", spike=0)
    model = fit(X[:1600], y[:1600], "ignore", method="preconditioned")
    assert model.score(X[1600:], y[1600:]) > 0.5


def test_several_directions_share_one_link():
    X = np.random.default_rng(0).normal(size=(900, 5))
    y = X[:, 0] * X[:, 1]
    model = fit(X[:600], y[:600], n_directions=2)
    assert model.direction_.shape == (2, 5)
    assert np.abs(model.direction_[:, 2:]).max() < 0.05
    assert model.score(X[600:], y[600:]) > 0.97
    np.testing.assert_allclose(np.cov(model.transform(X[:600]).T, ddof=0), np.eye(2), atol=1e-9)


def test_the_attributes_are_the_model():
    X, y, _ = sample()
    model = fit(X, y)
    T = ((X - model.mean_) @ model.direction_)[:, None] / model.scale_
    np.testing.assert_allclose(model.transform(X), T)
    np.testing.assert_allclose(model.predict(X), model.link_(T[:, 0]))
    assert np.linalg.norm(model.direction_) == pytest.approx(1)
    assert y @ T > 0
    model.set_output(transform="pandas")
    assert isinstance(model.transform(X), pd.DataFrame)
    assert model.predict(X).shape == y.shape


@pytest.mark.parametrize("method", ["auto", "preconditioned"])
def test_constant_and_repeated_columns_do_no_harm(method):
    X, y, _ = sample()
    X = np.column_stack([X, X[:, 0], X[:, 1] - X[:, 2], np.full(len(X), 0.1)])
    model = fit(X, y, method=method)
    assert model.score(X, y) > 0.95
    assert model.direction_[-1] == 0


def test_a_constant_target_is_predicted_without_a_warning():
    X = sample()[0]
    np.testing.assert_array_equal(fit(X, np.full(len(X), 7.0)).predict(X), 7.0)


@pytest.mark.parametrize(
    ("change", "arguments", "words"),
    [
        (lambda X, y: (0 * X, y), {}, "No column"),
        (lambda X, y: sample(20, 40)[:2], {}, "too few"),
        (lambda X, y: (X, y[::-1]), {}, "no better"),
        (lambda X, y: (X, y[::-1]), {"method": "normalized"}, "no better"),
        (lambda X, y: (X[:, [0, 0]], y), {"n_directions": 2}, "span only 1"),
        (lambda X, y: (X, y), {"max_time": 1e-9}, "max_time"),
        (lambda X, y: (X, y), {"max_iter": 1}, "max_iter"),
    ],
)
def test_a_doubtful_fit_warns(change, arguments, words):
    X, y = change(*sample()[:2])
    with pytest.warns(ConvergenceWarning, match=words):
        assert np.isfinite(fit(X, y, "always", **arguments).predict(X)).all()


@pytest.mark.parametrize(
    "wrong",
    [{"method": "adam"}, {"init": 1}, {"n_directions": 5}, {"max_iter": 0}, {"learning_rate": 0}],
)
def test_a_bad_argument_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        fit(*sample()[:2], **wrong)


@settings(max_examples=15)
@given(
    st.integers(1, 30),
    st.integers(2, 12),
    st.sampled_from([1e-200, 1.0, 1e40]),
    st.sampled_from(["auto", *METHODS]),
    st.integers(1, 2),
)
def test_any_small_table_gives_a_finite_fit_no_worse_than_the_mean(n, d, scale, method, k):
    rng = np.random.default_rng([n, d])
    X, y = scale * (rng.random((n, d)) < 0.2), rng.integers(3, size=n)
    predictions = fit(X, y, "ignore", method=method, n_directions=k, max_iter=5).predict(X)
    assert np.mean((predictions - y) ** 2) <= y.var() + 1e-9


@pytest.mark.filterwarnings("ignore")
def test_every_scikit_learn_check_passes():
    results = check_estimator(SingleIndexRegressor(max_iter=3), on_fail=None)
    assert len(results) > 50
    assert [r["check_name"] for r in results if r["status"] not in ("passed", "skipped")] == []


@pytest.mark.parametrize("seed", range(2))
def test_on_few_rows_a_spike_is_worth_as_much_as_its_principal_component(seed):
    model = {"n_features": 256, "spike": 256, "link": "hermite2", "noise": 0.5}
    X, y, _ = make_spiked(2600, random_state=seed, **model)
    top = X @ np.linalg.eigh(np.cov(X[:600].T))[1][:, -1:]
    fits = [(SingleIndexRegressor(random_state=0).fit(a[:600], y[:600]), a) for a in (X, top)]
    untold, told = (fit.score(rows[600:], y[600:]) for fit, rows in fits)
    assert untold > told - 0.02 > 0.7
