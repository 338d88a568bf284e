"""Widths that are enough, by concentration inequalities."""

import math


def hoeffding_width(n_rows: int, margin: float, target: float, probability: float) -> int:
    """Under the infinite-width weights, a row's output is a mean of m terms in [-1, 1].

    So some row falls to the target with probability at most `n exp(-m (margin - target)^2 / 2)`.
    """
    return math.ceil(2 * math.log(n_rows / (1 - probability)) / (margin - target) ** 2)


def chernoff_width(
    n_rows: int, eigenvalue: float, target: float, squared_norm: float, probability: float
) -> int:
    """The kernel is a mean of m matrices `D X X' D`, whose norms are at most `squared_norm` = R.

    With `s = target / eigenvalue`, its smallest eigenvalue falls to the target with probability
    at most `n exp(-m eigenvalue (1 - s + s log s) / R)`.
    """
    shortfall = (eigenvalue - target) / eigenvalue
    # The second form is a lower bound that does not cancel as s nears 1.
    share = target / eigenvalue
    rate = shortfall + share * math.log(share) if shortfall > 1e-3 else shortfall**2 / 2
    return math.ceil(squared_norm * math.log(n_rows / (1 - probability)) / (eigenvalue * rate))
