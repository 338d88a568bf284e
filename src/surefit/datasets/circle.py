"""Points on the circle whose labels alternate."""

from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.errors import InputError


def make_alternating_circle(n_samples: int = 8) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return unit rows X (n_samples, 2), evenly spaced from (1, 0), and labels +1, -1, +1, ...

    If 4 divides n = `n_samples`, the NTK margin is `1 / (n cos(pi / n))`. From 6 on it is otherwise
    0, since opposite points then have opposite labels.
    """
    if not (isinstance(n_samples, Integral) and n_samples >= 2 and n_samples % 2 == 0):
        raise InputError(
            f"Labels cannot alternate round a circle of n_samples={n_samples!r} points. "
            "Give an even integer >= 2."
        )
    angle = 2 * np.pi * np.arange(n_samples // 2) / n_samples
    half = np.column_stack([np.cos(angle), np.sin(angle)])
    # Mirrored, since points that are opposite only to rounding would leave slivers of cones.
    return np.concatenate([half, -half]), 1 - 2 * (np.arange(n_samples, dtype=np.int64) % 2)
