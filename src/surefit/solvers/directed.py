"""Atoms with fixed output directions, on top of a design."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from surefit.solvers.design import Curvature, Gram


@dataclass(frozen=True)
class Directed:
    """Atom j lives in pattern `patterns[j]` and adds its activation along `directions[j]`.

    If `paired`, the second half of the atoms is the first half with the directions negated.
    """

    patterns: NDArray
    directions: NDArray
    n_patterns: int
    paired: bool = False

    @classmethod
    def one_each(cls, directions: NDArray) -> "Directed":
        return cls(np.arange(len(directions)), directions, len(directions))

    @classmethod
    def both_signs(cls, n_patterns: int, n_outputs: int) -> "Directed":
        """An atom for each pattern, output and sign."""
        axes = np.repeat(np.eye(n_outputs), n_patterns, axis=0)
        patterns = np.tile(np.arange(n_patterns), 2 * n_outputs)
        return cls(patterns, np.concatenate([axes, 0 - axes]), n_patterns, paired=True)

    def __len__(self) -> int:
        return len(self.patterns)

    @cached_property
    def positive_half(self) -> "Directed":
        half = len(self) // 2
        return Directed(self.patterns[:half], self.directions[:half], self.n_patterns)

    def spread(self, hidden: NDArray) -> NDArray:
        """The atoms' hidden weights (P, k) as the design's weights (patterns, k, c)."""
        # Atoms come in whole rounds of the patterns.
        rounds = hidden.reshape(-1, self.n_patterns, hidden.shape[1])
        directions = self.directions.reshape(-1, self.n_patterns, self.directions.shape[1])
        return rounds.transpose(1, 2, 0) @ directions.transpose(1, 0, 2)

    def collect(self, pull: NDArray) -> NDArray:
        """The transpose of `spread`."""
        return np.vecdot(pull[self.patterns], self.directions[:, None, :])


class DirectedGrams:
    """The loss's Hessian between chosen atoms, from the Gram matrices of their patterns."""

    def __init__(self, curvature: Curvature, atoms: Directed) -> None:
        self._curvature, self._atoms = curvature, atoms
        self._latest: tuple[tuple[bytes, int], Gram] | None = None

    def between(self, chosen: NDArray) -> tuple[NDArray, NDArray]:
        """The Hessian with the intercept eliminated, and the one between atoms and intercept."""
        patterns, directions = self._atoms.patterns[chosen], self._atoms.directions[chosen]
        count, size = len(chosen), self._curvature.design.shape[1]
        shared = len(self._curvature.totals) == 1
        outputs = [slice(None)] if shared else [slice(o, o + 1) for o in range(directions.shape[1])]
        matrix = np.zeros((count, size, count, size))
        cross = np.zeros((count, size, directions.shape[1]))
        for index, own in enumerate(outputs):
            if (along := directions[:, own]).any():
                gram = self._gram(patterns, index)
                matrix += gram.matrix.reshape(matrix.shape) * (along @ along.T)[:, None, :, None]
                cross[:, :, own] = gram.cross.reshape(count, size, 1) * along[:, None, :]
        return matrix.reshape(count * size, count * size), cross.reshape(count * size, -1)

    def _gram(self, patterns: NDArray, output: int) -> Gram:
        # With both signs of every output, the outputs ask for the same matrix in turn.
        key = (patterns.tobytes(), output)
        if self._latest is None or self._latest[0] != key:
            self._latest = key, self._curvature.gram(patterns, output)
        return self._latest[1]
