"""The public `verify`.

What a tabular model adds to its certified members is recomputed, not proved.
"""

import math
from copy import copy
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from surefit.certificates.claims import Inconclusive, NetworkClaim, Refuted, check_time
from surefit.certificates.recheck import check_field_types, recheck_bound, recheck_figures
from surefit.certificates.record import Certificate
from surefit.certificates.scopes import Scope
from surefit.checking.recovery import recover_bound
from surefit.core.losses import target_range
from surefit.core.runtime.arguments import check_positive
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.errors import InputError, Unusable
from surefit.core.runtime.threads import one_blas_thread
from surefit.estimators.convex.base import ConvexEstimator
from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
from surefit.estimators.tabular.additive.fitting import training_claim
from surefit.estimators.tabular.additive.given_rows import checked_rows, in_parts
from surefit.estimators.tabular.base import TabularEstimator, member_training_sets, proved_whole
from surefit.estimators.tabular.encoding.cells import Cells
from surefit.estimators.tabular.encoding.schema import TableCells
from surefit.estimators.tabular.encoding.targets import NO_LIMITS, ClassTarget, squared_error
from surefit.estimators.tabular.encoding.training_data import LabelledRows
from surefit.estimators.tabular.selection.validation import TEMPERATURES
from surefit.estimators.tabular.table_model import training_cells
from surefit.solvers.certifying import rebuild_proof

_TIME_FACTOR = 30  # Without `max_time`, a repeated search gets this many times the fit's time.

_AGREEMENT = 1e-8
_OTHER_DIGEST = (
    "The model's numbers do not have the digest that its fit recorded. An encoding, a weight or an "
    "interval has changed, in a way that the training rows do not show."
)


class Verdict(StrEnum):
    """What a recheck found. Each member equals its name in lower case.

    Attributes
    ----------
    VERIFIED
        The certificate holds for this network on these rows.
    REFUTED
        It does not: the weights, the proof or the rows have changed.
    INCONCLUSIVE
        It could not be checked, as when time ran out or the model was saved without its proof.
        Nothing that could be checked was wrong.

    Examples
    --------
    >>> Verdict.REFUTED == "refuted"
    True
    """

    VERIFIED = "verified"
    REFUTED = "refuted"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Verification:
    """The result of `verify`. It is true only if the certificate holds.

    Attributes
    ----------
    verdict : Verdict
        "verified", "refuted" or "inconclusive".
    reason : str
        What was checked, or what failed.
    ok : bool
        Whether the verdict is "verified".

    Examples
    --------
    >>> from surefit import ReLURegressor, verify
    >>> X, y = [[-1.0], [0.0], [1.0]], [1.0, 0.0, 1.0]
    >>> result = verify(ReLURegressor(alpha=0.01, random_state=0).fit(X, y), X, y)
    >>> print(result.verdict, bool(result))
    verified True
    """

    verdict: Verdict
    reason: str

    @property
    def ok(self) -> bool:
        return self.verdict == Verdict.VERIFIED

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return f"{self.verdict.capitalize()}: {self.reason}"


