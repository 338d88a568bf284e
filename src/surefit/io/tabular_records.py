"""The tabular estimators, to and from their records in a model file."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from surefit.io.encoder_records import preparation_record, read_preparation
from surefit.io.estimator_records import (
    common_record,
    estimator_record,
    read_common,
    read_estimator,
)
from surefit.io.fields import Record, field, number, require
from surefit.tabular import TabularClassifier, TabularRegressor
from surefit.tabular.base import TabularEstimator, training_names
from surefit.tabular.frames import MAX_COLUMNS
from surefit.tabular.preparation import Preparation
from surefit.tabular.targets import ClassTarget

TABULAR_ESTIMATORS: dict[str, type] = {
    "TabularClassifier": TabularClassifier,
    "TabularRegressor": TabularRegressor,
}


def tabular_record(model: TabularEstimator, *, proof: bool) -> Record:
    return common_record(model) | {
        "alpha": float(model.alpha_),
        "validation_scores": model.validation_scores_,
        "baseline_scores": model.baseline_scores_,
        "ignored_features": [
            {"name": name, "reason": reason} for name, reason in model.ignored_features_.items()
        ],
        "members": [
            preparation_record(preparation) | {"model": estimator_record(member, proof=proof)}
            for member, preparation in zip(model.estimators_, model.preparations_, strict=True)
        ],
    }


def read_tabular(record: Record) -> TabularEstimator:
    model = read_common(record, TABULAR_ESTIMATORS[record["estimator"]])
    require(0 < model.n_features_in_ <= MAX_COLUMNS, "the number of features is out of range")
    model.alpha_ = number(record, "alpha")
    model.validation_scores_ = _read_scores(record["validation_scores"])
    model.baseline_scores_ = _read_scores(record["baseline_scores"])
    model.ignored_features_ = {
        field(entry, "name", str, int): field(entry, "reason", str)
        for entry in field(record, "ignored_features", list)
    }
    members = field(record, "members", list)
    require(members, "it has no network")
    model.estimators_ = [read_estimator(member["model"]) for member in members]
    model.preparations_ = [read_preparation(member) for member in members]
    for member, preparation in zip(model.estimators_, model.preparations_, strict=True):
        _require_consistent(model, member, preparation)
    return model


def _read_scores(record: Record) -> dict[str, float]:
    return {name: number(record, name) for name in record}


def _require_consistent(model: Any, member: Any, preparation: Preparation) -> None:
    encoder, target = preparation.encoder, preparation.target
    usable = set(training_names(model)) - set(model.ignored_features_)
    require({column.name for column in encoder.columns} <= usable, "a column is not a feature")
    require(member.n_features_in_ == encoder.width, "a network does not fit its columns")
    n_rows = len(model.preparations_[0].fitted_on)
    require(len(preparation.fitted_on) == n_rows, "its networks disagree on the number of rows")

    same_task = is_classifier(model) == is_classifier(member) == isinstance(target, ClassTarget)
    require(same_task, "it mixes regression with classification")
    if isinstance(target, ClassTarget):
        codes = member.classes_
        fits = codes.dtype.kind == "i" and np.isin(codes, range(target.width)).all()
        fits = fits and np.array_equal(target.classes, model.classes_)
        fits = fits and hasattr(member, "predict_proba")
    else:
        fits = member.target_ndim_ == 1
    require(fits, "a network does not fit the target")
