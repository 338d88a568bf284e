"""Lower and lower bounds on a landscape's height, each at several times the cost of the last.

A sweep proves nothing until it ends. So cheap sweeps come first and leave a bound at every moment,
and the last one is sized to the time that is left.
"""

import math
from dataclasses import dataclass

from surefit.certificates.cell_prices import height_by_cells
from surefit.certificates.forecast import Forecast, work_of_cells
from surefit.certificates.landscape import Landscape
from surefit.certificates.peaks import Peaks
from surefit.runtime.deadline import Deadline
from surefit.runtime.progress import Report

MOST_BRANCHED_RANK = 12
_FIRST_WORK = 1e8
_GROWTH = 8
_LEAST_GAIN = 0.997
_AMBITION = 1.6
_SAFE_SHARE = 0.95  # Of the time that is left.


@dataclass(frozen=True)
class Rung:
    """A bound to aim for, and the work that it should take."""

    height: float
    work: float
    by_cells: bool = False


class Ladder:
    """Remembers how its forecasts and the machine have turned out. The landscape may change."""

    def __init__(self, *, only_cells: bool) -> None:
        self._only_cells = only_cells
        self._budget, self._misjudged, self._work_per_second = _FIRST_WORK, 1.0, 5e8

    def plan(
        self, landscape: Landscape, found: float, goal: float, proved: float, deadline: Deadline
    ) -> Rung | None:
        """The next step from `proved` towards `goal`. None if none would finish in time.

        `found` is the height expected of the peaks, and must be below `goal`.
        """
        cells = Rung(goal, work_of_cells(landscape), by_cells=True)
        if self._only_cells:
            return cells
        forecast = Forecast(landscape, found, MOST_BRANCHED_RANK)
        capacity = _SAFE_SHARE * self._work_per_second * deadline.remaining
        while True:
            last = capacity < 1.5 * _GROWTH * self._budget
            # The last sweep aims too low, since its threshold can only be raised.
            budget = _AMBITION * capacity if last else self._budget
            height = forecast.reach(budget / self._misjudged, goal, max(proved, goal))
            work = self._misjudged * forecast.work(height)
            # Cells are exact, but seldom worth compiling for what boxes do in a moment.
            if cells.work <= budget and (height > goal or work > cells.work) and budget > 5e8:
                return cells
            if work <= budget and (height == goal or height < _LEAST_GAIN * proved):
                return Rung(height, work)
            if last:
                return None
            self._budget *= _GROWTH

    def prove(
        self,
        landscape: Landscape,
        rung: Rung,
        found: float,
        proved: float,
        deadline: Deadline,
        report: Report,
    ) -> tuple[float, Peaks]:
        """A bound on the height, infinite if the time ran out, and the highest points seen.

        The rung must be above `found`. The bound ends above the rung if a point does, or if the
        time would not do. The search is given up if that makes it no better than `proved`.
        """
        if rung.by_cells:
            return height_by_cells(landscape, found, deadline)
        from surefit.certificates.boxes.sweep import Sweep

        forecast = Forecast(landscape, found, MOST_BRANCHED_RANK)
        if (rank := forecast.best_rank(rung.height)) is None:
            return math.inf, Peaks.none(len(landscape.basis))
        sweep = Sweep(landscape.leading(rank), forecast.inside(rung.height, rank), rung.work)
        margin, foretold, pace = (sweep.threshold - found) / 2, 0.0, _Pace(0.0)
        patience = 3 * max(self._budget, rung.work)
        while not sweep.finished:
            if deadline.expired:
                return math.inf, sweep.peaks
            before, bound = sweep.progress, forecast.whole(sweep.threshold, rank)
            sweep.advance(deadline, found)
            foretold += (sweep.progress - before) * forecast.work(bound, rank)
            if not before:
                pace = _Pace(sweep.work)  # Cutting the tiles is slow, and tells nothing.
            self._work_per_second = pace.measure(sweep.work) or self._work_per_second
            if sweep.finished:
                break
            # A thin margin can cost far more than foretold, in boxes that crowd round the peaks.
            if sweep.blurred or sweep.work > patience:
                margin, sweep.blurred = min(4 * margin, margin + 0.1 * sweep.threshold), False
                patience = max(patience, 1.2 * sweep.work)
            # Above a new peak the dual point will change, so a tight bound on it is no use.
            top = max(sweep.peaks.top, found)
            sweep.threshold = max(sweep.threshold, top + max(margin, 0.1 * (top - found)))
            if pace.seconds > max(0.03 * deadline.remaining, 0.3) and 0 < sweep.progress < 1:
                capacity = _SAFE_SHARE * self._work_per_second * deadline.remaining
                affordable = capacity * foretold / (sweep.work * (1 - sweep.progress))
                # The first tiles are a noisy sample, so they get the benefit of the doubt.
                affordable *= 1 + max(0.25 - sweep.progress, 0)
                height = forecast.reach(affordable, bound, max(proved, bound), rank)
                if height > bound and height >= proved:
                    return math.inf, sweep.peaks
                sweep.threshold = max(sweep.threshold, forecast.inside(height, rank))
            if pace.seconds > 1:
                report(sweep.progress, f"{sweep.progress:.0%} of the directions searched")
        if foretold and sweep.work > _FIRST_WORK / 10:
            self._misjudged = sweep.work / foretold
        self._budget = _GROWTH * max(sweep.work, _FIRST_WORK)
        return forecast.whole(sweep.threshold, rank), sweep.peaks


class _Pace:
    """Work per second, leaving out any batch that is so slow that it must have been compiling."""

    def __init__(self, work: float) -> None:
        self._clock, self._last = Deadline(), (0.0, work)
        self._work = self.seconds = 0.0

    def measure(self, work: float) -> float | None:
        now = self._clock.elapsed
        seconds, done = now - self._last[0], work - self._last[1]
        self._last = now, work
        if seconds < 2 + 2e-9 * done:
            self._work, self.seconds = self._work + done, self.seconds + seconds
        return self._work / self.seconds if self.seconds > 0.3 else None