def verify(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    max_time: float | None = None,
) -> Verification:
    """Recheck a fitted model's certificate against its training rows, in any order.

    The dual point is rebuilt from the rows and the model's witness, and then checked by code that
    shares nothing with the solvers. For the scope "global" the search over all neurons is done
    again, which takes about as long as the fit.

    Parameters
    ----------
    model : fitted additive, ReLU, gated, parallel or tabular estimator
        Every member of a blend is checked, and the blend that predicts is recomputed.
    X, y, sample_weight : array-like
        What `fit` was given.
    max_time : float, optional
        Seconds after which the verdict is "inconclusive".

    Returns
    -------
    Verification
        `ok`, the `verdict` and its `reason`.

    Examples
    --------
    >>> from surefit import ReLURegressor, verify
    >>> X, y = [[-1.0], [0.0], [1.0]], [1.0, 0.0, 1.0]
    >>> model = ReLURegressor(alpha=0.01, random_state=0).fit(X, y)
    >>> verify(model, X[::-1], y[::-1]).ok
    True
    >>> model.network_.output_bias[0] += 0.1
    >>> print(verify(model, X, y).verdict)
    refuted
    """
    deadline = Deadline(None if max_time is None else check_positive("max_time", max_time))
    _require_fitted(model)
    try:
        if isinstance(model, ConvexEstimator):
            recovered = _recheck_member(model, X, y, sample_weight, deadline)
            reason = _what_was_checked([model.certificate_], recovered)
        elif isinstance(additive := proved_whole(model), AdditiveEstimator):
            if model.predictor_ is not additive.predictor_ or _has_other_names(model):
                raise Refuted(_OTHER_DIGEST)
            reason = _recheck_additive(additive, X, y, sample_weight, deadline)
        else:
            reason = _recheck_tabular(model, X, y, sample_weight, deadline)
    except (Inconclusive, Unusable) as doubt:
        return Verification(Verdict.INCONCLUSIVE, str(doubt))
    except Refuted as flaw:
        return Verification(Verdict.REFUTED, str(flaw))
    except ValueError as error:
        return Verification(Verdict.REFUTED, f"These cannot be the training data. {error}")
    return Verification(Verdict.VERIFIED, reason)


def _what_was_checked(members: list[Certificate], recovered: bool, about_blends: str = "") -> str:
    whose = "the" if len(members) == 1 else "each member's"
    scopes = " or ".join(sorted({f"'{each.scope}'" for each in members}))
    proved = f"Proved: {whose} lower bound over the scope {scopes}"
    if any(each.scope == Scope.NEURONS for each in members):
        which = "which" if scopes == "'neurons'" else "of which 'neurons'"
        proved += f", {which} covers only the output weights"
    if recovered:
        proved += (
            ", for patterns that were recovered from the network's own neurons, since a file of "
            "format 1 or 2 names them only row by row"
        )
    compared = (
        "Only compared with their digest: the weights and labels that `predict` uses."
        if all(each.digest for each in members)
        else "A file of format 1 or 2 has no digest, so a change that leaves the objective alone "
        "would go unseen."
    )
    return f"{proved}. Recomputed: {whose} objective and gap. {about_blends or compared}"


def _require_fitted(model: Any) -> None:
    if not isinstance(model, AdditiveEstimator | ConvexEstimator | TabularEstimator):
        raise InputError(
            f"{type(model).__name__} has no certificate. Pass a fitted additive, ReLU, gated, "
            "parallel or tabular model."
        )
    check_is_fitted(model, ["certificate_", "estimators_"], all_or_any=any)
    for member in getattr(model, "estimators_", [model]):
        if isinstance(member, ConvexEstimator):
            member._check_parameters()


def _has_other_names(model: Any) -> bool:
    names = list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
    return names != model.predictor_.schema.names


def _recheck_additive(
    model: AdditiveEstimator, X: Any, y: Any, sample_weight: Any, deadline: Deadline
) -> str:
    certificate, predictor = model.certificate_, model.predictor_
    check_field_types(certificate)
    given = in_parts(X, y, sample_weight, label=predictor.schema.match)
    reading = predictor.schema, predictor.inputs, predictor.target, predictor.response
    encoded = checked_rows(predictor.response, given).encoded(*reading)
    claim = training_claim(predictor, model.alpha_, encoded)
    if has_limits := predictor.limits != NO_LIMITS:
        (lows, highs), (low, high) = target_range(claim.problem.rows), predictor.limits
        is_plain = not (predictor.response.columns or predictor.response.loss.classifies)
        if not (is_plain and low <= lows[0] and highs[0] <= high):
            raise Refuted("Predictions are cut to a range that does not hold these rows' targets.")
    with np.errstate(all="ignore"), one_blas_thread():
        recheck_figures(certificate, claim, model.tol)
        if certificate.digest != predictor.digest() or _has_other_names(model):
            raise Refuted(_OTHER_DIGEST)
        _recheck_from_witness(certificate, claim, deadline)
    cut = " Its predictions are cut to a range that holds these targets, which raises no loss."
    return (
        f"Proved: the lower bound over the scope '{certificate.scope}'. Recomputed: the objective "
        "and gap of the very model that predicts. Only compared with their digest: its encodings, "
        f"bands and intervals.{cut * has_limits}"
    )


