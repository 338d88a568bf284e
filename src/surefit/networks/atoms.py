"""Atom families: all that pricing, the slide, the cone solver and the bounds know of a neuron.

An atom has `slots * d` hidden weights u and a scalar activation that is positively homogeneous in
u. Inside its cone the activation is linear: a sum over its slots of a masked copy of X times that
slot's weights. A ReLU neuron has one slot; a subnetwork with m first-layer units would have m. A
family whose penalty is a multiple of `|u| |a|` puts that factor in its `Problem`'s alpha.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from surefit.rows import Array


@dataclass(frozen=True)
class Atoms:
    """A network in the making: hidden (m, slots * d), output (m, c) and intercept (c,)."""

    hidden: NDArray
    output: NDArray
    intercept: NDArray

    @classmethod
    def none(cls, size: int, intercept: NDArray) -> "Atoms":
        return cls(np.zeros((0, size)), np.zeros((0, len(intercept))), intercept)

    def __len__(self) -> int:
        return len(self.hidden)

    @property
    def strengths(self) -> NDArray:
        """|u| |a| for each atom."""
        return np.linalg.norm(self.hidden, axis=1) * np.linalg.norm(self.output, axis=1)

    def take(self, chosen: NDArray) -> "Atoms":
        return Atoms(self.hidden[chosen], self.output[chosen], self.intercept)

    def joined(self, other: "Atoms") -> "Atoms":
        hidden = np.vstack([self.hidden, other.hidden])
        return Atoms(hidden, np.vstack([self.output, other.output]), self.intercept)

    def with_strengths(self, strengths: NDArray) -> "Atoms":
        """The same directions, balanced so that |u| = |a|, without the atoms of strength zero."""
        kept = strengths > 0
        lengths = np.sqrt(strengths[kept])[:, None]
        hidden, output = unit_rows(self.hidden[kept]), unit_rows(self.output[kept])
        return Atoms(lengths * hidden, lengths * output, self.intercept)

    def balanced(self) -> "Atoms":
        return self.with_strengths(self.strengths)


class Layer(Protocol):
    """One block's rounded activations and their pullback."""

    def outputs(self, hidden: Array, output: Array, widths: Array) -> Array:
        """Outputs (n, c), with each atom's kinks rounded by a parabola of its width."""

    def pull_back(self, Z: Array) -> tuple[Array, Array]:
        """The gradients of `sum(Z * outputs)` in the last call's hidden and output weights."""


class Cones(Protocol):
    """The regions of hidden weights that keep P patterns: `normal . u >= 0` for each constraint."""

    masks: NDArray  # (n, P * slots): the rows that each slot of each pattern sees.

    @property
    def scale(self) -> NDArray:
        """For each constraint, what makes its normal about a unit vector; 0 if it is redundant."""

    def slacks(self, patterns: NDArray, hidden: NDArray) -> NDArray:
        """Scaled constraint products, (atoms, constraints), for atoms in the given patterns."""

    def normals(self, patterns: NDArray, constraints: NDArray) -> NDArray:
        """Unscaled normals, (..., slots * d), for two index arrays that broadcast."""


class AtomFamily(Protocol):
    bias: bool  # The last column of X is a constant 1.
    slots: int

    def activations(self, X: Array, hidden: Array) -> Array:
        """The exact activations, (n, m)."""

    def layer(self, X: Array, workspace: dict[str, Array]) -> Layer:
        """Layers that share a workspace must each pull back before the next one's outputs."""

    def draw(self, rows: NDArray, rng: np.random.Generator) -> NDArray:
        """Random hidden weights for standardised columns, with a kink at each given row."""

    def patterns(self, X: NDArray, hidden: NDArray) -> NDArray:
        """The patterns of these atoms, as booleans with a row for each row of X."""

    def cones(self, X: NDArray, patterns: NDArray) -> Cones: ...


def unit_rows(matrix: NDArray) -> NDArray:
    """Rows of length 1; zero rows stay zero."""
    lengths = np.linalg.norm(matrix, axis=-1, keepdims=True)
    return matrix / np.where(lengths > 0, lengths, 1)
