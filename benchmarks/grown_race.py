"""The race of grown networks against Adam, L-BFGS and orthogonalised momentum."""

import warnings
from dataclasses import replace
from functools import partial
from math import inf, isclose
from typing import Any

from benchmarks.problem import Problem
from benchmarks.processes import Contenders
from benchmarks.results import Result, sizes
from benchmarks.runs import Run, Timing, cheapest, first_time
from benchmarks.searches import repeats, search_schedule

_ACCURACY = 1e-3
_BUDGET = 5.0
_SEEDS = (0, 1, 2)
_WIDTHS = (100, 256)
_GRID: dict[str, list[dict[str, Any]]] = {
    "L-BFGS": [{"method": "L-BFGS"}],
    "Adam": [{"method": "Adam", "rate": rate} for rate in (0.01, 0.03)],
    "minibatch Adam": [
        {"method": "Adam", "rate": rate, "batch": batch}
        for rate, batch in ((0.003, 256), (0.01, 256), (0.01, 1024))
    ],
    "orthogonalised momentum": [
        {"method": "orthogonal", "rate": rate, "batch": 1024} for rate in (0.003, 0.015)
    ],
}


def race(contenders: Contenders, problem: Problem, limit: float | None = None) -> Result:
    reference, runs = baselines(contenders, problem, limit or _BUDGET)
    target = reference * (1 + _ACCURACY)
    peers = {name: cheapest(group, target) for name, group in runs.items()}
    # Only the full problem is sure to reach all the code that has to be compiled.
    contenders.run("surefit", problem, {"random_state": _SEEDS[0]})
    runs["surefit"] = [
        _checked(contenders.run("surefit", problem, {"random_state": seed})) for seed in _SEEDS
    ]
    ours = median_seed(runs["surefit"], target)
    return Result("grown", sizes(problem), reference, _ACCURACY, ours, peers, runs)


def baselines(
    contenders: Contenders, problem: Problem, budget: float
) -> tuple[float, dict[str, list[Run]]]:
    """The best final objective of the grid, and all runs, those with shorter schedules included."""

    def train(settings: dict[str, Any], seconds: float, target: float = -inf) -> Run:
        if settings["method"] == "L-BFGS":
            return contenders.run("torch", problem, settings, seconds, target)
        # Scoring is dear, and the search for a schedule finds Adam's time anyway.
        settings = settings | {"schedule": seconds}
        return contenders.run("torch", problem, settings, seconds, target, spacing=0.1)

    runs: dict[str, list[Run]] = {}
    for name, variants in _GRID.items():
        grid = [variant | {"width": width} for variant in variants for width in _WIDTHS]
        contenders.warm_up("torch", problem, grid[0])
        runs[name] = [train(settings, budget) for settings in grid]
    reference = min(run.final for group in runs.values() for run in group)
    target = reference * (1 + _ACCURACY)

    finishers = [(run, group) for group in runs.values() for run in group if run.best <= target]
    for run, group in sorted(finishers, key=lambda pair: pair[0].final):
        if "schedule" in run.settings:
            to_beat = min(other.time_to(target) for others in runs.values() for other in others)
            group += search_schedule(partial(train, run.settings, target=target), target, to_beat)
    for group in runs.values():
        if (best := cheapest(group, target)).reached:
            group += repeats(best.run, partial(train, best.run.settings, best.run.limit, target))
    return reference, runs


def median_seed(runs: list[Run], target: float) -> Timing:
    """surefit is charged for its middle seed, never its best."""
    run = sorted(runs, key=lambda run: first_time(run.curve, target))[len(runs) // 2]
    seconds = first_time(run.curve, target)
    return Timing(min(seconds, run.seconds), seconds < inf, run)


def _checked(run: Run) -> Run:
    """Keep surefit's own history only if it ends where the scorer says that it does."""
    if run.history and isclose(run.history[-1][1], run.final, rel_tol=1e-6):
        return run
    warnings.warn("history_ disagrees with the scorer, so the whole fit is charged.", stacklevel=1)
    return replace(run, history=[])
