"""How much each column matters to the predictions."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.report.subject import Subject
from surefit.report.wording import shortened

MOST_BARS = 20
MOST_SHUFFLED_COLUMNS = 2000

_MOST_ROWS, _FEWEST_ROWS = 500, 16
# Shuffling each of d columns in n rows reads n * d * d cells.
_SHUFFLED_CELLS, _CELLS_AT_ONCE = 5e7, 2e6


class Method(StrEnum):
    CONTRIBUTIONS = "contributions"
    SHUFFLING = "shuffling"


@dataclass(frozen=True, eq=False)
class Importances:
    """`shares` has one entry for each feature. They sum to 1, or are all 0."""

    method: Method
    names: list[str]
    shares: NDArray

    @property
    def ranking(self) -> list[int]:
        """The positions of the columns that matter at all, most important first."""
        order = np.argsort(-self.shares, kind="stable")
        return order[self.shares[order] > 0].tolist()

    @property
    def bars(self) -> list[tuple[str, float]]:
        return [(self.names[place], self.shares[place]) for place in self.ranking[:MOST_BARS]]

    @property
    def rest(self) -> tuple[int, float]:
        """The number of columns that have no bar, and their share."""
        return len(self.names) - len(self.bars), float(self.shares[self.ranking[MOST_BARS:]].sum())


def importances(subject: Subject) -> Importances | None:
    """None if they would take too long to measure."""
    names = [shortened(name) for name in subject.origin.features]
    if subject.is_tabular and hasattr(subject.model, "feature_importances_"):
        return Importances(Method.CONTRIBUTIONS, names, subject.model.feature_importances_)
    if len(names) > MOST_SHUFFLED_COLUMNS or len(subject.X) < 2:
        return None
    sizes = _changes_by_shuffling(subject)
    return Importances(Method.SHUFFLING, names, sizes / (sizes.sum() or 1))


def _changes_by_shuffling(subject: Subject) -> NDArray:
    n_columns = subject.X.shape[1]
    n_rows = int(np.clip(_SHUFFLED_CELLS / n_columns**2, _FEWEST_ROWS, _MOST_ROWS))
    X = subject.sample(n_rows).X
    X = X.iloc[np.random.default_rng(0).permutation(len(X))]
    n_rows, before = len(X), subject.outputs(X)
    at_once = int(_CELLS_AT_ONCE / n_rows / (n_columns + before.shape[1])) + 1
    sizes = []
    for start in range(0, n_columns, at_once):
        places = range(start, min(start + at_once, n_columns))
        copies = pd.concat([X] * len(places), ignore_index=True)
        for copy, place in enumerate(places):
            # Each row takes its neighbour's cell, so that none keeps its own.
            rows = slice(copy * n_rows, (copy + 1) * n_rows)
            copies.iloc[rows, place] = X.iloc[:, place].array.take(np.arange(n_rows) - 1)
        after = subject.outputs(copies).reshape(len(places), *before.shape)
        changes = np.abs(after - before)
        # A product of matrices rounds differently with their size.
        sizes.append(np.where(changes > 1e-12 * np.abs(before), changes, 0).sum(axis=(1, 2)))
    return np.concatenate(sizes)
