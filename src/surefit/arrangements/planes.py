"""The distinct planes of a matrix's rows, as unit normals in the space that they span."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from surefit.arrangements.scaling import column_exponents, unit_rows

# How far a unit row may be moved, to merge it with another or to lower the rank.
_NOISE = 1e-13
_MERGING_ROUNDS = 4
_EPS = np.finfo(float).eps


class Planes:
    """Row i of X is a positive multiple of `orientation[i] * normals[plane[i]]`, up to `blur`.

    Zero rows have orientation 0. With `balance`, the columns are first brought to one scale.
    """

    def __init__(self, X: NDArray, *, balance: bool) -> None:
        nonzero = X != 0
        self._rows, self._columns = nonzero.any(axis=1), nonzero.any(axis=0)
        X = X[np.ix_(self._rows, self._columns)]
        exponents = column_exponents(X) if balance else np.zeros(X.shape[1], dtype=np.intc)
        # With no exponent above zero, a unit point is no longer in the scaled coordinates.
        self._exponents = exponents - exponents.max() if X.size else exponents
        self._units, self._lengths = unit_rows(X, self._exponents)

        random = np.random.default_rng(0)
        leader = _first_parallel(self._units, random)
        # Planes in a random order make a shallow tree, however the rows were sorted.
        leaders = random.permutation(np.flatnonzero(leader == np.arange(len(leader))))
        place = np.empty(len(leader), dtype=np.intp)
        place[leaders] = np.arange(len(leaders))
        self._distinct = self._units[leaders]
        self.plane = np.zeros(len(self._rows), dtype=np.intp)
        self.plane[self._rows] = place[leader]
        self.orientation = np.zeros(len(self._rows), dtype=np.int8)
        self.orientation[self._rows] = np.sign(np.vecdot(self._units, self._units[leader]))

    def __len__(self) -> int:
        return len(self._distinct)

    @cached_property
    def rank(self) -> int:
        full = min(self._distinct.shape)
        # A few rows usually settle it, at a small part of the cost of a decomposition.
        sample = self._distinct[: 2 * full]
        gram = sample.T @ sample if len(sample) > full else sample @ sample.T
        if full == 0 or np.linalg.eigvalsh(gram)[0] > 1e-10 * np.trace(gram):
            return full
        return len(self._basis)

    @cached_property
    def normals(self) -> NDArray:
        """(planes, rank)."""
        return self._distinct @ self._basis.T

    def gates(self, points: NDArray) -> NDArray:
        """Points (P, rank) among the normals, as unit vectors (d, P) among the rows of X."""
        gates = np.zeros((len(self._columns), len(points)))
        gates[self._columns] = unit_rows(points @ self._basis, self._exponents)[0].T
        return gates

    def blur(self, thickness: float) -> NDArray:
        """How far each row can be on the wrong side, if only cells this thin go unlisted.

        By Bang's plank theorem, m planks of half-width t cannot cover a ball of radius over m t.
        So that close to any unit point lies one that is clear of every plane, in a listed cell.
        """
        stand_ins = (self.normals @ self._basis)[self.plane[self._rows]]
        moved = self._units - self.orientation[self._rows, None] * stand_ins
        share = len(self) * thickness + np.sqrt(np.vecdot(moved, moved))
        share += (self.rank + 2) ** 2 * _EPS
        blur = np.zeros(len(self._rows))
        # The extra 1% covers every vector above that is only nearly of unit length.
        blur[self._rows] = 1.01 * share * self._lengths + np.finfo(float).smallest_normal
        return blur

    @cached_property
    def _basis(self) -> NDArray:
        """Orthonormal rows that span the planes' normals, up to noise.

        They are not whitened: that would magnify rounding in the data into cells.
        """
        if not len(self):
            return np.empty((0, 0))
        tall = len(self) > self._distinct.shape[1]
        factor = np.linalg.qr(self._distinct, mode="r") if tall else self._distinct
        directions = np.linalg.svd(factor, full_matrices=False)[2]
        tails = np.cumsum((self._distinct @ directions[::-1].T) ** 2, axis=1).max(axis=0)
        return directions[: np.count_nonzero(tails > _NOISE**2)]


def _first_parallel(units: NDArray, random: np.random.Generator) -> NDArray:
    """For each unit row, the one row that stands for all that are parallel to it."""
    probe = random.standard_normal(units.shape[1])
    keys = np.abs(units @ (probe / np.linalg.norm(probe)))
    leader, pending = np.arange(len(units)), np.argsort(keys)
    # Close keys only suggest parallel rows. Those never merged cost time, not correctness.
    for _ in range(_MERGING_ROUNDS):
        leads = np.diff(keys[pending], prepend=-1.0) > _NOISE
        first, pending = pending[leads][np.cumsum(leads) - 1][~leads], pending[~leads]
        ours, theirs = units[pending], units[first]
        gap = ours - np.sign(np.vecdot(ours, theirs))[:, None] * theirs
        parallel = np.vecdot(gap, gap) <= _NOISE**2
        leader[pending[parallel]] = first[parallel]
        pending = pending[~parallel]
    return leader
