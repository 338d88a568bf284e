"""Each shortcut of the layer-wise fit, against the literal computation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.linear_model import Ridge

from surefit.estimators.gradient.layerwise_network import FrozenLayer
from surefit.estimators.gradient.middle_layer import MiddleLayer, initial_link
from surefit.networks.patches import Patches

ACT = {"relu": lambda t: np.maximum(t, 0), "abs": np.abs, "cubic": lambda t: t**3 - 3 * t}


def problem(n, m, d=4):
    rng = np.random.default_rng(0)
    V, Z, y = rng.normal(size=(m, d)), rng.normal(size=(n, d)), rng.normal(size=n)
    return V / np.linalg.norm(V, axis=1, keepdims=True), Z, y - y.mean(), initial_link(12, 1, rng)


@pytest.mark.parametrize("name", ACT)
def test_the_rank_one_shortcut_is_a_literal_gradient_step(name):
    V, Z, y, link = problem(30, 7)
    H = ACT[name](Z @ V.T)
    # With the silent neurons that the model leaves out.
    a, b = np.append(link.signs, [1, -1]), np.append(link.hidden_bias, [-0.3, -0.3])

    def loss(W):
        return np.mean((np.maximum(H @ W.reshape(len(a), -1).T + b, 0) @ a / len(a) - y) ** 2) / 2

    W = -approx_fprime(np.zeros(len(a) * 7), loss).reshape(len(a), -1) * len(a) / 7
    weights = FrozenLayer(V, False).step(Z, np.arange(30), y, [name])[name]
    assert_allclose(W, np.outer(a * (b > 0), weights), atol=1e-6)


@pytest.mark.parametrize("names", [("relu", "abs"), ("cubic",)])
def test_tiles_add_up_to_the_whole_products(names):
    V, Z, y, _ = problem(401, 1100)
    layer = FrozenLayer(V, False)
    for name, values in layer.apply(Z, layer.step(Z, np.arange(401), y, names)).items():
        H = ACT[name](Z @ V.T)
        assert_allclose(values, H @ (y @ H) / (401 * 1100), atol=1e-12)


@pytest.mark.parametrize("name", ACT)
def test_the_closed_form_kernel_against_monte_carlo(name):
    V, Z, _, _ = problem(6, 200_000)
    Z[3], Z[4], Z[5] = 0, Z[0], -2 * Z[1]
    H = ACT[name](Z @ V.T)
    K = np.array([FrozenLayer(Z, True).apply(Z, {name: unit})[name] for unit in np.eye(6)])
    standard_errors = np.sqrt(H**2 @ H.T**2) / len(V)
    assert (np.abs(K - H @ H.T / len(V)) <= 4 * standard_errors + 1e-12).all()


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("name", ACT)
def test_later_gradients_against_finite_differences(name, k):
    V, Z, y, _ = problem(40, 7)
    link = initial_link(12, k, np.random.default_rng(0))
    link = replace(link, output_weights=np.cos(np.arange(len(link.hidden_bias))))
    middle, rows = MiddleLayer(FrozenLayer(V, False), Z, y, link, None), np.arange(5, 30)

    def centred(c):
        t = middle.features(name, c.reshape(7, k).squeeze(), rows)
        return t - t.mean(axis=0)

    c = V[:, :k].ravel()
    gradient = approx_fprime(c, lambda c: np.mean((link(centred(c)) - y[rows]) ** 2) / 2)
    values, slopes = link.with_slopes(centred(c))
    descent = middle.negative_gradient(name, y[rows] - values, slopes, rows)
    assert_allclose(-7 * descent.ravel(), gradient, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", ACT)
def test_a_convolutional_layer_against_torch(name):
    V, Z, y, _ = problem(9, 5, d=8)
    Z = np.random.default_rng(1).normal(size=(9, 5 * 7 * 2))
    images = torch.tensor(Z.reshape(9, 5, 7, 2)).permute(0, 3, 1, 2)
    dots = torch.conv2d(images, torch.tensor(V.reshape(5, 2, 2, 2)).permute(0, 3, 1, 2))
    pooled = torch.nn.functional.avg_pool2d(torch.tensor(ACT[name](dots.numpy())), (2, 3))
    H = pooled.permute(0, 2, 3, 1).reshape(9, -1).numpy()
    layer = FrozenLayer(V, False, Patches.of((5, 7, 2), 2, 2, 70))
    values = layer.apply(Z, layer.step(Z, np.arange(9), y, [name]))[name]
    assert_allclose(values, H @ (y @ H) / (9 * 20), atol=1e-12)


def test_the_top_is_ridge_regression_with_its_leave_one_out_error():
    _, Z, y, link = problem(15, 1)
    F = np.maximum(np.outer(Z[:, 0], link.signs) + link.hidden_bias, 0)
    fitted, _, error = link.ridge_cv(Z[:, 0], y, np.array([0.01]))
    ridge = Ridge(alpha=15 * 0.01)
    assert_allclose(fitted(Z[:, 0]), ridge.fit(F, y).predict(F))
    left_out = [ridge.fit(F[~out], y[~out]).predict(F[out])[0] for out in np.eye(15, dtype=bool)]
    assert error == pytest.approx(np.mean((left_out - y) ** 2))


@pytest.mark.parametrize("seed", range(4))
def test_a_steep_link_levels_off_in_its_tails(seed):
    rng = np.random.default_rng(seed)
    t = rng.normal(size=2000)
    link = initial_link(200, 1, rng).ridge_cv(t, np.tanh(3 * t), np.array([1e-6]))[0]
    assert_allclose(link(np.array([-5.0, 5.0])), [-1, 1], atol=0.15)
