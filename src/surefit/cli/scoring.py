"""`surefit score`."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from surefit.cli.examples import Examples
from surefit.cli.later_file import LaterFile
from surefit.cli.requests import LabelFlags, Reading
from surefit.cli.source import load_model
from surefit.cli.summary import task_of
from surefit.cli.terminal import aligned, note, show
from surefit.runtime.errors import InputError
from surefit.runtime.wording import counted
from surefit.tables.notes import listed
from surefit.tabular.metrics import Scores, classification_scores, regression_scores


def run(model_path: str, file: str, flags: LabelFlags, reading: Reading, *, as_json: bool) -> None:
    model, source = load_model(model_path)
    examples = LaterFile(file, model, source, reading).examples(flags, needs_weight=False)
    scores = (_score_classifier if is_classifier(model) else _score_regressor)(model, examples)
    rows, is_weighted = len(examples.y), examples.weight is not None
    lines = [
        f"Scores on {counted(rows, 'weighted row' if is_weighted else 'row')}",
        *aligned([(name, f"{value:.4g}") for name, value in scores.items()]),
    ]
    result = {"rows": rows, "task": task_of(model), "weighted": is_weighted, "scores": scores}
    show(result, lines, as_json=as_json)


def _score_regressor(model: Any, examples: Examples) -> Scores:
    predicted = model.predict(examples.X).reshape(len(examples.y), -1)
    if predicted.shape[1] > 1:
        raise InputError(
            "The model has several outputs, and --target only one. Score it in Python."
        )
    return regression_scores(examples.y.astype(np.float64), predicted[:, 0], examples.weight)


def _score_classifier(model: Any, examples: Examples) -> Scores:
    classes = pd.Index(model.classes_, dtype=object)
    codes = classes.get_indexer(pd.Index(examples.y, dtype=object))
    if unseen := pd.unique(examples.y[codes < 0]).tolist():
        note(f"The model has never seen the {listed('label', unseen)}; those rows count as wrong.")
    if hasattr(model, "predict_proba"):
        return classification_scores(codes, model.predict_proba(examples.X), examples.weight)
    is_right = model.predict(examples.X) == examples.y
    return {"accuracy": float(np.average(is_right, weights=examples.weight))}
