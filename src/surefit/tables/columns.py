"""From a column of text to typed values."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from surefit.runtime.errors import InputError
from surefit.tables.cells import RawColumn, is_missing
from surefit.tables.conventions import Conventions
from surefit.tables.dates import parse_dates
from surefit.tables.grid import Grid
from surefit.tables.notes import Notes, excerpt, listed
from surefit.tables.numbers import parse_numbers, without_unit
from surefit.tables.schema import ColumnType, Kind

_TRUTHS = {"true": True, "false": False}
# A column that is known to be boolean may come back in another program's spelling.
_KNOWN_TRUTHS = _TRUTHS | {"1": True, "0": False, "1.0": True, "0.0": False}
_LEADING_ZERO = re.compile(r"\x000\d+\0")
_LARGEST_EXACT = 2**53
_DAMAGED_SHARE = 0.1
_FEW_VALUES = 20


@dataclass(frozen=True)
class _Parsed:
    """`marked` are the spellings of "missing" that occur, `damaged` the unreadable rows."""

    values: pd.Series
    marked: list[str]
    damaged: list[int]

    @property
    def n_read(self) -> int:
        return int(self.values.notna().sum())


class ColumnReader:
    def __init__(self, grid: Grid, conventions: Conventions, notes: Notes) -> None:
        self._grid, self._conventions, self._notes = grid, conventions, notes

    def read_as(self, name: str, column_type: ColumnType) -> pd.Series:
        """The values under a type that is already settled."""
        cells = self._grid.columns[name].cells()
        parsed = self._parse(name, cells, column_type)
        if len(parsed.damaged) > parsed.n_read:
            row = parsed.damaged[0]
            raise InputError(
                f"Column {excerpt(name)} held {column_type.kind}s in training, but line "
                f"{self._grid.lines[row]} has {excerpt(cells[row])}. Write its cells as the "
                "training file does, or check --decimal and --dayfirst."
            )
        self._report(name, cells, column_type, parsed)
        return parsed.values

    def infer(self, name: str, *, is_categorical: bool) -> tuple[pd.Series, ColumnType]:
        """The values and their type. In a column of categories, no cell counts as damaged."""
        column = self._grid.columns[name]
        cells = column.cells()
        column_type = self._likely_type(name, column)
        parsed = self._parse(name, cells, column_type)
        if parsed.damaged and (is_categorical or not _is_damage(parsed, cells)):
            if not is_categorical:
                row = parsed.damaged[0]
                self._notes.on_column(
                    name,
                    f"read as text, because {len(parsed.damaged):,} of its cells are no "
                    f"{column_type.kind}s, such as {excerpt(cells[row])} in line "
                    f"{self._grid.lines[row]}.",
                )
            column_type = self._text_type(column)
            parsed = self._parse(name, cells, column_type)
        self._report(name, cells, column_type, parsed)
        return parsed.values, column_type

    def _likely_type(self, name: str, column: RawColumn) -> ColumnType:
        if column.is_empty:
            return ColumnType(Kind.EMPTY)
        if column.is_mostly_numbers and _holds_codes(column):
            self._notes.on_column(name, "read as text, to keep leading zeros or very long codes.")
        elif column.is_mostly_numbers:
            return column.number_type
        elif column.is_mostly_dates:
            return ColumnType(Kind.DATE)
        elif 2 * sum(cell.lower() in _TRUTHS for cell in column.sample) > len(column.sample):
            return ColumnType(Kind.BOOLEAN)
        return self._text_type(column)

    def _text_type(self, column: RawColumn) -> ColumnType:
        # R quotes all text, so its bare NA is a missing value and not a category.
        words = [cell for cell in column.sample if cell.isalnum()]
        is_quoted = bool(words) and words[0] in self._grid.quoted
        return ColumnType(Kind.TEXT, na_is_missing=is_quoted and "\0NA\0" in f"\0{column.joined}\0")

    def _parse(self, name: str, cells: list[str], column_type: ColumnType) -> _Parsed:
        match column_type.kind:
            case Kind.EMPTY:
                return _Parsed(pd.Series(np.full(len(cells), np.nan)), [], [])
            case Kind.TEXT:
                values = text_series(cells, "NA" if column_type.na_is_missing else "")
            case Kind.BOOLEAN:
                truths = pd.Series([_KNOWN_TRUTHS.get(c.lower()) for c in cells], dtype="boolean")
                values = truths if truths.hasnans else truths.astype(bool)
            case Kind.DATE:
                values = parse_dates(cells, dayfirst=self._conventions.dayfirst(name))
            case Kind.NUMBER:
                bare = without_unit(cells, column_type.unit)
                decimal = self._conventions.decimal(name)
                values = pd.Series(parse_numbers(bare, decimal))
                if decimal not in self._grid.columns[name].joined:
                    values = _whole_if_possible(values, cells)
        unread = np.flatnonzero(values.isna()).tolist()
        marked = {cell for cell in {cells[row] for row in unread} if is_missing(cell)}
        damaged = [row for row in unread if cells[row] not in marked]
        return _Parsed(values, sorted(marked - {""}), damaged)

    def _report(
        self, name: str, cells: list[str], column_type: ColumnType, parsed: _Parsed
    ) -> None:
        if parsed.marked:
            self._notes.on_column(name, f"{', '.join(map(repr, parsed.marked))} read as missing.")
        if parsed.damaged:
            lines = listed("line", [self._grid.lines[row] for row in parsed.damaged])
            self._notes.on_column(
                name,
                f"what is no {column_type.kind} was read as missing, such as "
                f"{excerpt(cells[parsed.damaged[0]])} ({lines}).",
            )
        if column_type.kind == Kind.NUMBER:
            joined = self._grid.columns[name].joined
            decimal = self._conventions.decimal(name)
            thousands = "," if decimal == "." else "."
            if decimal == "," and "," in joined:
                self._notes.on_column(name, "commas were read as decimal marks.")
            if thousands in joined and re.search(rf"\d[{thousands}]\d{{3}}", joined):
                self._notes.on_column(name, f"{thousands!r} was read as a thousands mark.")
            if column_type.unit:
                self._notes.on_column(name, f"{column_type.unit!r} was taken off the numbers.")


def text_series(cells: list[str], missing: str = "") -> pd.Series:
    """Text in pandas' default type for it. Equal cells share one string."""
    distinct: dict[str, str | float] = {"": np.nan, missing: np.nan}
    values = [distinct.setdefault(cell, cell) for cell in cells]
    return pd.Series(np.array(values, dtype=object))


