"""Which rows left their residual in a proof.

A dual point is the training residuals, times a factor near 1 for each output and sign. So in
logarithms the training rows among some others all lie at one distance from the dual's entries.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtrc

_AGREEMENT = 1e-9
_MOST_PAIRS = 200_000
_MOST_OUTPUTS, _MOST_CLASSES = 16, 100
_FLUKE = 1e-6


@dataclass(frozen=True, eq=False)
class Matches:
    """For each row, whether its residual could have been recognised, and whether it was."""

    checked: NDArray
    found: NDArray


def match_residuals(residuals: NDArray, stored: NDArray, slack: float) -> Matches:
    """Look for rows of `residuals` (n, c) in `stored` (m, c), times factors within `exp(slack)`.

    An entry of zero is not checked.
    """
    each = [
        _match(sign * residuals[:, output], sign * stored[:, output], slack)
        for output in range(min(stored.shape[1], _MOST_OUTPUTS))
        for sign in (1, -1)
    ]
    return Matches(np.any([m.checked for m in each], 0), np.any([m.found for m in each], 0))


def match_softmax_residuals(residuals: NDArray, stored: NDArray, slack: float) -> Matches:
    """Balancing such a dual point shifts every class but one, and we are not told which."""
    n_classes = stored.shape[1]
    each = [
        _match(-residuals[:, output], -stored[:, output], slack)
        for output in range(min(n_classes, _MOST_CLASSES))
    ]
    best = max(each, key=lambda m: (m.found.sum(), -m.checked.sum()))
    is_sure = n_classes <= _MOST_CLASSES or best.found.sum() == best.checked.sum()
    return Matches(best.checked & is_sure, best.found & is_sure)


def _match(values: NDArray, stored: NDArray, slack: float) -> Matches:
    """Of the positive entries."""
    checked, found = np.zeros((2, len(values)), dtype=bool)
    rows = values > 0
    matched = _matched(np.log(values[rows]), _distinct(np.log(stored[stored > 0])), slack)
    if matched is not None:
        checked[rows], found[rows] = True, matched
    return Matches(checked, found)


def _distinct(values: NDArray) -> NDArray:
    values = np.sort(values)
    return values[np.diff(values, prepend=-np.inf) > 2 * _AGREEMENT]


def _matched(values: NDArray, known: NDArray, slack: float) -> NDArray | None:
    """None if the values are too few to rule out a coincidence."""
    probes = np.random.default_rng(0).permutation(_distinct(values))
    starts, ends = np.searchsorted(known, [probes - slack, probes + slack])
    n_probes = np.searchsorted(np.cumsum(ends - starts), _MOST_PAIRS, side="right")
    pairs = zip(probes[:n_probes], starts, ends, strict=False)
    offsets = np.sort(np.concatenate([[], *(known[a:b] - probe for probe, a, b in pairs)]))

    needed, crowding = 3, len(offsets) * _AGREEMENT / (2 * slack)
    while len(offsets) * pdtrc(needed - 2, crowding) > _FLUKE:
        needed += 1
    if n_probes < needed or len(known) < needed:
        return None
    company = np.searchsorted(offsets, offsets + _AGREEMENT) - np.arange(len(offsets))
    if company.max(initial=0) < needed:
        return np.zeros(len(values), dtype=bool)
    shifted = values + offsets[company.argmax() + company.max() // 2]
    first, last = np.searchsorted(known, [shifted - 3 * _AGREEMENT, shifted + 3 * _AGREEMENT])
    return last > first
