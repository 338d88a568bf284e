import signal

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from surefit import LeakyHingeClassifier
from surefit.core.runtime.errors import InputError
from surefit.datasets import make_benign
from surefit.estimators.gradient import leaky_network
from surefit.estimators.gradient.leaky_network import LeakyNetwork, evaluate, max_margin

X, Y, _ = make_benign(20, n_features=40, n_flipped=2, gamma=0.2, random_state=0)
NOISE = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
unfinished = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def small(**options):
    return LeakyHingeClassifier(**{"width": 8, "stop": "loss", "random_state": 0} | options)


def oracle(rows, signs):
    w = cp.Variable(rows.shape[1])
    cp.Problem(cp.Minimize(cp.sum_squares(w)), [cp.multiply(signs, rows @ w) >= 1]).solve(
        "CLARABEL"
    )
    return w.value


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_the_subgradient_against_finite_differences(loss):
    rng = np.random.default_rng(0)
    rows, signs = rng.normal(size=(300, 3)), rng.choice([-1.0, 1.0], 300)
    W = 0.2 * rng.normal(size=(3, 256))  # So wide that the rows take several blocks.

    def plain_loss(W):
        margins = signs * LeakyNetwork(W[None], np.zeros((1, 256)), 0.3).predict(rows)[:, 0]
        return (np.maximum(1 - margins, 0) if loss == "hinge" else np.logaddexp(0, -margins)).sum()

    state = evaluate(W, rows, signs, slope=0.3, loss=loss)
    assert state.loss == pytest.approx(plain_loss(W))
    for move in 1e-8 * rng.normal(size=(4, *W.shape)):
        difference = (plain_loss(W + move) - plain_loss(W - move)) / 2
        assert np.vdot(state.gradient, move) == pytest.approx(difference, rel=1e-4)


def test_max_margin_against_cvxpy():
    tall = NOISE[0], np.sign(NOISE[0] @ [1, 2])
    repeated = np.vstack([X, X]), np.tile(Y, 2)
    for rows, signs in (X, Y), tall, repeated:
        assert_allclose(max_margin(rows, signs), oracle(rows, signs), rtol=1e-5, atol=1e-5)
    assert max_margin(NOISE[0], 2.0 * NOISE[1] - 1) is None
    assert max_margin(np.zeros((2, 1)), np.array([1, -1])) is None


@pytest.mark.parametrize("learning_rate", ["auto", 1.0])
def test_zero_hinge_loss_and_the_margin_ratio(learning_rate):
    model = small(learning_rate=learning_rate, fit_intercept=False).fit(X, Y)
    assert model.converged_ and model.loss_ == 0
    assert (Y * model.decision_function(X)).min() >= 1
    assert not model.network_.hidden_bias.any()
    ratio = np.linalg.norm(model.network_.hidden_weights) / np.linalg.norm(oracle(X, Y))
    assert model.margin_ratio_ == pytest.approx(ratio, rel=1e-5)


@pytest.mark.parametrize("stop", ["loss", "errors"])
def test_a_rule_stops_at_the_first_step_that_meets_it(stop):
    model = small(stop=stop).fit(X, Y)
    assert model.score(X, Y) == 1
    assert (model.loss_ == 0) == (stop == "loss")
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not small(stop=stop, max_iter=model.n_iter_ - 1).fit(X, Y).converged_


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_logistic_loss_gives_probabilities(n_classes):
    rows, y = make_blobs(30, centers=n_classes, cluster_std=0.3, random_state=0)
    labels = np.array(["b", "c", "a"])[y]
    model = small(loss="log_loss").fit(rows + 1000, labels)
    assert model.converged_ and model.margin_ratio_ > 0
    probabilities = model.predict_proba(rows + 1000)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], labels)
    assert not hasattr(small(), "predict_proba")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_the_defaults_finish_and_predict_on_unscaled_columns(load):
    rows, y = load(return_X_y=True)
    model = small(stop="auto").fit(rows[::2], y[::2])
    assert model.converged_ and model.score(rows[1::2], y[1::2]) > 0.93
    units = 10.0 ** np.resize([-9, 0, 12], rows.shape[1])
    rescaled = small(stop="auto").fit(units * rows[::2], y[::2])
    assert_array_equal(rescaled.predict(units * rows), model.predict(rows))


