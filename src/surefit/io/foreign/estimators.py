"""Networks inside scikit-learn's estimators, and inside surefit's own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline

from surefit.estimators import (
    ParallelReLUClassifier,
    ParallelReLURegressor,
    ReLUClassifier,
    ReLURegressor,
)
from surefit.io.foreign.arrays import from_arrays
from surefit.io.foreign.record import ForeignNetwork, Original, not_supported
from surefit.runtime.errors import InputError

_LINKS = {"identity": None, "logistic": "sigmoid", "softmax": "softmax"}
_AUTO_BATCH_SIZE = 200


def read_estimator(model: BaseEstimator, n_rows: int) -> ForeignNetwork:
    """`n_rows` is needed to put scikit-learn's alpha in our units."""
    if isinstance(model, MLPRegressor | MLPClassifier):
        _check_fitted(model, "coefs_")
        return _read_mlp(model, n_rows)
    return read_relu_estimator(model)


def read_relu_estimator(model: Any) -> ForeignNetwork:
    if not isinstance(model, ReLURegressor | ReLUClassifier):
        raise InputError(f"A {type(model).__name__} cannot be audited. {_remedy(model)}")
    _check_fitted(model, "network_")
    foreign = from_arrays(**vars(model.network_))
    return replace(
        foreign,
        # The arguments may have been changed since the fit, and the family must hold the network.
        bias=bool(model.bias or foreign.network.hidden_bias.any()),
        fit_intercept=bool(model.fit_intercept or foreign.network.output_bias.any()),
        loss=model.loss,
        huber_delta=getattr(model, "huber_delta", None),
        alpha=model.alpha,
        classes=getattr(model, "classes_", None),
        feature_names=_feature_names(model),
    )


def _read_mlp(mlp: Any, n_rows: int) -> ForeignNetwork:
    if len(mlp.coefs_) != 2:
        raise not_supported(f"has {len(mlp.coefs_) - 1} hidden layers")
    if mlp.activation != "relu":
        raise not_supported(f"has the activation {mlp.activation!r}")
    if mlp.out_activation_ not in _LINKS:
        raise not_supported(f"ends in {mlp.out_activation_!r}, for the loss {mlp.loss!r}")
    names = _feature_names(mlp)

    def run(rows: NDArray) -> NDArray:
        predict = mlp.predict_proba if is_classifier(mlp) else mlp.predict
        named = rows if names is None else pd.DataFrame(rows, columns=names)
        return predict(named).reshape(len(rows), -1)

    batch_size = _AUTO_BATCH_SIZE if mlp.batch_size == "auto" else mlp.batch_size
    return replace(
        from_arrays(mlp.coefs_[0], mlp.intercepts_[0], mlp.coefs_[1], mlp.intercepts_[1]),
        link=_LINKS[mlp.out_activation_],
        loss="log_loss" if is_classifier(mlp) else "squared_error",
        alpha=mlp.alpha / (n_rows if mlp.solver == "lbfgs" else min(batch_size, n_rows)),
        classes=getattr(mlp, "classes_", None),
        feature_names=names,
        original=Original(run, float(np.finfo(mlp.coefs_[0].dtype).eps)),
    )


def _feature_names(model: BaseEstimator) -> list[str] | None:
    return list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None


def _check_fitted(model: BaseEstimator, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise InputError(f"This {type(model).__name__} is not fitted yet. Call its fit first.")


def _remedy(model: BaseEstimator) -> str:
    if isinstance(model, Pipeline):
        return (
            "Pass its last step and the rows that this step sees: "
            "audit(pipeline[-1], pipeline[:-1].transform(X), y, ...)."
        )
    if hasattr(model, "best_estimator_"):
        return "Pass its best_estimator_."
    if hasattr(model, "regressor_"):
        return "Pass its regressor_, with y as its transformer_ gives it."
    if isinstance(model, ParallelReLURegressor | ParallelReLUClassifier):
        return (
            "It has several hidden layers and a path penalty, and an audit is for one hidden layer "
            "and weight decay. Use verify to recheck it."
        )
    if hasattr(model, "certificate_") or hasattr(model, "certificates_"):
        return "It is no plain ReLU network on the columns as they are. Use verify to recheck it."
    return "Pass an MLPRegressor, an MLPClassifier, a ReLURegressor or a ReLUClassifier."
