"""Convolutional gates, and the penalty on features, against cvxpy."""

from dataclasses import replace
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import group_optimum, make_case, minimise

import surefit
from surefit.certificates.scopes import GateProof

pytestmark = pytest.mark.filterwarnings("error")
each_task = pytest.mark.parametrize(
    ("loss", "count", "bias"),
    [
        ("squared_error", 2, True),
        ("huber", 1, False),
        ("log_loss", 3, True),
        ("squared_hinge", 3, True),
    ],
)


def convolutional(case, **settings):
    kind = surefit.ConvGatedRegressor if case.regression else surefit.ConvGatedClassifier
    shared = case.estimator("gated").get_params()
    model = kind(image_shape=(3, 4, 2), patch_size=2, pool_grid=2, tol=1e-7)
    names = set(model.get_params()) & set(shared) - {"gates", "tol"}
    return model.set_params(**{name: shared[name] for name in names} | {"gates": 3} | settings)


def patch_by_patch(X, gate):
    """Of 3 by 4 images with two channels. The regions have two positions, and one."""
    images, columns = X.reshape(-1, 3, 4, 2), []
    for top, lefts in product([0, 1], [[0, 1], [2]]):
        patches = np.array([images[:, top : top + 2, at : at + 2].reshape(-1, 8) for at in lefts])
        patches = np.concatenate([patches, np.ones((len(lefts), len(X), len(gate) - 8))], axis=2)
        columns.append(np.mean((patches @ gate > 0)[:, :, None] * patches, axis=0))
    return np.hstack(columns)


def assert_proved(case, model, optimum, path):
    certificate = model.certificate_
    assert (certificate.scope, certificate.status) == ("gates", "converged")
    assert certificate.objective == pytest.approx(optimum, rel=1e-6)
    assert certificate.lower_bound <= optimum * (1 + 1e-8)
    surefit.save(model, path)
    loaded = surefit.load(path)
    assert case.verify(loaded).ok
    assert not replace(case, X=case.X[::-1]).verify(loaded).ok
    other = {"penalty": "gates"} if hasattr(model, "penalty") else {"pool_grid": 1}
    assert "arguments" in case.verify(model.set_params(**other)).reason
    loaded.certificate_ = replace(loaded.certificate_, proof=GateProof())
    assert case.verify(loaded).verdict == "refuted"


@each_task
def test_convolutional_gates_reach_the_optimum(loss, count, bias, tmp_path):
    case = make_case(loss, count, n=30, features=24, bias=bias)
    model = convolutional(case).fit(case.X, case.y, case.weight)
    network = model.network_
    designs = [patch_by_patch(case.X, gate) for gate in network.gates.T]
    outputs = sum(map(np.matmul, designs, network.weights)) + network.output_bias
    assert_allclose(network.predict(case.X), outputs, atol=1e-12)
    assert_proved(case, model, group_optimum(case, designs), tmp_path / "m")


@each_task
def test_the_penalty_on_features_reaches_the_optimum(loss, count, bias, tmp_path):
    case = make_case(loss, count, features=4, bias=bias, alpha=0.05)
    masks = case.rows @ case.gates > 0
    weights = [cp.Variable((masks.shape[1], case.targets.shape[1])) for _ in case.rows.T]
    F = sum((masks * column[:, None]) @ W for column, W in zip(case.rows.T, weights, strict=True))
    optimum = minimise(case, F, sum(cp.norm(W, "fro") for W in weights), [])
    assert_proved(case, case.fit("gated", penalty="features", tol=1e-7), optimum, tmp_path / "m")


def test_dropped_features_are_not_read_at_all():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 15))
    y = X[:, 0] * X[:, 1] + np.abs(X[:, 2]) + 0.1 * rng.normal(size=900)
    model = surefit.GatedReLURegressor(0.1, gates=40, penalty="features", random_state=0)
    support = model.fit(X[:600], y[:600]).support_
    assert support[:3].all() and support.sum() <= 5
    assert_allclose(model.predict(np.where(support, X, 1e6)), model.predict(X), atol=1e-12)
    dense = surefit.GatedReLURegressor("auto", gates=40, random_state=0).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > dense.score(X[600:], y[600:]) + 0.05


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image_shape": (5, 5)}, "does not fit the 24 columns"),
        ({"patch_size": 0}, "patch_size=0"),
        ({"gates": 10**5}, "fewer gates"),
        ({"gates": np.ones((3, 2))}, "9 rows|shape"),
    ],
)
def test_a_bad_convolutional_layer_is_refused(settings, message):
    case = make_case("squared_error", 1, features=24)
    with pytest.raises(ValueError, match=message):
        convolutional(case, **settings).fit(case.X, case.y)
