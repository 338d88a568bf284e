"""Which rows are held out to stand for new ones, and what they say of a model's outputs.

The choice follows a row's content, not its position.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar, nnls
from scipy.special import log_softmax

from surefit.core.metrics import Scores
from surefit.core.moments import centre_and_spread, is_finite
from surefit.core.response import Response
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.warning_filters import in_turn
from surefit.estimators.tabular.encoding.cells import MISSING_CATEGORY, Kind, Name, read_cells
from surefit.estimators.tabular.encoding.roles import id_codes, is_plausible
from surefit.estimators.tabular.encoding.targets import ClassTarget, class_scores
from surefit.estimators.tabular.encoding.training_data import LabelledRows, MergedRows, TrainingData
from surefit.estimators.tabular.prediction.intervals import HORIZON
from surefit.estimators.tabular.prediction.predictor import Lesson, Link, Trend
from surefit.estimators.tabular.selection.trends import TimeModel, fit_trend

N_FOLDS = 5
MAX_SPLITS = 200
NEVER_HELD_OUT = -1

# A small table takes further folds until about this many rows, or groups, have been held out.
ENOUGH = 400
# Past this many rows, each further split costs too much.
_LONG_TABLE_ROWS, _SPLITS_IF_LONG = 20_000, 2
_LEAST_PAST = 0.5  # The share of the rows that the earliest forecast is made from.
_FORWARD_SPLITS = 3
_COUNT_TABLE_ROWS = 1_000
_COUNT_TABLE_REPEATS = 3

_TIME_BLOCKS = 20
_MOST_ID_INPUTS = 1000
_LEAST_LATER = 0.1  # Of the rows of recurring IDs, the share that a forward score needs.

# Held-out rows are noisy, so the blend leans to equal shares as this many rows would.
_PRIOR_ROWS = 20
LEAST_SHARE = 0.06
TEMPERATURES = 0.5, 12.0
_LEAST_ERROR = 1e-5  # Of the variance. Below it, no model is worth more than another.


class Split(NamedTuple):
    """The weight that each distinct row has in training, and among the held-out rows."""

    train: NDArray
    held_out: NDArray


def assign_folds(
    hashes: NDArray, *, seed: int, n_folds: int = N_FOLDS, classes: NDArray | None = None
) -> NDArray:
    """A fold for each of these hashes of distinct rows. Folds are of equal size.

    With `classes`, integer codes, each class is spread evenly, and one with a single row is
    `NEVER_HELD_OUT`.
    """
    order = np.argsort(pd.util.hash_array(hashes.astype(np.uint64) ^ np.uint64(seed)))
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
        order = order[np.bincount(classes)[classes[order]] > 1]
    folds = np.full(len(hashes), NEVER_HELD_OUT)
    folds[order] = np.arange(len(order)) % n_folds
    return folds


def names_its_splits(cv: Any) -> bool:
    """Whether `cv` is a splitter or a list of splits, and so leaves no choice."""
    return cv is not None and not isinstance(cv, Integral)


def lists_rows(cv: Any) -> bool:
    """Whether `cv` holds something for each row."""
    # This is `PredefinedSplit`'s attribute. Importing that class would slow every start.
    return hasattr(cv, "test_fold") or (names_its_splits(cv) and not hasattr(cv, "split"))


def make_splits(
    n_splits: int | None,
    rows: LabelledRows,
    merged: MergedRows,
    *,
    classes: NDArray | None,
    seed: int,
    time: NDArray | None = None,
    groups: NDArray | None = None,
    enough: int = ENOUGH,
) -> list[Split]:
    """Held-out rows come later in `time`, and share none of the hashes `groups` with the rest.

    Both have an entry for each of `rows`. Without `n_splits`, the table's size decides.
    """
    distinct, n_folds = merged.distinct, n_splits or N_FOLDS
    most = _SPLITS_IF_LONG if len(distinct.first) > _LONG_TABLE_ROWS else N_FOLDS
    if time is None and groups is None and merged.is_discrete:
        copies = merged.copies
        if len(copies) <= _COUNT_TABLE_ROWS and copies.mean() >= _COUNT_TABLE_REPEATS:
            dealt = _dealt_splits(distinct.weight, copies, n_folds, seed)
            return list(islice(dealt, n_splits or _enough_folds(len(copies), enough)))
        if np.ptp(rows.weight) > 0 and len(set(alike := merged.feature_hashes())) < len(alike):
            # Weights that count each outcome: one outcome alone would teach the opposite.
            if len(set(alike)) < 2 * N_FOLDS:
                return []
            groups = alike[distinct.inverse]
    if time is not None:
        n_splits = n_splits or min(_FORWARD_SPLITS, most)
        sides = list(_forward(time, time[distinct.first], n_splits))
        if groups is not None:
            folds = _group_folds(groups, max(n_splits, _FORWARD_SPLITS), seed)
            sides = [(a & (folds != k), b & (folds == k)) for k, (a, b) in enumerate(sides)]
        return [_split(rows, merged, *side) for side in sides]
    if groups is not None:
        folds, n_units = _group_folds(groups, n_folds, seed), len(pd.unique(groups))
    else:
        folds = assign_folds(distinct.hashes, seed=seed, n_folds=n_folds, classes=classes)
        folds, n_units = folds[distinct.inverse], len(folds)
    n_splits = n_splits or min(_enough_folds(n_units, enough), most)
    return [_split(rows, merged, folds != k, folds == k) for k in range(n_splits)]


def group_hashes(groups: Any, rows: LabelledRows) -> NDArray:
    """For each of `rows`, from the `groups` that were passed to `fit`."""
    labels = np.asarray(groups)
    if labels.shape != (rows.n_given,):
        raise InputError(
            f"groups has shape {labels.shape}, but X has {rows.n_given} rows. "
            "Pass one group per row."
        )
    hashes = pd.util.hash_array(read_cells(pd.Series(labels[rows.used]), Kind.CATEGORY))
    if len(pd.unique(hashes)) == 1:
        raise InputError("All rows are in one group, so none can be held out. Leave groups out.")
    return hashes


def _require_few(n_splits: int) -> None:
    if n_splits > MAX_SPLITS:
        raise InputError(
            f"cv has over {MAX_SPLITS} splits, and each needs a path of fits. Pass fewer."
        )


def _enough_folds(n_units: int, enough: int) -> int:
    return min(math.ceil(N_FOLDS * enough / n_units), N_FOLDS)


def _forward(time: NDArray, distinct: NDArray, count: int) -> Iterator[tuple[NDArray, NDArray]]:
    """The rows up to a time, and those that follow, the latest first. Undated rows only train."""
    known = np.sort(distinct[is_plausible(distinct)])
    last_start = known[known < known[-1]][-1]
    step = min(HORIZON, (1 - HORIZON - _LEAST_PAST) / max(count - 1, 1))
    for k in range(count):
        share = 1 - HORIZON - k * step
        start, end = (
            known[math.ceil(min(s, 1) * len(known)) - 1] for s in (share, share + HORIZON)
        )
        start = min(start, last_start)
        is_later = (time > start) & (time <= known[-1])
        yield ~is_later, is_later & (time <= max(end, known[known > start][0]))


def _split(rows: LabelledRows, merged: MergedRows, train: NDArray, held_out: NDArray) -> Split:
    """`train` and `held_out` say how often each row is taken."""
    inverse = merged.distinct.inverse
    return Split(*(np.bincount(inverse, rows.weight * taken) for taken in (train, held_out)))


def _times_taken(pair: Any, rows: LabelledRows) -> list[NDArray]:
    try:
        train, held_out = (np.arange(rows.n_given)[np.asarray(side)] for side in pair)
        return [np.bincount(side, minlength=rows.n_given)[rows.used] for side in (train, held_out)]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"A split in cv does not fit the {rows.n_given} rows of X ({error}). "
            "Pass (train, test) pairs of row positions."
        ) from error


def _group_folds(groups: NDArray, n_folds: int, seed: int) -> NDArray:
    codes, hashes = pd.factorize(groups)
    return assign_folds(hashes, seed=seed, n_folds=n_folds)[codes]


def _dealt_splits(weight: NDArray, copies: NDArray, n_folds: int, seed: int) -> Iterator[Split]:
    """Deal out the copies of a few discrete rows, each of which is an observation of its own.

    New rows will repeat them too. Holding out all copies of a row would instead ask for a
    combination never seen, and favour a network that predicts nothing. A weight is no copy.
    """
    dealt = np.random.default_rng(seed).multinomial(copies, np.full(n_folds, 1 / n_folds))
    for held_out in dealt.T:
        yield Split((copies - held_out) * (weight / copies), held_out * (weight / copies))


class HeldOutRows:
    """The held-out rows of all splits, one after another.

    Outputs are a network's raw ones on them, (rows, c). `places` has each split's rows.
    `cells` are as a model of the training side would meet them: within its ranges, and with its
    levels only. Errors are related within `clusters`, which has an entry for each distinct row.
    """

    def __init__(
        self,
        data: TrainingData,
        splits: Sequence[Split],
        description: str,
        clusters: NDArray | None,
        is_forward: bool,
    ) -> None:
        self.splits, self.description, self.is_forward = splits, description, is_forward
        self.data, self._target, merged = data, data.target, data.merged
        by_split = [np.flatnonzero(split.held_out) for split in splits]
        sizes, rows = [len(own) for own in by_split], np.concatenate(by_split)
        self.rows, self._all_clusters = rows, clusters
        self.places = np.split(np.arange(len(rows)), np.cumsum(sizes)[:-1])
        self.y, self.clusters = data.y[rows], rows if clusters is None else clusters[rows]
        # Drift lasts, so a forecast's whole period is one draw of it.
        self.n_independent = len(splits) if is_forward else len(np.unique(self.clusters))
        weight = np.concatenate([split.held_out[split.held_out > 0] for split in splits])
        self.weight = weight / weight.sum()
        is_count = merged.is_discrete and np.ptp(data.rows.weight) == 0
        self.copies = (
            merged.copies[rows] * weight / data.weight[rows] if is_count else np.ones(len(rows))
        )
        self.unclipped = {name: cells[rows] for name, cells in merged.cells.items()}
        self.cells = {
            name: np.concatenate([_as_met(merged.cells[name], kind, split) for split in splits])
            for name, kind in merged.kinds.items()
        }
        trivial = [self._target.trivial_output(data.y, split.train) for split in splits]
        self._baseline = np.repeat(trivial, sizes, axis=0)
        self.time_model = TimeModel()
        self.trends: list[Trend | None] = [None] * len(splits)
        self.offsets: NDArray | float = 0.0
        self.link: Link | None = None

    def fewer(self, enough: int) -> "HeldOutRows":
        """The first splits, until about so many rows or groups have been held out."""
        count = math.ceil(0.98 * enough * len(self.splits) / self.n_independent)
        if self.is_forward or count >= len(self.splits):
            return self
        return HeldOutRows(
            self.data, self.splits[:count], self.description, self._all_clusters, False
        )

    def under(self, time_model: TimeModel) -> Self:
        """With the trend that each split's training side shows, if `time_model` has one."""
        own, cells = copy(self), self.unclipped
        own.time_model = time_model
        own.trends = [fit_trend(self.data, time_model, split.train) for split in self.splits]
        pairs = zip(own.trends, self.places, strict=True)
        if offsets := [trend.offsets(cells[trend.name][at]) for trend, at in pairs if trend]:
            own.offsets = np.concatenate(offsets)
        return own

    def through(self, link: Link | None) -> Self:
        """For outputs in the link's unit, which are judged by its loss."""
        own = copy(self)
        own.link = link
        return own

    def predicted(self, outputs: NDArray) -> NDArray:
        """Scaled values, or probabilities."""
        outputs = self.link.plain(outputs, self.data.cells, self.rows) if self.link else outputs
        return self._target.link(self.data.clip(outputs + self.offsets))

    def scores(self, outputs: NDArray, response: Response | None = None) -> Scores:
        """With any deviance or pinball loss of the `response`."""
        predicted, target = self.predicted(outputs), self._target
        scores = self._scores(predicted)
        if response is None or response.loss.classifies:
            return scores
        return scores | self._loss_scores(response, predicted * target.scale + target.centre)

    def baseline_scores(self, response: Response | None = None) -> Scores:
        """Those of the response's loss are for the best constant rate."""
        scores, data = self._scores(self._baseline), self.data
        if response is None or not response.has_own_score:
            return scores
        constants = [
            response.best_constant(data.merged.y, s.train, data.cells) for s in self.splits
        ]
        F = np.repeat(constants, [len(place) for place in self.places], axis=0)
        return scores | self._loss_scores(
            response, response.outputs(F, data.cells, self.rows)[:, 0]
        )

    def _loss_scores(self, response: Response, predicted: NDArray) -> Scores:
        exposure = None if response.exposure is None else self.unclipped[response.exposure]
        return response.loss_scores(self.data.merged.y[self.rows], predicted, self.weight, exposure)

    def advantage(self, outputs: NDArray, others: NDArray) -> tuple[float, float]:
        """The share of the others' error that these outputs save, and its standard error."""
        own, theirs = (
            np.square(self._weighted_residuals(x)).sum(axis=1) for x in (outputs, others)
        )
        total = theirs.sum() + _LEAST_ERROR
        share, clusters = (
            (theirs - own).sum() / total,
            np.unique(self.clusters, return_inverse=True),
        )
        # A row that is dealt out many times is as many observations.
        deviations = (theirs - own - share * theirs) / np.sqrt(self.copies.clip(1))
        return float(share), float(np.linalg.norm(np.bincount(clusters[1], deviations)) / total)

    def without_selection_bias(self, outputs: NDArray, tried: list[NDArray]) -> NDArray:
        """The outputs, moved towards what each split gets if only the others choose from `tried`.

        The best of many tries flatters a few rows, or a few periods of a drifting target. Half
        the move is made, since one step, chosen on fewer splits, is less steady than a blend.
        """
        if not tried:
            return outputs
        residuals = (self._weighted_residuals(each - self.offsets) for each in tried)
        losses = (np.square(each).sum(axis=1) for each in residuals)
        # A lone split has no others, so each of its halves chooses for the other.
        places = self.places if len(self.places) > 1 else np.array_split(self.places[0], 2)
        errors = np.array([[loss[at].sum() for at in places] for loss in losses])
        totals, fair = errors.sum(axis=1), outputs.copy()
        # The earliest forecast may lack a whole season, and so fail under choices that do no harm.
        count = len(places) - (self.is_forward and len(self.places) > 2)
        for own, at in zip(errors.T, places[:count], strict=False):
            fair[at] += (tried[np.argmin(totals - own)][at] - tried[totals.argmin()][at]) / 2
        return max(fair, outputs, key=self.error)

    def error(self, outputs: NDArray) -> float:
        """The mean squared error of a scaled target, the Brier score, or twice the link's loss."""
        return float(np.square(self._weighted_residuals(outputs)).sum())

    def temperature(self, outputs: NDArray) -> float:
        """The factor on class scores that gives the best probabilities."""
        if not isinstance(self._target, ClassTarget):
            return 1.0
        # Rows without an error would ask for certainty. As Platt does, allow for one unseen error.
        smoothing = 1 / (len(outputs) + 2)

        def log_loss(log_factor: float) -> float:
            logs = log_softmax(class_scores(np.exp(log_factor) * outputs + self.offsets), axis=1)
            of_truth = logs[np.arange(len(logs)), self.y]
            by_row = (1 - smoothing) * of_truth + smoothing * logs.mean(axis=1)
            return smoothing * log_factor**2 - float((self.weight * by_row).sum())

        best = minimize_scalar(log_loss, bounds=np.log(TEMPERATURES), options={"xatol": 0.02})
        return float(np.exp(best.x))

    def shares(self, outputs: Sequence[NDArray]) -> NDArray:
        """Each network's share of the blend. Those that would add little get none."""
        residuals = np.array([self._weighted_residuals(each).ravel() for each in outputs])
        gram = residuals @ residuals.T
        gram = gram / (np.diagonal(gram).min() + 1e-12)
        gram += np.eye(len(gram)) * _PRIOR_ROWS / len(self.y) + 1
        # With the ones added, the least squares solution is a multiple of the one that sums to 1.
        values, vectors = np.linalg.eigh(gram)
        root = np.sqrt(values.clip(1e-9))[:, None]
        shares = nnls(root * vectors.T, (vectors.T / root).sum(axis=1))[0]
        shares[shares < LEAST_SHARE * shares.sum()] = 0
        return shares / shares.sum()

    def _weighted_residuals(self, outputs: NDArray) -> NDArray:
        data, link = self.data, self.link
        if link is None:
            return data.residuals(outputs + self.offsets, self.rows) * np.sqrt(self.weight)[:, None]
        lesson = Lesson.of(data.merged.y[self.rows], self.unclipped, data.target, None, link)
        F = outputs if lesson.offset is None else outputs + lesson.offset[:, None]
        weight = self.weight * lesson.exposure / (self.weight @ lesson.exposure)
        losses, residuals = link.unit_loss.evaluate(F, lesson.y[:, None], weight[:, None])
        return np.copysign(np.sqrt(2 * losses), -residuals)

    def _scores(self, predicted: NDArray) -> Scores:
        scores = self._target.scores(self.y, predicted, self.weight)
        if self.is_forward and scores.pop("r2", None) is not None:
            # Each forecast is set against its own period: drift between periods earns nothing.
            spreads = [centre_and_spread(self.y[at], self.weight[at])[1] for at in self.places]
            if variance := np.square(spreads) @ [self.weight[at].sum() for at in self.places]:
                scores["r2"] = float(1 - self.weight @ np.square(predicted - self.y) / variance)
        return scores


