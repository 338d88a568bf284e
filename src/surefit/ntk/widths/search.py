"""The least width at which enough random draws succeed."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surefit.runtime.deadline import Deadline

# Takes the draw's seed and a width. With the same seed, a wider draw only adds gates.
Trial = Callable[[int, int, Deadline], bool]

_RESOLUTION = 1.03  # Finer than the draws can tell.


@dataclass(frozen=True)
class Found:
    """The least width that was seen to be enough, if any, and the largest below it that was not."""

    enough: int | None
    too_few: int
    finished: bool


def least_width(
    trial: Trial,
    seeds: list[int],
    probability: float,
    *,
    start: int,
    most: int,
    deadline: Deadline,
    monotone: bool = False,
) -> Found:
    """Double or halve from `start`, then bisect. If `monotone`, more gates never undo a success."""
    needed = max(math.ceil(probability * len(seeds) - 1e-9), 1)
    passed_at, failed_at = np.full(len(seeds), np.inf), np.zeros(len(seeds))

    def suffices(width: int) -> bool | None:
        passed = (passed_at <= width) & monotone
        failed = (failed_at >= width) & monotone
        for draw in np.flatnonzero(~passed & ~failed):
            if passed.sum() >= needed or failed.sum() > len(seeds) - needed:
                break
            if trial(seeds[draw], width, deadline):
                passed[draw], passed_at[draw] = True, width
            else:
                failed[draw], failed_at[draw] = True, width
            if deadline.expired:
                return None
        return bool(passed.sum() >= needed)

    too_few, enough, width = 0, None, min(start, most)
    while too_few < width != enough:
        if deadline.expired or (verdict := suffices(width)) is None:
            return Found(enough, too_few, finished=False)
        too_few, enough = (too_few, width) if verdict else (width, enough)
        if enough is None:
            width = min(2 * width, most)
        elif enough > _RESOLUTION * too_few:
            width = (too_few + enough) // 2
        else:
            break
    return Found(enough, too_few, finished=True)
