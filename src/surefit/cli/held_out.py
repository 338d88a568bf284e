"""Held-out scores for the models without an encoder, which keep none themselves."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from surefit.cli.examples import Examples
from surefit.tabular.holdout import make_splits
from surefit.tabular.metrics import Scores
from surefit.tabular.targets import ClassTarget, ScaledTarget, Target
from surefit.tabular.training_table import labelled_rows, merge_rows


def held_out_scores(
    estimator: Any, examples: Examples, groups: NDArray | None, seed: int
) -> tuple[Scores, Scores]:
    """Fit `estimator` on four fifths of the rows. Score it, and a trivial guess, on the rest."""
    rows = labelled_rows(examples.X, examples.y, examples.weight)
    classes = np.unique(rows.y)
    target: Target = ScaledTarget(centre=0.0, scale=1.0)
    if is_classifier(estimator):
        target = ClassTarget(classes, np.ones(len(classes)))
    merged = merge_rows(rows, target.encode(rows.y), set())
    X = rows.frame.to_numpy()[merged.distinct.first]
    y = target.encode(rows.y[merged.distinct.first])
    given = (examples.X, examples.y, groups)
    split = make_splits(None, rows, merged, given=given, classes=target.strata(y), seed=seed)[0]
    train, held_out = split.train > 0, split.held_out > 0
    if not held_out.any() or not target.can_learn(y[train]):
        return {}, {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Nobody sees this fit's certificate.
        estimator.fit(X[train], y[train], sample_weight=split.train[train])
    outputs = target.outputs(estimator, X[held_out])
    trivial = np.broadcast_to(target.trivial_output(y[train], split.train[train]), outputs.shape)
    truth, weight = y[held_out], split.held_out[held_out]
    return target.scores(truth, outputs, weight), target.scores(truth, trivial, weight)
