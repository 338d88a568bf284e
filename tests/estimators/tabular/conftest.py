import numpy as np
import pandas as pd
import pytest

from surefit import TabularClassifier, TabularRegressor
from surefit.estimators.tabular.blending import choosing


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
def blend(orders):
    """Of ReLU networks alone."""
    return TabularRegressor(certify="neurons", random_state=0).fit(*orders)


@pytest.fixture(scope="session")
def classifier(orders, labels):
    return TabularClassifier(random_state=0).fit(orders[0], labels)


@pytest.fixture
def one_style(monkeypatch):
    """Fits try only the first kind of member. For tests in which the blend is beside the point."""
    monkeypatch.setattr(choosing, "FIRST_WAVE", choosing.FIRST_WAVE[:1])
    monkeypatch.setattr(choosing, "LATER_WAVES", {})


@pytest.fixture(params=[TabularRegressor, TabularClassifier])
def quick(request, one_style):
    """Makes either estimator, set to fit fast. Whole numbers serve both as a target."""
    return lambda **settings: request.param(
        **{"alpha": 0.01, "certify": "neurons", "cv": 2, "random_state": 0} | settings
    )


@pytest.fixture
def numbers():
    X = np.random.default_rng(1).normal(size=(60, 3))
    return X, (X[:, 0] > 0).astype(int) + (X[:, 1] > 1)


@pytest.fixture(scope="session")
def sales():
    """A model of two years of daily sales that grow, with those and the third year."""
    rng, day = np.random.default_rng(0), np.arange(1095)
    X = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=1095), "ad": day % 11 == 0})
    y = 100 + 0.2 * day + 10 * (day % 7 > 4) + 8 * X["ad"] + 12 * np.sin(day / 58.13)
    y += rng.normal(0, 3, len(day))
    return TabularRegressor(random_state=0).fit(X[:730], y[:730]), X, y


@pytest.fixture(scope="session")
def panel():
    """A model of four rows of each of 45 people, with a fifth row of each, and 300 new people."""
    rng = np.random.default_rng(0)
    person = np.concatenate([np.arange(45).repeat(4), np.arange(345)])
    X = pd.DataFrame({"person_id": person, "height": rng.normal(size=345)[person]})
    X["hours"] = rng.normal(size=len(X))
    y = rng.normal(size=345)[person] + X["hours"] + rng.normal(0, 0.2, len(X))
    parts = [(X[rows], y[rows]) for rows in (slice(180), slice(180, 225), slice(225, None))]
    return TabularRegressor(random_state=0).fit(*parts[0]), *parts
