"""From a raw column to typed values."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.runtime.errors import InputError
from surefit.tables.cells import RawColumn, is_missing
from surefit.tables.conventions import Conventions
from surefit.tables.dates import has_short_year, parse_dates
from surefit.tables.grid import Grid
from surefit.tables.notes import Notes, excerpt, listed
from surefit.tables.numbers import parse_numbers, without_unit
from surefit.tables.schema import ColumnType, Kind
from surefit.tables.stored import StoredColumn

_TRUTHS = {"true": True, "false": False}
# A column that is known to be boolean may come back in another program's spelling.
_KNOWN_TRUTHS = _TRUTHS | {"1": True, "0": False, "1.0": True, "0.0": False}
_LEADING_ZERO = re.compile(r"\x000\d+\0")
_LARGEST_EXACT = 2**53
_DAMAGED_SHARE = 0.1
_FEW_VALUES = 20


@dataclass(frozen=True)
class _Parsed:
    """`marked` are the spellings of "missing" that occur, `damaged` the unreadable rows.

    `spellings` counts the cells of those rows, in the order in which they first occur.
    """

    values: pd.Series
    marked: list[str]
    damaged: NDArray
    spellings: Counter[str]

    @property
    def n_read(self) -> int:
        return int(self.values.count())

    @property
    def example(self) -> str:
        return excerpt(next(iter(self.spellings)))


class DamageTally:
    """By column, over a file's pieces: unreadable cells less readable ones, and the first."""

    def __init__(self) -> None:
        self.excess: Counter[str] = Counter()
        self.firsts: dict[str, str] = {}
        self.is_complete = True


class ColumnReader:
    def __init__(
        self, grid: Grid, conventions: Conventions, notes: Notes, damage: DamageTally
    ) -> None:
        self._grid, self._conventions, self._notes, self._damage = grid, conventions, notes, damage

    def read_as(self, name: str, column_type: ColumnType) -> pd.Series:
        """The values under a type that is already settled."""
        parsed = self._parse(name, column_type)
        damage = self._damage
        damage.excess[name] += len(parsed.damaged) - parsed.n_read
        if len(parsed.damaged):
            line = self._grid.lines[parsed.damaged[0]]
            damage.firsts.setdefault(name, f"line {line} has {parsed.example}")
        if damage.is_complete and damage.excess[name] > 0:
            raise InputError(
                f"Column {excerpt(name)} held {column_type.kind}s in training, but "
                f"{damage.firsts[name]}. Write its cells as the training file does, or check "
                "--decimal and --dayfirst."
            )
        if column_type.unit == "%" and parsed.n_read and "%" not in self._grid.columns[name].joined:
            # A spreadsheet stores 12% as 0.12.
            self._notes.on_column(name, "no '%' here, unlike in training, so 12 stands for 12%.")
        self._report(name, column_type, parsed)
        return parsed.values

    def infer(self, name: str, *, is_categorical: bool) -> tuple[pd.Series, ColumnType]:
        """The values and their type. In a column of categories, no cell counts as damaged."""
        column = self._grid.columns[name]
        column_type = self._likely_type(name, column)
        parsed = self._parse(name, column_type)
        is_open = column.declared != Kind.NUMBER
        if parsed.spellings and (is_categorical or (is_open and not _is_damage(parsed))):
            if not is_categorical:
                self._notes.on_column(
                    name,
                    f"read as text, because {len(parsed.damaged):,} of its cells are no "
                    f"{column_type.kind}s, such as {parsed.example} in line "
                    f"{self._grid.lines[parsed.damaged[0]]}.",
                )
            column_type = self._text_type(column)
            parsed = self._parse(name, column_type)
        if column.is_string and column_type.kind not in (Kind.TEXT, Kind.EMPTY):
            self._notes.on_column(name, f"stored as text, and read as {column_type.kind}s.")
        self._report(name, column_type, parsed)
        return parsed.values, column_type

    def _likely_type(self, name: str, column: RawColumn) -> ColumnType:
        if column.is_empty:
            return ColumnType(Kind.EMPTY)
        if column.declared == Kind.TEXT:
            are_truths = all(cell.lower() in _TRUTHS for cell in column.factorized()[1] if cell)
            return ColumnType(Kind.BOOLEAN if are_truths else Kind.TEXT)
        if column.declared:
            return ColumnType(column.declared)
        if column.is_string and not re.search(r"[^\d\0]", column.joined):
            return ColumnType(Kind.TEXT)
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
        is_quoted = bool(words) and words[0] in self._grid.origin.quoted
        return ColumnType(Kind.TEXT, na_is_missing=is_quoted and "\0NA\0" in f"\0{column.joined}\0")

    def _parse(self, name: str, column_type: ColumnType) -> _Parsed:
        column = self._grid.columns[name]
        if column_type.kind == Kind.EMPTY:
            nothing = pd.Series(np.full(len(self._grid.lines), np.nan))
            return _Parsed(nothing, [], np.empty(0, int), Counter())
        values = self._values(name, column, column_type)
        unread = np.flatnonzero(values.isna())
        counts = Counter(column.at(unread))
        marked = {cell for cell in counts if is_missing(cell)}
        spellings = Counter({cell: n for cell, n in counts.items() if cell not in marked})
        is_damaged = [cell in spellings for cell in column.at(unread)] if spellings else []
        return _Parsed(values, sorted(marked - {""}), unread[np.flatnonzero(is_damaged)], spellings)

    def _values(self, name: str, column: RawColumn, column_type: ColumnType) -> pd.Series:
        kind = column_type.kind
        if isinstance(column, StoredColumn) and column.declared == kind:
            values = column.values
            is_infinite = values.dtype.kind == "f" and np.isinf(values.to_numpy())
            return values.mask(is_infinite) if np.any(is_infinite) else values
        if kind == Kind.TEXT:
            return text_series(column, "NA" if column_type.na_is_missing else "")
        if kind == Kind.NUMBER:
            decimal = self._conventions.decimal(name)
            bare = (without_unit(piece, column_type.unit) for piece in column.pieces())
            numbers = np.concatenate([parse_numbers(piece, decimal) for piece in bare])
            is_whole = decimal not in column.joined
            return pd.Series(
                _whole_if_possible(numbers, column) if is_whole else numbers, copy=False
            )
        codes, cells = column.factorized()
        if kind == Kind.DATE:
            return _repeated(parse_dates(cells, dayfirst=self._conventions.dayfirst(name)), codes)
        truths = pd.Series([_KNOWN_TRUTHS.get(cell.lower()) for cell in cells], dtype="boolean")
        return _repeated(truths if truths.hasnans else truths.astype(bool), codes)

    def _report(self, name: str, column_type: ColumnType, parsed: _Parsed) -> None:
        if parsed.marked:
            self._notes.on_column(name, f"{', '.join(map(repr, parsed.marked))} read as missing.")
        if parsed.spellings:
            firsts = [self._grid.lines[row] for row in parsed.damaged[:10]]
            self._notes.on_column(
                name,
                f"what is no {column_type.kind} was read as missing, such as {parsed.example} "
                f"({listed('line', firsts, total=len(parsed.damaged))}).",
            )
        column = self._grid.columns[name]
        if column_type.kind == Kind.DATE and not isinstance(column, StoredColumn):
            first = np.flatnonzero(parsed.values.notna())[:1]
            for cell in filter(has_short_year, column.at(first)):
                self._notes.on_column(
                    name,
                    f"the year was taken to come last, so {cell!r} is "
                    f"{parsed.values.iloc[first[0]]:%d %B %Y}. Four digits would leave no doubt.",
                )
        if column_type.kind == Kind.NUMBER and not isinstance(column, StoredColumn):
            joined = column.joined
            decimal = self._conventions.decimal(name)
            thousands = "," if decimal == "." else "."
            if decimal == "," and "," in joined:
                self._notes.on_column(name, "commas were read as decimal marks.")
            if thousands in joined and re.search(rf"\d[{thousands}]\d{{3}}", joined):
                self._notes.on_column(name, f"{thousands!r} was read as a thousands mark.")
            if column_type.unit and column_type.unit in joined:
                self._notes.on_column(name, f"{column_type.unit!r} was taken off the numbers.")


