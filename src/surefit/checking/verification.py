"""The public `verify`."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from surefit.certificates import Scope
from surefit.certificates.field_types import check_field_types
from surefit.certificates.recheck import recheck
from surefit.certificates.verdicts import Inconclusive, Refuted
from surefit.estimators.base import ConvexEstimator
from surefit.runtime.deadline import Deadline
from surefit.runtime.errors import InputError, Unusable
from surefit.runtime.threads import one_blas_thread
from surefit.runtime.validation import check_positive

_PATIENCE = 30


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
    """Recheck a fitted model's certificate against its training rows, in their original order.

    Only the data, the weights and the stored proof are trusted, and no solver runs. For the scope
    "global" the search over all neurons is done again, which takes about as long as the fit.

    Parameters
    ----------
    model : fitted ReLU, gated, parallel or tabular estimator
        Every member of a tabular model is checked.
    X, y, sample_weight : array-like
        What `fit` was given.
    max_time : float, optional
        Seconds after which the verdict is "inconclusive".

    Returns
    -------
    Verification
        `ok`, the `verdict` and its `reason`.
    """
    deadline = Deadline(None if max_time is None else check_positive("max_time", max_time))
    members = _members(model, X, y, sample_weight)
    try:
        for estimator, rows, targets, weight in members:
            _recheck_member(estimator, rows, targets, weight, deadline)
    except (Inconclusive, Unusable) as doubt:
        return Verification(Verdict.INCONCLUSIVE, str(doubt))
    except Refuted as flaw:
        return Verification(Verdict.REFUTED, str(flaw))
    except ValueError as error:
        return Verification(Verdict.REFUTED, f"These cannot be the training data. {error}")
    reason = "The objective, the dual point, its price and the lower bound all check out."
    return Verification(Verdict.VERIFIED, reason)


def _members(model: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[Any, ...]]:
    if isinstance(model, ConvexEstimator):
        check_is_fitted(model, "certificate_")
        model._check_parameters()
        return iter([(model, X, y, sample_weight)])
    from surefit.tabular import TabularClassifier, TabularRegressor, replay

    if not isinstance(model, TabularClassifier | TabularRegressor):
        raise InputError(
            f"{type(model).__name__} has no certificate. Pass a fitted ReLU, gated, parallel or "
            "tabular model."
        )
    check_is_fitted(model, "estimators_")
    for member in model.estimators_:
        member._check_parameters()
    return replay(model, X, y, sample_weight)


def _recheck_member(
    estimator: ConvexEstimator, X: Any, y: Any, sample_weight: Any, deadline: Deadline
) -> None:
    check_field_types(estimator.certificate_)
    if deadline.remaining == np.inf and estimator.certificate_.scope == Scope.GLOBAL:
        # A true proof takes about as long to repeat as it took to find; a forged one, for ever.
        seconds = estimator.history_[-1].seconds if estimator.history_ else 0
        deadline = Deadline(_PATIENCE * max(seconds, 10))
    whole = estimator.certificate_.scope in (Scope.PATTERNS, Scope.GLOBAL)
    given = estimator._training_set(X, y, sample_weight, reset=False, whole=whole)
    with np.errstate(all="ignore"), one_blas_thread():
        recheck(
            estimator.certificate_,
            estimator.network_,
            given.as_given(),
            family=given.objective.family,
            tol=estimator.tol,
            deadline=deadline,
        )
