"""Why a finished fit is of little use, where its penalty or the columns' units are the cause."""

import numpy as np

from surefit.core.problem import Problem
from surefit.networks.interface import Network

_SAMPLE_ROWS, _MOST_COLUMNS = 2000, 200
_ODD_SCALE = 10.0  # Over or under 1.
_FAR_BELOW = 1.5  # The network's squared residuals over a linear model's.


def why_empty(problem: Problem, alpha: float, was_chosen: bool) -> str | None:
    """For a network without neurons. None if the targets are constant too."""
    Y = problem.rows.sample(_SAMPLE_ROWS).gather(lambda block: block.Y)
    if not np.ptp(Y, axis=0).any():
        return None
    if was_chosen:
        return (
            "No alpha beat a constant on held-out rows, so the network has no neurons. Check the "
            "target, give more rows, or try standardize=True."
        )
    return (
        f"At alpha={alpha:g} no neuron is worth its penalty, so the network predicts a constant. "
        'Lower alpha, or use alpha="auto". If X or y has small units, alpha must be small too.'
    )


def why_below_linear(problem: Problem, network: Network) -> str | None:
    """None unless the units are odd, and least squares explains far more of the targets."""
    rows = problem.rows
    if not (rows.whole and 4 * rows.n_columns < min(rows.n_rows, 4 * _MOST_COLUMNS)):
        return None
    sample = rows.sample(_SAMPLE_ROWS)
    X, Y = (
        sample.gather(lambda block: block.X[:, : network.n_features]),
        sample.gather(lambda block: block.Y),
    )
    spreads, live = X.std(axis=0), np.ptp(X, axis=0) > 0
    # The penalty is on the raw weights, so a small or far-off column is costly to use.
    costs = np.hypot(1, X.mean(axis=0)[live]) / spreads[live]
    units = Y.std(axis=0).max() if problem.loss.shift_invariant else 1.0
    if not live.any() or not costs.max() > _ODD_SCALE * min(units, 1.0):
        return None
    roots = np.sqrt(sample.gather(lambda block: block.weight))
    outputs = network.predict(X), np.tile(problem.best_constant, (len(X), 1))
    own, whole = (roots * problem.loss.evaluate(each, Y)[1] for each in outputs)
    columns = roots * np.column_stack(
        [(X - X.mean(axis=0))[:, live] / spreads[live], np.ones(len(X))]
    )
    linear = np.sum((whole - columns @ np.linalg.lstsq(columns, whole)[0]) ** 2)
    linear /= 1 - columns.shape[1] / len(X)
    if not np.sum(own**2) > _FAR_BELOW * linear + 0.05 * np.sum(whole**2):
        return None
    return (
        "A linear model fits these rows far better than the network does. The penalty is on the "
        f"raw weights, and the columns' spreads run from {spreads[live].min():.2g} to "
        f"{spreads.max():.2g}, with means up to {np.abs(X.mean(axis=0)).max():.2g}. Use "
        'standardize=True and alpha="auto".'
    )
