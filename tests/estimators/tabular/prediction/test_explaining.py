import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from surefit import TabularClassifier, TabularRegressor
from surefit.estimators.tabular.base import member_training_sets
from surefit.estimators.tabular.table_model import training_cells


@pytest.fixture(scope="module")
def additive():
    """A model of `3 a + |b|` and noise of spread 0.3, with new rows."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (2000, 3)), columns=["a", "b", "idle"]).assign(unit="kg")
    y = 3 * X["a"] + X["b"].abs() + rng.normal(0, 0.3, len(X))
    return (
        TabularRegressor(cv=[(range(800), range(800, 1000))], random_state=0).fit(
            X[:1000], y[:1000]
        ),
        X[1000:],
        y[1000:],
    )


def test_contributions_and_baseline_sum_to_the_raw_output(regressor, classifier, orders):
    X = orders[0].assign(colour=orders[0]["colour"].replace("blue", "unseen"))
    for model, raw in ((regressor, "predict"), (classifier, "decision_function")):
        contributions, baseline = model.explain(X)
        assert contributions.shape == X.shape
        assert_allclose(contributions.sum(axis=1) + baseline, getattr(model, raw)(X), atol=1e-9)


def test_many_classes_get_contributions_to_each_score(numbers):
    X, y = numbers
    model = TabularClassifier(0.01, cv=2, random_state=0).fit(X, y)
    contributions, baseline = model.explain(X)
    assert contributions.shape == (60, 3, 3)
    assert_allclose(contributions.sum(axis=1) + baseline, model.decision_function(X), atol=1e-9)
    assert model.feature_importances_.argmin() == 2


def test_contributions_are_the_gradients_integrated_numerically(numbers):
    X, y = numbers
    model = TabularRegressor(0.003, certify="patterns", cv=2, random_state=0).fit(X, y)
    ((member, inputs, *_),) = member_training_sets(model, *training_cells(model, X, y))
    network, shares = member.network_, (np.arange(4000) + 0.5) / 4000
    is_on = shares[:, None, None] * (inputs @ network.hidden_weights) + network.hidden_bias > 0
    gradients = (is_on.mean(axis=0) * network.output_weights[:, 0]) @ network.hidden_weights.T
    assert_allclose(model.explain(X).contributions, y.std() * inputs * gradients, atol=5e-3)


def test_an_additive_target_is_taken_apart(additive):
    model, X, _ = additive
    contributions = model.explain(X).contributions
    for own, truth in zip(contributions.T, (3 * X["a"], X["b"].abs(), 0), strict=False):
        assert np.std(own - truth) < 0.1
    a, b, idle, unit = model.feature_importances_
    assert a + b + idle == pytest.approx(1)
    assert a > b > 3 * idle >= unit == 0
