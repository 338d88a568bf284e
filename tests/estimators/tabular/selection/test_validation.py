"""The printed score is the one that rows really new to the model get."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnx_runs import run, session_of
from sklearn.metrics import root_mean_squared_error as rmse

import surefit
from surefit import TabularClassifier, TabularRegressor

EPOCH = pd.Timestamp("1950-01-01")


def days(numbers):
    return EPOCH + pd.to_timedelta(numbers, "D")


@pytest.mark.parametrize("certify", ["auto", "additive"])
def test_a_trend_goes_on_and_the_printed_score_is_a_forecasts(sales, certify):
    model, X, y = sales
    if certify == "additive":
        model = TabularRegressor(certify=certify, random_state=0).fit(X[:730], y[:730])
    with warnings.catch_warnings(action="error"):
        predicted, (lower, upper) = model.predict(X[730:]), model.predict_interval(X[730:]).T
    assert (model.time_column_, model.validation_split_) == ("day", "later rows, by 'day'")
    assert model.score(X[730:], y[730:]) > 0.9
    assert model.validation_scores_["rmse"] == pytest.approx(rmse(y[730:], predicted), rel=0.25)
    assert 0.85 < y[730:].between(lower, upper).mean() < 0.98


@pytest.mark.usefixtures("one_style")
def test_a_level_that_wanders_is_scored_as_a_forecast_unless_that_is_turned_off():
    errors = []
    for seed in range(3):
        y = np.random.default_rng(seed).normal(size=150).cumsum()
        X = pd.DataFrame({"at": days(np.arange(150)).strftime("%Y-%m-%d")})
        models = [
            TabularRegressor(0.001, time_column=t, cv=3, random_state=0) for t in ("auto", None)
        ]
        errors.append([model.fit(X, y).validation_scores_["rmse"] for model in models])
    forward, shuffled = np.mean(errors, axis=0)
    # Between its neighbours a walk is known to 0.7. Ahead of them, the error only grows from 1.
    assert shuffled < 1.3 and forward > 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_trend_is_found_however_short_the_time(sales):
    _, X, y = sales
    model = TabularRegressor(max_time=1e-6, n_jobs=1).fit(X[:730], y[:730])
    assert model.score(X[730:], y[730:]) > 0.5


@pytest.mark.usefixtures("one_style")
def test_a_date_that_stands_for_none_is_not_forecast():
    day = pd.Series(days(np.arange(150))).dt.as_unit("s")
    day[5] = np.datetime64("9999-12-31")
    model = TabularRegressor(0.01, random_state=0).fit(day.to_frame("day"), np.arange(150.0))
    assert model.validation_scores_["rmse"] < 10


@pytest.mark.usefixtures("one_style")
def test_a_time_column_with_the_name_of_an_identifier_is_kept():
    X = pd.DataFrame({"order_id": np.arange(60)})
    model = TabularRegressor(0.01, time_column="order_id").fit(X, X["order_id"] / 10)
    assert not model.ignored_features_ and np.isfinite(model.predict_interval(X)).all()


@pytest.mark.usefixtures("one_style")
def test_ids_that_come_and_go_are_known_by_their_other_rows():
    rng, patient = np.random.default_rng(0), np.arange(40).repeat(4)
    X = pd.DataFrame({"patient": patient, "day": days(np.arange(160))})
    model = TabularRegressor(0.01, cv=2, random_state=0).fit(X, rng.normal(size=40)[patient])
    assert model.known_id_split_ == "random rows of known 'patient' values"
    assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.usefixtures("one_style")
def test_a_class_that_grows_commoner_goes_on_doing_so():
    rng, step = np.random.default_rng(0), np.arange(3000)
    X, chance = pd.DataFrame({"step": step}), 1 / (1 + np.exp((1800 - step) / 400))
    model = TabularClassifier(0.01, random_state=0).fit(X[:2000], rng.random(2000) < chance[:2000])
    assert np.abs(model.predict_proba(X[2000:])[:, 1] - chance[2000:]).mean() < 0.08


def test_new_and_known_ids_each_get_their_own_score_and_interval(panel):
    model, _, known, new = panel
    real_known, real_new = (rmse(y, model.predict(X)) for X, y in (known, new))
    assert model.id_column_ == "person_id"
    assert model.validation_scores_["rmse"] == pytest.approx(real_new, rel=0.25)
    assert 0.2 < model.known_id_scores_["rmse"] < 0.35
    # Nothing can beat the spread of people, 1, and the noise, 0.2.
    assert real_new < 1.15 and real_known < 0.4
    as_known, as_new = (
        np.diff(model.predict_interval(known[0].assign(**change)))
        for change in ({}, {"person_id": -1})
    )
    assert (as_new > 2 * as_known).all()
    assert 0.8 < new[1].between(*model.predict_interval(new[0]).T).mean() < 0.96


@pytest.mark.usefixtures("one_style")
def test_labels_that_only_ids_tell_are_not_scored_as_learned():
    rng, customer = np.random.default_rng(0), np.arange(100).repeat(4)
    X = pd.DataFrame({"customer_id": [f"c{k}" for k in customer], "x": rng.normal(size=400)})
    y = rng.integers(0, 2, 100)[customer]
    model = TabularClassifier(0.003, cv=3, random_state=0).fit(X, y)
    assert model.validation_scores_["accuracy"] < 0.62 and model.known_id_scores_["accuracy"] > 0.95
    assert np.abs(model.predict_proba(X.assign(customer_id="new")) - 0.5).mean() < 0.15


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.usefixtures("one_style")
def test_more_ids_than_inputs_still_get_an_effect_each(tmp_path, n_classes):
    rng, who = np.random.default_rng(0), np.tile(np.arange(1100), 4)
    X = pd.DataFrame({"user_id": who.astype(str), "kind": rng.choice(["a", "b"], len(who))})
    X["x"] = rng.random(len(X))
    y = rng.normal(size=1100)[who] + rng.normal(0, 0.2, len(who))
    y = np.digitize(y, [-0.4, 0.4][: n_classes - 1]) if n_classes else y
    estimator, key = (TabularClassifier, "accuracy") if n_classes else (TabularRegressor, "r2")
    model = estimator(0.03, cv=2, random_state=0).fit(X[:3300], y[:3300])
    assert model.score(X[3300:], y[3300:]) > max(0.8, model.known_id_scores_[key] - 0.02)
    assert model.validation_scores_[key] < (0.7 if n_classes else 0.01)
    surefit.save(model, tmp_path / "model.surefit")
    loaded = surefit.load(tmp_path / "model.surefit")
    assert surefit.verify(loaded, X[:3300], y[:3300]).ok
    X = X.replace({"user_id": {"5": "new"}})[:20]
    expected = getattr(model, "predict_proba", model.predict)(X)
    assert_allclose(run(session_of(surefit.to_onnx(loaded)), X)[-1], expected, atol=1e-7)


@pytest.mark.parametrize("fixture", ["sales", "panel"])
def test_trends_and_ids_reach_files_explanations_and_exports(request, tmp_path, fixture):
    model, *data = request.getfixturevalue(fixture)
    X = data[0] if fixture == "sales" else pd.concat([data[1][0], data[2][0]])
    X = X.mask(np.arange(len(X))[:, None] % 50 == np.arange(X.shape[1]))
    X = X.astype({"ad": float}) if fixture == "sales" else X
    predicted, (contributions, baseline) = model.predict(X), model.explain(X)
    surefit.save(model, tmp_path / "model.surefit")
    loaded, module = surefit.load(tmp_path / "model.surefit"), surefit.to_torch(model)
    assert_allclose(contributions.sum(axis=1) + baseline, predicted)
    assert_allclose(loaded.predict_interval(X), model.predict_interval(X), rtol=1e-12)
    assert loaded.known_id_scores_ == model.known_id_scores_
    assert_allclose(run(session_of(surefit.to_onnx(model)), X)[0], predicted, atol=1e-6)
    assert_allclose(module(*module.encode(X)).detach()[:, 0], predicted)


@pytest.mark.usefixtures("one_style")
def test_a_weight_never_puts_a_row_on_both_sides():
    rng = np.random.default_rng(0)
    X = np.indices((4, 4, 4)).reshape(3, -1).T
    noise = TabularRegressor(random_state=0).fit(X, rng.normal(size=64), np.full(64, 3))
    assert noise.validation_scores_["r2"] < 0.1
    labels = TabularClassifier(random_state=0).fit(X, rng.integers(0, 2, 64), np.full(64, 30))
    assert labels.validation_scores_["accuracy"] < 0.7


@pytest.mark.usefixtures("one_style")
def test_rates_weighted_by_their_exposure_are_scored_as_new_ones_are():
    rng, X = np.random.default_rng(0), np.indices((4, 4, 4)).reshape(3, -1).T
    rate, holders, runs = 0.1 + X @ [0.02, 0.015, 0], rng.integers(20, 900, 64), []
    for y, *new in rng.poisson(rate * holders, (5, 30, 64)) / holders:
        model = TabularRegressor(random_state=0).fit(X.astype(str), y, holders)
        predicted, (lower, upper) = model.predict(X), model.predict_interval(X).T
        real = np.mean([rmse(each, predicted, sample_weight=holders) for each in new])
        runs.append(
            [model.validation_scores_["rmse"] / real, np.mean((lower < new) & (new < upper))]
        )
    ratio, coverage = np.mean(runs, axis=0)
    assert 0.85 < ratio < 1.15 and 0.85 < coverage < 0.95


def test_weights_that_count_each_outcome_still_teach_the_shares():
    X = pd.DataFrame({"colour": ["red", "red", "blue", "blue"]})
    model = TabularClassifier(random_state=0).fit(X, [0, 1, 0, 1], [90, 10, 20, 80])
    assert model.validation_scores_ == {}
    assert_allclose(model.predict_proba(X)[1:3, 1], [0.1, 0.8], atol=0.08)
