"""Fitting the model of `surefit fit`, with scores on held-out rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

from surefit.cli.inputs.columns import find_column, find_columns, find_pairs
from surefit.cli.inputs.examples import Examples, TrainingFile
from surefit.cli.options import TableFlags
from surefit.cli.scoring import loss_scores
from surefit.core.metrics import Scores
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.warning_filters import muted
from surefit.core.runtime.wording import excerpt
from surefit.estimators.tabular.encoding.targets import ClassTarget, ScaledTarget, Target
from surefit.estimators.tabular.encoding.training_data import labelled_rows, merge_rows
from surefit.estimators.tabular.selection.validation import group_hashes, make_splits

_MOST_HELD_OUT = 100_000
# Of --max-time. The rest is for the fit that is scored on held-out rows.
_SAVED_FIT_SHARE = 0.6
_GLOBAL_FIT_SHARE = 0.9
_SHORTEST_FIT = 0.05


def response_arguments(
    training: TrainingFile, flags: TableFlags, *, by_name: bool
) -> dict[str, Any]:
    """`exposure` and `offset`, if given. Networks are also fitted on arrays, without names."""
    features, given = training.source.features, {"exposure": flags.exposure, "offset": flags.offset}
    names = {
        role: find_column(name, features, f"--{role}")
        for role, name in given.items()
        if name is not None
    }
    return {role: name if by_name else features.index(name) for role, name in names.items()}


def term_arguments(
    training: TrainingFile,
    parameters: dict[str, Any],
    increasing: tuple[str, ...],
    decreasing: tuple[str, ...],
    interactions: tuple[str, ...],
) -> dict[str, Any]:
    """`monotone`, and any `interactions`, from their flags."""
    source = training.source
    free = set(source.features) - {parameters.get("exposure"), parameters.get("offset")}
    names = source.schema.names
    rising = find_columns(increasing, names, "--increasing")
    falling = find_columns(decreasing, names, "--decreasing")
    if both := [name for name in rising if name in falling]:
        raise InputError(
            f"Column {excerpt(both[0])} can be only one of --increasing and --decreasing. "
            "Name it once."
        )
    allowed: Any = "auto"
    if len(interactions) == 1 and interactions[0].isdecimal():
        allowed = int(interactions[0])
    elif interactions not in ((), ("auto",)):
        allowed = find_pairs(interactions, names, "--interactions")
    paired = [name for pair in allowed for name in pair] if isinstance(allowed, list) else []
    for flag, named in ("increasing", rising), ("decreasing", falling), ("interactions", paired):
        if taken := [name for name in named if name not in free]:
            raise InputError(
                f"--{flag} needs features, and {excerpt(taken[0])} has another role. Name it once."
            )
    monotone = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
    return {"monotone": monotone or None} | ({"interactions": allowed} if interactions else {})


def fit_tabular(model: Any, training: TrainingFile) -> tuple[Scores, Scores]:
    """Fit the model. Return its held-out scores, and the baseline's."""
    examples = training.examples
    model.set_params(categorical_features=training.categorical, time_column=training.time_column)
    model.fit(examples.X, examples.y, sample_weight=examples.weight, groups=training.groups)
    return model.validation_scores_, model.baseline_scores_


def fit_network(model: Any, training: TrainingFile) -> tuple[Scores, Scores]:
    """As `fit_tabular`. These models hold out no rows, so the scores take a second fit."""
    examples, deadline = training.examples, Deadline(model.max_time)
    on_cluster = not isinstance(examples.y, np.ndarray)
    if training.groups is not None and len(set(map(str, training.groups))) == 1:
        raise InputError("All rows are in one group, so none can be held out. Leave --group out.")
    # The model that is saved comes first, so that Ctrl-C finds it as far along as can be.
    is_global = getattr(model, "certify", None) == "global"
    share = _GLOBAL_FIT_SHARE if is_global else _SAVED_FIT_SHARE
    model.set_params(max_time=_time_limit(deadline.share(share)))
    model.fit(examples.X, examples.y, sample_weight=examples.weight)
    if on_cluster:  # Arrays have no names, but the columns had.
        model.feature_names_in_ = np.array(training.source.features, dtype=object)
    if deadline.interrupted:
        return {}, {}
    # Nobody sees the second fit's certificate, so it may be local, and stop short without warning.
    second = clone(model).set_params(max_time=_time_limit(deadline))
    if is_global:
        second.set_params(certify="auto")
    with muted():
        if on_cluster:
            scores = _held_out_on_cluster(second, examples)
        else:
            scores = _held_out_scores(second, examples, training.groups)
    return ({}, {}) if deadline.interrupted else scores


