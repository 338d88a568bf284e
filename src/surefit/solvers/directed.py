"""Atoms with fixed output directions, on top of a design."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Directed:
    """Atom j lives in pattern `patterns[j]` and adds its activation along `directions[j]`."""

    patterns: NDArray
    directions: NDArray
    n_patterns: int

    @classmethod
    def one_each(cls, directions: NDArray) -> "Directed":
        return cls(np.arange(len(directions)), directions, len(directions))

    @classmethod
    def both_signs(cls, n_patterns: int, n_outputs: int) -> "Directed":
        """An atom for each pattern, output and sign."""
        axes = np.repeat(np.eye(n_outputs), n_patterns, axis=0)
        patterns = np.tile(np.arange(n_patterns), 2 * n_outputs)
        return cls(patterns, np.concatenate([axes, 0 - axes]), n_patterns)

    def __len__(self) -> int:
        return len(self.patterns)

    def spread(self, hidden: NDArray) -> NDArray:
        """The atoms' hidden weights (P, k) as the design's weights (patterns, k, c)."""
        # Atoms come in whole rounds of the patterns.
        rounds = hidden.reshape(-1, self.n_patterns, hidden.shape[1])
        directions = self.directions.reshape(-1, self.n_patterns, self.directions.shape[1])
        return rounds.transpose(1, 2, 0) @ directions.transpose(1, 0, 2)

    def collect(self, pull: NDArray) -> NDArray:
        """The transpose of `spread`."""
        return np.vecdot(pull[self.patterns], self.directions[:, None, :])
