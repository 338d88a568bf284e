"""scnn's FISTA (gated) and augmented Lagrangian (cones), watched at every step.

These are the steps of `scnn.optimize.optimize_model`, which passes on no callback and computes
metrics at every iteration, whatever `metric_freq` says.
"""

from typing import Any

import numpy as np
from scnn.metrics import Metrics
from scnn.models import ConvexGatedReLU, ConvexReLU
from scnn.private import interface
from scnn.regularizers import NeuronGL1
from scnn.solvers import AL, RFISTA

from benchmarks.problem import Problem, Weights
from benchmarks.stopwatch import Stopwatch

_NEVER = 10**9


def solve(problem: Problem, watch: Stopwatch, tol: float = 0.0) -> Weights:
    """`tol` is that of the Lagrangian's subproblems. Only the watch ends a run."""
    gated = problem.suite == "gated"
    if gated:
        model = ConvexGatedReLU(problem.gates)
        solver = RFISTA(model, _NEVER, tol)
    else:
        model = ConvexReLU(problem.gates)
        solver = AL(model, _NEVER, _NEVER, tol, constraint_tol=0.0)
    interface.set_device("cpu", "float64")
    penalty, metrics, data = NeuronGL1(problem.alpha), Metrics(), (problem.X, problem.y[:, None])
    start = interface.build_internal_model(model, penalty, problem.X)
    procedure = interface.build_optimizer(solver, penalty, metrics)
    procedure.metric_freq = _NEVER
    # scnn sorts the gates, and drops those whose masks are empty or repeated.
    places = [np.abs(problem.gates.T - gate).sum(axis=1).argmin() for gate in start.U.T]

    def weights(iterate: Any) -> Weights:
        if not gated:
            return Weights.signed(*iterate.weights[:, 0])
        groups = np.zeros(problem.gates.T.shape)
        groups[places] = iterate.weights[0]
        return Weights.gated(groups)

    def callback(iterate: Any, *_: object) -> Any:
        watch.offer(lambda: weights(iterate))
        return iterate

    logger, wanted = interface.get_logger("scnn"), interface.build_metrics_tuple(metrics)
    watch.start()
    _, last, _ = procedure(logger, start, lambda same: same, data, data, wanted, callback=callback)
    return weights(last)
