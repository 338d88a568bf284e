import numpy as np
import pytest

from surefit import TabularClassifier
from surefit.runtime.errors import InputError
from surefit.tabular import replay


def test_replayed_rows_give_the_certified_objective(regressor, orders):
    ((member, X, y, weight),) = replay(regressor, orders[0].iloc[:, ::-1], orders[1], None)
    loss = np.average((member.predict(X) - y) ** 2, weights=weight) / 2
    objective = loss + member.alpha * member.network_.penalty
    assert objective == pytest.approx(member.certificate_.objective, rel=1e-10)
    assert len(member.certificate_.dual) == len(X)


def test_replay_applies_sample_and_class_weights(orders, labels):
    given = np.arange(len(labels)) % 3
    model = TabularClassifier(0.01, class_weight={"dear": 0.3}, cv=2, random_state=0)
    ((member, X, y, weight),) = replay(
        model.fit(orders[0], labels, given), orders[0], labels, given
    )
    loss = np.average(-np.log(member.predict_proba(X)[np.arange(len(y)), y]), weights=weight)
    objective = loss + member.alpha * member.network_.penalty
    assert objective == pytest.approx(member.certificate_.objective, rel=1e-10)
    assert len(member.certificate_.dual) == len(X) == np.count_nonzero(given)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X[1:], y[1:], None), "trained on 160 rows, and X has 159"),
        (lambda X, y: (X.drop(columns="size"), y, None), "lacks the columns 'size'"),
        (lambda X, y: (X, y.replace("dear", "costly"), None), "labels 'costly'"),
        (lambda X, y: (X, y, np.arange(160)), "weight of zero"),
        (lambda X, y: (X.replace({"size": {X["size"].max(): 99.0}}), y, None), "'size' reach"),
    ],
)
def test_other_data_is_refused(classifier, orders, labels, change, message):
    with pytest.raises(InputError, match=message):
        list(replay(classifier, *change(orders[0], labels)))
