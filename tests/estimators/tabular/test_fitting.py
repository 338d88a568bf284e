import pickle
import signal
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

from surefit import TabularClassifier, TabularRegressor, verify
from surefit.estimators.tabular.blending import fitting
from surefit.estimators.tabular.blending.paths import AlphaPath


@pytest.fixture
def after_each_step(monkeypatch):
    """Runs a function of alpha after each real step of a path."""

    def install(action):
        step = AlphaPath.step

        def step_and_act(path, start, weight, alpha, deadline):
            start = step(path, start, weight, alpha, deadline)
            action(alpha)
            return start

        monkeypatch.setattr(AlphaPath, "step", step_and_act)

    return install


@pytest.mark.parametrize("kind", ["regressor", "blend"])
def test_the_regressor_learns_a_raw_table(request, kind, orders):
    regressor = request.getfixturevalue(kind)
    assert regressor.validation_scores_["rmse"] < 0.5 * regressor.baseline_scores_["rmse"]
    assert regressor.score(*orders) > 0.9
    assert regressor.estimator_weights_.sum() == pytest.approx(1)
    assert regressor.certificates_ == [member.certificate_ for member in regressor.estimators_]
    assert {certificate.status for certificate in regressor.certificates_} == {"converged"}
    assert verify(regressor, *orders).ok


def test_the_classifier_learns_a_raw_table(classifier, orders, labels):
    assert classifier.validation_scores_["accuracy"] > 0.85
    assert classifier.baseline_scores_["brier"] == pytest.approx(0.25, abs=0.01)
    assert classifier.score(orders[0], labels) > 0.9
    assert_allclose(classifier.predict_proba(orders[0]).sum(axis=1), 1)


def test_noise_gets_a_large_alpha():
    rng = np.random.default_rng(0)
    model = TabularRegressor(certify="neurons", cv=2, random_state=0).fit(
        rng.normal(size=(200, 3)), rng.normal(size=200)
    )
    assert model.alpha_ > 0.011


@pytest.mark.parametrize("estimator", [TabularRegressor, TabularClassifier])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.usefixtures("one_style")
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator(0.1, certify="neurons", cv=2), on_fail=None)
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]


def test_clone_pickle_and_grid_search_keep_the_arguments(quick, numbers):
    X, y = numbers
    model = quick(categorical_features=[], max_time=60, n_jobs=1)
    best = GridSearchCV(model, {"alpha": [0.01, 10.0]}, cv=2).fit(X, y).best_estimator_
    assert best.get_params() == clone(model).get_params()
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict(X), best.predict(X))


@pytest.mark.parametrize("scope", ["neurons", "patterns"])
def test_the_scope_asked_for_is_certified(quick, numbers, scope):
    assert quick(certify=scope).fit(*numbers).certificates_[0].scope == scope


@pytest.mark.parametrize("estimator", [TabularRegressor, TabularClassifier])
def test_running_out_of_time_gives_a_model_and_one_warning(estimator, numbers):
    with pytest.warns(ConvergenceWarning) as caught:
        model = estimator(cv=2, max_time=1e-6, random_state=0).fit(*numbers)
    assert [each.filename for each in caught] == [__file__]
    assert model.certificates_[0].status == "time_limit"
    assert np.isfinite(model.predict(numbers[0])).all()


def test_ctrl_c_keeps_the_best_model_so_far(orders, after_each_step):
    pending = [signal.SIGINT]

    def interrupt_once(alpha):
        if alpha == 0.0028 and pending:
            signal.raise_signal(pending.pop())

    after_each_step(interrupt_once)
    split = (np.arange(120), np.arange(120, 160))
    with pytest.warns(ConvergenceWarning):
        model = TabularRegressor(certify="neurons", cv=[split], n_jobs=1, random_state=0).fit(
            *orders
        )
    assert [step.alpha for step in model.alpha_path_] == [0.1, 0.017, 0.0028]
    assert model.certificates_[0].status == "time_limit"
    assert model.score(*orders) > 0.8


def test_n_jobs_caps_the_threads_during_the_fit_only(numbers, after_each_step):
    def threads():
        return max(library["num_threads"] for library in threadpool_info())

    seen = set()
    after_each_step(lambda alpha: seen.add(threading.get_ident()))
    with threadpool_limits(2):
        TabularRegressor(0.1, cv=2, n_jobs=1).fit(*numbers)
        assert (seen, threads()) == ({threading.get_ident()}, 2)


@pytest.mark.parametrize("estimator", [TabularRegressor, TabularClassifier])
def test_the_number_of_threads_does_not_change_the_model(estimator, numbers):
    one, two = (estimator(0.01, cv=2, n_jobs=n, random_state=0).fit(*numbers) for n in (1, 2))
    assert one.alpha_path_ == two.alpha_path_
    assert_allclose(one.predict(numbers[0]), two.predict(numbers[0]), atol=1e-6)


def test_progress_goes_to_standard_error_only_when_asked(quick, numbers, capsys):
    quick().fit(*numbers)
    assert capsys.readouterr() == ("", "")
    quick(verbose=True).fit(*numbers)
    out, err = capsys.readouterr()
    assert not out
    assert "alpha 0.01" in err


