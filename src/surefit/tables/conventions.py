"""Which decimal mark and date order a column uses, where its own cells leave that open."""

import re
from functools import cached_property
from itertools import islice

from surefit.runtime.errors import InputError
from surefit.tables.cells import RawColumn
from surefit.tables.dates import date_orders
from surefit.tables.grid import Grid
from surefit.tables.notes import excerpt
from surefit.tables.numbers import decimal_mark, without_unit
from surefit.tables.options import ReadOptions
from surefit.tables.schema import Schema

# Such as 1,234 or 1.234: a thousand times larger under one decimal mark than under the other.
_TWO_READINGS = r"[^\d.,\0]*+[1-9]\d{0,2}[.,]\d{3}[^\d.,\0]*+\0"
_AMBIGUOUS = re.compile(rf"\0(?={_TWO_READINGS})([^\0]*)")
_TELLING = re.compile(rf"\0(?!{_TWO_READINGS})([^\0.,]*+[.,][^\0]*)")
_SHORT_START = re.compile(r"\0\d\d?[-/.]")  # A day or month first, not the year.
_VOTES = 100


class Conventions:
    """Asks, in turn: the format, the user, the column, the other columns, the training file."""

    def __init__(self, grid: Grid, options: ReadOptions, known: Schema) -> None:
        self._grid, self._options, self._known = grid, options, known
        # What was taken for granted where nothing told, by the name of its option.
        self.assumed: dict[str, str | bool] = {}

    @cached_property
    def _marks(self) -> dict[str, str | None]:
        columns = self._grid.columns.items()
        return {name: _own_mark(c) for name, c in columns if not c.decimal and c.is_mostly_numbers}

    @cached_property
    def _orders(self) -> dict[str, dict[bool | None, str]]:
        columns = self._grid.columns.items()
        return {name: _own_orders(c) for name, c in columns if not c.declared and c.is_mostly_dates}

    @cached_property
    def file_decimal(self) -> str | None:
        marks = set(self._marks.values()) - {None}
        return self._options.decimal or (marks.pop() if len(marks) == 1 else self._known.decimal)

    @cached_property
    def file_dayfirst(self) -> bool | None:
        if self._options.dayfirst is not None:
            return self._options.dayfirst
        orders = {order for examples in self._orders.values() for order in examples} - {None}
        return orders.pop() if len(orders) == 1 else self._known.dayfirst

    def decimal(self, name: str) -> str:
        stated = self._grid.columns[name].decimal or self._options.decimal
        if mark := stated or self._marks.get(name) or self.file_decimal:
            return mark
        match = _AMBIGUOUS.search(f"\0{self._grid.columns[name].joined}\0")
        separator = self._grid.origin.separator
        # Commas between cells go with decimal points, and semicolons often with decimal commas.
        if match is None or separator == "," or ("." in match[1] and separator != ";"):
            if match:
                self.assumed["decimal"] = "."
            return "."
        raise InputError(
            f"In column {excerpt(name)}, the mark in {excerpt(match[1])} could set off decimals "
            "or thousands. Give the decimal mark: --decimal . or --decimal ,"
        )

    def dayfirst(self, name: str) -> bool:
        if self._options.dayfirst is not None:
            return self._options.dayfirst
        examples = self._orders.get(name, {})
        if True in examples and False in examples:
            raise InputError(
                f"Column {excerpt(name)} has the day first in {examples[True]!r} and the month "
                f"first in {examples[False]!r}. Correct the dates, or give --dayfirst or "
                "--no-dayfirst to read the others as missing."
            )
        if set(examples) != {None}:
            return False not in examples
        if self.file_dayfirst is not None:
            return self.file_dayfirst
        if re.match(r"\d+\.", examples[None]):
            self.assumed["dayfirst"] = True
            return True  # Nobody writes the month first between points.
        raise InputError(
            f"In column {excerpt(name)}, {examples[None]!r} could have the day or the month first. "
            "Give --dayfirst or --no-dayfirst."
        )


def _own_mark(column: RawColumn) -> str | None:
    if "." not in column.joined and "," not in column.joined:
        return None
    telling = [match[1] for match in islice(_TELLING.finditer(f"\0{column.joined}\0"), _VOTES)]
    return decimal_mark(without_unit("\0".join(telling), column.number_type.unit))


def _own_orders(column: RawColumn) -> dict[bool | None, str]:
    if not _SHORT_START.search("\0" + column.joined):
        return {}
    return date_orders(column.factorized()[1])
