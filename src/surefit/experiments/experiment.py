"""What an experiment is, and what it may claim."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from pandas import DataFrame

from surefit.experiments.lab import Lab

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Claim:
    """A statement of a paper, tested by comparing a measurement with a threshold.

    Parameters
    ----------
    claim : str
        One sentence, which names the measurement in brackets at its end.
    measured : float
        The measurement. NaN fails every comparison.
    comparison : {"<", "<=", ">", ">="}
        How `measured` must relate to `threshold`.
    threshold : float
        The value that it is compared with.

    Examples
    --------
    >>> Claim("More rows lower the error (the ratio).", 0.1, "<", 0.5).holds
    True
    """

    claim: str
    measured: float
    comparison: Literal["<", "<=", ">", ">="]
    threshold: float

    @property
    def holds(self) -> bool:
        """The outcome of the comparison."""
        return bool(_COMPARISONS[self.comparison](self.measured, self.threshold))


@dataclass(frozen=True)
class Experiment:
    """A table of raw numbers, with the claims and the figure that follow from it alone.

    Parameters
    ----------
    name : str
        Part of the names of its files.
    measure : function of a Lab
        Returns the table. A column whose name starts with "_" holds arrays for the figure, and
        stays out of the CSV file.
    judge : function of the table
        Yields the claims.
    draw : function of the table and a matplotlib Figure
        Fills the figure.
    inches : (width, height)
        The figure's size.
    needs_data : bool
        Whether it is skipped unless the user gives a data set, which is then `Lab.data`.

    Examples
    --------
    >>> means = Experiment(
    ...     "means",
    ...     measure=lambda lab: DataFrame({"error": [0.3, 0.1]}),
    ...     judge=lambda table: [Claim("Errors are small (the most).", table.error.max(), "<", 1)],
    ...     draw=lambda table, figure: figure.subplots().plot(table.error),
    ... )
    >>> [claim.holds for claim in means.judge(means.measure(None))]
    [True]
    """

    name: str
    measure: Callable[[Lab], DataFrame]
    judge: Callable[[DataFrame], Iterable[Claim]]
    draw: Callable[[DataFrame, Figure], None]
    inches: tuple[float, float] = (9.0, 3.6)
    needs_data: bool = False


def no_claims(table: DataFrame) -> Iterable[Claim]:
    """The judge of an experiment that only illustrates what is true by construction."""
    return ()


def log_log_slope(table: DataFrame, x: str, y: str) -> float:
    """Through the medians over seeds. NaN if one is missing or not positive, so its claim fails."""
    medians = table.groupby(x)[y].agg(lambda values: values.median(skipna=False))
    if len(medians) < 2 or not (np.isfinite(medians) & (medians > 0)).all():
        return np.nan
    return float(np.polyfit(np.log(medians.index), np.log(medians), 1)[0])
