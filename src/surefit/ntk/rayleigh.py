"""Upper bounds on the kernel's smallest eigenvalue, with rounding allowed for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.ntk.tiles import ExactTiles, product
from surefit.runtime.deadline import Deadline

EPSILON = float(np.finfo(float).eps)


def entry_error(n_features: int) -> float:
    """No computed entry is farther from H(x, y) than this times |x| |y|.

    In units of half EPSILON, with d features: the dot product is off by d and the cosine by
    2 d + 6. Where the polynomial is used, the angle's share magnifies that by at most 1.6, and the
    polynomial adds under 30. That is 3.7 d + 40; the careful path has less. So has the chord
    between nearly parallel rows, which is off by under 2 d + 7 and is divided by about 2 pi. This
    is twice as much.
    """
    return (4 * n_features + 64) * EPSILON


@dataclass(frozen=True, order=True)
class Quotient:
    """A Rayleigh quotient as computed, and a number that the true one cannot exceed."""

    upper: float
    value: float


def rayleigh_quotient(X: NDArray, vector: NDArray, deadline: Deadline) -> Quotient | None:
    """`v' H v / v' v` for the kernel of X, or None if the time ran out.

    It also bounds the smallest eigenvalue of any table that has X among its rows.
    """
    image = product(ExactTiles(X), vector, deadline)
    if image is None:
        return None
    n, d = X.shape
    squares = vector @ vector
    value = float(vector @ image / squares)
    # Twice a bound on |v|' |H| |v|, to which the errors of the entries and of the sums are tied.
    size = float((np.abs(vector) @ np.linalg.norm(X, axis=1)) ** 2 / squares)
    upper = value + (entry_error(d) + (2 * n + 8) * EPSILON) * size
    return Quotient(upper, value if value > EPSILON * size else 0.0)
