"""Inputs that broke similar libraries, in every solver."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracle import PARALLEL_SOLVERS, SOLVERS, TASKS, make_case, objective_of
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import surefit

pytestmark = pytest.mark.filterwarnings("error", "ignore:At alpha=.* no neuron")
each_solver = pytest.mark.parametrize("solver", SOLVERS + PARALLEL_SOLVERS)


def fit_and_listen(case, solver, **parameters):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = case.fit(solver, **parameters)
    assert all(warning.category in (ConvergenceWarning, UserWarning) for warning in caught)
    assert case.verify(model).ok
    return model, " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("solver", ["gated", "cones", "neurons", "gated parallel"])
def test_wide_data_with_almost_no_penalty_reach_a_relative_gap(solver):
    case = make_case("squared_error", 1, n=20, features=40, n_gates=8, alpha=1e-8)
    model, message = fit_and_listen(case, solver)
    certificate = model.certificate_
    assert certificate.objective < 1e-6
    assert certificate.lower_bound >= (1 - 1e-4) * certificate.objective
    assert not message


@each_solver
@pytest.mark.parametrize("alpha", [0, -1.0, np.nan, "0.1"])
def test_no_penalty_is_refused_with_the_reason(solver, alpha):
    with pytest.raises(ValueError, match="without a penalty no bound can be proved"):
        make_case("squared_error", 1, alpha=alpha).fit(solver)


@each_solver
@pytest.mark.parametrize(("loss", "count"), TASKS)
def test_a_large_alpha_gives_a_constant_with_no_gap(solver, loss, count, tmp_path):
    case = make_case(loss, count, n=25, alpha=50.0)
    with pytest.warns(UserWarning, match='alpha=50 no neuron.*alpha="auto"'):
        surefit.save(case.fit(solver), tmp_path / "model.surefit")
    model = surefit.load(tmp_path / "model.surefit")
    assert model.network_.n_neurons == 0
    assert np.ptp(model.network_.predict(case.X), axis=0).max() == 0
    assert model.certificate_.gap == 0
    assert case.verify(model).ok


@each_solver
@pytest.mark.parametrize(
    "columns",
    [lambda X: X * [1, 1e4, 1e9], lambda X: X * [1e-8, 1, 1e12], lambda X: X + np.r_[0, 0, 1.7e9]],
)
def test_wild_columns_give_finite_weights_and_name_scaling(solver, columns):
    tame = make_case("squared_error", 1, n=40, features=3)
    case = replace(tame, X=columns(tame.X))
    model, message = fit_and_listen(case, solver, **({"gates": 5} if solver == "gated" else {}))
    certificate = model.certificate_
    assert np.isfinite(model.predict(case.X)).all()
    assert certificate.objective == pytest.approx(objective_of(case, model), rel=1e-5)
    assert certificate.status == "converged" or "scaling" in message
    constant = case.fit(solver, alpha=1e30).certificate_.objective
    assert certificate.objective <= (1 + 1e-9 if solver == "cones" else 0.8) * constant


@each_solver
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
@pytest.mark.parametrize("constant", [7.0, 0.0, 0.1])
def test_a_constant_target_is_matched_exactly(solver, loss, constant):
    case = make_case(loss, 1, y=np.full(24, constant))
    model = case.fit(solver)
    assert set(model.predict(case.X)) == {constant}
    assert model.certificate_.gap == 0
    assert case.verify(model).ok


def test_a_huge_offset_does_not_hide_a_gap():
    case = make_case("squared_error", 1)
    case = replace(case, y=1.7e15 + 10 * case.y)
    model, message = fit_and_listen(case, "gated", max_iter=1)
    assert model.certificate_.gap > 0.01
    assert message


@each_solver
def test_a_shifted_target_gives_the_same_fit(solver):
    case = make_case("squared_error", 1)
    shifted = replace(case, y=case.y + 1e8).fit(solver).certificate_.objective
    assert shifted == pytest.approx(case.fit(solver).certificate_.objective, rel=5e-3)


def test_a_constant_column_under_weights_takes_no_part_in_random_gates():
    case = make_case("squared_error", 1, features=3)
    case.X[:, 1] = 0.1
    gates = case.fit("gated", gates=20).network_.gates
    assert not gates[1].any()
    assert np.abs(gates).max() < 100


@pytest.mark.filterwarnings("ignore:A linear model fits")
def test_random_gates_split_unscaled_rows():
    case = make_case("squared_error", 1, n=200, alpha=1e9)
    case = replace(case, X=case.X * [1, 1e4] + [500, -3e6])
    shares = (case.rows @ case.fit("gated", gates=200).network_.gates > 0).mean(axis=0)
    assert np.mean((shares > 0.05) & (shares < 0.95)) > 0.6


def test_a_row_on_a_gate_is_off_however_the_rows_are_batched():
    rng = np.random.default_rng(0)
    tenths = rng.integers(-9, 10, (600, 3))
    gates = np.vstack([rng.integers(-3, 4, (3, 12)), rng.integers(-9, 10, 12)])
    model = surefit.GatedReLURegressor(gates=gates / np.c_[[1, 1, 1, 10]])
    X = tenths / 10
    network = model.fit(X, rng.standard_normal(600)).network_
    exact = np.c_[tenths, np.ones(600)] @ gates > 0
    expected = np.einsum("np,nd,pd->n", exact, np.c_[X, np.ones(600)], network.weights[:, :, 0])
    one_by_one = np.concatenate([model.predict(row[None]) for row in X[:100]])
    np.testing.assert_allclose(model.predict(X), expected + network.output_bias, atol=1e-12)
    np.testing.assert_allclose(one_by_one, model.predict(X[:100]), atol=1e-12)


@each_solver
def test_float32_with_mostly_zero_columns_has_a_float64_certificate(solver):
    case = make_case("squared_error", 1, n=60, features=6)
    X = case.X * (np.random.default_rng(1).random(case.X.shape) < 0.1)
    case = replace(case, X=X.astype(np.float32), y=case.y.astype(np.float32))
    model = case.fit(solver)
    assert model.certificate_.dual.dtype == np.float64
    assert model.certificate_.objective == pytest.approx(objective_of(case, model), rel=1e-12)
    assert case.verify(model).ok


@pytest.mark.parametrize(
    "kind", [surefit.GatedReLUClassifier, surefit.ReLUClassifier, surefit.ParallelReLUClassifier]
)
def test_a_row_of_weight_zero_has_no_influence(kind):
    case = make_case("log_loss", 3)
    plain = kind(random_state=0).fit(case.X, case.y)
    X, y, weight = np.r_[case.X, [[1e9, -1e9]]], np.r_[case.y, 99], np.r_[np.ones(24), 0]
    weighted = kind(random_state=0).fit(X, y, weight)
    np.testing.assert_array_equal(weighted.predict_proba(case.X), plain.predict_proba(case.X))
    assert surefit.verify(weighted, X, y, weight).ok


@each_solver
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_matrices_give_the_dense_result(solver, kind):
    case = make_case("squared_error", 1)
    model = case.estimator(solver).fit(kind(case.X), case.y, case.weight)
    np.testing.assert_allclose(model.predict(kind(case.X)), case.fit(solver).predict(case.X))
    assert surefit.verify(model, kind(case.X), case.y, case.weight).ok


@each_solver
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_missing_cell_is_located_and_the_last_fit_is_kept(solver, value, name):
    case = make_case("squared_error", 1)
    model = case.fit(solver)
    before, broken = model.predict(case.X), np.c_[case.X, case.X]
    broken[5, 1] = value
    with pytest.raises(ValueError, match=rf"{name} at row 5, column 1.*TabularRegressor"):
        model.fit(broken, case.y)
    with pytest.raises(ValueError, match=f"{name} at row 5, column 1"):
        model.predict(broken[:, :2])
    np.testing.assert_array_equal(model.predict(case.X), before)


@pytest.mark.parametrize(
    "column",
    [
        pd.array([1, pd.NA, 3], dtype="Int64"),
        pd.array([True, pd.NA, False], dtype="boolean"),
        pd.array([1.0, None, 3.0], dtype=object),
        pd.array([1.0, pd.NA, 3.0], dtype=object),
        pd.array(["a", pd.NA, "c"], dtype="string"),
        pd.to_datetime(["2020-01-01", None, "2020-01-03"]),
    ],
)
def test_frames_that_need_encoding_point_to_the_tabular_estimators(column):
    with pytest.raises(ValueError, match="TabularRegressor"):
        surefit.ReLURegressor().fit(pd.DataFrame({"a": [1.0, 2, 3], "b": column}), [1, 2, 3])


@each_solver
def test_labels_come_back_as_given_and_a_class_may_have_one_row(solver):
    case = make_case("log_loss", 2)
    labels = np.array(["no", "yes"], dtype=object)[case.y]
    labels[0] = "rare"
    case = replace(case, y=labels)
    model = case.fit(solver)
    assert list(model.classes_) == ["no", "rare", "yes"]
    assert np.mean(model.predict(case.X) == labels) > 0.6
    assert case.verify(model).ok
    with pytest.raises(ValueError, match="only one class, 'no'"):
        model.fit(case.X, ["no"] * 24)
    with pytest.raises(ValueError, match="missing label at row 1"):
        model.fit(case.X, np.array(["no", None, *["yes"] * 22], dtype=object))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"patterns": np.ones((2, 4))}, r"shape \(2, 4\).*last row for the bias"),
        ({"patterns": 0}, "positive count"),
        ({"patterns": 10**9}, "GiB.*fewer gates"),
        ({"patterns": "sample"}, "'grow'"),
        ({"certify": "gates"}, "'neurons', 'patterns'"),
        ({"loss": "log_loss"}, "'squared_error', 'huber'"),
        ({"loss": "huber", "huber_delta": 0}, "huber_delta"),
        ({"max_iter": 0}, "positive whole number"),
        ({"max_time": -1}, "max_time"),
        ({"tol": 0}, "tol"),
        ({"bias": "yes"}, "True, False"),
        ({"alpha": 1e-200}, "too small"),
    ],
)
def test_bad_arguments_name_the_remedy(parameters, message):
    case = make_case("squared_error", 1)
    with pytest.raises(ValueError, match=message):
        surefit.ReLURegressor(**parameters).fit(case.X, case.y)
