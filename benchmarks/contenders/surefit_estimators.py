"""surefit through its public API. The whole `fit` call is charged."""

from typing import Any

import numpy as np

import surefit
from benchmarks.problem import Problem, Weights
from benchmarks.stopwatch import Stopwatch


def solve(problem: Problem, watch: Stopwatch, **settings: Any) -> Weights:
    model = _estimator(problem).set_params(alpha=problem.alpha, **settings)
    X = problem.X[:, :-1].copy()
    watch.start()
    model.fit(X, problem.y)
    watch.stop()
    watch.history = [(float(seconds), float(value)) for seconds, value, _ in model.history_]
    network = model.network_
    if problem.suite == "gated":
        return Weights.gated(network.weights)
    hidden = np.vstack([network.hidden_weights, network.hidden_bias])
    return Weights(hidden, network.output_weights, network.output_bias)


def _estimator(problem: Problem) -> Any:
    if problem.suite == "gated":
        return surefit.GatedReLURegressor(gates=problem.gates, fit_intercept=False)
    if problem.suite == "cones":
        return surefit.ReLURegressor(patterns=problem.gates, fit_intercept=False)
    return surefit.ReLUClassifier() if problem.loss == "log_loss" else surefit.ReLURegressor()
