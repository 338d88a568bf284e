import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from scipy.special import huber, logsumexp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import surefit
from surefit import ReLUClassifier, ReLURegressor, audit, verify
from surefit.checking.findings import Audit, Suboptimality

ALPHA = 0.03
QUICK = {"alpha": ALPHA, "random_state": 0}
LOSSES = {
    "squared_error": lambda f, y: (f - y) ** 2 / 2,
    "huber": lambda f, y: huber(1.0, f - y),
    "log_loss": lambda f, y: np.logaddexp(0, -y * f),
    "squared_hinge": lambda f, y: np.maximum(1 - y * f, 0) ** 2 / 2,
}


def outputs(arrays, X):
    U, b, A, c = arrays
    return np.maximum(X @ U + b, 0) @ A + c


def penalty(arrays):
    U, b, A, _ = arrays
    return ALPHA * np.sqrt((U**2).sum(axis=0) + b**2) @ np.sqrt((A**2).sum(axis=1))


@pytest.mark.parametrize("loss", LOSSES)
def test_the_objective_and_what_a_better_network_proves(arrays, X, y, loss):
    y = y if loss in ("squared_error", "huber") else np.sign(y - 0.7)
    weight = np.arange(len(X)) % 3
    result = audit(arrays, X, y, loss=loss, sample_weight=weight, **QUICK)
    mean_loss = np.average(LOSSES[loss](outputs(arrays, X)[:, 0], y), weights=weight)
    assert result.objective == pytest.approx(mean_loss + penalty(arrays), rel=1e-12)
    gain = 1 - result.model.certificate_.objective / result.objective
    at_least, at_most = result.suboptimality
    assert gain - 1e-9 < at_least < gain
    assert at_most is None
    assert verify(result.model, X, y, weight).ok
    for part in ("5 neurons", f"{result.model.network_.n_neurons} neuron", "any width", "biases"):
        assert part in str(result)


def test_the_model_is_an_ordinary_estimator(arrays, X, y, tmp_path):
    before = [each.copy() for each in arrays]
    model = audit(arrays, X, y, **QUICK).model
    assert all(map(np.array_equal, arrays, before))
    assert model.get_params() == ReLURegressor(**QUICK).get_params()
    surefit.save(model, tmp_path / "m")
    assert verify(surefit.load(tmp_path / "m"), X, y).ok
    assert verify(pickle.loads(pickle.dumps(model)), X, y).ok
    fresh = clone(model).fit(X, y)
    assert model.fit(X, y).certificate_.objective == fresh.certificate_.objective


@pytest.mark.parametrize("certify", ["neurons", "patterns"])
def test_a_finished_fit_is_not_made_worse(X, y, certify):
    fitted = ReLURegressor(loss="huber", huber_delta=0.1, **QUICK).fit(X, y)
    result = audit(fitted, X, y, certify=certify, **QUICK)
    assert result.objective == pytest.approx(fitted.certificate_.objective, rel=1e-12)
    assert result.model.certificate_.objective <= result.objective
    assert 0 <= result.suboptimality.at_least < 0.01
    assert verify(result.model, X, y).ok


@pytest.mark.parametrize("certify", ["neurons", "patterns", "global"])
def test_a_network_too_wide_to_search_from_is_kept_when_time_runs_out(X, y, certify, monkeypatch):
    monkeypatch.setattr("surefit.checking.auditing.MAX_NEURONS", 1)
    fitted = ReLURegressor(**QUICK).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        result = audit(fitted, X, y, certify=certify, max_time=1e-9, **QUICK)
    certificate = result.model.certificate_
    assert certificate.objective == result.objective == result.model.history_[-1].objective
    assert (certificate.scope, certificate.status) == (certify, "time_limit")
    assert result.suboptimality.at_least == 0
    assert "cut short" in str(result)
    assert verify(result.model, X, y).ok


def test_dead_vanished_and_repeated_neurons(arrays, X, y):
    U, b, A, c = arrays
    scales = np.array([1, 1, 0, 1e-30, 1e-120, 1e-300])
    wide = np.kron(scales, U), np.kron(scales, b), np.kron(scales[:, None], A), c
    wide[1][0] = -1e3
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = audit(wide, X, y, **QUICK)
    expected = np.mean((outputs(wide, X)[:, 0] - y) ** 2) / 2 + penalty(wide)
    assert (result.objective, result.n_neurons) == (pytest.approx(expected), 30)
    assert verify(result.model, X, y).ok


def test_a_network_without_neurons_on_a_constant_target(X):
    nothing = np.zeros((2, 0)), np.zeros(0), np.zeros((0, 1)), 7.0
    result = audit(nothing, X, np.full(len(X), 7.0), **QUICK)
    assert (result.objective, result.suboptimality) == (0, (0, None))
    assert "Nothing better" in str(result)


@pytest.mark.parametrize(
    ("bias", "intercept", "words"),
    [(0, 1, "no hidden biases"), (1, 0, "no output bias"), (0, 0, "no biases at all")],
)
def test_a_network_without_biases_meets_its_like(arrays, X, y, bias, intercept, words):
    U, b, A, c = arrays
    result = audit((U, b if bias else None, A, c if intercept else None), X, y, **QUICK)
    found = result.model.network_
    assert (found.hidden_bias.any(), found.output_bias.any()) == (bias, intercept)
    assert words in str(result)
    assert verify(result.model, X, y).ok


