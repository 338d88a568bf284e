"""From a raw table to the inputs of a network."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.tabular.cells import Kind, read_cells
from surefit.tabular.columns import Column, ScaledColumn, fit_column
from surefit.tabular.frames import Name
from surefit.tabular.identifiers import is_identifier

ID_LIKE = "identifier"
CONSTANT = "constant"

# Each column's cells, as `read_cells` gives them.
Cells = Mapping[Name, NDArray]


@dataclass(frozen=True)
class Encoder:
    """The columns in use, in the order of the network's inputs."""

    columns: tuple[Column, ...]

    @property
    def width(self) -> int:
        # A network needs an input, so a table without a useful column gives one of zeros.
        return max(sum(column.width for column in self.columns), 1)

    def read(self, frame: pd.DataFrame) -> Cells:
        """Read each column as it was read in training."""
        return {column.name: read_cells(frame[column.name], column.kind) for column in self.columns}

    def encode(self, cells: Cells, rows: NDArray) -> NDArray:
        """The inputs, (len(rows), width), for the rows with these indices."""
        inputs = np.zeros((len(rows), self.width))
        start = 0
        for column in self.columns:
            inputs[:, start : start + column.width] = column.encode(cells[column.name][rows])
            start += column.width
        return inputs

    def outside_range(self, cells: Cells, *, margin: float) -> list[Name]:
        """The columns with a cell past the training range by over `margin` times its width."""
        return [
            column.name
            for column in self.columns
            if isinstance(column, ScaledColumn)
            and column.is_outside(cells[column.name], margin=margin).any()
        ]


def fit_encoder(
    cells: Cells, kinds: Mapping[Name, Kind], weight: NDArray, keep: Collection[Name]
) -> tuple[Encoder, dict[Name, str]]:
    """The encoder for these distinct rows, and why each other column was left out.

    Columns in `keep` are never taken for identifiers.
    """
    columns, ignored = [], {}
    for name, kind in kinds.items():
        if name not in keep and is_identifier(name, kind, cells[name]):
            ignored[name] = ID_LIKE
        elif column := fit_column(name, kind, cells[name], weight):
            columns.append(column)
        else:
            ignored[name] = CONSTANT
    return Encoder(tuple(columns)), ignored
