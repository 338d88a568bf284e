"""The few constraints of each cone that the interior-point method carries."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csc_array

from surefit.networks.atoms import Cones, unit_rows
from surefit.runtime.memory import require_memory

ROWS_PER_UNKNOWN = 20
_SLACKS_AT_ONCE = 2**16
_VIOLATION = 1e-9  # Of a unit neuron against a unit row. Less than this is rounding.


@dataclass(frozen=True)
class Violations:
    """Constraints that atoms break, in order of atom. `depth` is for unit hidden weights."""

    atom: NDArray
    constraint: NDArray
    depth: NDArray


class WorkingRows:
    """For each atom, the constraints nearest to its anchor, which is a point of its cone.

    Multipliers for any subset of the constraints give a valid bound.
    """

    def __init__(self, cones: Cones, patterns: NDArray, anchors: NDArray) -> None:
        self._cones, self._patterns, self._anchors = cones, patterns, unit_rows(anchors)
        self._redundant = np.flatnonzero(cones.scale == 0)
        size = anchors.shape[1]
        self.count = min(len(cones.scale) - len(self._redundant), ROWS_PER_UNKNOWN * size)
        require_memory(
            8 * len(patterns) * size * (3 * self.count + 8 * size),
            purpose="The constraints of these patterns",
            remedy='Use fewer patterns or columns, or grow them with certify="neurons".',
        )
        nearest = [
            np.argpartition(slacks, self.count - 1, axis=1)[:, : self.count].copy()
            for _, slacks in self._slacks(self._anchors)
        ]
        self._rows = np.concatenate(nearest)
        self._normals = self._unit_normals(patterns[:, None], self._rows)

    def products(self, hidden: NDArray) -> NDArray:
        return (self._normals @ hidden[:, :, None])[:, :, 0]

    def pull_back(self, multipliers: NDArray) -> NDArray:
        return (multipliers[:, None, :] @ self._normals)[:, 0, :]

    def blocks(self, weights: NDArray) -> NDArray:
        return self._normals.mT @ (self._normals * weights[:, :, None])

    def violations(self, hidden: NDArray) -> Violations:
        """Check every constraint, not only the working ones."""
        found = []
        for start, slacks in self._slacks(unit_rows(hidden)):
            broken = np.flatnonzero(slacks < -_VIOLATION)
            found.append((broken + start * slacks.shape[1], -slacks.ravel()[broken]))
        places, depth = (np.concatenate(part) for part in zip(*found, strict=True))
        return Violations(*np.divmod(places, len(self._cones.scale)), depth)

    def repaired(self, hidden: NDArray, violations: Violations) -> NDArray:
        """Each atom turned towards its anchor just far enough to lie in its cone."""
        normals = self._unit_normals(self._patterns[violations.atom], violations.constraint)
        room = np.maximum(np.vecdot(normals, self._anchors[violations.atom]), 0)
        share = np.zeros((len(hidden), 1))
        np.maximum.at(share[:, 0], violations.atom, violations.depth / (violations.depth + room))
        turned = (1 - share) * unit_rows(hidden) + share * self._anchors
        return turned * np.linalg.norm(hidden, axis=1, keepdims=True)

    def exchange(self, violations: Violations, slack: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Let the worst violations replace the slackest rows. Returns their atoms, places, depths."""
        n_constraints = len(self._cones.scale)
        carried = self._rows + n_constraints * np.arange(len(self._rows))[:, None]
        keys = violations.constraint + n_constraints * violations.atom
        new = np.flatnonzero(~np.isin(keys, carried, kind="table"))
        new = new[np.argsort(violations.atom[new] - violations.depth[new] / 2)]
        atom = violations.atom[new]
        rank = np.arange(len(new)) - np.searchsorted(atom, atom)
        new, atom, rank = (array[rank < max(self.count // 4, 1)] for array in (new, atom, rank))

        changed, place_of_atom = np.unique(atom, return_inverse=True)
        place = np.argsort(-slack[changed], axis=1)[place_of_atom, rank]
        self._rows[atom, place] = constraint = violations.constraint[new]
        self._normals[atom, place] = self._unit_normals(self._patterns[atom], constraint)
        return atom, place, violations.depth[new]

    def snapshot(self, multipliers: NDArray) -> tuple[NDArray, NDArray]:
        return self._rows.copy(), multipliers.copy()

    def as_sparse(self, rows: NDArray, multipliers: NDArray) -> csc_array:
        """A snapshot's multipliers, (constraints, atoms), for the unscaled constraints."""
        atom = np.repeat(np.arange(len(rows)), self.count)
        values = (multipliers * self._cones.scale[rows]).ravel()
        shape = (len(self._cones.scale), len(rows))
        matrix = csc_array(coo_array((values, (rows.ravel(), atom)), shape=shape))
        matrix.eliminate_zeros()
        return matrix

    def _slacks(self, hidden: NDArray) -> Iterator[tuple[int, NDArray]]:
        step = max(_SLACKS_AT_ONCE // len(self._cones.scale), 8)
        for start in range(0, len(hidden), step):
            own = slice(start, start + step)
            slacks = self._cones.slacks(self._patterns[own], hidden[own])
            slacks[:, self._redundant] = np.inf
            yield start, slacks

    def _unit_normals(self, patterns: NDArray, constraints: NDArray) -> NDArray:
        return (
            self._cones.normals(patterns, constraints) * self._cones.scale[constraints][..., None]
        )
