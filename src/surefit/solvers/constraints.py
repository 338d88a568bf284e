"""Reading the cones' constraints, a few atoms at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from surefit.networks.atoms import Cones

FEWER_PATTERNS = 'Use fewer patterns or columns, or grow them with certify="neurons".'
_SLACKS_AT_ONCE = 2**16


def slacks_in_turn(
    cones: Cones, patterns: NDArray, units: NDArray
) -> Iterator[tuple[slice, NDArray]]:
    step = max(_SLACKS_AT_ONCE // len(cones.scale), 8)
    for start in range(0, len(units), step):
        own = slice(start, start + step)
        yield own, cones.slacks(patterns[own], units[own])


def nearest_constraints(
    cones: Cones, patterns: NDArray, units: NDArray, count: int
) -> tuple[NDArray, NDArray]:
    """For each unit point, its `count` tightest constraints, and the least slack of the rest."""
    nearest, reach = np.empty((len(units), count), dtype=np.intp), np.full(len(units), np.inf)
    for own, slacks in slacks_in_turn(cones, patterns, units):
        slacks[:, cones.scale == 0] = np.inf
        order = np.argpartition(slacks, min(count, slacks.shape[1] - 1), axis=1)
        nearest[own] = order[:, :count]
        if count < slacks.shape[1]:
            reach[own] = slacks[np.arange(len(slacks)), order[:, count]]
    return nearest, reach


def unit_normals(cones: Cones, patterns: NDArray, constraints: NDArray) -> NDArray:
    return cones.normals(patterns, constraints) * cones.scale[constraints][..., None]
