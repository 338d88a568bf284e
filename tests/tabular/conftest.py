import numpy as np
import pandas as pd
import pytest

from surefit import TabularClassifier, TabularRegressor


@pytest.fixture(scope="session")
def orders():
    """A table with every kind of column, and a price that depends on most of them."""
    rng, n = np.random.default_rng(0), 160
    X = pd.DataFrame(
        {
            "size": rng.normal(50, 10, n),
            "colour": rng.choice(["red", "green", "blue"], n),
            "express": rng.random(n) < 0.4,
            "placed": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, n), "D"),
        }
    )
    price = 1000 + 20 * (X["size"] - 50).abs() + 200 * (X["colour"] == "red") + 90 * X["express"]
    for offset, name in enumerate(["size", "colour", "placed"]):
        X.loc[offset::40, name] = None
    return X, price + rng.normal(0, 10, n)


@pytest.fixture(scope="session")
def labels(orders):
    return pd.Series(np.where(orders[1] > orders[1].median(), "dear", "cheap"))


@pytest.fixture(scope="session")
def regressor(orders):
    return TabularRegressor(random_state=0).fit(*orders)


@pytest.fixture(scope="session")
def classifier(orders, labels):
    return TabularClassifier(random_state=0).fit(orders[0], labels)


@pytest.fixture(params=[TabularRegressor, TabularClassifier])
def quick(request):
    """Makes either estimator, set to fit fast. Whole numbers serve both as a target."""
    return lambda **settings: request.param(
        **{"alpha": 0.01, "certify": "neurons", "cv": 2, "random_state": 0} | settings
    )


@pytest.fixture
def numbers():
    X = np.random.default_rng(1).normal(size=(60, 3))
    return X, (X[:, 0] > 0).astype(int) + (X[:, 1] > 1)
