"""The losses' gradients on a minibatch, compiled: NumPy's calls would cost more than the step."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from surefit.losses import Huber, Logistic, Loss, Softmax, SquaredError, SquaredHinge
from surefit.rows.lanes import kernel

_CLIPPED, _HINGE, _LOGISTIC, _SOFTMAX = range(4)
_KINDS = {
    SquaredError: _CLIPPED,
    Huber: _CLIPPED,
    SquaredHinge: _HINGE,
    Logistic: _LOGISTIC,
    Softmax: _SOFTMAX,
}
_ZERO, _ONE = np.float32(0), np.float32(1)
_EXPONENT_LIMIT = np.float32(30)  # As in `losses`.

# Takes the rows' indices, their outputs, the intercept, and a place for its gradient.
BatchPull = Callable[[NDArray, NDArray, NDArray, NDArray], None]


def batch_pull(loss: Loss, Y: NDArray, weight: NDArray) -> BatchPull:
    """A function that replaces a batch's outputs by the gradient of its mean weighted loss."""
    return partial(_pull, _KINDS[type(loss)], min(loss.largest_slope(1), 1e38), Y, weight)


@kernel
def _pull(
    kind: int,
    largest_slope: float,
    Y: NDArray,
    weight: NDArray,
    chosen: NDArray,
    F: NDArray,
    intercept: NDArray,
    to_intercept: NDArray,
) -> None:
    c, slope, count = len(intercept), np.float32(largest_slope), np.float32(len(chosen))
    to_intercept[:] = 0
    for place, row in enumerate(chosen):
        top, total, share = np.float32(-np.inf), _ZERO, -weight[row] / count
        for o in range(c):
            F[place, o] += intercept[o]
            top = max(top, F[place, o])
        for o in range(c if kind == _SOFTMAX else 0):
            F[place, o] = np.exp(max(F[place, o] - top, -_EXPONENT_LIMIT))
            total += F[place, o]
        for o in range(c):
            f, y = F[place, o], Y[row, o]
            if kind == _CLIPPED:
                residual = min(max(y - f, -slope), slope)
            elif kind == _HINGE:
                residual = y * max(_ONE - y * f, _ZERO)
            elif kind == _LOGISTIC:
                residual = y / (_ONE + np.exp(min(y * f, _EXPONENT_LIMIT)))
            else:
                residual = y - f / total
            F[place, o] = share * residual
            to_intercept[o] += share * residual
