import warnings

import numpy as np
import pandas as pd
import pytest

import surefit
from benchmarks.soundness_additive import eager_widening

QUICK = {"alpha": 0.01, "certify": "neurons", "tol": 0.01, "max_iter": 3}
GATED = {"alpha": 0.01, "tol": 0.01}
# The estimator's name, its settings and its target.
NUMERIC = {
    "relu": ("ReLURegressor", QUICK, "value"),
    "relu, one column": ("ReLURegressor", QUICK | {"bias": False}, "column"),
    "relu, two outputs": ("ReLURegressor", QUICK, "values"),
    "relu, two classes": ("ReLUClassifier", QUICK, "truth"),
    "relu, hinge": ("ReLUClassifier", QUICK | {"loss": "squared_hinge"}, "word"),
    "relu, empty": ("ReLURegressor", {"alpha": 1e3}, "value"),
    "relu, counts": (
        "ReLURegressor",
        QUICK | {"loss": "poisson", "exposure": 0, "offset": 2},
        "count",
    ),
    "gated, quantile": (
        "GatedReLURegressor",
        GATED | {"gates": 6, "loss": "quantile", "offset": 1},
        "value",
    ),
    "gated": ("GatedReLURegressor", GATED | {"gates": 12}, "values"),
    "gated, no bias": ("GatedReLUClassifier", GATED | {"gates": 12, "bias": False}, "code"),
    "gated, selecting": (
        "GatedReLURegressor",
        GATED | {"gates": 6, "penalty": "features"},
        "value",
    ),
    "gated, scaled": (
        "GatedReLURegressor",
        {"alpha": "auto", "gates": 6, "standardize": True, "offset": 1},
        "value",
    ),
    "convolutional": ("ConvGatedClassifier", GATED | {"gates": 3, "patch_size": 2}, "word"),
    "gated, empty": ("GatedReLUClassifier", {"alpha": 1e3}, "word"),
    "parallel": ("ParallelReLURegressor", QUICK | {"widths": (2, 2)}, "value"),
    "parallel, tree": ("ParallelReLUClassifier", QUICK | {"widths": (2, 2, 1)}, "word"),
    "parallel, rank": ("ParallelReLURegressor", QUICK | {"rank": 2}, "value"),
    "parallel, empty": ("ParallelReLURegressor", {"alpha": 1e3}, "value"),
    "parallel, gated": ("ParallelReLURegressor", GATED | {"gated": True, "patterns": 9}, "value"),
    "parallel, gated tree": (
        "ParallelReLUClassifier",
        GATED | {"gated": True, "patterns": 9, "widths": (3, 2, 2), "bias": False},
        "word",
    ),
    "parallel, gated, empty": ("ParallelReLURegressor", {"alpha": 1e3, "gated": True}, "value"),
    **{
        f"layerwise, {activation}": (
            "LayerwiseRegressor",
            {"activation": activation, "n_random_features": 1024, "width": 20},
            "value",
        )
        for activation in ("relu", "abs", "cubic")
    },
    "layerwise, two convolutional features": (
        "LayerwiseRegressor",
        {"n_components": 2, "image_shape": (3,), "patch_size": 2, "n_random_features": 16},
        "value",
    ),
    "single index": ("SingleIndexRegressor", {"max_iter": 5}, "value"),
    "two indices": ("SingleIndexRegressor", {"max_iter": 5, "n_directions": 2}, "value"),
    "leaky": ("LeakyHingeClassifier", {"max_iter": 20}, "truth"),
    "leaky, logistic": ("LeakyHingeClassifier", {"max_iter": 20, "loss": "log_loss"}, "truth"),
    "leaky, classes": ("LeakyHingeClassifier", {"max_iter": 20, "loss": "log_loss"}, "word"),
}


def fit_quietly(model, X, y):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


@pytest.fixture(scope="session")
def fit():
    return fit_quietly


@pytest.fixture(scope="session", params=NUMERIC)
def numeric(request):
    """A fitted model on numbers, and rows for it: its own, new ones, far ones and zeros."""
    name, settings, target = NUMERIC[request.param]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3))
    value = np.abs(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 1]
    code = np.digitize(value, np.quantile(value, [0.33, 0.66]))
    y = {
        "value": value,
        "column": value[:, None],
        "values": np.column_stack([value, X[:, 0] ** 2]),
        "count": code,
        "truth": code > 0,
        "code": (7 * code - 3).astype(np.int32),
        "word": np.array(["low", "mittelmäßig", "high"])[code],
    }[target]
    rows = [X, rng.normal(size=(100, 3)), 1e3 * rng.normal(size=(5, 3)), np.zeros((1, 3))]
    rows = np.vstack(rows)
    if "exposure" in settings:
        rows = np.abs(rows).clip(max=3)
    model = fit_quietly(getattr(surefit, name)(random_state=0, **settings), rows[:50], y)
    return model, rows


