import numpy as np
import pandas as pd
import pytest

import surefit
from surefit.estimators.gradient.base import GradientEstimator


@pytest.fixture(scope="session")
def fits():
    """For each of the certified estimators, a fitted model with its X and y."""
    X = np.random.default_rng(0).normal(size=(30, 2))
    named = pd.DataFrame(X, columns=["a", "b"])
    raw = named.assign(
        b=named["b"].where(named["b"] < 1),
        town=["Łódź", "Oslo", None] * 10,
        day=pd.date_range("2024-01-01", periods=30),
        unit="kg",
    )
    y, words = np.abs(X[:, 0]) + X[:, 1], np.array(["low", "mid", "high"])[(X > 0).sum(axis=1)]
    cases = [
        (surefit.ReLURegressor(0.02, certify="patterns"), X, y),
        (surefit.ReLUClassifier(0.05, certify="patterns", standardize=True), named, words),
        (surefit.GatedReLURegressor(0.02, gates=5, bias=False, loss="huber"), named, np.c_[y, -y]),
        (surefit.GatedReLUClassifier(0.02, gates=np.asfortranarray(X[:6].reshape(3, 4))), X, y > 1),
        (surefit.ConvGatedRegressor("auto", gates=2, patch_size=1), named, y),
        (surefit.ConvGatedClassifier(0.02, image_shape=(2, 1), gates=2, bias=False), X, words),
        (surefit.ParallelReLURegressor(0.05, certify="patterns"), X, y),
        (surefit.ParallelReLUClassifier(0.02, patterns=3, gated=True, rank=2), named, words),
        (surefit.TabularRegressor(0.05, cv=2), raw, y),
        (surefit.TabularClassifier(0.05, cv=2, class_weight={"low": 2}), raw, words.astype(object)),
        (
            surefit.AdditiveRegressor(0.01, cv=2, exposure="years", monotone={"a": -1}),
            raw.assign(years=np.resize([0.5, 1, 2, 1], 30)),
            np.round(np.exp(X[:, 1] * (X[:, 0] < 0)) * 5),
        ),
        (surefit.AdditiveClassifier(0.01, cv=2, interactions=[("a", "b")]), raw, words),
    ]
    return {
        type(model).__name__: (model.set_params(random_state=0).fit(X, y), X, y)
        for model, X, y in cases
    }


ESTIMATORS = [name for name in surefit.__all__ if name.endswith(("Regressor", "Classifier"))]


@pytest.fixture(
    params=[
        name for name in ESTIMATORS if not issubclass(getattr(surefit, name), GradientEstimator)
    ]
)
def fit(request, fits):
    return fits[request.param]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.surefit"