def _as_met(cells: NDArray, kind: Kind, split: Split) -> NDArray:
    known, met = cells[split.train > 0], cells[split.held_out > 0]
    if kind is Kind.CATEGORY:
        met = pd.Series(met, dtype=object)
        return met.where(met.isin(known)).to_numpy()
    known = known[is_finite(known)]
    return met.clip(known.min(), known.max()) if len(known) else met


@dataclass(frozen=True, eq=False)
class Validation:
    """What one model learns from, and the rows that judge it: None if no row can be spared.

    With `has_singletons`, it is for new IDs, as which the rows count whose ID is missing or has no
    other row. With `needs_id_effects`, the IDs are too many to have an input each, and `data` gives
    them none.
    """

    data: TrainingData
    held_out: HeldOutRows | None
    has_singletons: bool = False
    needs_id_effects: bool = False


@in_turn()
def plan_validation(
    data: TrainingData, cv: Any, X: Any, y: Any, groups: Any, seed: int, enough: int = ENOUGH
) -> list[Validation]:
    """One for new rows. If an ID repeats, that is for new IDs, and a second is for known ones.

    `X`, `y` and `groups` are as they were passed to `fit`. Without `cv`, further folds are taken
    until about `enough` rows or groups have been held out.
    """
    rows, merged, name = data.rows, data.merged, data.schema.id_column
    if names_its_splits(cv):
        pairs = list(islice(cv.split(X, y, groups) if hasattr(cv, "split") else cv, MAX_SPLITS + 1))
        _require_few(len(pairs))
        splits = [_split(rows, merged, *_times_taken(pair, rows)) for pair in pairs]
        if held_out := _usable(data, splits, "the splits given as cv"):
            return [Validation(data, held_out)]
        raise InputError(
            "No split in cv has both rows to hold out and enough rows or classes to train on. "
            "Pass other splits, or cv=None."
        )
    _require_few(cv or 1)
    hold_out = partial(_held_out, n_splits=cv, seed=seed, enough=enough)
    time = data.schema.time_column
    whose = "rows" if groups is None else "rows of new groups"
    groups = None if groups is None else group_hashes(groups, rows)
    if name is None:
        return [Validation(data, hold_out(data, whose, time, groups))]

    ids = data.cells[name]
    if groups is None:
        # A row without an ID is a group of its own.
        hashes = np.where(ids == MISSING_CATEGORY, merged.distinct.hashes, pd.util.hash_array(ids))
        whose, groups = f"rows of new {name!r} values", hashes[merged.distinct.inverse]
    anonymous = replace(data, encoder=data.encoder.without(_naming_columns(merged, ids)))
    # A yearly panel is a sample of people, whose new members come with all their years.
    date = time if time is not None and merged.kinds[time] is Kind.DATE else None
    new = hold_out(anonymous, whose, date, groups)

    whose = f"rows of known {name!r} values"
    singletons = are_singletons(ids)
    n_inputs = sum(column.width for column in data.encoder.columns if column.name == name)
    are_many = len(pd.unique(ids[~singletons])) > min(n_inputs, _MOST_ID_INPUTS)
    data = anonymous if are_many else data
    known = hold_out(data, whose, time, known_ids=ids)
    if time is not None and (not known or len(known.y) < _LEAST_LATER * np.sum(~singletons)):
        # IDs that come and go have next to no rows on both sides of a date.
        known = hold_out(data, whose, None, known_ids=ids)
    if not known:
        return [Validation(anonymous, new)]
    return [Validation(anonymous, new, True), Validation(data, known, False, are_many)]


