"""One direction of signal in many of noise, with some labels flipped."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.core.runtime.arguments import check_choice, check_count, check_number
from surefit.core.runtime.errors import InputError
from surefit.datasets.synthetic import as_random_state

# Each has mean 0 and variance 1.
_NOISES: dict[str, Callable[[np.random.RandomState, tuple[int, int]], NDArray]] = {
    "gaussian": lambda random, shape: random.standard_normal(shape),
    "rademacher": lambda random, shape: 2.0 * random.randint(2, size=shape) - 1,
    "uniform": lambda random, shape: random.uniform(-1, 1, shape) * math.sqrt(3),
    "laplace": lambda random, shape: random.laplace(size=shape) / math.sqrt(2),
    "student": lambda random, shape: random.standard_t(3, shape) / math.sqrt(3),
}


@dataclass(frozen=True, eq=False)
class BenignTruth:
    """What lies behind the data of `make_benign`.

    Attributes
    ----------
    direction : ndarray
        The signal's unit direction, or a row for each class if there are more than two.
    clean_labels : ndarray
        The labels before the flips.

    Examples
    --------
    >>> make_benign(n_features=3, random_state=0)[2].direction
    array([1., 0., 0.])
    """

    direction: NDArray[np.float64]
    clean_labels: NDArray[np.int64]


def make_benign(
    n_samples: int = 100,
    *,
    n_features: int = 300,
    n_flipped: int = 0,
    n_classes: int = 2,
    gamma: float = 0.05,
    noise: str = "gaussian",
    random_state: int | np.random.RandomState | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64], BenignTruth]:
    """Return rows X of about unit length, labels y, +1 or -1, and the truth behind them.

    The first column is `sqrt(gamma)` times the clean label, so another call gives test rows. The
    others are independent, of variance `(1 - gamma) / n_features`.

    Parameters
    ----------
    n_samples : int
        The number of rows.
    n_features : int
        The number of columns.
    n_flipped : int
        How many labels are then flipped.
    n_classes : int
        With more than two, the labels count from 0, class j has `sqrt(gamma)` in column j and 0 in
        the other classes' columns, and a label flips to any other.
    gamma : float
        The signal's share of a row's squared length.
    noise : {"gaussian", "rademacher", "uniform", "laplace", "student"}
        The distribution of the other columns. The last has 3 degrees of freedom.
    random_state : int or RandomState, optional
        Seeds the rows and the flips.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
    truth : BenignTruth

    Examples
    --------
    >>> X, y, truth = make_benign(100, n_flipped=10, random_state=0)
    >>> X.shape, int(np.sum(y != truth.clean_labels))
    ((100, 300), 10)
    """
    check_count("n_samples", n_samples)
    check_count("n_features", n_features)
    if check_count("n_flipped", n_flipped, 0) > n_samples:
        raise InputError(f"n_flipped={n_flipped} is more than n_samples={n_samples}. Lower it.")
    check_number("gamma", gamma, 0, 1)
    check_choice("noise", noise, _NOISES)
    if check_count("n_classes", n_classes, 2) > max(n_features, 2):
        raise InputError(f"n_classes={n_classes} needs as many features. Raise n_features.")
    random = as_random_state(random_state)
    clean = random.randint(n_classes, size=n_samples).astype(np.int64)
    X = _NOISES[noise](random, (n_samples, n_features))
    X *= math.sqrt((1 - gamma) / n_features)
    y, flipped = clean.copy(), random.permutation(n_samples)[:n_flipped]
    y[flipped] = (y[flipped] + random.randint(1, n_classes, size=n_flipped)) % n_classes
    if n_classes > 2:
        X[:, :n_classes] = math.sqrt(gamma) * np.eye(n_classes)[clean]
        return X, y, BenignTruth(np.eye(n_classes, n_features), clean)
    X[:, 0] = math.sqrt(gamma) * (2 * clean - 1)
    return X, 2 * y - 1, BenignTruth(np.eye(1, n_features)[0], 2 * clean - 1)
