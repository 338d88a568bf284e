"""The compiled lookups, the folded first layer and the plain inputs are one and the same map."""

from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from surefit.core.kernels.growth.lookup_layer import LookupLayer
from surefit.core.kernels.growth.lookup_rows import in_slabs
from surefit.core.kernels.losses import batch_gradient
from surefit.core.losses import Huber, Logistic, Softmax, SquaredError, SquaredHinge
from surefit.estimators.tabular.blending.binning import FIRST_WAVE, LATER_WAVES, PLAIN, bin_table
from surefit.estimators.tabular.encoding.cells import Kind
from surefit.estimators.tabular.encoding.columns import (
    CurveColumn,
    Cycle,
    Shape,
    basis,
    fit_column,
    fit_curve,
)
from surefit.estimators.tabular.encoding.encoder import fit_encoder
from surefit.estimators.tabular.prediction.predictor import FirstLayer
from surefit.networks.inputs import append_ones
from surefit.networks.relu import ReLUNetwork
from surefit.solvers.growth.lookup import DenseLayer

CONFIGS = [*FIRST_WAVE, *chain(*LATER_WAVES.values()), PLAIN]
N, WIDTH = 150, 128
seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture(params=[False, True], ids=["compiled", "small"])
def is_small(request):
    return request.param


@pytest.fixture(params=CONFIGS, ids=lambda style: style.name)
def table_and_cells(request, is_small):
    rng = np.random.default_rng(0)
    cells = {
        "gappy": np.where(rng.random(N) < 0.1, np.nan, rng.lognormal(size=N)),
        "few": rng.integers(0, 3, N).astype(float),
        "word": rng.choice(np.array(["a", "b", ""], object), N),
        "day": rng.uniform(0, 1e8, N),
    }
    kinds = {"gappy": Kind.NUMBER, "few": Kind.NUMBER, "word": Kind.CATEGORY, "day": Kind.DATE}
    weight = rng.uniform(0.5, 2, N)
    plain = fit_encoder(cells, kinds, weight, ())[0]
    data = SimpleNamespace(encoder=plain, cells=cells, weight=weight, is_small=is_small)
    return bin_table(request.param, data, N, rng), cells


def test_lookups_and_their_gradient_match_the_dense_products(table_and_cells, is_small):
    (table, cells), rng = table_and_cells, np.random.default_rng(1)
    chosen = rng.permutation(N)[:100]
    X = append_ones(table.encoder.encode(cells, chosen))
    shapes = (X.shape[1], WIDTH), (3, WIDTH), (100, 3)
    hidden, output, Z = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    slabs = [in_slabs(weights).copy() for weights in (hidden, output)]
    to_hidden, to_output = (np.empty_like(each) for each in slabs)
    activations = np.maximum(X @ hidden, 0)
    gains = table.gains.astype(np.float32)
    layer = (
        DenseLayer(table.rows, gains) if is_small else LookupLayer(table.rows, gains, WIDTH, 120)
    )
    for _ in range(2):  # The second pass finds what the first left behind.
        assert_allclose(layer.outputs(chosen, *slabs), activations @ output.T, atol=2e-3)
        layer.pull_back(Z, slabs[1], to_hidden, to_output)
        assert_allclose(to_hidden, in_slabs(X.T @ (Z @ output * (activations > 0))), atol=2e-3)
        assert_allclose(to_output, in_slabs(Z.T @ activations), atol=2e-3)


@pytest.mark.parametrize(
    "loss",
    [SquaredError(), Huber(0.5), SquaredHinge(), Logistic(), Softmax()],
    ids=lambda loss: type(loss).__name__,
)
@pytest.mark.parametrize("size", [1, 300])
def test_a_batch_pulls_as_its_loss_does(loss, size):
    rng = np.random.default_rng(3)
    Y = np.eye(3, dtype=np.float32)[rng.integers(0, 3, N)]
    c = 1 if isinstance(loss, Logistic) else 3
    Y = Y if loss.coupled else 2 * Y[:, :c] - 1
    chosen, weight = rng.permutation(N)[:40], rng.random(N, np.float32)
    F, intercept = size * rng.standard_normal((40, c), np.float32), rng.random(c, np.float32)
    expected = -weight[chosen, None] * loss.evaluate(F + intercept, Y[chosen])[1] / 40
    to_intercept = np.ones(c, np.float32)
    batch_gradient(loss.compiled_form(), Y, weight, chosen, F, intercept, to_intercept)
    assert_allclose(F, expected, rtol=1e-5, atol=1e-8)
    assert_allclose(to_intercept, expected.sum(axis=0), rtol=1e-4, atol=1e-6)


def test_the_folded_layer_matches_the_encoded_inputs(table_and_cells):
    (table, cells), rng, rows = table_and_cells, np.random.default_rng(2), np.arange(N)
    hidden, bias = rng.normal(size=(table.encoder.width, 5)), rng.normal(size=5)
    layer = FirstLayer(table.encoder, ReLUNetwork(hidden, bias, np.ones((5, 1)), np.zeros(1)))
    cells = cells | {"word": np.where(rows % 7, cells["word"], "unseen"), "few": cells["few"] * 9}
    expected = table.encoder.encode(cells, rows) @ hidden + bias
    assert_allclose(layer.sums(cells, rows), expected, atol=1e-9)
    assert_allclose(bias + sum(term for _, term in layer.terms(cells, rows)), expected, atol=1e-9)


def test_ramps_rise_across_one_bin_each():
    knots = np.array([0.0, 1, 4])
    column = CurveColumn("x", Kind.NUMBER, Shape.RAMPS, knots, np.zeros(2))
    inputs = column.encode(np.array([-5, 0.5, 2.5, np.inf, np.nan]))
    assert_allclose(inputs, [[0, 0], [0.5, 0], [1, 0.5], [1, 1], [0, 0]])


@pytest.mark.parametrize("shape", Shape)
@pytest.mark.parametrize("n_knots", [2, 3, 8, 21])
def test_under_its_prior_a_curve_is_a_brownian_motion(shape, n_knots):
    own, times = basis(shape, n_knots), np.linspace(0, 1, n_knots)
    covariance = own.values * own.variances @ own.values.T
    assert_allclose(covariance, np.minimum.outer(times, times), atol=1e-12)


@seeded
@given(st.lists(st.floats(), min_size=2, max_size=40), st.floats(), st.sampled_from([None, *Cycle]))
def test_any_numbers_give_centred_and_bounded_curves(cells, new, cycle):
    cells, weight = np.array(cells), np.ones(len(cells))
    column = fit_column("x", Kind.NUMBER, np.arange(2.0), np.ones(2))
    if fitted := fit_curve(column, cells, weight, Shape.HATS, cycle, 8, np.random.default_rng(0)):
        inputs = fitted[0].encode(np.append(cells, new))
        assert (np.abs(inputs) <= 1 + 1e-9).all()
        assert_allclose(inputs[:-1].mean(axis=0), 0, atol=0.51 / len(cells))
