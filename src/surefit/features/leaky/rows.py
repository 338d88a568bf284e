"""The rows as the descent sees them, and the way back to the user's columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.features.leaky.network import LeakyNetwork

_LEAST_UNIT = 1e-100  # Weights are divided by the unit, and must stay finite.


@dataclass(frozen=True)
class TrainingRows:
    """`X` is `(given - centre) / unit`, then a column of `constant` if that is not 0.

    All columns share the unit, which guards against overflow and leaves the descent as it is.
    """

    X: NDArray
    centre: NDArray
    unit: float
    constant: float

    @classmethod
    def of(cls, given: NDArray, *, fit_intercept: bool) -> "TrainingRows":
        X, centre = np.array(given, order="C"), np.zeros(given.shape[1])
        if fit_intercept:
            # Measuring from one of the rows makes a constant column exactly 0.
            centre = given[0] + (given - given[0]).mean(axis=0)
            X -= centre
        unit = max(float(np.abs(X).max()) or 1.0, _LEAST_UNIT)
        X /= unit
        if not fit_intercept:
            return cls(X, centre, unit, 0.0)
        # Beside columns in other units, a constant of 1 would swamp them or never be learned.
        constant = float(X.std(axis=0).max()) or 1.0
        return cls(np.column_stack([X, np.full(len(X), constant)]), centre, unit, constant)

    def network(self, weights: NDArray, slope: float) -> LeakyNetwork:
        """From weights (c, columns of X, width)."""
        hidden = weights[:, : len(self.centre)] / self.unit
        return LeakyNetwork(hidden, self.constant * weights[:, -1] - self.centre @ hidden, slope)
