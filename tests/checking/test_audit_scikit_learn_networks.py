import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from surefit import audit, verify
from surefit.io.foreign.sources import read_network

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

QUICK = {"alpha": 0.05, "certify": "neurons", "random_state": 0}


def mlp(kind=MLPRegressor, **settings):
    return kind(**{"hidden_layer_sizes": (5,), "max_iter": 3, "random_state": 0} | settings)


def penalty(model):
    hidden = np.vstack([model.coefs_[0], model.intercepts_[0]])
    return 0.05 * np.linalg.norm(hidden, axis=0) @ np.linalg.norm(model.coefs_[1], axis=1)


@pytest.mark.parametrize("labels", [["yes", "no"], [7, 3, 5]])
def test_a_classifier(X, labels):
    y = np.resize(labels, len(X))
    model = mlp(MLPClassifier).fit(X, y)
    result = audit(model, X, y, **QUICK)
    assert result.objective == pytest.approx(log_loss(y, model.predict_proba(X)) + penalty(model))
    assert verify(result.model, X, y).ok
    with pytest.raises(ValueError, match="with every class among them"):
        audit(model, X, np.resize([labels[0], 4], len(X)), **QUICK)


def test_a_regressor_in_float32_with_two_outputs(X, y):
    X, Y = X.astype(np.float32), np.c_[y, -y].astype(np.float32)
    model = mlp().fit(X, Y)
    result = audit(model, X, Y, **QUICK)
    expected = np.sum((model.predict(X) - Y) ** 2) / 2 / len(X) + penalty(model)
    assert result.objective == pytest.approx(expected, rel=1e-5)
    assert result.model.predict(X).shape == Y.shape
    assert 'needs certify="global"' in str(result)


def test_columns_are_matched_by_name(X, y):
    frame = pd.DataFrame(np.c_[X, X[:, 0] ** 2], columns=["a", "b", "c"])
    model, shuffled = mlp().fit(frame, y), frame[["b", "c", "a"]]
    result = audit(model, shuffled, y, **QUICK)
    assert result.objective == pytest.approx(audit(model, frame, y, **QUICK).objective)
    assert verify(result.model, shuffled, y).ok
    assert "no column names" in str(audit(model, frame.to_numpy(), y, **QUICK))
    with pytest.raises(ValueError, match="lack the network's column 'c'"):
        audit(model, frame.rename(columns={"c": "d"}), y, **QUICK)
    with pytest.raises(ValueError, match="does not take the column 'd'"):
        audit(model, frame.assign(d=1), y, **QUICK)


def test_alpha_under_lbfgs_is_over_the_number_of_rows(X, y):
    model = mlp(solver="lbfgs", alpha=2.0, max_iter=500, tol=1e-9).fit(X, y)
    weights = sum(np.sum(each**2) for each in model.coefs_)
    assert model.loss_ == pytest.approx(np.mean((model.predict(X) - y) ** 2 + 0.05 * weights) / 2)
    assert "own alpha" not in str(audit(model, X, y, **QUICK))
    assert "own alpha is 0.05" in str(audit(model, X, y, **QUICK | {"alpha": 2.0}))


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_alpha_under_sgd_is_over_the_batch_size(X, y, n_outputs):
    """In one epoch of tiny steps, the weights move along the gradient of our objective."""
    Y, rate = np.c_[y, X[:, 0]][:, :n_outputs], 1e-8
    model = mlp(solver="sgd", alpha=0.5, batch_size=10, momentum=0, learning_rate_init=rate)
    before = read_network(model.partial_fit(X, Y.squeeze()), X)
    network = before.network
    after = model.partial_fit(X, Y.squeeze()).coefs_[1]
    hidden = np.maximum(X @ network.hidden_weights + network.hidden_bias, 0)
    gradient = hidden.T @ (network.predict(X) - Y) / len(X) + 0.05 * network.output_weights
    assert (network.output_weights - after) / (4 * rate) == pytest.approx(gradient, rel=1e-4)
    assert before.alpha == 0.05


class Shifted(MLPRegressor):
    def predict(self, X):
        return super().predict(X) + 1e-6


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (mlp(hidden_layer_sizes=()), "not passed through a hidden layer"),
        (mlp(activation="tanh"), "tanh"),
        (mlp(Shifted), "computes something more"),
        (make_pipeline(StandardScaler(), mlp()), r"pipeline\[-1\]"),
        (Ridge(), "Ridge cannot be audited"),
    ],
)
def test_other_architectures_are_refused_by_name(X, y, model, message):
    with pytest.raises(ValueError, match=message):
        audit(model.fit(X, y), X, y, **QUICK)


def test_other_tasks_are_refused(X, y):
    with pytest.raises(ValueError, match="not fitted"):
        audit(mlp(), X, y, **QUICK)
    with pytest.raises(ValueError, match="multilabel"):
        audit(mlp(MLPClassifier).fit(X, X > 0), X, X > 0, **QUICK)
    with pytest.raises(ValueError, match='Use loss="log_loss"'):
        audit(mlp(MLPClassifier).fit(X, y > 1), X, y > 1, loss="huber", **QUICK)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_mlp_of_any_depth_brings_its_own_alpha(X, y):
    mlp = MLPRegressor(hidden_layer_sizes=(4, 3), alpha=2.0, max_iter=5, random_state=0).fit(X, y)
    assert audit(mlp, X, y, certify="neurons").alpha == pytest.approx(2.0 / 40)
    weighted = audit(mlp, X, y, certify="neurons", sample_weight=np.full(40, 4.0))
    assert weighted.alpha == pytest.approx(2.0 / 160) and "1 frozen earlier layer" in str(weighted)
    with pytest.raises(ValueError, match="Give alpha"):
        audit(mlp.set_params(alpha=0.0), X, y)
