"""The few constraints of each cone that the interior-point method carries."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.networks.atoms import Cones, unit_rows
from surefit.runtime.memory import require_memory
from surefit.solvers.constraints import (
    FEWER_PATTERNS,
    nearest_constraints,
    slacks_in_turn,
    unit_normals,
)
from surefit.solvers.linear import times

_ROWS_PER_UNKNOWN = 30
_NUMBERS_TO_SPARE = 10**6  # Small problems carry every constraint.
_VIOLATION = 1e-9  # Of a unit neuron against a unit row. Less than this is rounding.


@dataclass(frozen=True)
class Violations:
    """Constraints that atoms break, in order of atom. `depth` is for unit hidden weights."""

    atom: NDArray
    constraint: NDArray
    depth: NDArray


class WorkingRows:
    """For each atom, the constraints nearest to a point of its cone."""

    def __init__(self, cones: Cones, patterns: NDArray, points: NDArray) -> None:
        self._cones, self._patterns, size = cones, patterns, points.shape[1]
        wanted = max(_ROWS_PER_UNKNOWN * size, _NUMBERS_TO_SPARE // points.size)
        self.count = min(int(np.count_nonzero(cones.scale)), wanted)
        require_memory(
            8 * points.size * (3 * self.count + 8 * size),
            purpose="The constraints of these patterns",
            remedy=FEWER_PATTERNS,
        )
        self._rows = nearest_constraints(cones, patterns, unit_rows(points), self.count)[0]
        self._normals = unit_normals(cones, patterns[:, None], self._rows)

    def products(self, hidden: NDArray) -> NDArray:
        return times(self._normals, hidden)

    def pull_back(self, multipliers: NDArray) -> NDArray:
        return (multipliers[:, None, :] @ self._normals)[:, 0, :]

    def blocks(self, weights: NDArray) -> NDArray:
        return self._normals.mT @ (self._normals * weights[:, :, None])

    def violations(self, hidden: NDArray) -> Violations:
        """Check every constraint, not only the working ones."""
        found = []
        for own, slacks in slacks_in_turn(self._cones, self._patterns, unit_rows(hidden)):
            broken = np.flatnonzero(slacks < -_VIOLATION)
            found.append((broken + own.start * slacks.shape[1], -slacks.ravel()[broken]))
        places, depth = (np.concatenate(part) for part in zip(*found, strict=True))
        return Violations(*np.divmod(places, len(self._cones.scale)), depth)

    def exchange(self, violations: Violations, slack: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Swap the worst violations for the slackest rows. Returns their atoms, places, depths."""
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
        self._normals[atom, place] = unit_normals(self._cones, self._patterns[atom], constraint)
        return atom, place, violations.depth[new]
