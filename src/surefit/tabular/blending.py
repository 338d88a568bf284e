"""From the distinct rows to the drafts of a blend: try each style, weigh them, and retrain."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.deadline import Deadline
from surefit.runtime.progress import Report
from surefit.runtime.threads import in_threads
from surefit.search.lookup_growth import Draft, LookupGrowth
from surefit.tabular.encoder import Encoder
from surefit.tabular.held_out_rows import HeldOutRows
from surefit.tabular.lesson import Lesson
from surefit.tabular.paths import (
    Choice,
    Path,
    alphas_to_try,
    choose_alpha,
    leading_to,
    unscored_choice,
)
from surefit.tabular.preparation import Preparation
from surefit.tabular.styled_table import styled_table
from surefit.tabular.styles import Style

_SMALL_TABLE_ROWS, _LARGE_TABLE_ROWS = 200, 20_000
# A style with this share of the blend gets a second member, from new seeds.
_SHARE_FOR_TWO = 0.2
# An average has less variance than its members, and all rows allow less penalty than some.
_ALPHA_FACTORS = 0.8, 0.4


@dataclass(frozen=True, eq=False)
class Pick:
    """A member to be: a draft on all rows, and its share of the blend."""

    choice: Choice
    alpha: float
    draft: Draft
    share: float

    @property
    def encoder(self) -> Encoder:
        return replace(self.choice.path.table.encoder, gains=self.draft.gains.astype(np.float64))

    def preparation(self, lesson: Lesson, total_share: float) -> Preparation:
        style, share = self.choice.path.style.name, float(self.share / total_share)
        return Preparation(
            self.encoder, lesson.target, lesson.fitted_on, style, share, self.choice.temperature
        )


@dataclass(frozen=True, eq=False)
class Blending:
    lesson: Lesson
    alpha: float | None
    seed: int

    def choose(
        self,
        styles: tuple[Style, ...],
        held_out: HeldOutRows | None,
        deadline: Deadline,
        report: Report,
    ) -> list[Choice]:
        """The best step of each style that there was time for."""
        if held_out is None:
            return [
                unscored_choice(
                    self._path(styles[0], 0), self.lesson.weight, self._width, self.alpha
                )
            ]

        def follow(place: int) -> Choice:
            path = self._path(styles[place], place)
            return choose_alpha(path, held_out, self._width, self.alpha, deadline, report)

        return list(in_threads(follow, range(len(styles)), deadline))

    def retrain(self, choices: list[Choice], shares: NDArray, deadline: Deadline) -> list[Pick]:
        """On all rows, the largest share first."""

        def picks_of(place: int) -> list[Pick]:
            return self._picks(choices[place], shares[place], len(choices) > 1, deadline)

        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()
        return [pick for picks in in_threads(picks_of, order, deadline) for pick in picks]

    @property
    def _width(self) -> int:
        n = len(self.lesson.y)
        return 64 if n < _SMALL_TABLE_ROWS else 128 if n < _LARGE_TABLE_ROWS else 256

    def _path(self, style: Style, place: int) -> Path:
        rng = np.random.default_rng([self.seed, place])
        plain, cells, weight = self.lesson.plain, self.lesson.merged.cells, self.lesson.weight
        table = styled_table(style, plain, cells, weight, self.lesson.room, rng)
        member = self.lesson.target.new_member(robust=style.robust)
        Y, loss = member._targets(self.lesson.y, weight, reset=True)
        return Path(style, table, LookupGrowth(table.rows, table.spreads, Y, loss, rng), member)

    def _picks(
        self, choice: Choice, share: float, is_blend: bool, deadline: Deadline
    ) -> list[Pick]:
        path, weight = choice.path, self.lesson.weight
        first, second = (self.alpha or float(f"{f * choice.alpha:.2g}") for f in _ALPHA_FACTORS)
        only = Pick(choice, first, path.settle(choice.draft, weight, first, deadline), share)
        if not is_blend or share < _SHARE_FOR_TWO or len(weight) < _SMALL_TABLE_ROWS:
            return [only]
        draft = path.start(weight, 2 * self._width)
        for alpha in leading_to(second, alphas_to_try(len(weight), None)):
            draft = path.step(draft, weight, alpha, deadline)
        if deadline.expired:
            return [only]
        return [replace(only, share=share / 2), Pick(choice, second, draft, share / 2)]
