"""The choice of alpha: one warm path per split, followed until held-out rows stop improving."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from surefit.certificates import Status
from surefit.runtime.deadline import Deadline
from surefit.runtime.progress import Report
from surefit.tabular.holdout import Split
from surefit.tabular.member_fits import carry_on
from surefit.tabular.metrics import Scores
from surefit.tabular.targets import Member, Target

ALPHAS = tuple(float(f"{0.1 / 2.5**step:.2g}") for step in range(11))

_ALPHA_WITHOUT_EVIDENCE = 0.01
_PATIENCE = 2

# Under a time limit, several rough steps find a better alpha than one or two full ones.
_STEPS_TO_ALLOW_FOR = 3

# A step that is too short acts as early stopping, and leads the path to too small an alpha.
# The networks of small tables need fewer growing rounds.
_ROUNDS_PER_STEP = 3
_ROWS_PER_ROUND = 500

# A smaller alpha costs neurons and time, so it has to earn them: by this share of the best error
# so far, plus this much of a scaled target's variance or of the Brier score.
_RELATIVE_GAIN = 0.005
_ABSOLUTE_GAIN = 1e-5


@dataclass(frozen=True, eq=False)
class Choice:
    """The best alpha, a member fitted at it to start the refit from, and the held-out scores."""

    alpha: float
    member: Member
    scores: Scores
    baseline_scores: Scores
    cut_short: bool = False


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
        return Choice(alpha, _path_member(target, len(y), seed), {}, {})
    held_out = [np.flatnonzero(split.held_out) for split in splits]
    truth = y[np.concatenate(held_out)]
    weight = np.concatenate([split.held_out[split.held_out > 0] for split in splits])
    trivial = [target.trivial_output(y, split.train) for split in splits]
    baseline = np.repeat(trivial, [len(rows) for rows in held_out], axis=0)
    baseline_scores = target.scores(truth, baseline, weight)

    members = [_path_member(target, len(y), seed) for _ in splits]
    least_error, failures, cut_short = np.inf, 0, False
    step_share = 1 / (len(splits) * min(len(alphas), _STEPS_TO_ALLOW_FOR))
    for alpha in alphas:
        for member, split in zip(members, splits, strict=True):
            rows = np.flatnonzero(split.train)
            member.set_params(alpha=alpha)
            carry_on(member, inputs[rows], y[rows], split.train[rows], deadline.share(step_share))
            cut_short |= member.certificate_.status == Status.TIME_LIMIT
        outputs = np.concatenate(
            [target.outputs(m, inputs[rows]) for m, rows in zip(members, held_out, strict=True)]
        )
        error = target.squared_error(truth, outputs, weight)
        n_neurons = members[0].network_.n_neurons
        report(None, f"alpha {alpha:.2g}, {n_neurons} neurons, held-out error {error:.4g}")
        # A step that ran out of time could not show its gain, so it only has to be no worse.
        margin = -_RELATIVE_GAIN if cut_short else _RELATIVE_GAIN
        if error < least_error * (1 - margin) - _ABSOLUTE_GAIN:
            scores = target.scores(truth, outputs, weight)
            choice = Choice(alpha, copy.deepcopy(members[0]), scores, baseline_scores)
            least_error, failures = error, 0
        elif n_neurons:  # While alpha zeroes the network, the path has not begun.
            failures += 1
        cut_short |= deadline.expired
        if failures == _PATIENCE or deadline.expired:
            break
    return replace(choice, cut_short=cut_short)


def _path_member(target: Target, n_rows: int, seed: int) -> Member:
    # A step only has to rank its alpha, so it is short and proves little.
    rounds = min(math.ceil(n_rows / _ROWS_PER_ROUND), _ROUNDS_PER_STEP)
    return target.new_member().set_params(
        certify="neurons", tol=1e-2, max_iter=rounds, random_state=seed
    )
