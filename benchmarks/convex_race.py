"""The race on given gates: the suites "gated" and "cones"."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from benchmarks.problem import Problem
from benchmarks.processes import Contenders
from benchmarks.results import Result, sizes
from benchmarks.runs import Run, cheapest
from benchmarks.searches import repeats, search_tolerance

# Only the fastest peer counts, so the others need not run for much longer than it did.
_GRACE = 1.25


@dataclass(frozen=True)
class _Peer:
    """A peer that shows no iterates has a `first_tol`, from which its tolerance is searched."""

    adapter: str
    settings: dict[str, Any] = field(default_factory=dict)
    first_tol: float | None = None


@dataclass(frozen=True)
class _Rules:
    accuracy: float
    reference_tol: float
    limit: float
    peers: dict[str, _Peer]


RULES = {
    "gated": _Rules(
        accuracy=1e-6,
        reference_tol=1e-9,
        limit=40.0,
        peers={
            "scnn": _Peer("scnn"),
            "skglm": _Peer("skglm"),
            "celer": _Peer("celer"),
            "adelie, path": _Peer("adelie", {"path": 10}, first_tol=1e-8),
            "adelie, cold": _Peer("adelie", {"path": 1}, first_tol=1e-8),
        },
    ),
    "cones": _Rules(
        accuracy=1e-4,
        reference_tol=1e-6,
        limit=60.0,
        peers={
            "Clarabel": _Peer("clarabel", first_tol=1e-4),
            "scnn": _Peer("scnn", {"tol": 1e-6}),
        },
    ),
}


def race(contenders: Contenders, problem: Problem, limit: float | None = None) -> Result:
    rules = RULES[problem.suite]
    limit = limit or rules.limit
    # The tight run also warms surefit up.
    tight = contenders.run("surefit", problem, {"tol": rules.reference_tol})
    fit = partial(contenders.run, "surefit", problem, {"tol": rules.accuracy})
    runs = {"reference": [tight], "surefit": [first := fit(), *repeats(first, fit)]}
    if not all(run.feasible for group in runs.values() for run in group):
        raise RuntimeError("surefit's network leaves the given patterns, or has an intercept.")

    for name, peer in rules.peers.items():
        reference = _reference(runs)
        runs[name] = peer_runs(contenders, problem, peer, reference, rules.accuracy, limit)
        timing = cheapest(runs[name], reference * (1 + rules.accuracy))
        if timing.reached:
            limit = min(limit, _GRACE * timing.seconds)

    reference = _reference(runs)
    time = partial(cheapest, target=reference * (1 + rules.accuracy))
    ours, peers = time(runs["surefit"]), {name: time(runs[name]) for name in rules.peers}
    return Result(problem.suite, sizes(problem), reference, rules.accuracy, ours, peers, runs)


def _reference(runs: dict[str, list[Run]]) -> float:
    return min(run.final for group in runs.values() for run in group if run.feasible)


def peer_runs(
    contenders: Contenders,
    problem: Problem,
    peer: _Peer,
    reference: float,
    accuracy: float,
    limit: float,
) -> list[Run]:
    target = reference * (1 + accuracy)
    run = partial(contenders.run, peer.adapter, problem, limit=limit, target=target)
    if peer.first_tol is None:
        contenders.warm_up(peer.adapter, problem, peer.settings)
        runs = [run(peer.settings)]
    else:
        contenders.warm_up(peer.adapter, problem, peer.settings | {"tol": peer.first_tol})
        runs = search_tolerance(
            lambda tol: run(peer.settings | {"tol": tol}), peer.first_tol, reference, accuracy
        )
    best = cheapest(runs, target)
    return runs + repeats(best.run, partial(run, best.run.settings)) if best.reached else runs