def make_orders(n, seed):
    rng = np.random.default_rng(seed)
    seconds = pd.to_timedelta(rng.integers(0, 800 * 86_400, n), "s")
    X = pd.DataFrame(
        {
            "id": [f"order {seed} {number}" for number in range(n)],
            "size (m²)": rng.normal(50, 10, n),
            "colour": rng.choice(["red", "grün", "none"], n),
            "express": rng.random(n) < 0.4,
            "placed": pd.Timestamp("1969-01-01") + seconds,
            "extra": rng.choice(["none", "ribbon", "NA"], n),
            "shop": rng.choice([1.0, 20.0, 3.5], n),
            "always": 1.0,
        }
    )
    price = 20 * (X["size (m²)"] - 50).abs() + 200 * (X["colour"] == "none") + 90 * X["express"]
    price += 1e4 + 150 * (X["placed"].dt.day_of_week > 4) + 4 * X["shop"] + rng.normal(0, 10, n)
    for offset, name in enumerate(["size (m²)", "colour", "placed"]):
        X.loc[offset::17, name] = None
    return X, price


@pytest.fixture(scope="session")
def orders():
    return make_orders(240, seed=0)


@pytest.fixture(scope="session")
def new_orders(orders):
    """The training rows, which lie on the knots, and then new ones with every kind of surprise."""
    X = make_orders(400, seed=1)[0].astype({"express": "boolean"})
    X.loc[3:8, "size (m²)"] = [np.inf, -np.inf, 1e308, -1e308, 0, 1e4]
    X.loc[9:12, "colour"] = ["ribbon", "violet", "", "Red"]
    X.loc[12:14, "extra"] = ["red", None, "violet"]
    X.loc[15:16, "shop"] = [4.0, np.nan]
    X.loc[20:21, "placed"] = pd.to_datetime(["1900-03-01", "2200-01-01"])
    X.loc[22, "express"] = None
    X.loc[23] = None
    return pd.concat([orders[0], X], ignore_index=True)


@pytest.fixture(scope="session", params=["regressor", "two classes", "three classes"])
def tabular(request, orders):
    X, price = orders
    settings = {"categorical_features": ["shop"], "cv": 2, "alpha": 0.003, "random_state": 0}
    if request.param == "regressor":
        return fit_quietly(surefit.TabularRegressor(**settings), X, price)
    y = pd.qcut(price, 3, labels=["cheap", "fair", "dear"]).astype(str)
    y = price > price.median() if request.param == "two classes" else y
    return fit_quietly(surefit.TabularClassifier(**settings), X[:150], y[:150])


SIZE, COLOUR = 'size "m²"; --', "=colour's\\"
SHADES = {"red": "=1+1", "grün": "Grün'); --\\", "none": "<r>none</r>"}


def as_policies(X):
    """With awkward names and levels, an ordered category, an exposure and an offset."""
    k = np.arange(len(X))
    grades = pd.Categorical(
        np.array(["low", "mid", "top", None])[k % 4], ["low", "mid", "top"], True
    )
    X = X.assign(colour=X["colour"].replace(SHADES), grade=grades, rooms=k % 7)
    X = X.assign(years=0.5 + k % 3, start=k % 5 / 10)
    return X.rename(columns={"size (m²)": SIZE, "colour": COLOUR})


@pytest.fixture(scope="session")
def additives(orders):
    X, price = as_policies(orders[0]), orders[1]
    price += 9 * X["rooms"] * (X[SIZE].fillna(50) - 50) + 60 * X["grade"].cat.codes * X["express"]
    thirds = pd.qcut(price, 3, labels=["cheap", "it's fair", "@dear"]).astype(str)
    pairs = [(SIZE, "rooms"), ("grade", "express"), (COLOUR, "shop"), (COLOUR, "placed")]
    common = {"categorical_features": ["shop"], "cv": 2, "tol": 0.01, "interactions": pairs}
    cases = {
        "values": (surefit.AdditiveRegressor(1.0, monotone={"rooms": 1}, **common), price),
        "counts": (
            surefit.AdditiveRegressor(0.01, exposure="years", offset="start", **common),
            np.round(X["years"] * np.exp((price - price.mean()) / 400)),
        ),
        "two classes": (
            surefit.AdditiveClassifier(0.003, offset="start", **common),
            thirds == "cheap",
        ),
        "three classes": (surefit.AdditiveClassifier(0.003, **common), thirds),
    }
    fitted = {name: fit_quietly(model, X, y) for name, (model, y) in cases.items()}
    # A tabular model that is proved whole, with finer pairs, triples and a floor at 0.
    whole = surefit.TabularRegressor(3.0, certify="additive", loss="squared_error", cv=2)
    triple = 400 * X["express"] * (X["rooms"] - 3) * (X[COLOUR] == SHADES["red"])
    with eager_widening():
        fit_quietly(whole, X[[SIZE, COLOUR, "rooms", "express"]], (price + triple - 10_400).clip(0))
    assert whole.additive_.network_.terms(3)
    return fitted | {"triples": whole}


@pytest.fixture(
    scope="session", params=["values", "counts", "two classes", "three classes", "triples"]
)
def additive(request, additives, new_orders):
    """A fitted model that has pairs, and awkward rows for it."""
    assert additives[request.param].predictor_.network.terms(2)
    X = as_policies(new_orders)[200:300].reset_index(drop=True)
    X.loc[70:72, "extra"], X.loc[73, "years"] = ["RIBBON", "None", "na"], 0.0
    return additives[request.param], X
