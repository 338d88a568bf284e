"""The default fit: the additive network where that costs nothing, and else a blend."""

import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from long_tables import lower_the_limits
from numpy.testing import assert_allclose
from onnx_runs import run, session_of
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from sklearn.metrics import root_mean_squared_error as rmse

import surefit
from surefit import TabularClassifier, TabularRegressor, verify

pytestmark = pytest.mark.filterwarnings(
    "ignore::surefit.estimators.tabular.encoding.schema.UnfamiliarWarning"
)

N = 600
SPLIT = [(np.arange(400), np.arange(400, N))]


def table(seed, n=N):
    """With a sum of curves, and a ridge along all five numbers that no sum of pairs can follow."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 5)), columns=list("abcde"))
    ridge = np.cos(2 * X.sum(axis=1))
    X["town"], X["years"] = rng.choice(["Ayr", "Ely", "Rye"], n), rng.uniform(0.5, 2, n)
    return X, (X["a"] > 0.2) + X["b"] ** 2 + (X["town"] == "Ely"), ridge, rng


@pytest.fixture(scope="module")
def blend():
    """Of a skewed target, so that its additive member has a log link."""
    X, curves, ridge, rng = table(0)
    y = np.exp(1.5 * curves + 0.5 * ridge + rng.normal(0, 0.05, N))
    return TabularRegressor(cv=SPLIT, random_state=0).fit(X, y), X, y


def assert_survives(model, X, y, tmp_path):
    """Saved, verified, explained and exported, it is the same function."""
    surefit.save(model, tmp_path / "model.surefit")
    loaded, is_classifier = surefit.load(tmp_path / "model.surefit"), hasattr(model, "classes_")
    outputs = (loaded.decision_function if is_classifier else loaded.predict)(X)
    assert_allclose(loaded.predict(X), model.predict(X), rtol=1e-12)
    assert (loaded.choice_, loaded.proof_cost_) == (model.choice_, model.proof_cost_)
    assert verify(loaded, X[::-1], y[::-1]).ok
    assert not verify(loaded, X, y[::-1].copy()).ok
    contributions, baseline = loaded.explain(X)
    response = loaded.predictor_.response
    link = np.exp if response and response.loss.link == "log" else np.positive
    assert_allclose(link(contributions.sum(axis=1) + baseline), outputs, rtol=1e-9, atol=1e-9)
    exported = run(session_of(surefit.to_onnx(loaded)), X)[-1]
    expected = loaded.predict_proba(X) if is_classifier else outputs
    assert_allclose(exported.reshape(expected.shape), expected, rtol=1e-9, atol=1e-9)


def test_a_sum_of_curves_is_proved_whole(tmp_path):
    X, curves, _, rng = table(0)
    y = (curves + rng.normal(0, 0.5, N)).clip(0).to_numpy()
    model = TabularRegressor(cv=SPLIT, random_state=0).fit(X, y)
    (certificate,) = model.certificates_
    assert (certificate.scope, certificate.status) == ("additive", "converged")
    assert model.estimators_ == [model.additive_] and ("a",) in model.additive_.terms_
    assert "proved whole" in model.choice_ and model.alpha_path_
    assert_survives(model, X, y, tmp_path)


def test_a_proved_model_keeps_to_the_natural_range_and_no_other_cut_verifies():
    X = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    y = X.sum(axis=1).clip(0)
    model = TabularRegressor(0.01, certify="additive", loss="squared_error", cv=2).fit(X, y)
    assert model.additive_.network_.predict(X).min() < 0 == model.predict(X).min()
    own = model.additive_
    model.predictor_ = own.predictor_ = replace(own.predictor_, limits=(0.0, 1.0))
    own.certificate_ = replace(own.certificate_, digest=own.predictor_.digest())
    assert "does not hold these rows' targets" in verify(model, X, y).reason


def test_a_blend_is_kept_where_it_is_better_and_says_what_the_proof_would_cost(blend, tmp_path):
    model, X, y = blend
    assert model.additive_ is None and model.estimators_[-1].link_ == "log"
    assert model.estimator_weights_.sum() == pytest.approx(1)
    assert model.predict(X).mean() == pytest.approx(y.mean())
    new, curves, ridge, rng = table(1, 3000)
    truth = np.exp(1.5 * curves + 0.5 * ridge + rng.normal(0, 0.05, 3000))
    own, proved = (rmse(truth, each.predict(new)) for each in (model, model.estimators_[-1]))
    assert own < proved and model.proof_cost_ == pytest.approx(proved / own - 1, abs=0.15)
    assert f"{model.proof_cost_:.1%} more held-out error" in model.choice_
    assert_survives(model, X, y.to_numpy(), tmp_path)


def test_a_change_to_the_additive_member_is_refuted(blend):
    model, X, y = deepcopy(blend)
    model.estimators_[-1].network_.output_bias[0] += 1e-3
    assert not verify(model, X, y).ok


@pytest.mark.usefixtures("one_style")
def test_counts_over_an_exposure_can_be_a_blend(tmp_path):
    def counts(seed, n):
        X, curves, ridge, rng = table(seed, n)
        X["start"] = 9 + rng.normal(0, 0.3, n)
        mean = X["years"] * np.exp(X["start"] - 6 + 0.3 * curves + ridge)
        return X, rng.poisson(mean)

    X, y = counts(0, N)
    X.loc[0, "years"], y[0] = 0, 0
    roles = {"loss": "poisson", "exposure": "years", "offset": "start"}
    model = TabularRegressor(**roles, cv=SPLIT, random_state=0).fit(X, y)
    assert model.additive_ is None and model.predict(X).sum() == pytest.approx(y.sum())
    assert_allclose(model.predict(X.assign(years=3 * X["years"])), 3 * model.predict(X))
    new, truth = counts(1, 3000)
    rates = (own / new["years"] for own in (truth, model.predict(new)))
    deviance = mean_poisson_deviance(*rates, sample_weight=new["years"])
    assert deviance < 0.7 * model.baseline_scores_["deviance"]
    assert deviance < 1.2 * model.validation_scores_["deviance"]
    assert_survives(model, X[1:], y[1:], tmp_path)
    changed, link = deepcopy(model), model.predictor_.link
    link = replace(link, unit=replace(link.unit, scale=3.0))
    changed.predictor_ = replace(changed.predictor_, link=link)
    assert "loss or units" in verify(changed, X, y).reason
    assert verify(model, X, y).ok


@pytest.mark.usefixtures("one_style")
@pytest.mark.parametrize("loss", ["quantile", "huber", "tweedie", "squared_error"])
def test_relu_networks_take_each_loss(loss, tmp_path):
    def amounts(seed, n):
        X, curves, _, rng = table(seed, n)
        return X, (1000 * X["years"] * (1 + curves + rng.exponential(size=n))).to_numpy()

    (X, y), (new, truth) = amounts(0, 300), amounts(1, 2000)
    roles = {"loss": loss, "quantile": 0.9, "exposure": "years"}
    model = TabularRegressor(certify="neurons", **roles, cv=2, random_state=0).fit(X, y)
    assert {own.loss for own in model.estimators_} == {loss}
    if loss == "quantile":
        assert 0.75 < np.mean(truth < model.predict(new)) < 0.95
        real = mean_pinball_loss(truth, model.predict(new), alpha=0.9) / new["years"].mean()
        assert model.validation_scores_["pinball"] == pytest.approx(real, rel=0.2)
    else:
        assert model.predict(new).sum() == pytest.approx(truth.sum(), rel=0.08)
    assert_survives(model, X, y, tmp_path)


def test_an_offset_adds_to_the_log_odds(tmp_path):
    X, curves, _, rng = table(0, 200)
    y = (curves + X["years"] + rng.logistic(size=200) > 2.3).to_numpy()
    model = TabularClassifier(0.01, offset="years", cv=2, random_state=0).fit(X, y)
    raised = model.decision_function(X.assign(years=X["years"] + 1))
    assert_allclose(raised, model.decision_function(X) + 1)
    assert_survives(model, X, y, tmp_path)


def test_a_monotone_request_is_kept_where_a_blend_would_be_better(blend):
    _, X, y = blend
    model = TabularRegressor(monotone={"b": 1}, cv=SPLIT).fit(X, y)
    along = np.array([model.predict(X[:40].assign(b=b)) for b in np.linspace(-1.5, 1.5, 31)])
    assert np.diff(along, axis=0).min() >= 0 and np.ptp(along, axis=0).max() > 0
    with pytest.raises(ValueError, match="only the additive network can keep"):
        model.set_params(certify="neurons").fit(X, y)


def test_two_useful_columns_are_found_among_300():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 300))
    y = 2 * X[:, 0] - X[:, 1] + rng.normal(0, 0.1, 600)
    model = TabularRegressor(cv=2, random_state=0).fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.97


@pytest.mark.usefixtures("one_style")
def test_a_long_table_is_chosen_on_a_sample_and_certified_on_all_rows(monkeypatch):
    lower_the_limits(monkeypatch)
    X, _, ridge, rng = table(0, 2500)
    y = ridge + rng.normal(0, 0.1, len(X))
    model = TabularRegressor(cv=2, random_state=0).fit(X, y)
    assert model.additive_ is None and "in a sample of" in model.validation_split_
    assert {len(own.dual) for own in model.certificates_} == {2500}
    assert verify(model, X, y).ok and model.predict(X).mean() == pytest.approx(y.mean())
    new, _, truth, _ = table(1)
    assert rmse(truth, model.predict(new)) < model.validation_scores_["rmse"]


def test_a_small_table_never_loads_the_compiler():
    program = """
import sys, numpy as np, surefit
X = np.random.default_rng(0).uniform(-1, 1, (250, 4))
y = np.cos(2 * X.sum(axis=1))
model = surefit.TabularClassifier(cv=2, random_state=0).fit(X, y > 0)
assert model.additive_ is None and surefit.verify(model, X, y > 0).ok
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
