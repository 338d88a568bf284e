"""Whether the model was trained on a file's rows, as far as its certificates can tell."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.certificates import Certificate, Scope, Status
from surefit.losses import Huber, Logistic, Loss, Softmax
from surefit.report.residual_matching import match_residuals, match_softmax_residuals
from surefit.report.subject import Subject
from surefit.runtime.wording import counted
from surefit.tabular.blend import Blend

_SAME_OBJECTIVE = 1e-9
_ALIKE, _SIMILAR = 0.999, 0.6  # Cosines between a file's residuals and the proof's.
_ROWS_TO_MATCH, _MOST_RESIDUALS = 5000, 2_000_000
_FEWEST_CHECKED = 10
# Smaller residuals have too few true digits to be recognised.
_LEAST_DIFFERENCE, _LEAST_ODDS = 1e-5, 1e-60
# Real tables repeat a few rows, and rounding hides a few matches.
_STRAY_SHARE = 0.02


class Rows(StrEnum):
    TRAINING = "training"
    UNSEEN = "unseen"
    MIXED = "mixed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Exposure:
    """`n_strays` counts the few rows that go against the verdict "unseen"."""

    rows: Rows
    evidence: str
    n_strays: int = 0


@dataclass(frozen=True, eq=False)
class _Replayed:
    """A member's training objective on the rows, and the residuals that could identify them."""

    certificate: Certificate
    loss: Loss
    objective: float
    residuals: NDArray


def exposure(subject: Subject) -> Exposure:
    if subject.y is None:
        return _unknown("Without their targets, the rows cannot be told from the training rows.")
    if not subject.certified:
        return _unknown("This kind of model keeps no trace of its training rows.")
    if whole := _as_a_whole(subject):
        return whole
    if subject.certified[0].certificate_.dual is None:
        return _unknown(
            "They do not give the training objective, but may overlap the training rows: the "
            "model was saved without the proof that would tell."
        )
    if subject.origin.weight is not None or getattr(subject.model, "class_weight", None):
        return _unknown(
            "They do not give the training objective, but may overlap the training rows, which "
            "the fit's weights make impossible to recognise."
        )
    return _by_residuals(subject)


def _unknown(evidence: str) -> Exposure:
    return Exposure(Rows.UNKNOWN, evidence)


def _as_a_whole(subject: Subject) -> Exposure | None:
    """None unless the file is the training file, or too much like it for a search by rows."""
    member, n_rows = subject.certified[0], len(subject.X)
    certificate, dual = member.certificate_, member.certificate_.dual
    if subject.origin.training_rows not in (None, n_rows) or not certificate.objective > 0:
        return None
    if dual is not None and subject.weight is None and len(dual) != n_rows:
        return None
    # A constant classifier's objective depends on the shares of the classes alone.
    if subject.is_classifier and not member.network_.n_neurons:
        return None
    if (replayed := next(_replay(subject), None)) is None:
        return None
    if math.isclose(replayed.objective, certificate.objective, rel_tol=_SAME_OBJECTIVE):
        return Exposure(Rows.TRAINING, "They give exactly the certificate's training objective.")
    if dual is None or dual.shape != replayed.residuals.shape:
        return None
    # Rounded cells or forgotten weights would hide every training row from the exact search.
    own, stored = (part[replayed.residuals != 0] for part in (replayed.residuals, dual))
    likeness = own @ stored / (np.linalg.norm(own) * np.linalg.norm(stored) or 1)
    if likeness > _ALIKE and len(own) >= _FEWEST_CHECKED:
        return Exposure(Rows.TRAINING, "Row for row, their errors are nearly those in the proof.")
    if np.count_nonzero(own * stored < 0) <= _STRAY_SHARE * len(own) and likeness > _SIMILAR:
        return _unknown("They resemble the training file row for row, but not exactly.")
    return None


