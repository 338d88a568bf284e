"""Counts, amounts and quantiles, with the two columns of X that are no features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracle import RATE_LOSSES, make_case
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor

import surefit
from surefit.core.runtime.errors import InputError
from surefit.solvers.growth import minibatch
from surefit.solvers.growth.smoothed import PlainPass

pytestmark = pytest.mark.filterwarnings("error", "ignore:At alpha=.* no neuron")

CASE = make_case("poisson", 1, n=40)
FRAME = pd.DataFrame(CASE.table, columns=["age", "prior", "power", "years"])
CLAIMS = pd.Series(CASE.y, name="claims")


def gated(**arguments):
    named = {"loss": "poisson", "exposure": "years", "offset": "prior"}
    return surefit.GatedReLURegressor(0.02, gates=CASE.gates, **named | arguments)


def test_one_open_gate_without_a_penalty_is_a_poisson_regression():
    model = gated(offset=None, tol=1e-8).set_params(alpha=1e-7, gates=np.eye(4)[:, -1:])
    X, years = FRAME.drop(columns="years"), FRAME.years
    glm = PoissonRegressor(alpha=0, tol=1e-10).fit(X, CLAIMS / years, sample_weight=years)
    predicted = model.fit(FRAME, CLAIMS).predict(FRAME)
    np.testing.assert_allclose(predicted, glm.predict(X) * years, rtol=1e-4)


def test_names_positions_containers_and_files_give_the_same_totals(tmp_path):
    model = gated().fit(FRAME, CLAIMS, CASE.weight)
    rates = np.exp(model.network_.predict(CASE.X)[:, 0] + CASE.offset)
    np.testing.assert_allclose(model.predict(FRAME), CASE.exposure * rates, rtol=1e-12)
    for X in (CASE.table, sparse.csr_array(CASE.table)):
        other = CASE.estimator("gated").fit(X, CASE.y, CASE.weight)
        np.testing.assert_allclose(other.predict(X), model.predict(FRAME), rtol=1e-12)
    surefit.save(model, tmp_path / "model.surefit")
    loaded = surefit.load(tmp_path / "model.surefit")
    np.testing.assert_array_equal(loaded.predict(FRAME), model.predict(FRAME))
    assert surefit.verify(loaded, FRAME[::-1], CLAIMS[::-1], CASE.weight[::-1]).ok
    for changed in ({"years": 1.01 * FRAME.years}, {"prior": FRAME.prior + 0.01}):
        verification = surefit.verify(loaded, FRAME.assign(**changed), CLAIMS, CASE.weight)
        assert verification.verdict == "refuted"


def test_a_quantile_is_covered_and_its_proof_is_saved(tmp_path):
    case = make_case("quantile", 1, n=200, quantile=0.9, weight=np.ones(200), exposure=None)
    surefit.save(case.fit("gated"), tmp_path / "model.surefit")
    model = surefit.load(tmp_path / "model.surefit")
    assert np.mean(case.y <= model.predict(case.table)) == pytest.approx(0.9, abs=0.03)
    assert case.verify(model).ok
    assert not case.verify(model.set_params(quantile=0.89)).ok


def test_rows_without_exposure_or_weight_change_nothing_however_far_out():
    extra = pd.DataFrame([[1e6, 0, 1e6, 0], [-1e6, 0, 1e6, 1], [1e6, 0, -1e6, 1]])
    X, y = pd.concat([FRAME, extra.set_axis(FRAME.columns, axis=1)]), np.r_[CLAIMS, 0, 5, 5]
    weight = np.r_[np.ones(41), 0, 0]
    model, plain = gated().fit(X, y, weight), gated().fit(FRAME, CLAIMS)
    assert model.certificate_.objective == pytest.approx(plain.certificate_.objective, rel=1e-12)
    assert model.certificate_.status == "converged" and surefit.verify(model, X, y, weight).ok
    assert not model.predict(FRAME.assign(years=0)).any()


@pytest.mark.parametrize("loss", RATE_LOSSES)
@pytest.mark.parametrize("solver", ["gated", "grown"])
def test_a_constant_rate_has_no_gap(solver, loss):
    case = make_case(loss, 1, offset=None)
    case = replace(case, y=370.1 * case.exposure)
    model = case.fit(solver)
    np.testing.assert_allclose(model.predict(case.table), case.y, rtol=1e-12)
    assert model.certificate_.gap == 0 and case.verify(model).ok


@pytest.mark.parametrize("loss", RATE_LOSSES)
def test_a_path_starts_near_the_constant_and_grows_on_the_compiled_path(monkeypatch, loss):
    monkeypatch.delattr(PlainPass, "__init__")
    monkeypatch.setattr("surefit.estimators.convex.path._DEFAULT_HALVINGS", 2)
    case = make_case(loss, 1)
    path = surefit.regularization_path(case.estimator("grown"), case.table, case.y)
    constant = case.estimator("grown", alpha=1e3).fit(case.table, case.y).certificate_
    assert constant.status == "converged"
    assert path[0].certificate_.objective == pytest.approx(constant.objective, rel=0.01)
    assert path[-1].certificate_.objective < 0.97 * constant.objective


@pytest.mark.parametrize(("loss", "scale"), [("poisson", 1e3), ("quantile", 1e-3)])
def test_minibatches_suit_targets_of_any_size(monkeypatch, loss, scale):
    for name in ("_FEWEST_ROWS", "_FEWEST_COLUMNS", "_FEWEST_ENTRIES", "_FULL_ROWS"):
        monkeypatch.setattr(minibatch, name, 1)
    monkeypatch.setattr(minibatch, "_FIRST_SLOTS", 16)
    case = make_case(loss, 1, n=100, offset=None, alpha=0.003 * max(scale, 1))
    case = replace(case, y=scale * case.y)
    with pytest.warns(ConvergenceWarning):
        after_one_round = case.fit("neurons", max_iter=1).certificate_.objective
    assert after_one_round < 0.95 * case.fit("gated", alpha=1e9).certificate_.objective


@pytest.mark.parametrize(
    ("column", "value", "arguments", "message"),
    [
        ("claims", -1, {}, "y, the column 'claims', holds -1 in row 7 .* of 0 or more"),
        ("claims", 0, {"loss": "gamma"}, "'claims', holds 0 in row 7 .*'gamma' needs .* above 0"),
        ("years", 0, {}, "'years' is 0 in row 7 .* where y, the column 'claims', is"),
        ("years", -0.5, {}, "exposure column 'years' holds -0.5 in row 7"),
        ("years", np.nan, {}, "NaN at row 7, column 'years'"),
        ("years", 1e-30, {}, "over its exposure .* at row 7"),
        ("prior", 365, {}, "offset column 'prior' holds 365 in row 7 .* a logarithm"),
        ("age", 0, {"exposure": "year"}, "exposure names 'year', but X has the columns 'age'"),
        ("age", 0, {"offset": 3}, "exposure and offset both name 'years'"),
        ("age", 0, {"loss": "tweedie", "tweedie_power": 2}, 'for 2 loss="gamma"'),
        ("age", 0, {"loss": "quantile", "quantile": 90}, "between 0 and 1"),
    ],
)
def test_bad_input_is_named(column, value, arguments, message):
    table = FRAME.assign(claims=CLAIMS + 1)
    table.loc[7, column] = value
    with pytest.raises(InputError, match=message):
        gated(**arguments).fit(table[FRAME.columns], table.claims)


def test_a_table_with_nothing_to_learn_is_refused():
    with pytest.raises(InputError, match="'claims', is 0 in every row"):
        gated().fit(FRAME, CLAIMS, CLAIMS == 0)
    with pytest.raises(InputError, match="'years' is 0 in every row"):
        gated().fit(FRAME.assign(years=0), 0 * CLAIMS)
    with pytest.raises(InputError, match="no column but its exposure or offset"):
        gated().fit(FRAME[["prior", "years"]], CLAIMS)


def test_predict_checks_the_exposure():
    with pytest.raises(InputError, match="'years' holds -1 in row 0"):
        gated().fit(FRAME, CLAIMS).predict(FRAME.assign(years=-1))


@pytest.mark.parametrize(
    "arguments", [{"loss": "poisson"}, {"loss": "quantile"}, {"exposure": "years"}, {"offset": 1}]
)
def test_audit_refuses_what_it_cannot_measure(arguments):
    model = surefit.ReLURegressor(10.0, **arguments).fit(FRAME, CLAIMS)
    for loss in (None, "squared_error"):
        with pytest.raises(InputError, match=r"audit does not take a model with .* Use verify"):
            surefit.audit(model, FRAME, CLAIMS, alpha=0.1, loss=loss)
