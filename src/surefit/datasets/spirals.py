"""Two interleaved spirals."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.errors import InputError


def make_spirals(
    n_samples: int = 100,
    *,
    noise: float = 0.0,
    turns: float = 1.5,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return shuffled points X (n_samples, 2) on two interleaved spirals, and their arm y, 0 or 1.

    Parameters
    ----------
    n_samples : int
        The number of rows.
    noise : float
        The standard deviation of the Gaussian noise added to each coordinate.
    turns : float
        How often each arm winds from the origin out to radius 1. The arms lie 1 / (2 turns) apart.
    random_state : int or RandomState, optional
        Seeds the order and the noise.
    """
    from sklearn.utils import check_random_state  # Late: it is slow, and no reader needs it.

    if not (isinstance(n_samples, Integral) and n_samples >= 2):
        raise InputError(f"n_samples={n_samples!r} cannot fill two arms. Give an integer >= 2.")
    if not (isinstance(noise, Real) and 0 <= noise < math.inf):
        raise InputError(f"noise={noise!r} is not a standard deviation. Give a number >= 0.")
    if not (isinstance(turns, Real) and 0 < turns < math.inf):
        raise InputError(f"turns={turns!r} makes no spiral. Give a number > 0.")
    random = check_random_state(random_state)
    counts = [n_samples - n_samples // 2, n_samples // 2]
    y = np.repeat(np.arange(2, dtype=np.int64), counts)
    # The arms meet at the origin, so neither has a point there.
    radius = np.concatenate([np.arange(1, count + 1) / count for count in counts])
    angle = 2 * np.pi * turns * radius + np.pi * y
    X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    X += noise * random.standard_normal(X.shape)
    order = random.permutation(n_samples)
    return X[order], y[order]
