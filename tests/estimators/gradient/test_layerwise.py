"""LayerwiseRegressor, as a user meets it."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from surefit import LayerwiseRegressor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def small(**settings):
    return LayerwiseRegressor(**{"n_random_features": 512, "random_state": 0} | settings)


def rows(n=1200, d=4):
    return np.random.default_rng(0).normal(size=(n, d))


@pytest.mark.filterwarnings("ignore")
def test_it_is_a_scikit_learn_estimator():
    check_estimator(LayerwiseRegressor(n_random_features=128, width=40))


@pytest.mark.parametrize("count", [512, "infinite"])
@pytest.mark.parametrize(("activation", "columns"), [("relu", [0]), ("abs", [0, 1])])
def test_auto_finds_the_feature_in_awkward_columns(activation, columns, count):
    X = rows()
    feature = X[:, columns].prod(axis=1)
    y = 1e9 + 1e6 * np.tanh(feature)
    X = np.column_stack([X * [1e-9, 1, 1e4, 1e9] + [0, 1e6, 0, 0], X[:, 2], np.full(len(X), 0.1)])
    model = small(n_random_features=count).fit(X[:900], y[:900])
    assert model.activation_ == activation
    assert np.corrcoef(model.transform(X[900:])[:, 0], feature[900:])[0, 1] > 0.9
    assert model.score(X[900:], y[900:]) == pytest.approx(model.validation_score_, abs=0.1)


def test_a_few_far_rows_do_not_become_the_feature():
    X = rows(d=8)
    y = np.tanh(X[:, 0])
    X[::100, 1:], y[::100] = 50 * X[::100, 1:], 3
    model = small().fit(X, y)
    assert np.corrcoef(model.transform(X)[:, 0], X[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize(
    "more", [{}, {"batch_size": 128}, {"batch_size": 128, "n_random_features": "infinite"}]
)
def test_further_steps_lower_the_error(more):
    X = rows()
    y = np.tanh(2 * X[:, 0] * X[:, 1])
    one, several = (small(n_steps=steps, **more).fit(X, y) for steps in (1, 12))
    assert 1 - several.validation_score_ < 0.7 * (1 - one.validation_score_)


@pytest.mark.parametrize("X", [rows(1500, 3), 2 * np.sin(rows(1500, 3))], ids=["tails", "bounded"])
def test_the_defaults_learn_a_cubic(X):
    y = X[:, 0] ** 3 - 3 * X[:, 0]
    model = small().fit(X[:1000], y[:1000])
    assert model.n_steps_ > 1 and model.score(X[1000:], y[1000:]) > 0.93


def test_two_features_fit_what_one_cannot():
    X = rows(3000, 6)
    y = np.tanh(2 * X[:, 0] * X[:, 1]) * (1 + np.abs(X[:, 2] ** 2 - X[:, 3] ** 2))
    one, two = (small(n_components=k).fit(X[:2500], y[:2500]) for k in (1, 2))
    assert two.transform(X).shape == (3000, 2)
    assert two.score(X[2500:], y[2500:]) > one.score(X[2500:], y[2500:]) + 0.1


def test_a_convolutional_first_layer_finds_a_feature_of_neighbouring_pixels():
    X = rows(1500, 64)
    y = np.tanh(np.sum(X[:, 8:] * X[:, :-8], axis=1) / 8)
    dense, local = (small(image_shape=s).fit(X[:1000], y[:1000]) for s in (None, (8, 8)))
    assert local.score(X[1000:], y[1000:]) > 0.6 > 0.3 > dense.score(X[1000:], y[1000:])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0.0, 0.1, 7.0])
def test_a_constant_target_is_predicted_in_silence(level):
    X = rows(30)
    assert (small(n_steps=3).fit(X, np.full(30, level)).predict(X) == level).all()


@pytest.mark.parametrize("X", [rows(400), np.ones((400, 2)), rows(3), rows(20, 40)])
def test_nothing_to_learn_gives_a_warning(X):
    y = np.random.default_rng(1).normal(size=len(X))
    with pytest.warns(ConvergenceWarning, match="little or nothing"):
        model = small().fit(X, y)
    assert np.abs(model.predict(X)).max() <= np.abs(y).max()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_random_features", 10**10),
        ("n_random_features", np.inf),
        ("width", 10**6),
        ("width", 7),
        ("activation", "tanh"),
        ("alpha", 0),
        ("n_steps", 0),
        ("batch_size", 1),
        ("n_components", 0),
        ("image_shape", (3, 2)),
    ],
)
def test_bad_settings_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"{name}="):
        small(**{name: value}).fit(rows(10), np.arange(10))


@settings(max_examples=40)
@given(
    n=st.integers(1, 12),
    d=st.integers(1, 4),
    size=st.sampled_from([1e-300, 1e-100, 1.0, 1e40]),
    options=st.fixed_dictionaries(
        {
            "activation": st.sampled_from(["auto", "cubic"]),
            "n_random_features": st.sampled_from([1, 16, "infinite"]),
            "width": st.sampled_from([2, 20]),
            "n_steps": st.sampled_from([1, 6, "auto"]),
            "n_components": st.sampled_from([1, 3]),
            "batch_size": st.sampled_from([None, 2]),
            "random_state": st.integers(0, 99),
        }
    ),
)
def test_predictions_are_finite_and_follow_the_units_of_y(n, d, size, options):
    rng = np.random.default_rng(options["random_state"])
    X, y = rng.integers(-1, 2, (n, d)) * size, rng.integers(0, 3, n)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model, scaled = (LayerwiseRegressor(**options).fit(X, y * unit) for unit in (1, 2**40))
    assert np.isfinite(model.predict(np.vstack([X, np.full(d, 1e50)]))).all()
    assert_allclose(scaled.predict(X), model.predict(X) * 2**40)
