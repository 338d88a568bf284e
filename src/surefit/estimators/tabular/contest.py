"""Which model a tabular estimator returns: the additive network alone, or a blend.

Both are scored on the same held-out rows. Two ReLU networks are tried once the additive network has
its curves, and the search for either model ends early when the other is out of its reach.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefit.core.runtime.deadline import Deadline, Report
from surefit.estimators.tabular.additive.choosing import Choice, Trial, choose_penalty
from surefit.estimators.tabular.additive.encoding import Plan
from surefit.estimators.tabular.blending.choosing import (
    BlendSearch,
    BlendSettings,
    fit_link,
    start_searches,
)
from surefit.estimators.tabular.selection.validation import ENOUGH, Validation

# A blend must save this share of the held-out loss, and so many standard errors of that share.
_LEAST_GAIN, _NOISE = 0.015, 1.0
# Few rows cannot tell apart the further networks of a blend that gains less.
_WORTH_MORE_IF_SMALL = 0.1
_ADDITIVE_SHARE, _FIRST_WAVE_SHARE = 0.5, 0.5  # Of the search's time.


class Comparison(NamedTuple):
    """The share by which the additive network's held-out error passes the blend's.

    If it `gave_up`, its own search was stopped there.
    """

    excess: float
    gave_up: bool


class Outcome(NamedTuple):
    choice: Choice
    is_cut_short: bool
    searches: list[BlendSearch]
    settings: BlendSettings
    comparison: Comparison
    is_blend: bool


class Contest:
    """With `has_link`, the blend takes the additive network's loss, exposure and offset.

    With `spares_splits`, it is scored on only as many of them as it needs.
    """

    def __init__(
        self,
        plan: Plan,
        settings: BlendSettings,
        deadline: Deadline,
        report: Report,
        *,
        has_link: bool,
        spares_splits: bool,
    ) -> None:
        self._plan, self._settings, self._has_link = plan, settings, has_link
        self._deadline, self._report = deadline, report
        self._additive_deadline = deadline.share(_ADDITIVE_SHARE)
        self._validations = [_fewer(own) if spares_splits else own for own in plan.validations]
        self._searches: list[BlendSearch] = []

    def run(self) -> Outcome:
        choice = choose_penalty(
            self._plan, None, self._additive_deadline, self._report, self._behind
        )
        is_cut_short, best = self._additive_deadline.expired, choice.best
        assert best
        searches = self._started(best)
        for at, search in enumerate(
            searches if best.n_terms(1) else ()
        ):  # A constant adds nothing.
            search.join(self._outputs(best, at))
        gain, is_small = self._gain(best)[0], self._plan.table.data.is_small
        if self._blend_wins(best) and gain > is_small * _WORTH_MORE_IF_SMALL:
            for count, search in enumerate(self._searches[::-1]):
                search.go_on(self._deadline.share(1 / (len(self._searches) - count)))
        is_cut_short |= any(search.is_cut_short for search in self._searches)
        comparison = Comparison((1 - self._gain(best)[0]) ** -0.5 - 1, choice.gave_up)
        blends = self._searches, self._settings
        return Outcome(choice, is_cut_short, *blends, comparison, self._blend_wins(best))

    def _started(self, trial: Trial) -> list[BlendSearch]:
        if not self._searches:
            if self._has_link:
                link = fit_link(trial.response, self._plan.table.data)
                self._settings = self._settings._replace(link=link)
            deadline = self._deadline.share(_FIRST_WAVE_SHARE)
            with self._additive_deadline.paused():
                self._searches = start_searches(
                    self._validations, self._settings, deadline, self._report
                )
        return self._searches

    def _behind(self, trial: Trial) -> float:
        """The trial's error over the ReLU networks', less what could be noise."""
        self._started(trial)
        gain, noise = self._gain(trial)
        return 1 / (1 - gain + _NOISE * noise)

    def _blend_wins(self, trial: Trial) -> bool:
        gain, noise = self._gain(trial)
        return gain > max(_LEAST_GAIN, _NOISE * noise)

    def _gain(self, trial: Trial) -> tuple[float, float]:
        """The share of the trial's loss that the blends save, and its standard error."""
        found = [
            search.held_out.advantage(search.outputs, self._outputs(trial, at))
            for at, search in enumerate(self._searches)
            if search.held_out
        ]
        gains, noises = np.transpose(found)
        return float(gains.mean()), float(np.linalg.norm(noises) / len(noises))

    def _outputs(self, trial: Trial, at: int) -> NDArray:
        """On the held-out rows of this validation's blend, and as its members give them."""
        held_out, link = self._searches[at].held_out, self._settings.link
        assert held_out
        first = sum(len(own.splits) for own in self._plan.held_outs[:at])
        outputs = (trial.raw if link else trial.outputs)[first : first + len(held_out.splits)]
        unit = link.unit if link else held_out.data.target
        return (np.concatenate(outputs) - unit.centre) / unit.scale - held_out.offsets


def _fewer(validation: Validation) -> Validation:
    held_out = validation.held_out
    return replace(validation, held_out=held_out and held_out.fewer(ENOUGH))
