"""Conformal intervals, from the sizes of the held-out errors."""

import math
import warnings
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.errors import InputError

_MOST_KEPT = 2000


@dataclass(frozen=True, eq=False)
class ErrorSizes:
    """A new row's error is at most `sizes[i]` with a chance of `coverages[i]`. Both rise."""

    sizes: NDArray
    coverages: NDArray

    @classmethod
    def of(cls, errors: NDArray, weight: NDArray) -> "ErrorSizes":
        order = np.argsort(np.abs(errors), kind="stable")
        # The new row counts as one more, of the mean weight, that might be the worst of all.
        coverages = np.cumsum(weight[order]) / (weight.sum() + weight.mean())
        kept = np.unique(np.linspace(0, len(order) - 1, _MOST_KEPT).round().astype(int))
        return cls(np.abs(errors)[order][kept], coverages[kept])

    def half_width(self, coverage: float) -> float:
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise InputError(f"coverage={coverage!r}. Give a share between 0 and 1, such as 0.9.")
        place = np.searchsorted(self.coverages, coverage - 1e-12)
        if place < len(self.sizes):
            return float(self.sizes[place])
        most = math.floor(1e4 * self.coverages[-1]) / 1e4
        warnings.warn(
            f"The held-out rows support a coverage of up to {most}, "
            f"so the intervals for {coverage} are infinite. Ask for less, or fit on more rows.",
            stacklevel=4,
        )
        return math.inf