@pytest.mark.parametrize("value", [7.0, 0.0, 0.1])
@pytest.mark.usefixtures("one_style")
def test_a_constant_target_is_predicted_exactly_and_quietly(numbers, value):
    X = numbers[0]
    with warnings.catch_warnings(action="error"):
        model = TabularRegressor().fit(X, np.full(60, value), sample_weight=np.abs(X[:, 0]))
    assert_array_equal(model.predict(X), value)
    assert model.certificates_[0].gap == 0


def test_a_large_alpha_gives_a_constant(quick, numbers):
    model = quick(alpha=100.0).fit(*numbers)
    assert model.estimators_[0].network_.n_neurons == 0
    assert model.certificates_[0].gap == 0
    assert len(set(model.predict(numbers[0]))) == 1


def test_a_table_without_a_useful_column_predicts_the_mean():
    model = TabularRegressor().fit(np.ones((20, 2)), np.arange(20.0))
    assert_allclose(model.predict(np.ones((1, 2))), 9.5)


@pytest.mark.usefixtures("one_style")
def test_the_units_of_columns_and_target_do_not_matter(numbers):
    X, y = numbers
    model = TabularRegressor(0.01, cv=2, random_state=0)
    plain = model.fit(X, y).certificates_[0]
    scaled = model.fit(X * [1, 1e4, 1e9], y * 1e200).certificates_[0]
    assert scaled.status == "converged"
    assert scaled.objective == pytest.approx(plain.objective, rel=0.05)
    assert np.isfinite(list(model.validation_scores_.values())).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_tiny_alpha_on_a_wide_table_is_honest():
    rng = np.random.default_rng(0)
    model = TabularRegressor(1e-8, cv=2, certify="neurons", random_state=0)
    for proved in model.fit(rng.normal(size=(20, 40)), rng.normal(size=20)).certificates_:
        assert proved.lower_bound <= proved.objective
        assert (proved.status == "converged") <= (proved.gap <= 1e-4)


def test_float32_with_mostly_zero_columns(quick, numbers):
    X = np.where(numbers[0] > 1.2, numbers[0], 0).astype(np.float32)
    assert quick().fit(X, numbers[1]).certificates_[0].dual.dtype == np.float64


@pytest.mark.parametrize(
    "y",
    [
        np.array(["no", "yes"] * 30),
        pd.Series(["no", "yes"] * 30, dtype="category"),
        pd.Series([3, 9] * 30, dtype="Int64"),
        np.array([True, False] * 30),
        np.array([-1.0, 1.0] * 30),
        np.array(["a", "b"] * 29 + ["a", "lone"], dtype=object),
    ],
)
@pytest.mark.usefixtures("one_style")
def test_labels_come_back_as_given(y):
    X = pd.DataFrame({"clue": np.arange(60) % 2})
    model = TabularClassifier(0.01, cv=2, random_state=0).fit(X, y)
    predicted = model.predict(X)
    assert predicted.dtype == np.asarray(y).dtype
    assert_array_equal(predicted[:58], y[:58])
    assert set(model.classes_) == set(y)


def test_a_table_too_wide_for_curves_tries_only_the_styles_that_differ():
    X = np.random.default_rng(0).normal(size=(30, 520))
    model = TabularRegressor(0.1, cv=2, random_state=0).fit(X, X[:, 0])
    assert {step.style for step in model.alpha_path_} == {"fine", "whitened"}
    assert model.estimators_[0].n_features_in_ == 520


@pytest.mark.usefixtures("one_style")
def test_warnings_about_the_table_name_the_line_that_called_fit(numbers):
    X = pd.DataFrame({"a": numbers[0][:, 0], "code": [f"c{k}" for k in range(60)]})
    labels = pd.Series(["no", "No", "No", "yes"] * 15, index=X.index[::-1])
    with pytest.warns(UserWarning) as caught:
        TabularClassifier(1.0, cv=2).fit(X, labels)
        TabularRegressor(1.0, cv=2).fit(X[["a"]], np.append(X["a"][1:], 1e6))
    assert [each.filename for each in caught] == [__file__] * 4


def test_a_wider_scope_chooses_one_network_and_leaves_the_id_out():
    rng, who = np.random.default_rng(0), np.arange(15).repeat(3)
    X = pd.DataFrame({"person_id": who, "x": rng.normal(size=45)})
    y = X["x"] + rng.normal(0, 0.5, 45)
    model = TabularRegressor(certify="patterns", cv=2, random_state=0).fit(X, y)
    assert len(model.estimators_) == 1 and model.ignored_features_ == {"person_id": "identifier"}
    assert model.validation_split_ == "rows of new 'person_id' values"
    assert model.alpha_path_[-1].alpha > 1.4e-4  # It stops before it pays for the noise.


def test_ctrl_c_while_retraining_keeps_the_first_member(monkeypatch):
    retrain = fitting.BlendFitter._retrain

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return retrain(*arguments)

    monkeypatch.setattr(fitting.BlendFitter, "_retrain", interrupted)
    X = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.warns(ConvergenceWarning, match="was interrupted"):
        model = TabularRegressor(0.1, cv=2, n_jobs=1, random_state=0).fit(X, X[:, 0])
    assert model.estimator_weights_.tolist() == [1] and model.score(X, X[:, 0]) > 0.8
