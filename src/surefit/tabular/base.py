"""What the two tabular estimators share: the course of a fit, and of a prediction."""

import warnings
from abc import ABC, abstractmethod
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
from surefit.runtime.errors import InputError
from surefit.runtime.progress import progress
from surefit.tabular.alpha_search import ALPHAS, Choice, choose_alpha
from surefit.tabular.encoder import ID_LIKE, fit_encoder
from surefit.tabular.frames import Name, as_frame, has_names, listed, matched
from surefit.tabular.holdout import Split, make_splits, names_its_splits
from surefit.tabular.member_fits import carry_on, warn_if_unfinished
from surefit.tabular.preparation import Preparation
from surefit.tabular.settings import check_settings, draw_seed, thread_count
from surefit.tabular.targets import Member, Target
from surefit.tabular.training_table import (
    LabelledRows,
    MergedRows,
    chosen_columns,
    labelled_rows,
    merge_rows,
    require_room,
    require_within_limits,
)

# The rest of `max_time` is kept for the refit on all rows.
_SEARCH_SHARE = 0.6

# New rows often pass the training range a little. Only this many widths of it is worth a warning.
_RANGE_MARGIN = 1.0


class TabularEstimator(BaseEstimator, ABC):
    """Encodes a raw table, chooses alpha on held-out rows and refits on all of them."""

    estimators_: list[Member]
    preparations_: list[Preparation]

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
        """Fit a frame or array of raw cells. Rows of one group are held out together."""
        check_settings(self.get_params(deep=False))
        deadline = Deadline(self.max_time)
        with interruptible(), threadpool_limits(thread_count(self.n_jobs)):
            self._fit(X, y, sample_weight, groups, deadline)
        return self

    @property
    def certificates_(self) -> list[Certificate]:
        """One for each of `estimators_`, about its encoded rows and scaled target."""
        return [member.certificate_ for member in self.estimators_]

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
        frame = as_frame(X)
        require_within_limits(frame)
        names = list(frame.columns)
        categorical = chosen_columns(self.categorical_features, names)
        rows = labelled_rows(frame, y, sample_weight)
        merged = merge_rows(rows, self._comparable_target(rows.y), categorical)
        distinct = merged.distinct

        target = self._fit_target(rows.y[distinct.first], distinct.weight)
        encoder, ignored = fit_encoder(merged.cells, merged.kinds, distinct.weight, categorical)
        require_room(len(rows.used), encoder.width + target.width)
        _report_identifiers(ignored)
        inputs = encoder.encode(merged.cells, np.arange(len(distinct.first)))
        encoded = target.encode(rows.y[distinct.first])
        if self.certify == "global":
            n_outputs = target.width if target.width > 2 else 1  # Two classes share one.
            require_provable(append_ones(inputs), n_outputs, self.max_time)

        seed = draw_seed(self.random_state)
        splits = self._usable_splits(rows, merged, target, encoded, (X, y, groups), seed)
        with progress("Choosing alpha", verbose=self.verbose) as report:
            choice = choose_alpha(
                inputs,
                encoded,
                target,
                splits,
                alphas=ALPHAS if self.alpha is None else [float(self.alpha)],
                seed=seed,
                deadline=deadline.share(_SEARCH_SHARE),
                report=report,
            )
        member = choice.member.set_params(**self._final_settings(target, choice.alpha, seed))
        # On the rows as they were given, so that the proof lines up with the training table.
        inputs, encoded = inputs[distinct.inverse], encoded[distinct.inverse]
        carry_on(member, inputs, encoded, target.weigh(encoded, rows.weight), deadline)

        fitted_on = np.bincount(rows.used, minlength=rows.n_given) > 0
        self._keep(member, Preparation(encoder, target, fitted_on), choice, names, ignored)
        warn_if_unfinished(
            member.certificate_, cut_short=choice.cut_short, interrupted=deadline.interrupted
        )

    def _final_settings(self, target: Target, alpha: float, seed: int) -> dict[str, Any]:
        """The path's shortcuts are undone: all else is at a member's defaults."""
        own = {"alpha": alpha, "certify": self.certify, "verbose": self.verbose}
        return target.new_member().get_params() | own | {"random_state": seed}

    def _usable_splits(
        self,
        rows: LabelledRows,
        merged: MergedRows,
        target: Target,
        encoded: NDArray,
        given: tuple[Any, Any, Any],
        seed: int,
    ) -> list[Split]:
        classes = target.strata(encoded)
        splits = [
            Split(target.weigh(encoded, split.train), target.weigh(encoded, split.held_out))
            for split in make_splits(self.cv, rows, merged, given=given, classes=classes, seed=seed)
            if split.held_out.any() and target.can_learn(encoded[split.train > 0])
        ]
        if not splits and names_its_splits(self.cv):
            raise InputError(
                "No split in cv has both rows to hold out and enough rows or classes to train on. "
                "Pass other splits, or cv=None."
            )
        return splits

    def _keep(
        self,
        member: Member,
        preparation: Preparation,
        choice: Choice,
        names: list[Name],
        ignored: dict[Name, str],
    ) -> None:
        """Set everything at once, so that a failed fit leaves an earlier one whole."""
        self.estimators_ = [member]
        self.preparations_ = [preparation]
        self.alpha_ = choice.alpha
        self.validation_scores_ = choice.scores
        self.baseline_scores_ = choice.baseline_scores
        self.ignored_features_ = ignored
        self.n_features_in_ = len(names)
        if has_names(names):
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _average(self, X: Any) -> NDArray:
        frame = training_columns(self, X)
        outputs: list[NDArray] = []
        far: dict[Name, None] = {}
        for member, preparation in zip(self.estimators_, self.preparations_, strict=True):
            cells = preparation.encoder.read(frame)
            far |= dict.fromkeys(preparation.encoder.outside_range(cells, margin=_RANGE_MARGIN))
            outputs.append(preparation.predict(member, cells, len(frame)))
        if far:
            warnings.warn(
                f"The columns {listed(list(far))} have values far outside their training range. "
                "They count as the nearest value seen in training; check their units.",
                stacklevel=3,
            )
        return np.mean(outputs, axis=0)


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
            stacklevel=4,
        )
