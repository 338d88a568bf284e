"""The baselines' settings, chosen on validation rows."""

from collections.abc import Sequence

import pandas as pd

from surefit.experiments.cache import Row
from surefit.experiments.lab import Lab
from surefit.experiments.three_layer.trials import NTK, RBF, baseline

SEEDS = range(3)

_RIDGES = (1e-4, 1e-3, 0.01, 0.05, 0.25, 1.0, 5.0)
_KERNEL_LADDERS = {
    RBF: {"ridge": _RIDGES, "shape": (0.06, 0.15, 0.35, 0.8, 1.6, 3.2)},
    NTK: {"ridge": _RIDGES, "shape": (0.0, 0.3, 1.0, 3.0)},
}
_NETWORK_LADDERS = {
    "decay": (0.002, 0.015, 0.1, 0.5, 1.5, 4.0, 12.0),
    "rate": (0.001, 0.003, 0.01, 0.03, 0.1),
}
# A kernel's cost is cubic in the rows, so it is tuned on no more than these.
_MOST_KERNEL_ROWS = 4096


def tuned(lab: Lab, cases: Sequence[Row]) -> pd.DataFrame:
    """Each case names a method. Its best settings on the first seed are run on all the seeds."""
    tables, places = [], dict[str, Row]()
    for case in cases:
        method, pilot = case["method"], case | {"seed": 0}
        ladders = _KERNEL_LADDERS.get(method, _NETWORK_LADDERS)
        if method in _KERNEL_LADDERS:
            pilot["n"] = min(case["n"], _MOST_KERNEL_ROWS)
        # The case before is alike, so its winner is a good start.
        start = places.get(
            method, {name: rungs[len(rungs) // 2] for name, rungs in ladders.items()}
        )
        places[method], tried = _climb(lab, pilot, ladders, start)
        final = lab.run(baseline, [case | places[method] | {"seed": seed} for seed in SEEDS])
        tables += [tried.assign(stage="tuning"), final.assign(stage="final")]
    return pd.concat(tables, ignore_index=True)


def _climb(
    lab: Lab, pilot: Row, ladders: dict[str, tuple[float, ...]], best: Row
) -> tuple[Row, pd.DataFrame]:
    """Move to the best neighbour until none gains 1%, or once if quick. Returns the runs too.

    A grid that reached as far would cost five times as much.
    """
    seen = [best]
    while True:
        for name, rungs in ladders.items():
            place = rungs.index(best[name])
            near = [best | {name: rung} for rung in rungs[max(place - 1, 0) : place + 2]]
            seen += [each for each in near if each not in seen]
        tried = lab.run(baseline, [pilot | each for each in seen])
        errors = tried.validation_error
        settled = errors.min() >= 0.99 * errors[seen.index(best)]
        best = seen[errors.idxmin()]
        if settled or lab.quick:
            return best, tried