def _time_limit(deadline: Deadline) -> float | None:
    return None if math.isinf(deadline.remaining) else max(deadline.remaining, _SHORTEST_FIT)


def _held_out_scores(
    estimator: Any, examples: Examples, groups: NDArray | None
) -> tuple[Scores, Scores]:
    """Fit `estimator` on four fifths of the rows. Score it, and the baseline, on the rest."""
    rows = labelled_rows(examples.X, examples.y, examples.weight)
    target = _plain_target(estimator, rows.y)
    merged = merge_rows(rows, target.encode(rows.y), set())
    X = rows.frame.to_numpy()[merged.distinct.first]
    y = target.encode(rows.y[merged.distinct.first])
    seed = estimator.random_state
    hashes = None if groups is None else group_hashes(groups, rows)
    splits = make_splits(None, rows, merged, classes=target.strata(y), seed=seed, groups=hashes)
    if not splits:
        return {}, {}
    split = splits[0]
    train, held_out = split.train > 0, split.held_out > 0
    if not held_out.any() or not target.can_learn(y[train]):
        return {}, {}
    if estimator._loss().link == "log" and not y[train].any():  # There is no rate to learn.
        return {}, {}
    estimator.fit(X[train], y[train], sample_weight=split.train[train])
    held = X[held_out], y[held_out], split.held_out[held_out]
    return _scores_and_baseline(estimator, target, held, (y[train], split.train[train]))


def _held_out_on_cluster(estimator: Any, examples: Examples) -> tuple[Scores, Scores]:
    """Fit without a random fifth of the rows, or a sample if that is less, and score on those."""
    import dask.array as da

    X, y, n_rows = examples.X, da.asarray(examples.y), len(examples.y)
    weight = da.ones(n_rows, chunks=y.chunks) if examples.weight is None else examples.weight
    count = min(n_rows // 5, _MOST_HELD_OUT)
    # The baseline needs only a sample of the other rows.
    rng = np.random.default_rng(estimator.random_state)
    drawn = rng.choice(n_rows, min(5 * count, n_rows), replace=False)
    held, known = np.sort(drawn[:count]), np.sort(drawn[count:])
    if not count:
        return {}, {}
    rows, truth, shares, *seen = da.compute(X[held], y[held], weight[held], y[known], weight[known])
    target = _plain_target(estimator, np.concatenate([truth, seen[0]]))
    if not shares.any() or not target.can_learn(target.encode(seen[0][seen[1] > 0])):
        return {}, {}
    is_held = da.arange(n_rows, chunks=y.chunks).map_blocks(np.isin, held, dtype=bool)
    estimator.fit(X, y, sample_weight=weight * ~is_held)
    if isinstance(target, ClassTarget):
        target = _plain_target(estimator, np.union1d(target.classes, estimator.classes_))
        estimator.classes_ = target.encode(estimator.classes_)
    held_rows = rows, target.encode(truth), shares
    return _scores_and_baseline(estimator, target, held_rows, (target.encode(seen[0]), seen[1]))


def _plain_target(estimator: Any, y: NDArray) -> Target:
    """Neither scaled nor weighted by class."""
    if not is_classifier(estimator):
        return ScaledTarget(centre=0.0, scale=1.0)
    classes = np.unique(y)
    return ClassTarget(classes, np.ones(len(classes)))


def _scores_and_baseline(
    estimator: Any, target: Target, held_out: tuple[NDArray, ...], known: tuple[NDArray, NDArray]
) -> tuple[Scores, Scores]:
    """Of the estimator, and of the baseline from the `known` targets and their weights."""
    X, y, weight = held_out
    if isinstance(target, ClassTarget):
        outputs = np.zeros((len(y), target.width))  # The training side may lack a class.
        outputs[:, estimator.classes_] = estimator.predict_proba(X)
    else:
        outputs = estimator.predict(X)
    baseline = np.broadcast_to(target.trivial_output(*known), outputs.shape)
    scores = target.scores(y, outputs, weight), target.scores(y, baseline, weight)
    if isinstance(target, ClassTarget):
        return scores
    own = loss_scores(estimator._response(), y, outputs, weight, estimator._split(X)[1])
    return scores[0] | own.model, scores[1] | own.baseline
