"""A column whose file holds values, and not their spelling."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.tables.cells import RawColumn
from surefit.tables.numbers import spell_number
from surefit.tables.schema import ColumnType, Kind

_BLOCK_ROWS = 2**14


class StoredColumn(RawColumn):
    """Numbers, dates or booleans. They are spelled out only if someone asks for their text."""

    decimal = "."

    def __init__(self, values: pd.Series, kind: Kind) -> None:
        self.values, self.declared = values, kind
        self.is_mostly_numbers, self.is_mostly_dates = kind == Kind.NUMBER, kind == Kind.DATE
        self.number_type = ColumnType(Kind.NUMBER)

    @cached_property
    def joined(self) -> str:  # type: ignore[override]
        return "\0".join(map("\0".join, self._spelled(np.arange(len(self.values)))))

    def at(self, rows: NDArray) -> Iterator[str]:
        for cells in self._spelled(rows):
            yield from cells

    @property
    def is_empty(self) -> bool:
        return bool(self.values.isna().all())

    def _spelled(self, rows: NDArray) -> Iterator[list[str]]:
        spell = {Kind.NUMBER: spell_number, Kind.DATE: _spell_time}.get(
            self.declared or Kind.TEXT, str
        )
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = self.values.iloc[rows[start : start + _BLOCK_ROWS]]
            pairs = zip(block.tolist(), block.isna().tolist(), strict=True)
            yield ["" if is_missing else spell(value) for value, is_missing in pairs]


def _spell_time(time: pd.Timestamp) -> str:
    return str(time).removesuffix(" 00:00:00")
