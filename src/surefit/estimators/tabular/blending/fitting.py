"""The third stage of a blend's fit: retrain the chosen members on all rows, certify and join them.

    blend(x) = shift + id_effect(x) + share_0 additive(x)
               + sum_k share_k (trend(x) + temperature_k network_k(encoder_k(x)))

Each network has a certificate. None covers the blend.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from surefit.certificates.record import Status
from surefit.core.metrics import Scores
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.threads import in_threads
from surefit.core.runtime.warning_filters import muted
from surefit.estimators.tabular.blending.choosing import BlendSearch, BlendSettings
from surefit.estimators.tabular.blending.paths import (
    SMALL_TABLE_ROWS,
    AlphaPath,
    Candidate,
    MemberEstimator,
)
from surefit.estimators.tabular.encoding.cells import Name
from surefit.estimators.tabular.encoding.encoder import Encoder
from surefit.estimators.tabular.encoding.targets import ScaledTarget, squared_error
from surefit.estimators.tabular.encoding.training_data import TrainingData
from surefit.estimators.tabular.prediction.additive import AdditivePredictor
from surefit.estimators.tabular.prediction.interface import sample_size
from surefit.estimators.tabular.prediction.predictor import (
    AdditiveMember,
    Blend,
    BlendMember,
    Lesson,
    Link,
)
from surefit.estimators.tabular.selection.error_sizes import held_out_error_model
from surefit.estimators.tabular.selection.intercepts import (
    balancing_shift,
    choose_id_prior,
    fit_id_effects,
    is_biased,
    linked_shift,
)
from surefit.estimators.tabular.selection.validation import are_singletons
from surefit.networks.relu import ReLUNetwork
from surefit.solvers.growth.lookup import LookupWeights

_RETRAINING_SHARE = 0.5  # Of the time that is left. The rest is for the certificates.
# A candidate with this share of the blend gets a second member, from new seeds.
_SHARE_FOR_TWO = 0.3
_MOST_ROWS_FOR_TWO = 50_000
# An average has less variance than its members, and all rows allow less penalty than some.
_ALPHA_FACTORS = 0.8, 0.4
_HELD_SHARE = 0.85  # Of the alpha that would hold the output weights at their size.


@dataclass(frozen=True, eq=False)
class FittedBlend:
    """Each member of `blend` has one of `estimators`, which holds its certificate.

    `fitted` are the outputs on the distinct training rows, before the shift. Without held-out rows
    the scores are empty.
    """

    blend: Blend
    estimators: list[MemberEstimator]
    fitted: NDArray
    scores: Scores
    baseline_scores: Scores


class _Retrained(NamedTuple):
    """A member that has yet to be certified."""

    candidate: Candidate
    path: AlphaPath
    alpha: float
    weights: LookupWeights
    share: float

    def finishing_alpha(self, weight: NDArray) -> float:
        """Adam stopped short on purpose. Under its own alpha, the Lasso would go on to overfit."""
        if self.path.config.converges:
            return self.alpha
        held = self.path.trainer.balancing_alpha(self.weights, weight * self.path.lesson.exposure)
        return float(f"{max(self.alpha, _HELD_SHARE * held):.2g}")

    @property
    def encoder(self) -> Encoder:
        gains = self.weights.gains.astype(np.float64)
        return replace(self.path.table.encoder, gains=gains)


class BlendFitter(NamedTuple):
    """`data` has all rows, where the searches may have had a sample."""

    data: TrainingData
    settings: BlendSettings
    additive: AdditivePredictor | None

    def fit_blends(self, searches: list[BlendSearch], deadline: Deadline) -> list[FittedBlend]:
        """One for each search."""
        if len(searches) == 1:
            return [self._fit_blend(searches[0], deadline)]
        known = self._fit_blend(searches[1], deadline.share(0.5))
        new, data = self._fit_blend(searches[0], deadline), self.data
        if self.settings.link:
            return [new, known]
        # The totals are to agree when each blend predicts its own rows.
        rows = self._singletons
        surplus = data.weight[rows] @ data.residuals(new.fitted + new.blend.shift)[rows]
        shift = balancing_shift(data, known.fitted, ~rows, surplus)
        return [new, replace(known, blend=self._shifted(known.blend, shift, known.fitted))]

    @property
    def _singletons(self) -> NDArray:
        assert self.data.schema.id_column is not None
        return are_singletons(self.data.cells[self.data.schema.id_column])

    def _fit_blend(self, search: BlendSearch, deadline: Deadline) -> FittedBlend:
        data, link, held_out = self.data, self.settings.link, search.held_out
        estimators, blend, outputs = self._fit_members(search, deadline)
        fitted = _scaled_outputs(blend, data)
        if held_out:
            outputs = held_out.without_selection_bias(outputs, search.tried)
        if held_out and search.validation.needs_id_effects:
            own = (
                fitted
                if held_out.data.merged is data.merged
                else _scaled_outputs(blend, held_out.data)
            )
            prior, outputs = choose_id_prior(own, held_out, outputs)
            effects = fit_id_effects(data, fitted, data.weight, prior)
            fitted += effects.offsets(data.cells[effects.column.name])
            blend = replace(blend, id_effects=effects)

        shift = blend.shift
        if not self.settings.is_single:
            shift = linked_shift(data, fitted, link) if link else balancing_shift(data, fitted)
        is_for_new_ids = search.validation.has_singletons and not (link or self.settings.is_single)
        if is_for_new_ids and is_biased(data, fitted + shift, self._singletons):
            # IDs that occur once are unlike the others, and they are what this blend predicts.
            shift, of_all = balancing_shift(data, fitted, self._singletons), shift
            outputs = outputs + shift - of_all
        blend = self._shifted(blend, shift, fitted)
        if not held_out:
            return FittedBlend(blend, estimators, fitted, {}, {})
        if isinstance(data.target, ScaledTarget):
            sizes = _column_effects(blend, data, link)
            errors = held_out_error_model(held_out.data, held_out, outputs, sizes)
            blend = replace(blend, error_model=errors)
        response = link.response if link else None
        scores = held_out.scores(outputs, response), held_out.baseline_scores(response)
        return FittedBlend(blend, estimators, fitted, *scores)

    def _fit_members(
        self, search: BlendSearch, deadline: Deadline
    ) -> tuple[list[MemberEstimator], Blend, NDArray]:
        """The first, and as many more as there is time for, with the blend's held-out outputs."""
        retraining, link = deadline.share(_RETRAINING_SHARE), self.settings.link
        shares = search.shares[: len(search.candidates)]
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        retrain = partial(self._retrain, search, retraining)
        retrained = list(chain(*in_threads(retrain, order.tolist(), retraining)))
        is_cut_short = search.is_cut_short or retraining.expired

        estimators: list[MemberEstimator] = []
        for each in retrained:
            if estimators and deadline.expired:
                break
            estimators.append(self._certified(each, deadline))
        if is_cut_short or len(estimators) < len(retrained):
            for estimator in estimators:  # A search that ran out of time says so, whatever the gap.
                estimator.certificate_ = replace(estimator.certificate_, status=Status.TIME_LIMIT)

        del retrained[len(estimators) :]
        target = link.unit if link else self.data.target
        blend, outputs = Blend(target, [], np.zeros(target.n_outputs), search.trend), []
        if self.additive and search.additive is not None and (share := search.additive_share):
            blend = replace(blend, additive=AdditiveMember.of(self.additive, share, link))
            outputs.append(share * search.additive)
        total = sum(each.share for each in retrained) / blend.relu_share
        for each, estimator in zip(retrained, estimators, strict=True):
            network, share = estimator.network_, float(each.share / total)
            assert isinstance(network, ReLUNetwork)
            style, temperature = each.path.config.name, each.candidate.temperature
            blend.members.append(BlendMember(network, each.encoder, style, share, temperature))
            outputs.append(share * each.candidate.outputs)
        return estimators, blend, np.sum(outputs, axis=0)

    def _retrain(self, search: BlendSearch, deadline: Deadline, place: int) -> list[_Retrained]:
        """One or two networks on all rows, for the candidate at this place."""
        candidate, share, weight = search.candidates[place], search.shares[place], self.data.weight
        path = candidate.path.on(self.data, search.trend, self.settings.link)
        # Noise falls with the root of the rows, and the penalty with it.
        best = candidate.alpha * (len(search.validation.data.y) / len(weight)) ** 0.5
        alpha, second = (self.settings.alpha or float(f"{f * best:.2g}") for f in _ALPHA_FACTORS)
        weights = path.train(candidate.weights, weight, alpha, deadline)
        first = _Retrained(candidate, path, alpha, weights, share)
        is_middling = SMALL_TABLE_ROWS <= len(weight) <= _MOST_ROWS_FOR_TWO
        if not search.went_on or share < _SHARE_FOR_TWO or not is_middling:
            return [first]
        weights = replace(path, width=min(2 * path.width, 256)).start(weight)
        for alpha in path.alphas(second):
            weights = path.step(weights, weight, alpha, deadline)
        if deadline.expired:
            return [first]
        first = first._replace(share=share / 2)
        return [first, first._replace(alpha=second, weights=weights)]

    def _certified(self, member: _Retrained, deadline: Deadline) -> MemberEstimator:
        """Certify its neurons. For a wider scope, grow its network to convergence first."""
        # Row for row as they were given, so that the proof lines up with the user's table.
        data, settings, rows = self.data, self.settings, self.data.merged.distinct.inverse
        lesson = Lesson._make(None if own is None else own[rows] for own in member.path.lesson)
        weight = data.target.weigh(lesson.y, data.rows.weight)
        X, y, weight = lesson.arguments(member.encoder.encode(data.cells, rows), weight)

        estimator = clone(member.path.estimator).set_params(
            alpha=settings.alpha or member.finishing_alpha(data.weight),
            certify=settings.scope,
            random_state=settings.seed,
            verbose=settings.is_single and settings.verbose,
            warm_start=True,
            # It must be positive, and a late member still certifies what it has.
            max_time=None if deadline.remaining == np.inf else max(deadline.remaining, 1e-9),
        )
        estimator.network_ = member.weights.network()
        with muted():  # The tabular estimator warns once for all members.
            estimator._fit(X, y, weight, None if settings.is_single else estimator._keep_neurons)
        return estimator.set_params(warm_start=False, max_time=None)

    def _shifted(self, blend: Blend, shift: NDArray, fitted: NDArray) -> Blend:
        data, link, outputs = self.data, self.settings.link, fitted + shift
        outputs = link.plain(outputs, data.cells, np.arange(len(outputs))) if link else outputs
        error = squared_error(data.target, data.y, data.clip(outputs), data.weight)
        return replace(blend, shift=shift, training_error=error)


def _scaled_outputs(blend: Blend, data: TrainingData) -> NDArray:
    outputs = blend.outputs(data.cells, np.arange(len(data.y)))
    return (outputs - blend.target.centre) / blend.target.scale


def _column_effects(blend: Blend, data: TrainingData, link: Link | None) -> dict[Name, float]:
    """The standard deviation of each column's contributions to the scaled target."""
    names = data.schema.names
    rows = np.arange(sample_size(len(data.y), len(names), 1))
    contributions = blend.contributions(data.cells, rows, names)[:, :, 0] / data.target.scale
    if link and link.response.loss.link == "log":
        contributions *= abs(data.target.centre)
    return dict(zip(names, contributions.std(axis=0), strict=True))
