"""A polynomial for the arc cosine, which vectorises where the C library's does not."""

import math
from fractions import Fraction

# The series' terms beyond these sum to less than 2**-64.
_TERMS = 56
_DEGREE = 20


def economised_series() -> tuple[list[Fraction], Fraction]:
    """Coefficients of S, lowest first, and a bound on its error, in exact arithmetic.

    `arccos(1 - 2 z) = 2 sqrt(z) S(z)` for z from 0 to 1/2. Each high power of the Taylor series is
    cancelled with a Chebyshev polynomial of that interval, which is at most 1 in size there.
    """
    series = [Fraction(math.comb(2 * k, k), 4**k * (2 * k + 1)) for k in range(_TERMS)]
    # The coefficients fall, so the tail is under a geometric series.
    error = series[-1] / 2 ** (_TERMS - 1)
    for n in range(_TERMS - 1, _DEGREE, -1):
        chebyshev = [
            (-1) ** (n - k) * (n * math.comb(n + k, 2 * k) * 8**k // (n + k)) for k in range(n + 1)
        ]
        weight = series[n] / chebyshev[n]
        series = [term - weight * other for term, other in zip(series, chebyshev[:n], strict=False)]
        error += abs(weight)
    return series, error
