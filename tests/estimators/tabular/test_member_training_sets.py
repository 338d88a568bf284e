from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import huber
from sklearn.metrics import log_loss

from surefit import TabularClassifier, verify
from surefit.core.runtime.errors import InputError
from surefit.estimators.tabular.base import member_training_sets
from surefit.estimators.tabular.table_model import training_cells


def test_the_rebuilt_rows_give_the_certified_objective(blend, orders):
    table = training_cells(blend, orders[0].iloc[:, ::-1], orders[1], None)
    rebuilt = list(member_training_sets(blend, *table))
    assert [member for member, *_ in rebuilt] == blend.estimators_
    for member, X, y, weight in rebuilt:
        delta = member.huber_delta if member.loss == "huber" else np.inf
        loss = np.average(huber(delta, member.predict(X) - y), weights=weight)
        objective = loss + member.alpha * member.network_.penalty
        assert objective == pytest.approx(member.certificate_.objective, rel=1e-10)
        assert len(member.certificate_.dual) == len(X)


def test_the_prediction_is_the_members_average_shifted_to_the_mean(blend, orders):
    outputs = [
        member.predict(X)
        for member, X, *_ in member_training_sets(blend, *training_cells(blend, *orders))
    ]
    assert len(outputs) > 1
    assert blend.estimator_weights_.sum() == pytest.approx(1)
    average = blend.estimator_weights_ @ outputs
    expected = orders[1].mean() + orders[1].std(ddof=0) * (average - average.mean())
    assert blend.predict(orders[0]) == pytest.approx(expected, rel=1e-10)


def test_the_rebuilt_rows_have_sample_and_class_weights(orders, labels):
    given = np.arange(len(labels)) % 3
    model = TabularClassifier(0.01, class_weight={"dear": 0.3}, cv=2, random_state=0)
    model.fit(orders[0], labels, given)
    expected_weight = (given * np.where(labels == "dear", 0.3, 1))[given > 0]
    for member, X, y, weight in member_training_sets(
        model, *training_cells(model, orders[0], labels, given)
    ):
        assert weight / weight.max() == pytest.approx(expected_weight / 2)
        margin = (2 * y - 1) * member.decision_function(X)
        hinge, logistic = np.maximum(1 - margin, 0) ** 2 / 2, np.logaddexp(0, -margin)
        loss = np.average(logistic if member.loss == "log_loss" else hinge, weights=weight)
        objective = loss + member.alpha * member.network_.penalty
        assert objective == pytest.approx(member.certificate_.objective, rel=1e-10)
        assert len(member.certificate_.dual) == len(X) == np.count_nonzero(given)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.drop(columns="size"), y, None), "lacks the columns 'size'"),
        (lambda X, y: (X, y.replace("dear", "costly"), None), "labels 'costly'"),
        (lambda X, y: (X.replace({"size": {X["size"].max(): 99.0}}), y, None), "'size' reach"),
    ],
)
def test_other_data_is_refused(orders, labels, change, message):
    classifier = TabularClassifier(1.0, cv=2).fit(orders[0], labels)
    with pytest.raises(InputError, match=message):
        list(
            member_training_sets(
                classifier, *training_cells(classifier, *change(orders[0], labels))
            )
        )


def test_under_a_wider_scope_the_certified_network_is_the_one_that_predicts(numbers):
    X, y = numbers[0][:, :1], (numbers[0][:, 0] + numbers[0][:, 1] > 0).astype(int)
    model = TabularClassifier(0.02, certify="global", cv=2, random_state=0).fit(X, y)
    penalty = 0.02 * model.estimators_[0].network_.penalty
    objective = log_loss(y, model.predict_proba(X)) + penalty
    assert objective == pytest.approx(model.certificates_[0].objective, rel=1e-10)
    assert "is the one that predicts" in verify(model, X, y).reason


def test_a_predictor_whose_network_is_not_the_certified_one_is_refuted(blend, orders):
    model = deepcopy(blend)
    members = model.predictor_.blends[0].members
    members[0] = replace(members[0], network=deepcopy(members[0].network))
    assert "replaced" in verify(model, *orders).reason