def _recheck_tabular(model: Any, X: Any, y: Any, sample_weight: Any, deadline: Deadline) -> str:
    _check_factors(model)
    table, recovered, doubts = training_cells(model, X, y, sample_weight), False, []
    for member, inputs, targets, weight in member_training_sets(model, *table):
        # A doubt about one member must not hide a flaw in the next, or in the blend.
        try:
            recovered |= _recheck_member(member, inputs, targets, weight, deadline)
        except (Inconclusive, Unusable) as doubt:
            doubts.append(str(doubt))
    try:
        if additive := model._additive_member:
            _recheck_additive(additive, X, y, sample_weight, deadline)
    except (Inconclusive, Unusable) as doubt:
        doubts.append(str(doubt))
    about_blends = _recheck_blends(model, *table)
    if doubts:
        raise Inconclusive(doubts[0])
    return _what_was_checked(model.certificates_, recovered, about_blends)


def _recheck_member(
    estimator: ConvexEstimator, X: Any, y: Any, sample_weight: Any, deadline: Deadline
) -> bool:
    """Whether the bound was proved for patterns that were recovered from the neurons."""
    certificate = estimator.certificate_
    check_field_types(certificate)
    proof = certificate.proof
    if deadline.remaining == np.inf and proof.repeats_search:
        # A true proof takes about as long to repeat as it took to find; a forged one, for ever.
        seconds = estimator.history_[-1].seconds if estimator.history_ else 0
        deadline = Deadline(_TIME_FACTOR * max(seconds, 10))
    given = estimator._training_set(X, y, sample_weight, reset=False, whole=proof.needs_whole_rows)
    claim = NetworkClaim(given.as_given(), estimator.network_, given.objective.family)
    with np.errstate(all="ignore"), one_blas_thread():
        recheck_figures(certificate, claim, estimator.tol)
        _check_arguments(estimator, X, y, sample_weight)
        try:
            if certificate.witness is None and certificate.searchable:
                searched = recover_bound(estimator, given, deadline)
            else:
                searched = False
                _recheck_from_witness(certificate, claim, deadline)
        except (Inconclusive, Unusable):
            _compare_digest(estimator)
            raise
    _compare_digest(estimator)
    return searched and certificate.scope == Scope.PATTERNS


def _check_arguments(estimator: ConvexEstimator, X: Any, y: Any, sample_weight: Any) -> None:
    """A scaling is checked against the rows, since a larger one would hide a larger alpha."""
    if not estimator._has_network_of_its_arguments():
        raise Refuted("The network is not the one that the model's arguments describe.")
    if scaling := estimator._scaling:
        unscaled = copy(estimator)
        unscaled._scaling = None
        problem = unscaled._training_set(X, y, sample_weight, reset=False).as_given()
        if not scaling.is_that_of(problem, bool(estimator.bias)):
            raise Refuted("The model's scaling does not standardise these rows. One has changed.")


def _recheck_from_witness(
    certificate: Certificate, claim: NetworkClaim, deadline: Deadline
) -> None:
    if (witness := certificate.witness) is None:
        raise Inconclusive(
            "The model was saved without its proof, so no lower bound can be checked. Every other "
            "check passed. Save it with the proof."
        )
    if not certificate.proof.fits_witness(claim, witness):
        raise Refuted(f"The witness does not fit these data and the scope '{certificate.scope}'.")
    check_time(deadline)
    recheck_bound(rebuild_proof(certificate, claim, witness), claim, deadline)


