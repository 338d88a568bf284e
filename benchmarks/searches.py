"""Ways to find the cheapest run that reaches a target, without making many dear ones."""

from collections.abc import Callable
from math import inf, sqrt

from benchmarks.runs import Run

_MOST_TOLERANCES = 8
_CLOSE_ENOUGH = 0.85  # stop refining when no more than 15% of the time is left to gain


def repeats(run: Run, again: Callable[[], Run]) -> list[Run]:
    """The further runs that a median needs: short runs are the noisy ones."""
    return [again() for _ in range(4 if run.seconds < 0.5 else 2 if run.seconds < 2 else 0)]


def search_tolerance(
    attempt: Callable[[float], Run], first: float, optimum: float, accuracy: float
) -> list[Run]:
    """Look for the loosest tolerance that gives a relative suboptimality of `accuracy`."""
    runs: list[Run] = []
    tolerance, too_loose, tight_enough = first, inf, 0.0
    missed_in, reached_in = 0.0, inf
    while len(runs) < _MOST_TOLERANCES:
        run = attempt(tolerance)
        runs.append(run)
        error = run.final / optimum - 1
        if error <= accuracy:
            tight_enough, reached_in = tolerance, run.seconds
        else:
            too_loose, missed_in = tolerance, run.seconds
        nothing_to_gain = missed_in >= min(_CLOSE_ENOUGH * reached_in, run.limit)
        if nothing_to_gain or accuracy / 3 <= error <= accuracy or too_loose < 2 * tight_enough:
            break
        if tight_enough and too_loose < inf:
            tolerance = sqrt(tight_enough * too_loose)
        elif tight_enough:
            tolerance *= 10 if error < accuracy / 20 else 3
        else:  # errors are roughly in proportion to the tolerance
            tolerance *= min(max(0.7 * accuracy / error, 0.01), 0.5)
    return runs


def search_schedule(attempt: Callable[[float], Run], target: float, to_beat: float) -> list[Run]:
    """Look for a schedule that reaches the target in less than `to_beat` seconds."""
    runs: list[Run] = []
    too_short, long_enough = 0.0, to_beat
    while too_short < _CLOSE_ENOUGH * long_enough and long_enough > 0.01:
        seconds = sqrt(too_short * long_enough) if too_short else long_enough / 2
        runs.append(attempt(seconds))
        if runs[-1].time_to(target) < inf:
            long_enough = seconds
        else:
            too_short = seconds
    return runs