@in_turn()
def are_singletons(ids: NDArray) -> NDArray:
    return ~pd.Series(ids, dtype=object).duplicated(keep=False).to_numpy() | (
        ids == MISSING_CATEGORY
    )


def _naming_columns(merged: MergedRows, ids: NDArray) -> list[Name]:
    """The ID, and any category that says the same, such as a name beside a number."""
    ids = id_codes(ids, Kind.CATEGORY)

    def names_the_id(name: Name) -> bool:
        codes = id_codes(merged.cells[name], Kind.CATEGORY)
        n_pairs = len(pd.unique((codes + 1) * (len(ids) + 1) + ids))
        return n_pairs == len(pd.unique(codes))

    return [
        key for key, kind in merged.kinds.items() if kind is Kind.CATEGORY and names_the_id(key)
    ]


def _held_out(
    data: TrainingData,
    whose: str,
    time_column: Name | None,
    groups: NDArray | None = None,
    known_ids: NDArray | None = None,
    **plan: Any,
) -> HeldOutRows | None:
    """Rows that are later in `time_column`, of other `groups`, and of `known_ids`, where given."""
    distinct, classes = data.merged.distinct, data.target.strata(data.y)
    time = None if time_column is None else data.cells[time_column][distinct.inverse]
    splits = make_splits(
        rows=data.rows, merged=data.merged, classes=classes, time=time, groups=groups, **plan
    )
    if known_ids is not None:
        codes = id_codes(known_ids, Kind.CATEGORY)
        splits = [
            Split(train, held_out * ((codes >= 0) & np.isin(codes, codes[train > 0])))
            for train, held_out in splits
        ]
    clusters = None if groups is None else groups[distinct.first]
    if time_column is None:
        return _usable(data, splits, f"random {whose}" if groups is None else whose, clusters)
    if clusters is None:
        ranks = pd.Series(data.cells[time_column]).rank(method="min", pct=True).fillna(0)
        clusters = np.floor(_TIME_BLOCKS * ranks.to_numpy())
    return _usable(data, splits, f"later {whose}, by {time_column!r}", clusters, is_forward=True)


def _usable(
    data: TrainingData,
    made: list[Split],
    description: str,
    clusters: NDArray | None = None,
    *,
    is_forward: bool = False,
) -> HeldOutRows | None:
    target, y = data.target, data.y
    splits = [
        Split(target.weigh(y, split.train), target.weigh(y, split.held_out))
        for split in made
        if split.held_out.any() and data.can_learn(split.train > 0)
    ]
    return HeldOutRows(data, splits, description, clusters, is_forward) if splits else None
