"""The summed loss of one output, and a subgradient in its hidden weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.features.leaky.network import output_signs
from surefit.losses import Logistic

_CELLS_AT_ONCE = 2**15  # Of the hidden layer, so that a block stays in the cache.


@dataclass(frozen=True)
class Evaluation:
    loss: float
    n_errors: int
    least_margin: float
    gradient: NDArray


def evaluate(W: NDArray, X: NDArray, signs: NDArray, *, slope: float, loss: str) -> Evaluation:
    """Shapes: W (d, width), X (n, d), signs (n,). A row on the boundary counts as an error."""
    outer = output_signs(W.shape[1])
    # A leaky ReLU is a line plus a ReLU, and the lines add up to one.
    outputs, bends = X @ (slope * (W @ outer)), (1 - slope) * outer
    total, gated, plain = 0.0, np.zeros_like(W), np.zeros(len(W))
    size = max(_CELLS_AT_ONCE // W.shape[1], 128)
    for start in range(0, len(X), size):
        block = slice(start, start + size)
        rows, hidden = X[block], X[block] @ W
        gates = hidden > 0
        outputs[block] += np.maximum(hidden, 0, out=hidden) @ bends
        values, residuals = _losses(outputs[block], signs[block], loss)
        total += values.sum()
        active = residuals.nonzero()[0]
        pulls = rows.take(active, axis=0) * residuals[active, None]
        gated += pulls.T @ gates.take(active, axis=0).astype(np.float64)
        plain += residuals @ rows
    margins = signs * outputs
    gated *= -bends
    gated -= plain[:, None] * (slope * outer)
    return Evaluation(float(total), int((margins <= 0).sum()), float(margins.min()), gated)


def _losses(outputs: NDArray, signs: NDArray, loss: str) -> tuple[NDArray, NDArray]:
    """Each row's loss, and minus its derivative."""
    if loss == "log_loss":
        return Logistic().evaluate(outputs, signs)
    shortfall = np.maximum(1 - signs * outputs, 0)
    return shortfall, signs * (shortfall > 0)
