import signal
from dataclasses import replace

import numpy as np
import pytest
from oracle import global_optimum, make_case, objective_of
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import surefit
from benchmarks.soundness import attack, exact_price
from surefit.certificates.global_bounds.branch_and_bound import BranchAndBound
from surefit.certificates.scopes import GlobalProof, Scope
from surefit.datasets import make_benign


@pytest.mark.parametrize(
    ("loss", "count", "shape"),
    [
        ("squared_error", 1, "plain"),
        ("squared_error", 1, "bare"),
        ("huber", 1, "degenerate"),
        ("log_loss", 2, "degenerate"),
        ("log_loss", 2, "bare"),
        ("squared_hinge", 2, "plain"),
    ],
)
def test_boxes_cells_and_cvxpy_agree(loss, count, shape):
    case = make_case(loss, count, n=12, alpha=0.01)
    if shape == "degenerate":
        case = replace(case, X=np.round(case.X), weight=np.r_[0, case.weight[1:]])
    if shape == "bare":
        case = make_case(loss, count, n=10, features=3, bias=False, fit_intercept=False)
    optimum = global_optimum(case)
    for solver in ("global", "all"):
        model = case.fit(solver, tol=3e-7)
        certificate = model.certificate_
        assert (certificate.scope, certificate.status) == ("global", "converged")
        assert objective_of(case, model) == pytest.approx(optimum, rel=1e-6)
        assert optimum * (1 - 1e-6) <= certificate.lower_bound <= optimum * (1 + 1e-8)
        assert case.verify(model).ok


@pytest.mark.parametrize("seed", range(14))
def test_an_attack_finds_no_neuron_above_the_bound(seed):
    outcome = attack(seed, seconds=0.4)
    assert outcome.price_over_alpha <= 1
    assert outcome.verdict != "refuted"


@pytest.mark.parametrize(
    ("loss", "count", "features"),
    [("squared_error", 2, 2), ("huber", 3, 1), ("log_loss", 4, 2), ("squared_hinge", 3, 12)],
)
def test_several_outputs_against_every_face_of_the_arrangement(loss, count, features, tmp_path):
    case = make_case(loss, count, n=8, features=features)
    model = case.fit("global", tol=0.03 if features > 2 else 1e-3)
    certificate = model.certificate_
    assert (certificate.scope, certificate.status) == ("global", "converged")
    assert 0.95 * case.alpha < exact_price(case.rows, certificate.dual) <= case.alpha
    surefit.save(model, tmp_path / "model.surefit")
    assert case.verify(surefit.load(tmp_path / "model.surefit")).ok


def test_a_local_proof_for_several_outputs_cannot_pass_as_global():
    case = make_case("squared_error", 2, n_gates=2)
    model = case.fit("cones", certify="neurons")
    model.certificate_ = replace(model.certificate_, scope=Scope.GLOBAL, proof=GlobalProof())
    result = case.verify(model)
    assert result.verdict == "refuted" and "a neuron has the price" in result.reason


@pytest.mark.parametrize("bias", [False, True])
def test_wide_data_are_proved_to_a_percent_without_a_time_limit(bias):
    X, y, _ = make_benign(60, n_flipped=6, random_state=0)
    model = surefit.ReLUClassifier(0.01, bias=bias, fit_intercept=bias, certify="global", tol=0.01)
    assert model.set_params(random_state=0).fit(X, y).certificate_.status == "converged"
    assert surefit.verify(model, X[::-1], y[::-1]).ok


def test_the_gap_is_small_on_a_few_real_images():
    X, y = load_digits(return_X_y=True)
    model = surefit.ReLUClassifier(0.01, certify="global", tol=0.005, random_state=0)
    assert model.fit(X[:80] / 16, y[:80] % 2).certificate_.gap < 0.005


def test_given_gates_keep_their_network_and_get_a_bound_on_all():
    case = make_case("squared_error", 1, n=12, n_gates=2)
    with pytest.warns(ConvergenceWarning):
        judged = case.fit("cones", certify="global")
    assert judged.certificate_.objective == pytest.approx(
        case.fit("cones").certificate_.objective, rel=1e-3
    )
    assert judged.certificate_.lower_bound == pytest.approx(global_optimum(case), rel=1e-3)
    assert case.verify(judged).ok


def test_at_high_rank_the_bound_is_valid_and_called_weak():
    case = make_case("squared_error", 1, n=300, features=30, alpha=0.03)
    with pytest.warns(ConvergenceWarning):
        model = case.fit("global", max_time=2)
    assert 0 < model.certificate_.lower_bound <= case.fit("neurons").certificate_.objective
    assert "weak" in str(model.certificate_)
    assert case.verify(model).ok


def test_an_interrupted_search_keeps_a_valid_bound(monkeypatch):
    case, advance = make_case("squared_error", 1, n=12), BranchAndBound.advance

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        advance(*arguments)

    with monkeypatch.context() as patched, pytest.warns(ConvergenceWarning):
        patched.setattr(BranchAndBound, "advance", interrupted)
        model = case.fit("global")
    assert model.certificate_.status == "time_limit"
    assert 0 < model.certificate_.lower_bound <= global_optimum(case)
    assert case.verify(model).ok


def test_threads_do_not_change_the_result():
    case, bounds = make_case("squared_error", 1, n=100, features=3), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            bounds.append(case.fit("global", tol=1e-3).certificate_.lower_bound)
    assert bounds[0] == pytest.approx(bounds[1], rel=1e-9)


def test_a_saved_proof_verifies(tmp_path):
    case = make_case("log_loss", 2)
    surefit.save(case.fit("global"), tmp_path / "model.surefit")
    model = surefit.load(tmp_path / "model.surefit")
    assert model.certificate_.scope == "global"
    assert case.verify(model).ok


@pytest.mark.parametrize(
    ("solver", "count", "features", "message"),
    [
        ("all", 2, 2, "one output"),
        ("global", 1, 12, "needs max_time.*rank 13"),
        ("all", 1, 8, r'1.8e\+17 activation patterns.*certify="global"'),
    ],
)
def test_what_cannot_be_proved_is_refused(solver, count, features, message):
    with pytest.raises(ValueError, match=message):
        make_case("squared_error", count, n=500, features=features).fit(solver)


def test_many_weighted_repeats_keep_a_proof_that_verifies():
    X = np.random.default_rng(0).integers(0, 2, (200_000, 2)).astype(float)
    y = (X[:, 0] != X[:, 1]).astype(float)
    weight = np.where(y > 0, 0.7, 0.3)
    model = surefit.ReLURegressor(0.01, certify="global", tol=1e-7, random_state=0)
    assert model.fit(X, y, weight).certificate_.status == "converged"
    assert surefit.verify(model, X, y, weight).ok
