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
from surefit.io.fields import Record, array, count, field, number, require
from surefit.tabular import TabularClassifier, TabularRegressor
from surefit.tabular.base import TabularEstimator, training_names
from surefit.tabular.frames import MAX_COLUMNS
from surefit.tabular.intervals import ErrorSizes
from surefit.tabular.paths import PathStep
from surefit.tabular.preparation import Preparation
from surefit.tabular.targets import ClassTarget, Member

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
        "alpha_path": [step._asdict() for step in model.alpha_path_],
        "importances": model.importances_,
        "error_sizes": None if model.error_sizes_ is None else vars(model.error_sizes_),
        "members": [
            preparation_record(preparation) | {"model": estimator_record(member, proof=proof)}
            for member, preparation in zip(model.estimators_, model.preparations_, strict=True)
        ],
    }


def read_tabular(record: Record) -> TabularEstimator:
    if "alpha_path" not in record:
        record = _from_version_1(record)
    model = read_common(record, TABULAR_ESTIMATORS[record["estimator"]])
    require(0 < model.n_features_in_ <= MAX_COLUMNS, "the number of features is out of range")
    model.alpha_ = number(record, "alpha")
    model.validation_scores_ = _read_scores(record["validation_scores"])
    model.baseline_scores_ = _read_scores(record["baseline_scores"])
    model.ignored_features_ = {
        field(entry, "name", str, int): field(entry, "reason", str)
        for entry in field(record, "ignored_features", list)
    }
    model.alpha_path_ = [_read_step(step) for step in field(record, "alpha_path", list)]
    model.importances_ = model.error_sizes_ = None
    if record["importances"] is not None:
        model.importances_ = array(record, "importances", (model.n_features_in_,))
    if record["error_sizes"] is not None:
        model.error_sizes_ = _read_error_sizes(record["error_sizes"])
    members = field(record, "members", list)
    require(members, "it has no network")
    model.estimators_ = [read_estimator(member["model"]) for member in members]
    model.preparations_ = [read_preparation(member) for member in members]
    for member, preparation in zip(model.estimators_, model.preparations_, strict=True):
        _require_consistent(model, member, preparation)
    readings = {(c.name, c.kind) for each in model.preparations_ for c in each.encoder.columns}
    require(len(dict(readings)) == len(readings), "a column is read in two ways")
    return model


def _from_version_1(record: Record) -> Record:
    """Such a model has one plain member."""
    plain = {"gains": None, "mixing": None, "style": "plain", "share": 1.0, "temperature": 1.0}
    members = [plain | member for member in field(record, "members", list)]
    require(len(members) < 2, "its networks have no shares")
    return record | {"alpha_path": [], "importances": None, "error_sizes": None, "members": members}


def _read_step(record: Record) -> PathStep:
    alpha, error = number(record, "alpha"), number(record, "error")
    require(alpha > 0, "an alpha is not positive")
    return PathStep(field(record, "style", str), alpha, error, count(record, "n_neurons"))


def _read_error_sizes(record: Record) -> ErrorSizes:
    sizes = array(record, "sizes", (None,))
    require(len(sizes), "it has no held-out errors")
    return ErrorSizes(sizes, array(record, "coverages", sizes.shape))


def _read_scores(record: Record) -> dict[str, float]:
    return {name: number(record, name) for name in record}


def _require_consistent(model: Any, member: Any, preparation: Preparation) -> None:
    encoder, target = preparation.encoder, preparation.target
    usable = set(training_names(model)) - set(model.ignored_features_)
    require({column.name for column in encoder.columns} <= usable, "a column is not a feature")
    require(isinstance(member, Member), "a network is of the wrong kind")
    require(member.n_features_in_ == encoder.width, "a network does not fit its columns")
    n_rows = len(model.preparations_[0].fitted_on)
    require(len(preparation.fitted_on) == n_rows, "its networks disagree on the number of rows")

    same_task = is_classifier(model) == is_classifier(member) == isinstance(target, ClassTarget)
    require(same_task, "it mixes regression with classification")
    if isinstance(target, ClassTarget):
        fits = np.array_equal(member.classes_, range(target.width))
        fits = fits and np.array_equal(target.classes, model.classes_)
    else:
        fits = member.target_ndim_ == 1
    require(fits, "a network does not fit the target")