def _by_residuals(subject: Subject) -> Exposure:
    n_outputs = len(subject.certified[0].network_.output_bias)
    sample = subject.sample(min(_ROWS_TO_MATCH, _MOST_RESIDUALS // n_outputs))
    checked, found = np.zeros((2, 1), dtype=bool)
    for replayed in _replay(replace(sample, weight=None)):
        certificate = replayed.certificate
        assert certificate.dual is not None
        stored, slack = len(certificate.dual) * certificate.dual, 1e-3 + 100 * certificate.gap
        match = match_softmax_residuals if replayed.loss.coupled else match_residuals
        matches = match(replayed.residuals, stored, min(slack, 5))
        if matches.found.any() or _holds_residuals(certificate):
            checked, found = checked | matches.checked, found | matches.found
    n_checked, n_found = int(checked.sum()), int(found.sum())
    if n_checked < _FEWEST_CHECKED:
        return _unknown(
            "They were not recognised as the training file, and the proof cannot tell whether "
            "they overlap it."
        )
    amount = "None" if not n_found else "All" if n_found == n_checked else f"{n_found:,}"
    evidence = (
        f"{amount} of the {counted(n_checked, 'row')} that could be checked "
        f"{'matches' if n_found < 2 else 'match'} a training row, by the errors in the proof."
    )
    if n_found >= (1 - _STRAY_SHARE) * n_checked:
        return Exposure(Rows.TRAINING, evidence)
    if n_found > _STRAY_SHARE * n_checked:
        return Exposure(Rows.MIXED, evidence)
    if subject.origin.training_rows is None:
        evidence += " This assumes a fit without row weights, which the model file does not record."
    return Exposure(Rows.UNSEEN, evidence, n_found)


def _holds_residuals(certificate: Certificate) -> bool:
    """Other proofs may hold an earlier step's, so that a training row would not be found."""
    is_exact = certificate.scope in (Scope.NEURONS, Scope.GATES)
    return is_exact and certificate.status == Status.CONVERGED


def _replay(subject: Subject) -> Iterator[_Replayed]:
    """Rows with a label that the model lacks, or without weight, were not in training."""
    assert subject.y is not None
    usable = np.ones(len(subject.y), bool) if subject.weight is None else subject.weight > 0
    if subject.is_classifier:
        usable &= subject.codes(subject.y) >= 0
    if not usable.any():
        return
    for member, outputs, y, weight in _member_outputs(subject.take(np.flatnonzero(usable))):
        Y, loss = member._targets(y, weight, reset=False)
        losses, residuals = loss.evaluate(outputs, Y)
        objective = np.average(losses.sum(axis=1), weights=weight)
        is_log_loss = isinstance(loss, Logistic | Softmax)
        # Where no neuron is on, or the loss is straight, different rows have one residual.
        is_vague = np.isclose(outputs, member.network_.output_bias, rtol=1e-9, atol=1e-12)
        is_vague |= np.abs(residuals) < (_LEAST_ODDS if is_log_loss else _LEAST_DIFFERENCE)
        if isinstance(loss, Huber):
            is_vague |= np.abs(residuals) >= loss.delta
        yield _Replayed(
            member.certificate_,
            loss,
            float(objective + member.alpha * member.network_.penalty),
            np.where(is_vague, 0, residuals),
        )


def _member_outputs(subject: Subject) -> Iterator[tuple[Any, NDArray, NDArray, NDArray]]:
    """Each member with its raw outputs, and the targets and weights as it was given them."""
    model, X, y = subject.model, subject.X, subject.y
    assert y is not None
    weight = np.ones(len(y)) if subject.weight is None else subject.weight
    if not subject.is_tabular:
        yield model, model.network_.predict(X.to_numpy(np.float64)), y, weight
        return
    for member, preparation in zip(model.estimators_, model.preparations_, strict=True):
        target, alone = preparation.target, replace(preparation, share=1.0, temperature=1.0)
        outputs = Blend([member], [alone]).outputs(preparation.encoder.read(X), len(X))
        encoded = target.encode(y)
        yield (
            member,
            (outputs - target.centre) / target.scale,
            encoded,
            target.weigh(encoded, weight),
        )