def text_series(column: RawColumn, missing: str = "") -> pd.Series:
    """Text in pandas' default type for it. Equal cells share one string."""
    codes, cells = column.factorized()
    values = [np.nan if cell in ("", missing) else cell for cell in cells]
    return _repeated(pd.Series(np.array(values, dtype=object)), codes)


def _repeated(distinct: pd.Series, codes: NDArray) -> pd.Series:
    return pd.Series(distinct.array.take(codes), dtype=distinct.dtype, copy=False)


def _holds_codes(column: RawColumn) -> bool:
    """Whether digits would be lost in a number, as in a postcode or a long serial number."""
    if not all(cell.isdecimal() for cell in column.sample):
        return False
    is_long = max(map(len, column.sample)) > 19
    return is_long or _LEADING_ZERO.search(f"\0{column.joined}\0") is not None


def _whole_if_possible(numbers: NDArray, column: RawColumn) -> NDArray:
    largest = np.abs(numbers).max()
    if not (numbers == np.floor(numbers)).all() or largest >= 2**63:
        return numbers
    if largest < _LARGEST_EXACT:
        return numbers.astype(np.int64)
    if re.search(r"[^-\d\0]|\d-|\d{21}", column.joined):
        return numbers
    cells = chain.from_iterable(piece.split("\0") for piece in column.pieces())
    return np.fromiter(map(int, cells), np.int64, len(numbers))


def _is_damage(parsed: _Parsed) -> bool:
    """Whether the unreadable cells are accidents, and not categories such as "5 or more"."""
    n_damaged, n_read = len(parsed.damaged), parsed.n_read
    if n_damaged >= n_read:
        return False
    if parsed.values.nunique() > _FEW_VALUES:
        return len(parsed.spellings) <= 2 or n_damaged <= _DAMAGED_SHARE * n_read
    is_repeated = any(count > 2 and cell[0] != "#" for cell, count in parsed.spellings.items())
    return not is_repeated and n_damaged <= max(1, _DAMAGED_SHARE * n_read)
