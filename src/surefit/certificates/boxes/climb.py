"""Compiled ascent on one side of a landscape. What it finds proves nothing."""

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.boxes.planes import add_sloped, lean
from surefit.rows.lanes import kernel

N_STEPS = 50
_SHRINKAGE = 1e-3


@kernel
def climb(
    convex: NDArray, concave: NDArray, metric: NDArray, points: NDArray, strides: NDArray
) -> NDArray:
    """Move each point uphill, in steps that shrink from its stride. Returns the heights.

    Peaks lie on the concave rows' kinks. Those rows remember their slopes, which then settle on
    the values that hold the point on the kink.
    """
    rank, heights = len(metric), np.full(len(points), -np.inf)
    point, gradient, velocity = np.zeros(rank), np.zeros(rank), np.zeros(rank)
    for start in range(len(points)):
        for k in range(rank):
            point[k], velocity[k] = points[start, k], 0
        for step in range(N_STEPS):
            stride = strides[start] * _SHRINKAGE ** (step / N_STEPS)
            length, norm, gain = _length(point), 0.0, np.sqrt(rank) / stride
            for k in range(rank):
                point[k] /= length
                norm += (metric[k] * point[k]) ** 2
            norm = np.sqrt(norm)
            height = lean(convex, len(convex), point, 2 * gain, 0.0)
            height = (height - lean(concave, len(concave), point, gain, min(step, 1.0))) / norm
            if height > heights[start]:
                heights[start] = height
                for k in range(rank):
                    points[start, k] = point[k]
            for k in range(rank):
                gradient[k] = -height * metric[k] ** 2 * point[k] / norm
            add_sloped(convex, 0, len(convex), 1.0, gradient)
            add_sloped(concave, 0, len(concave), -1.0, gradient)
            length = _length(gradient)
            for k in range(rank):
                velocity[k] = 0.5 * velocity[k] + gradient[k] / length
                point[k] += 0.5 * stride * velocity[k]
    return heights


@kernel
def _length(vector: NDArray) -> float:
    squares = 1e-300
    for value in vector:
        squares += value * value
    return np.sqrt(squares)
