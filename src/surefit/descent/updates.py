"""One step of each first-order method, in place and in one pass over the weights.

Weights that a penalty has switched off decay for ever, and subnormal numbers are slow. So whatever
falls below `floor` becomes zero.
"""

import math

from numpy.typing import NDArray

from surefit.rows.lanes import kernel


@kernel
def _flushed(value: float, floor: float) -> float:
    return value - value if abs(value) < floor else value


@kernel
def heavy_ball(x: NDArray, gradient: NDArray, velocity: NDArray, constants: NDArray) -> None:
    """`constants` has the weights' precision, so that no step is widened to float64."""
    rate, momentum, floor = constants[0], constants[1], constants[2]
    for i in range(len(x)):
        speed = _flushed(momentum * velocity[i] + gradient[i], floor)
        velocity[i] = speed
        x[i] = _flushed(x[i] - rate * speed, floor)


@kernel
def adam(x: NDArray, gradient: NDArray, mean: NDArray, square: NDArray, constants: NDArray) -> None:
    """The rate and epsilon arrive with the correction for the averages' zero start in them."""
    rate, mean_share, square_share = constants[0], constants[1], constants[2]
    epsilon, floor = constants[3], constants[4]
    square_floor = square_share * floor * floor
    for i in range(len(x)):
        g = _flushed(gradient[i], floor)
        first = _flushed(mean[i] + mean_share * (g - mean[i]), floor)
        second = _flushed(square[i] + square_share * (g * g - square[i]), square_floor)
        mean[i], square[i] = first, second
        x[i] = _flushed(x[i] - rate * first / (math.sqrt(second) + epsilon), floor)
