"""What the two tabular estimators share: the course of a fit, and of a prediction."""

import warnings
from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from surefit.certificates import Certificate
from surefit.estimators.global_limits import require_provable
from surefit.networks.inputs import append_ones
from surefit.runtime.deadline import Deadline, interruptible
from surefit.runtime.progress import progress
from surefit.runtime.threads import one_blas_thread
from surefit.search.lookup_growth import load_kernels
from surefit.tabular.blend import Blend
from surefit.tabular.blending import Blending
from surefit.tabular.columns import MAX_LEVELS
from surefit.tabular.encoder import ID_LIKE, Cells, Encoder, fit_encoder
from surefit.tabular.explaining import Explanation, explain, importances
from surefit.tabular.frames import Name, as_frame, has_names, listed, matched
from surefit.tabular.held_out_rows import HeldOutRows
from surefit.tabular.intervals import ErrorSizes
from surefit.tabular.lesson import Lesson
from surefit.tabular.member_fits import finished_members, mark_cut_short, warn_if_unfinished
from surefit.tabular.preparation import Preparation
from surefit.tabular.room import levels_that_fit, room_for_inputs
from surefit.tabular.settings import check_settings, draw_seed, thread_count
from surefit.tabular.styled_table import has_room_for_curves
from surefit.tabular.styles import PLAIN, STYLES, STYLES_WITHOUT_CURVES, Style
from surefit.tabular.targets import Member, ScaledTarget, Target
from surefit.tabular.training_table import (
    chosen_columns,
    labelled_rows,
    merge_rows,
    require_room,
    require_within_limits,
)

# Shares of the time that is left. The rest is for the certificates.
_SEARCH_SHARE, _RETRAINING_SHARE = 0.6, 0.5

# On fewer rows, held-out errors cannot tell many styles apart.
_ROWS_FOR_ALL_STYLES, _FEW_STYLES = 200, 3

# New rows often pass the training range a little. Only this many widths of it is worth a warning.
_RANGE_MARGIN = 1.0


