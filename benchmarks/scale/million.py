"""A million rows, 20 features and 60 gates, to a gap of 1e-4."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
from psutil import virtual_memory

from benchmarks.cases import largest_alpha
from benchmarks.convex_race import RULES, peer_runs
from benchmarks.memory import status_bytes
from benchmarks.problem import Problem
from benchmarks.processes import Contenders
from benchmarks.runs import cheapest
from benchmarks.scale.setting import N_GATES, gated, in_fresh_process, outcome, table, timed_fit

_ACCURACY = 1e-4
_PATIENCE = 11  # Times surefit's seconds.
_COPIES_OF_EXPANDED = {"skglm": 1.1, "celer": 2.1}


def memory(n_rows: int) -> Iterator[str]:
    yield in_fresh_process(_whole_process, n_rows)


def _whole_process(n_rows: int) -> str:
    (X, y), model = table(n_rows), gated()
    seconds = timed_fit(model, X, y)
    return (
        f"{seconds:.2f} s; the whole process peaks at {status_bytes('VmHWM') / 1e6:.0f} MB, where "
        f"3 X + 300 MB is {3 * X.nbytes / 1e6 + 300:.0f} MB; {outcome(model)}"
    )


def peers(n_rows: int) -> Iterator[str]:
    """By the rules of the suite "gated", on one thread, at a hundredth of the largest alpha."""
    X, y = table(n_rows)
    gates = np.random.default_rng(0).standard_normal((X.shape[1] + 1, N_GATES))
    problem = Problem("gated", np.c_[X, np.ones(n_rows)], y, np.nan, gates)
    problem = replace(problem, alpha=0.01 * largest_alpha(problem))
    with closing(Contenders(threads=1)) as contenders:
        reference = contenders.run("surefit", problem, {"tol": 1e-8}).final
        ours = contenders.run("surefit", problem, {"tol": _ACCURACY}).seconds
    yield f"surefit: {ours:.2f} s"
    for name, peer in RULES["gated"].peers.items():
        size = _COPIES_OF_EXPANDED.get(name, 0) * problem.X.nbytes * N_GATES
        if size > 0.8 * virtual_memory().available:
            yield f"{name}: does not fit, at {size / 1e9:.0f} GB"
            continue
        with closing(Contenders(threads=1)) as contenders:
            runs = peer_runs(contenders, problem, peer, reference, _ACCURACY, _PATIENCE * ours)
        timing = cheapest(runs, reference * (1 + _ACCURACY))
        more = "" if timing.reached else "more than "
        yield (
            f"{name}: {more}{timing.seconds:.1f} s, {more}{timing.seconds / ours:.1f} times; "
            f"{timing.run.best / reference - 1:.1e} above the optimum, "
            f"{(timing.run.peak_bytes or np.nan) / 1e6:.0f} MB"
        )