def _compare_digest(estimator: ConvexEstimator) -> None:
    if estimator.certificate_.digest not in (None, estimator._digest()):
        raise Refuted(
            "The weights or labels that `predict` uses do not match their digest. They have "
            "changed since the fit, though not the training objective."
        )


def _recheck_blends(model: TabularEstimator, rows: LabelledRows, cells: Cells) -> str:
    """Say what held, or raise `Refuted`."""
    predictor, target = model.predictor_, model.predictor_.target
    encoded = target.encode(rows.y)

    def error_of(outputs: NDArray) -> float:
        scaled = (outputs - target.centre) / target.scale
        return squared_error(target, encoded, scaled, target.weigh(encoded, rows.weight))

    errors = []
    for blend in predictor.blends:
        errors.append(
            error_of(predictor.finished(blend.outputs(cells, np.arange(len(encoded))), cells))
        )
        stated = blend.training_error
        # A target far from zero loses digits on the way to its own units and back.
        slack = _AGREEMENT + 1e-14 * abs(target.centre) / target.scale
        if stated is not None and not math.isclose(
            errors[-1] ** 0.5, abs(stated) ** 0.5, abs_tol=slack
        ):
            raise Refuted(
                f"The blend's squared error on these rows is {errors[-1]:.10g}, not the stated "
                f"{stated:.10g}. Its members, shares, temperatures, trend or shift have changed."
            )
    if model.digest_ != predictor.digest() or _has_other_names(model):
        raise Refuted(_OTHER_DIGEST)
    if len(errors) > 1:
        errors = [error_of(predictor.outputs(TableCells(cells, len(encoded))))]
    return _sentence(model, errors[0])


def _check_factors(model: TabularEstimator) -> None:
    """What every fit's shares and temperatures satisfy, also in files that have no digest."""
    predictor, each = model.predictor_, model.predictor_.networks
    if any(member.standardize for member in model._relu_members):
        raise Refuted("A member scales its inputs, which the blend that predicts does not.")
    # Networks compare by identity: those that are certified must be the ones that predict.
    if [own.network for own in each] != [own.network_ for own in model.estimators_]:
        raise Refuted(
            "The members do not match their shares: one has been added, removed or replaced."
        )
    totals = np.array([sum(own.share for own in blend.networks) for blend in predictor.blends])
    if not np.all(np.abs(totals - 1) <= _AGREEMENT):
        raise Refuted(
            "The members' shares do not sum to 1. A share has changed, or a member is missing."
        )
    if (link := predictor.link) and not (
        link.is_consistent
        and all(
            own._loss().name == link.unit_loss.name and vars(own._loss()) == vars(link.unit_loss)
            for own in model._relu_members
        )
    ):
        raise Refuted("The members' loss or units are not those that predict. They have changed.")
    low, high = TEMPERATURES if isinstance(predictor.target, ClassTarget) else (1, 1)
    if not all(low <= own.temperature <= high for own in each):
        raise Refuted("A member has a temperature that no fit gives. It has changed.")


def _sentence(model: TabularEstimator, error: float) -> str:
    predictor = model.predictor_
    first, blend, target = predictor.members[0], predictor.blends[0], predictor.target
    is_bare = len(model.estimators_) == 1 and first.temperature == 1 and not blend.shift.any()
    figure = f"a root mean squared error of {target.scale * error**0.5:.4g}"
    if isinstance(target, ClassTarget):
        figure = f"a Brier score of {error / (2 if target.width == 2 else 1):.4g}"
    said = f"Nothing is proved of the blend that predicts. Recomputed, it has {figure} here."
    if (
        is_bare
        and not (blend.trend or blend.id_effects)
        and not np.isfinite(predictor.limits).any()
    ):
        said = "That network, on the encoded columns, is the one that predicts."
    if blend.training_error is None:
        return (
            f"{said} A file of format 1 or 2 has no digest, so a change that leaves the objectives "
            "alone, as to a temperature, would go unseen."
        )
    return f"{said} Only compared with their digest: all numbers that `predict` uses."