def test_two_logits_keep_their_own_objective_and_their_own_optimum(arrays, X, y):
    labels = (y > 0.7).astype(int)

    def objective(network):
        logits = outputs(network, X)
        return np.mean(logsumexp(logits, axis=1) - logits[range(len(X)), labels]) + penalty(network)

    pair = (*arrays[:2], np.random.default_rng(3).normal(size=(5, 2)), np.array([0.3, -1.0]))
    result = audit(pair, X, labels, **QUICK)
    assert result.objective == pytest.approx(objective(pair), rel=1e-12)
    U, b, A, c = vars(result.model.network_).values()
    split = U, b, A * [-0.5, 0.5], c * [-0.5, 0.5]
    assert result.model.certificate_.objective == pytest.approx(objective(split), rel=1e-12)
    assert audit(split, X, labels, **QUICK).suboptimality.at_least < 0.01
    assert "square root of 2" in str(result)


def test_the_loss_of_raw_outputs_is_never_guessed_silently(arrays, X, y):
    with pytest.warns(UserWarning, match="taken as a logit"):
        assert isinstance(audit(arrays, X, (y > 0.7) * 1.0, **QUICK).model, ReLUClassifier)
    words = audit(arrays, X, np.where(y > 0.7, "yes", "no"), **QUICK)
    assert "positive output was taken to mean 'yes'" in str(words)


def test_the_global_bounds_enclose_the_true_distance(arrays, X, y):
    import cvxpy as cp

    x, y, network = X[:12, :1], y[:12], (arrays[0][:1], *arrays[1:])
    # With one feature, a neuron's pattern is all rows to one side of a threshold.
    rows, cuts = np.c_[x, np.ones(len(x))], [*x[:, 0], np.inf]
    masks = np.array([side for cut in cuts for side in (x[:, 0] < cut, x[:, 0] >= cut)]).T
    up, down = cp.Variable((2, masks.shape[1])), cp.Variable((2, masks.shape[1]))
    f = cp.sum(cp.multiply(masks, rows @ (up - down)), axis=1) + cp.Variable()
    norms = sum(cp.sum(cp.norm(each, axis=0)) for each in (up, down))
    cones = [cp.multiply(2 * masks - 1, rows @ each) >= 0 for each in (up, down)]
    program = cp.Problem(cp.Minimize(cp.sum_squares(f - y) / 2 / len(y) + ALPHA * norms), cones)
    optimum = program.solve(solver=cp.CLARABEL)

    result = audit(network, x, y, certify="global", **QUICK)
    at_least, at_most = result.suboptimality
    assert at_least - 1e-7 <= 1 - optimum / result.objective <= at_most + 1e-7
    assert at_most - at_least < 1e-3
    assert "at most" in str(result)
    assert verify(result.model, x, y).ok
    assert audit(result.model, x, y, certify="global", **QUICK).suboptimality.at_most < 1e-3


def test_printed_bounds_are_rounded_outwards(X, y):
    model = ReLURegressor(**QUICK).fit(X, y)
    text = str(Audit(1.0, model, Suboptimality(0.12399, 0.45601), 5, ALPHA, ()))
    assert "at least 12.3% lower" in text
    assert "at most 45.7% lower" in text


def test_torch_and_onnx_stay_unimported():
    script = (
        "import sys, surefit\n"
        "try: surefit.audit(object(), [[0.0], [1.0]], [0.0, 2.0], alpha=1)\n"
        "except ValueError: assert not {'torch', 'onnx'} & set(sys.modules)\n"
        "else: sys.exit(1)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_held_out_rows_say_whether_a_lower_objective_predicts_better(arrays, X, y):
    new = np.random.default_rng(5).normal(size=(300, 2))
    truth = np.abs(new[:, 0]) + 0.5 * new[:, 1]
    settings = {"held_out": (new, truth), "certify": "neurons", "random_state": 0}
    result = audit(arrays, X, y, alpha=0.01, **settings)
    assert result.held_out.new == pytest.approx(
        np.mean((result.model.predict(new) - truth) ** 2) / 2
    )
    assert result.held_out.is_better and "is better there too" in str(result)

    # The true function, which a small penalty trades for one that follows the noise.
    true = [[1, -1, 0, 0], [0, 0, 1, -1]], np.zeros(4), [1, 1, 0.5, -0.5], [0.0]
    result = audit(true, X, y, alpha=1e-4, **settings)
    assert result.suboptimality.at_least > 0.5 and "no better there, but worse" in str(result)


def test_a_standardising_model_is_audited_in_its_own_units(X, y):
    X = X * [1e-3, 1e4] + [5, 0]
    model = ReLURegressor("auto", standardize=True, certify="neurons", random_state=0).fit(X, y)
    result = audit(model, X, y, certify="neurons", random_state=0)
    assert result.objective == pytest.approx(model.certificate_.objective)
    assert result.model.score(X, y) > 0.9
