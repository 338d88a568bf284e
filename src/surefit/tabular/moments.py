"""The centre and scale of weighted numbers."""

import numpy as np
from numpy.typing import NDArray

_ROUNDING = 4 * np.finfo(np.float64).eps


def is_finite(values: NDArray) -> NDArray:
    """Numbers past 1e300 count as infinite, so that differences cannot overflow."""
    return np.abs(values) <= 1e300


def centre_and_spread(values: NDArray, weight: NDArray) -> tuple[float, float]:
    """The weighted mean and standard deviation. Values equal up to rounding have no spread."""
    low, high = float(values.min()), float(values.max())
    width = high - low
    if width <= _ROUNDING * max(abs(low), abs(high)):
        return low, 0.0
    # On the unit interval, squares neither overflow nor underflow. `sum` is used because a BLAS
    # product rounds differently with the number of threads.
    position, share = (values - low) / width, weight / weight.sum()
    mean = float((share * position).sum())
    return low + width * mean, width * float(np.sqrt((share * (position - mean) ** 2).sum()))