def test_the_defaults_follow_the_paper_on_its_own_data_or_at_a_given_rate():
    for rows, y, options in (X, Y, {}), (X[:, :2], np.sign(X[:, 0]), {"learning_rate": 1.0}):
        auto, paper = (small(stop=stop, **options).fit(rows, y) for stop in ("auto", "loss"))
        assert_array_equal(auto.decision_function(rows), paper.decision_function(rows))


def test_rows_that_only_a_bent_boundary_separates():
    rows, y = np.array([[-1.0], [0], [1]]), [1, 0, 1]
    model = small().fit(rows, y)
    assert model.converged_ and model.margin_ratio_ is None


@unfinished
def test_more_steps_never_keep_worse_weights():
    fits = [small(learning_rate=30.0, max_iter=steps).fit(*NOISE) for steps in range(1, 12)]
    losses = [fit.loss_ for fit in fits]
    assert losses == sorted(losses, reverse=True)
    margins = (2 * NOISE[1] - 1) * fits[-1].decision_function(NOISE[0])
    assert losses[-1] == pytest.approx(np.maximum(1 - margins, 0).mean())


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("value", [0, 0.1, 1e40])
def test_constant_columns_stop_with_a_warning(value, fit_intercept):
    rows, y = np.full((7, 2), value), [0, 1, 1, 1, 1, 1, 0]
    with pytest.warns(ConvergenceWarning, match="max_iter=50"):
        model = small(max_iter=50, fit_intercept=fit_intercept).fit(rows, y)
    assert np.isfinite(model.decision_function(rows)).all() and model.margin_ratio_ is None
    assert not fit_intercept or model.predict(rows).all()


def test_the_warning_names_uneven_columns():
    with pytest.warns(ConvergenceWarning, match="StandardScaler"):
        small(max_iter=5).fit(NOISE[0] * [1, 1e9], NOISE[1])


def test_max_time_and_ctrl_c_keep_the_best_so_far(monkeypatch):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert small(max_iter=10**9, max_time=0.02).fit(*NOISE).loss_ < 1.001
    calls = []

    def interrupting(*arguments, **options):
        calls.append(None)
        if len(calls) == 6:
            signal.raise_signal(signal.SIGINT)
        return evaluate(*arguments, **options)

    monkeypatch.setattr(leaky_network, "evaluate", interrupting)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(ConvergenceWarning, match="interrupted"):
            model = small().fit(X, Y)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert model.n_iter_ == 5 and model.loss_ < 1


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(-90, 40), st.booleans())
def test_separable_rows_in_any_unit_are_fitted_with_a_bounded_ratio(seed, power, fit_intercept):
    rows, y, _ = make_benign(12, n_features=30, n_flipped=2, random_state=seed)
    rows *= 10.0**power
    y[:2] = 1, -1
    model = small(fit_intercept=fit_intercept, random_state=seed).fit(rows, y)
    assert (y * model.decision_function(rows)).min() > 1 - 1e-9
    assert 0 < model.margin_ratio_ < 1 / (0.1 * np.sqrt(4))


@pytest.mark.parametrize(
    "options",
    [
        {"width": 3},
        {"slope": 0},
        {"loss": "huber"},
        {"stop": None},
        {"learning_rate": 1e300},
        {"learning_rate": "fast"},
        {"max_iter": 0},
        {"learning_rate": 1.0, "stop": "validation"},
    ],
    ids=str,
)
def test_bad_arguments(options):
    with pytest.raises(InputError, match=next(iter(options))):
        small(**options).fit(X, Y)


@unfinished
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_checks():
    # With this loss they include the checks of the probabilities.
    check_estimator(small(loss="log_loss", stop="auto", max_iter=4))