def _holds_codes(column: RawColumn) -> bool:
    """Whether digits would be lost in a number, as in a postcode or a long serial number."""
    if not all(cell.isdecimal() for cell in column.sample):
        return False
    is_long = max(map(len, column.sample)) > 19
    return is_long or _LEADING_ZERO.search(f"\0{column.joined}\0") is not None


def _whole_if_possible(values: pd.Series, cells: list[str]) -> pd.Series:
    numbers = values.to_numpy()
    largest = np.abs(numbers).max()
    if not (numbers == np.floor(numbers)).all() or largest >= 2**63:
        return values
    if largest < _LARGEST_EXACT:
        return values.astype(np.int64)
    if all(cell.removeprefix("-").isdecimal() and len(cell) <= 20 for cell in cells):
        return pd.Series([int(cell) for cell in cells], dtype=np.int64)
    return values


def _is_damage(parsed: _Parsed, cells: list[str]) -> bool:
    """Whether the unreadable cells are accidents, and not categories such as "5 or more"."""
    spellings = Counter(cells[row] for row in parsed.damaged)
    n_damaged, n_read = len(parsed.damaged), parsed.n_read
    if n_damaged >= n_read:
        return False
    if parsed.values.nunique() > _FEW_VALUES:
        return len(spellings) <= 2 or n_damaged <= _DAMAGED_SHARE * n_read
    is_repeated = any(count > 2 and cell[0] != "#" for cell, count in spellings.items())
    return not is_repeated and n_damaged <= max(1, _DAMAGED_SHARE * n_read)
