"""What the two tabular estimators share: the steps of a fit, and its results."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from surefit.certificates.record import Certificate
from surefit.core.runtime.arguments import check_choice
from surefit.core.runtime.deadline import Deadline, Report
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.validation import CERTIFY_CHOICES, warn_if_indexes_differ
from surefit.estimators.convex.patterns import require_provable
from surefit.estimators.tabular.additive.choosing import (
    ENOUGH_HELD_OUT,
    choose_penalty,
    with_first_delta,
)
from surefit.estimators.tabular.additive.encoding import Reading, can_price_pairs
from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
from surefit.estimators.tabular.additive.given_rows import in_parts
from surefit.estimators.tabular.blending.choosing import (
    BlendSearch,
    BlendSettings,
    fit_link,
    start_searches,
)
from surefit.estimators.tabular.blending.fitting import BlendFitter
from surefit.estimators.tabular.blending.paths import MemberEstimator
from surefit.estimators.tabular.contest import Comparison, Contest
from surefit.estimators.tabular.encoding.cells import Cells
from surefit.estimators.tabular.encoding.targets import ClassTarget, finite_numbers
from surefit.estimators.tabular.encoding.training_data import LabelledRows, require_table_memory
from surefit.estimators.tabular.prediction.predictor import BlendMember, Lesson, TabularPredictor
from surefit.estimators.tabular.selection.validation import ENOUGH
from surefit.estimators.tabular.table_model import SEARCH_SHARE, TableModel, warn_if_unfinished
from surefit.networks.inputs import append_ones

_MOST_ADDITIVE_COLUMNS = 2000
_SAMPLE_EFFORT = 0.4  # Many models are tried, so the sample is smaller than an additive fit's.
_ADDITIVE_SHARE = 0.4  # Of the time after the search, if it is a blend's member.
_SHARED_RESULTS = (
    "alpha_",
    "importances_",
    "validation_split_",
    "known_id_split_",
    "validation_scores_",
    "baseline_scores_",
    "known_id_scores_",
)


@dataclass(eq=False, repr=False, kw_only=True)
class TabularEstimator(TableModel[Any]):
    """Encodes a raw table, weighs several kinds of network on held-out rows, and refits on all."""

    certify: str = "auto"
    monotone: Any = None
    offset: Any = None

    _additive_type: ClassVar[type[AdditiveEstimator]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose a model on held-out rows, fit it on all rows, and certify it.

        Above 40,000 rows, the choice is made on a sample.

        Parameters
        ----------
        X : frame, array or list of rows
            Raw cells: numbers, text, booleans, dates and missing values.
        y : array-like of shape (n,)
            Numbers for the regressor and labels for the classifier, with none missing.
        sample_weight : array-like of shape (n,), optional
            Weights of 0 or more. A weight of 2 makes the row count twice, on one side of any split.
        groups : array-like of shape (n,), optional
            Rows of one group are held out together.

        Returns
        -------
        self
            Fitted. A fit that fails leaves an earlier one whole.
        """
        (alpha, seed), deadline = self._checked_alpha_and_seed(), Deadline(self.max_time)
        kind = self._checked_kind()
        warn_if_indexes_differ(X, y=y, sample_weight=sample_weight, groups=groups, stacklevel=2)
        with self._fitting() as report:
            given = in_parts(X, y, sample_weight, groups)
            shape = len(given.parts), len(given.parts.columns)
            kind = "neurons" if kind == "auto" and shape[1] > _MOST_ADDITIVE_COLUMNS else kind
            if kind != "additive":
                require_table_memory(*shape)
            additive, has_additive = self._new_additive(seed, *shape), kind in ("auto", "additive")
            enough = ENOUGH_HELD_OUT if has_additive else ENOUGH
            is_single = kind in ("patterns", "global")
            reading = additive._read(
                X,
                given,
                seed,
                enough,
                cuts_outputs=True,
                is_minimal=is_single,
                effort=1 if kind == "additive" else _SAMPLE_EFFORT,
            )
            if held_out := reading.validations[0].held_out:
                report(None, f"holding out {held_out.description}")
            n_rows = (
                len(reading.data.y)
                if reading.sample.is_all
                else len(reading.sample.table.rows.used)
            )
            scope = kind if is_single else "neurons"
            settings = BlendSettings(alpha, scope, seed, self.verbose, n_rows)
            # Without held-out rows nothing can choose the additive network's penalty.
            if not has_additive or (kind == "auto" and not held_out):
                self._fit_networks(reading, settings, deadline, report)
            elif kind == "auto" and self._can_blend(reading):
                self._fit_either(additive, reading, settings, deadline, report)
            else:
                plan, search = reading.plan(widen=True), deadline.share(SEARCH_SHARE)
                choice = choose_penalty(plan, alpha, search, report)
                additive._finish(plan, choice, deadline, report, is_cut_short=search.expired)
                self._keep_additive(additive)
                self._keep_search([], None)
            warn_if_unfinished(self.certificates_, interrupted=deadline.interrupted)
        return self

    @property
    def certificates_(self) -> list[Certificate]:
        """One for each of `estimators_`."""
        return [member.certificate_ for member in self.estimators_]

    @property
    def estimator_weights_(self) -> NDArray:
        """Each member's share of its blend."""
        return np.array([1.0] if self.additive_ else [m.share for m in self.predictor_.networks])

    @property
    def additive_(self) -> AdditiveEstimator | None:
        """The fitted additive estimator that is the whole model, or None for a blend."""
        return None if isinstance(self.predictor_, TabularPredictor) else self.estimators_[0]

    @property
    def proof_cost_(self) -> float | None:
        """The share by which the additive network's held-out error passed the best blend's."""
        return self._comparison.excess if self._comparison else None

    @property
    def choice_(self) -> str:
        """One sentence on why the model is what it is. It is empty if the arguments decided."""
        if not (comparison := self._comparison):
            return ""
        if self.additive_:
            return (
                "No blend did better on held-out rows beyond noise, so the model is proved whole."
            )
        loses = f"{comparison.excess:.1%} more held-out error"
        if comparison.gave_up:
            return (
                f"The search for a model that is proved whole was stopped at {loses}; "
                'certify="additive" lets it finish, and may lose less.'
            )
        return f'The model that is proved whole, with certify="additive", had {loses}.'

    @property
    def _additive_member(self) -> AdditiveEstimator | None:
        return next((own for own in self.estimators_ if isinstance(own, AdditiveEstimator)), None)

    @property
    def _relu_members(self) -> list[MemberEstimator]:
        return [own for own in self.estimators_ if not isinstance(own, AdditiveEstimator)]

    def _checked_kind(self) -> str:
        """`certify`, or what the other arguments leave of "auto"."""
        check_choice("certify", self.certify, (*CERTIFY_CHOICES, "additive"))
        is_monotone = (
            any(self.monotone.values())
            if isinstance(self.monotone, Mapping)
            else self.monotone is not None
        )
        needs = (
            "monotone"
            if is_monotone
            else "offset" * (is_classifier(self) and self.offset is not None)
        )
        if needs and self.certify not in ("auto", "additive"):
            raise InputError(
                f'certify="{self.certify}" fits ReLU networks, and only the additive network can '
                f"keep to this {needs} argument. Leave one of the two out."
            )
        if self.certify != "auto":
            return self.certify
        return "additive" if needs else "auto" if self.alpha is None else "neurons"

    def _new_additive(self, seed: int, n_rows: int, n_columns: int) -> AdditiveEstimator:
        """Every kind of fit reads the table through it."""
        arguments = self.get_params(deep=False) | {"random_state": seed, "widen": True}
        del arguments["certify"]
        interactions = "auto" if can_price_pairs(n_columns, n_rows) else 0
        return self._additive_type(**arguments, interactions=interactions)

    def _has_link(self, reading: Reading) -> bool:
        is_plain = getattr(self, "loss", "auto") in ("auto", "squared_error")
        return not is_plain or bool(reading.responses[0].columns)

    def _can_blend(self, reading: Reading) -> bool:
        """Held-out rows must judge it, and under a link it has no intercepts for IDs."""
        lacks_ids = self._has_link(reading) and reading.validations[-1].needs_id_effects
        return all(own.held_out for own in reading.validations) and not lacks_ids

    def _fit_either(
        self,
        additive: AdditiveEstimator,
        reading: Reading,
        settings: BlendSettings,
        deadline: Deadline,
        report: Report,
    ) -> None:
        plan, search = reading.plan(widen=True), deadline.share(SEARCH_SHARE)
        options = {"has_link": self._has_link(reading), "spares_splits": self.cv is None}
        outcome = Contest(plan, settings, search, report, **options).run()
        searches = outcome.searches if outcome.is_blend else []
        if is_used := not searches or any(own.additive_share for own in searches):
            own = deadline.share(_ADDITIVE_SHARE) if searches else deadline
            additive._finish(plan, outcome.choice, own, report, is_cut_short=outcome.is_cut_short)
        if searches:
            reading = reading._replace(data=plan.table.data)  # With the levels of all rows.
            member = additive if is_used else None
            self._fit_blends(reading, searches, outcome.settings, member, deadline, report)
        else:
            self._keep_additive(additive)
        self._keep_search(outcome.searches, outcome.comparison)

    def _fit_networks(
        self, reading: Reading, settings: BlendSettings, deadline: Deadline, report: Report
    ) -> None:
        """ReLU networks alone."""
        data, validations = reading.data, reading.validations
        if settings.scope == "global":
            inputs = data.encoder.encode(data.cells, np.arange(len(data.y)))
            require_provable(append_ones(inputs), self.max_time)
        if self._has_link(reading):
            response = with_first_delta(reading.responses[0], data)
            settings = settings._replace(link=fit_link(response, data))
        if settings.is_single or (settings.link and validations[-1].needs_id_effects):
            validations = validations[:1]
        search = deadline.share(SEARCH_SHARE)
        searches = start_searches(validations, settings, search, report)
        for count, own in enumerate(searches[::-1]):
            own.go_on(search.share(1 / (len(searches) - count)))
        self._fit_blends(reading, searches, settings, None, deadline, report)
        self._keep_search(searches, None)

    def _fit_blends(
        self,
        reading: Reading,
        searches: list[BlendSearch],
        settings: BlendSettings,
        additive: AdditiveEstimator | None,
        deadline: Deadline,
        report: Report,
    ) -> None:
        report(None, "retraining on all rows")
        data = whole = reading.data
        if not reading.sample.is_all:
            table = reading.sample.table
            whole = data.with_rows(replace(table.rows, frame=table.parts.take(table.rows.used)))
        fitter = BlendFitter(whole, settings, additive.predictor_ if additive else None)
        fits = fitter.fit_blends(searches, deadline)
        blends, ends = [fit.blend for fit in fits], (data.target_range, data.limits)
        predictor = TabularPredictor.of(data.schema, blends, *ends, settings.link)
        self._keep_blends(predictor, [own for fit in fits for own in fit.estimators], additive)
        self.alpha_, self.digest_ = self.estimators_[0].alpha, predictor.digest()
        self._keep_splits([own.validation for own in searches], is_sample=whole is not data)
        self.validation_scores_, self.baseline_scores_ = fits[0].scores, fits[0].baseline_scores
        self.known_id_scores_ = fits[1].scores if len(fits) > 1 else {}
        self.importances_ = predictor.importances(data.cells, data.weight)

    def _keep_blends(
        self,
        predictor: TabularPredictor,
        members: list[MemberEstimator],
        additive: AdditiveEstimator | None,
    ) -> None:
        self._set_predictor(predictor)
        rest = iter(members)
        self.estimators_: list[Any] = [
            next(rest) if isinstance(own, BlendMember) else additive for own in predictor.networks
        ]

    def _keep_additive(self, additive: AdditiveEstimator) -> None:
        self._set_predictor(additive.predictor_)
        self.estimators_, self.digest_ = [additive], additive.predictor_.digest()
        for name in _SHARED_RESULTS:
            setattr(self, name, getattr(additive, name))

    def _keep_search(self, searches: list[BlendSearch], comparison: Comparison | None) -> None:
        self.alpha_path_ = [
            step for own in searches[:1] for c in own.candidates for step in c.steps
        ]
        self._comparison = comparison


def proved_whole(model: Any) -> Any:
    """The additive estimator that is the whole of a tabular one, or else the model itself."""
    is_fitted = isinstance(model, TabularEstimator) and hasattr(model, "estimators_")
    return (is_fitted and model.additive_) or model


def member_training_sets(
    model: TabularEstimator, rows: LabelledRows, cells: Cells
) -> Iterator[tuple[MemberEstimator, NDArray, NDArray, NDArray]]:
    """Each ReLU member of a blend with the X, y and weights of its fit, from `training_cells`.

    Raises InputError if this cannot be the training data.
    """
    predictor, target = model.predictor_, model.predictor_.target
    y = target.encode(rows.y) if isinstance(target, ClassTarget) else finite_numbers(rows.y)
    members = ((blend, member) for blend in predictor.blends for member in blend.members)
    for estimator, (blend, member) in zip(model._relu_members, members, strict=True):
        lesson = Lesson.of(y, cells, target, blend.trend, predictor.link)
        inputs = member.encoder.encode(cells, np.arange(len(y)))
        yield estimator, *lesson.arguments(inputs, target.weigh(y, rows.weight))
