"""scnn's FISTA (gated) and augmented Lagrangian (cones), watched at every step.

These are the steps of `scnn.optimize.optimize_model`, which passes on no callback and computes
metrics at every iteration, whatever `metric_freq` says.
"""

from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray
from scnn.metrics import Metrics
from scnn.models import ConvexGatedReLU, ConvexReLU
from scnn.private import interface
from scnn.private.prox import GroupL1
from scnn.regularizers import NeuronGL1
from scnn.solvers import AL, RFISTA

from benchmarks.problem import Problem, Weights
from benchmarks.stopwatch import Stopwatch

_NEVER = 10**9


def solve(problem: Problem, watch: Stopwatch, tol: float = 0.0) -> Weights:
    """`tol` is that of the Lagrangian's subproblems. Only the watch ends a run."""
    gated = problem.suite == "gated"
    if gated:
        model = ConvexGatedReLU(problem.gates, c=problem.n_outputs)
        solver = RFISTA(model, _NEVER, tol)
    else:
        model = ConvexReLU(problem.gates)
        solver = AL(model, _NEVER, _NEVER, tol, constraint_tol=0.0)
    interface.set_device("cpu", "float64")
    # Its loss is a mean over the outputs too.
    penalty, metrics = NeuronGL1(problem.alpha / problem.n_outputs), Metrics()
    data = problem.dense_X, problem.targets
    start = interface.build_internal_model(model, penalty, data[0])
    procedure = interface.build_optimizer(solver, penalty, metrics)
    procedure.metric_freq = _NEVER
    # scnn sorts the gates, and drops those whose masks are empty or repeated.
    places = [np.abs(problem.gates.T - gate).sum(axis=1).argmin() for gate in start.U.T]

    def weights(iterate: Any) -> Weights:
        if not gated:
            return Weights.signed(*iterate.weights[:, 0])
        groups = np.zeros((*problem.gates.T.shape, problem.n_outputs))
        groups[places] = np.moveaxis(iterate.weights, 0, 2)
        return Weights.gated(groups)

    def callback(iterate: Any, *_: object) -> Any:
        watch.offer(lambda: weights(iterate))
        return iterate

    logger, wanted = interface.get_logger("scnn"), interface.build_metrics_tuple(metrics)
    is_joint = problem.n_outputs > 1
    with patch.object(GroupL1, "__call__", _joint_prox) if is_joint else nullcontext():
        watch.start()
        _, last, _ = procedure(logger, start, lambda w: w, data, data, wanted, callback=callback)
    return weights(last)


def _joint_prox(self: GroupL1, w: NDArray, beta: float) -> NDArray:
    """scnn gives each output a group of its own, which is another problem."""
    norms = np.sqrt(np.sum(w**2, axis=(0, 2), keepdims=True))
    return w * np.maximum(1 - self.lam * beta / np.maximum(norms, 1e-300), 0)
