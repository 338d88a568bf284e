"""The choice of alpha: one warm path per split, followed until held-out rows stop improving."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from surefit.runtime.deadline import Deadline
from surefit.runtime.progress import Report
from surefit.tabular.holdout import Split
from surefit.tabular.metrics import Scores
from surefit.tabular.targets import Member, Target

ALPHAS = tuple(0.1 / 2.5**step for step in range(11))

_ALPHA_WITHOUT_EVIDENCE = 0.01
_ROUNDS_PER_STEP = 3
_PATIENCE = 2

# A smaller alpha costs neurons and time, so it has to earn them: by this share of the best error
# so far, plus this much of a scaled target's variance or of the Brier score.
_RELATIVE_GAIN = 0.002
_ABSOLUTE_GAIN = 1e-5


@dataclass(frozen=True, eq=False)
class Choice:
    """The best alpha, a member fitted at it to start the refit from, and the held-out scores."""

    alpha: float
    member: Member
    scores: Scores
    baseline_scores: Scores


def choose_alpha(
    inputs: NDArray,
    y: NDArray,
    target: Target,
    splits: Sequence[Split],
    *,
    alphas: Sequence[float],
    seed: int,
    deadline: Deadline,
    report: Report,
) -> Choice:
    """`inputs` and `y` are the encoded distinct rows. The first alpha is tried even if late."""
    if not splits:
        alpha = min(alphas, key=lambda alpha: abs(alpha - _ALPHA_WITHOUT_EVIDENCE))
        return Choice(alpha, _path_member(target, seed), {}, {})
    held_out = [np.flatnonzero(split.held_out) for split in splits]
    truth = y[np.concatenate(held_out)]
    weight = np.concatenate([split.held_out[split.held_out > 0] for split in splits])
    trivial = [target.trivial_output(y, split.train) for split in splits]
    baseline = np.repeat(trivial, [len(rows) for rows in held_out], axis=0)
    baseline_scores = target.scores(truth, baseline, weight)

    members = [_path_member(target, seed) for _ in splits]
    least_error, failures = np.inf, 0
    for alpha in alphas:
        for member, split in zip(members, splits, strict=True):
            _take_step(member, alpha, inputs, y, split.train, deadline)
        outputs = np.concatenate(
            [target.outputs(m, inputs[rows]) for m, rows in zip(members, held_out, strict=True)]
        )
        error = target.squared_error(truth, outputs, weight)
        n_neurons = members[0].network_.n_neurons
        report(None, f"alpha {alpha:.2g}, {n_neurons} neurons, held-out error {error:.4g}")
        if error < least_error * (1 - _RELATIVE_GAIN) - _ABSOLUTE_GAIN:
            scores = target.scores(truth, outputs, weight)
            choice = Choice(alpha, copy.deepcopy(members[0]), scores, baseline_scores)
            least_error, failures = error, 0
        elif n_neurons:  # While alpha zeroes the network, the path has not begun.
            failures += 1
        if failures == _PATIENCE or deadline.expired:
            break
    return choice


def refit(
    choice: Choice,
    inputs: NDArray,
    y: NDArray,
    weight: NDArray,
    *,
    certify: str,
    verbose: bool | int,
    deadline: Deadline,
) -> Member:
    """Carry the chosen network on to all rows, and certify it."""
    member = choice.member
    fresh = type(member)(
        alpha=choice.alpha, certify=certify, random_state=member.random_state, verbose=verbose
    )
    # A network that has not met every class has too few outputs to start from.
    if hasattr(member, "classes_") and len(member.classes_) <= y.max():
        member = fresh
    settings = fresh.get_params()
    member.set_params(**settings | {"warm_start": True, "max_time": _time_left(deadline)})
    return member.fit(inputs, y, sample_weight=weight).set_params(**settings)


def _path_member(target: Target, seed: int) -> Member:
    # A step only has to rank its alpha, so it is short and proves little.
    return target.new_member().set_params(
        warm_start=True, certify="neurons", tol=1e-2, max_iter=_ROUNDS_PER_STEP, random_state=seed
    )


def _take_step(
    member: Member, alpha: float, inputs: NDArray, y: NDArray, weight: NDArray, deadline: Deadline
) -> None:
    rows = np.flatnonzero(weight)
    member.set_params(alpha=alpha, max_time=_time_left(deadline))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        member.fit(inputs[rows], y[rows], sample_weight=weight[rows])


def _time_left(deadline: Deadline) -> float | None:
    """The deadline as a member's `max_time`, which must be positive."""
    return None if deadline.remaining == np.inf else max(deadline.remaining, 1e-9)
