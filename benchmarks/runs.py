"""The record of a run, and the time that it took to reach a target."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import inf
from typing import Any


@dataclass(frozen=True)
class Run:
    """`scores` are (seconds, objective) by the scorer; `history` is the contender's own account."""

    settings: dict[str, Any]
    limit: float
    seconds: float
    scores: list[tuple[float, float]]
    feasible: bool = True  # of the last weights
    peak_bytes: int | None = None
    history: list[tuple[float, float]] = field(default_factory=list)

    @property
    def final(self) -> float:
        return self.scores[-1][1] if self.scores else inf

    @property
    def best(self) -> float:
        return min((value for _, value in self.scores), default=inf)

    @property
    def curve(self) -> list[tuple[float, float]]:
        return self.history or self.scores

    def time_to(self, target: float) -> float:
        return first_time(self.scores, target)


@dataclass(frozen=True)
class Timing:
    """The seconds to the target; if it was not reached, a time that it would take more than."""

    seconds: float
    reached: bool
    run: Run


def first_time(curve: list[tuple[float, float]], target: float) -> float:
    return next((seconds for seconds, value in curve if value <= target), inf)


def cheapest(runs: list[Run], target: float) -> Timing:
    """Charge a contender for its best settings only, and for the median of their repeats."""
    repeats = defaultdict(list)
    for run in runs:
        repeats[repr(run.settings)].append(run)
    medians = [
        sorted(group, key=lambda run: run.time_to(target))[(len(group) - 1) // 2]
        for group in repeats.values()
    ]
    winner = min(medians, key=lambda run: run.time_to(target))
    if winner.time_to(target) < inf:
        return Timing(winner.time_to(target), True, winner)
    # A run that ended early says nothing about the rest of its limit.
    watched = max(min(run.seconds, run.limit) for run in medians)
    return Timing(watched, False, min(medians, key=lambda run: run.best))


def fastest(timings: dict[str, Timing]) -> tuple[str, Timing]:
    """The first to reach the target. If nobody did, the weakest of the "more than" claims."""
    return min(timings.items(), key=lambda item: (not item[1].reached, item[1].seconds))