class TabularEstimator(BaseEstimator, ABC):
    """Encodes a raw table, weighs several kinds of network on held-out rows, and refits on all."""

    estimators_: list[Member]
    preparations_: list[Preparation]
    importances_: NDArray | None
    error_sizes_: ErrorSizes | None
    _blend: Blend | None = None

    def __init__(
        self,
        alpha: float | None = None,
        *,
        certify: str = "auto",
        categorical_features: Any = None,
        cv: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.alpha = alpha
        self.certify = certify
        self.categorical_features = categorical_features
        self.cv = cv
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Encode the columns, choose alphas and shares on held-out rows, and retrain on all rows.

        Parameters
        ----------
        X : frame, array or list of rows
            Raw cells: numbers, text, booleans, dates and missing values.
        y : array-like of shape (n,)
            Numbers for the regressor and labels for the classifier, with none missing.
        sample_weight : array-like of shape (n,), optional
            Weights of 0 or more. A weight of 2 counts as two copies of the row.
        groups : array-like of shape (n,), optional
            Rows of one group are held out together.
        """
        check_settings(self.get_params(deep=False))
        deadline = Deadline(self.max_time)
        with interruptible(), threadpool_limits(thread_count(self.n_jobs)):
            self._fit(X, y, sample_weight, groups, deadline)
        return self

    @property
    def certificates_(self) -> list[Certificate]:
        """One for each of `estimators_`, about its encoded rows and scaled target."""
        return [member.certificate_ for member in self.estimators_]

    @property
    def estimator_weights_(self) -> NDArray:
        """Each member's share of the blend."""
        return np.array([preparation.share for preparation in self.preparations_])

    @property
    def feature_importances_(self) -> NDArray:
        """Each column's share of the mean size of the contributions, on the training rows."""
        check_is_fitted(self)
        if self.importances_ is None:
            raise AttributeError("This model's file predates feature_importances_. Fit it again.")
        return self.importances_

    def explain(self, X: Any) -> Explanation:
        """Each training column's contribution to each row, and the baseline that they add to.

        The sum is `predict` for a regressor, and `decision_function` for a classifier.

        Returns
        -------
        Explanation
            `contributions` and `baseline`.
        """
        cells, n_rows = self._read(X)
        return explain(blend_of(self), cells, n_rows, training_names(self))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    @abstractmethod
    def _comparable_target(self, y: NDArray) -> NDArray:
        """The target as numbers that are equal where it is equal. Refuses a bad one."""

    @abstractmethod
    def _fit_target(self, y: NDArray, weight: NDArray) -> Target:
        """`y` and `weight` are those of the distinct rows."""

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, deadline: Deadline) -> None:
        lesson = self._lesson(X, y, sample_weight)
        seed = draw_seed(self.random_state)
        held_out = lesson.held_out_rows(self.cv, (X, y, groups), seed)
        with deadline.paused():
            load_kernels()
        blending = Blending(lesson, None if self.alpha is None else float(self.alpha), seed)
        with progress("Fitting", verbose=self.verbose) as report, one_blas_thread():
            searching = deadline.share(_SEARCH_SHARE)
            choices = blending.choose(self._styles(lesson), held_out, searching, report)
            cut_short, retraining = searching.expired, deadline.share(_RETRAINING_SHARE)
            shares = held_out.shares([c.outputs for c in choices]) if held_out else np.ones(1)
            report(None, "retraining on all rows")
            picks = blending.retrain(choices, shares, retraining)
            cut_short |= retraining.expired

        settings = {"certify": self._scope, "random_state": seed, "verbose": self.verbose}
        members = finished_members(picks, lesson, settings, deadline)
        if cut_short or len(members) < len(picks):
            mark_cut_short(members)
        picks = picks[: len(members)]
        total = sum(pick.share for pick in picks)
        preparations = [pick.preparation(lesson, total) for pick in picks]
        blend, cells = Blend(members, preparations), lesson.merged.cells
        # Nothing is set before this, so a failed fit leaves an earlier one whole.
        self.importances_ = importances(blend, cells, lesson.weight, lesson.names)
        self.alpha_path_ = [step for choice in choices for step in choice.steps]
        self._keep(members, preparations, lesson)
        self._score(held_out, sum(pick.share / total * pick.choice.outputs for pick in picks))
        warn_if_unfinished(self.certificates_, interrupted=deadline.interrupted)

    def _lesson(self, X: Any, y: Any, sample_weight: Any) -> Lesson:
        frame = as_frame(X)
        require_within_limits(frame)
        categorical = chosen_columns(self.categorical_features, list(frame.columns))
        rows = labelled_rows(frame, y, sample_weight)
        merged = merge_rows(rows, self._comparable_target(rows.y), categorical)
        first, weight = merged.distinct.first, merged.distinct.weight
        target = self._fit_target(rows.y[first], weight)

        most_levels = MAX_LEVELS
        if self._scope == "neurons":
            most_levels = levels_that_fit(merged.cells, merged.kinds, room_for_inputs(len(first)))
        plain, ignored = fit_encoder(merged.cells, merged.kinds, weight, categorical, most_levels)
        require_room(len(rows.used), plain.width + target.width)
        _report_identifiers(ignored)
        if self.certify == "global":
            n_outputs = target.width if target.width > 2 else 1  # Two classes share one.
            inputs = plain.encode(merged.cells, np.arange(len(first)))
            require_provable(append_ones(inputs), n_outputs, self.max_time)
        encoded = target.encode(rows.y[first])
        return Lesson(rows, merged, plain, ignored, target, encoded, target.weigh(encoded, weight))

    @property
    def _scope(self) -> str:
        return "neurons" if self.certify == "auto" else self.certify

    def _styles(self, lesson: Lesson) -> tuple[Style, ...]:
        if self._scope != "neurons":
            return (PLAIN,)
        if not has_room_for_curves(lesson.plain, lesson.room):
            return STYLES_WITHOUT_CURVES
        return STYLES if len(lesson.y) >= _ROWS_FOR_ALL_STYLES else STYLES[:_FEW_STYLES]

    def _score(self, held_out: HeldOutRows | None, outputs: Any) -> None:
        self.validation_scores_ = held_out.scores(outputs) if held_out else {}
        self.baseline_scores_ = held_out.baseline_scores() if held_out else {}
        target, self.error_sizes_ = self.preparations_[0].target, None
        if held_out and isinstance(target, ScaledTarget):
            errors = target.scale * (outputs[:, 0] - held_out.y)
            self.error_sizes_ = ErrorSizes.of(errors, held_out.weight)

    def _keep(self, members: list[Member], preparations: list[Preparation], lesson: Lesson) -> None:
        self.estimators_, self.preparations_, self.alpha_ = members, preparations, members[0].alpha
        self.ignored_features_, names = lesson.ignored, lesson.names
        self.n_features_in_ = len(names)
        if has_names(names):
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _raw_outputs(self, X: Any) -> NDArray:
        cells, n_rows = self._read(X)
        return blend_of(self).outputs(cells, n_rows)

    def _read(self, X: Any) -> tuple[Cells, int]:
        frame = training_columns(self, X)
        columns = Encoder(tuple(c for each in self.preparations_ for c in each.encoder.columns))
        cells = columns.read(frame)
        if far := list(dict.fromkeys(columns.outside_range(cells, margin=_RANGE_MARGIN))):
            warnings.warn(
                f"The columns {listed(far)} have values far outside their training range. "
                "They count as the nearest value seen in training; check their units.",
                stacklevel=4,
            )
        return cells, len(frame)


def blend_of(model: TabularEstimator) -> Blend:
    check_is_fitted(model)
    return model._blend or Blend(model.estimators_, model.preparations_)


def for_many_predictions(model: Any) -> Any:
    """A tabular model gives a copy whose members are folded once. It must not be fitted again."""
    if not isinstance(model, TabularEstimator):
        return model
    folded = copy(model)
    folded._blend = blend_of(model)
    return folded


def training_names(model: TabularEstimator) -> list[Name]:
    return list(getattr(model, "feature_names_in_", range(model.n_features_in_)))


def training_columns(model: TabularEstimator, X: Any) -> pd.DataFrame:
    """X with its columns labelled as in training. Those that the model ignores may be absent."""
    check_is_fitted(model)
    names = training_names(model)
    return matched(X, names, needed=(name for name in names if name not in model.ignored_features_))


def _report_identifiers(ignored: dict[Name, str]) -> None:
    if identifiers := [name for name, reason in ignored.items() if reason == ID_LIKE]:
        warnings.warn(
            f"The columns {listed(identifiers)} look like identifiers, with a different value in "
            "nearly every row, and are left out. To use one, convert it to numbers under another "
            "name or mark it as categorical.",
            stacklevel=5,
        )
