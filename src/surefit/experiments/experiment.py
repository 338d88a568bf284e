"""What an experiment is, and what it may claim."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from surefit.experiments.lab import Lab

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Claim:
    """Whether it holds is computed and never stated, and a measurement of NaN fails."""

    claim: str
    measured: float
    comparison: Literal["<", "<=", ">", ">="]
    threshold: float

    @property
    def holds(self) -> bool:
        return bool(_COMPARISONS[self.comparison](self.measured, self.threshold))


@dataclass(frozen=True)
class Experiment:
    """`measure` makes a table of raw numbers, and `judge` and `draw` see nothing else.

    A column whose name starts with "_" holds arrays for the figure, and stays out of the CSV file.
    """

    name: str
    measure: Callable[[Lab], DataFrame]
    judge: Callable[[DataFrame], Iterable[Claim]]
    draw: Callable[[DataFrame, Figure], None]
    inches: tuple[float, float] = (9.0, 3.6)
    needs_data: bool = False
