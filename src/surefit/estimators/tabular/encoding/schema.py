"""How training read each column. Every later table is read the same way.

What such a table holds that training did not is counted, judged and worded here too.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy
from numpy.typing import NDArray

from surefit.core.moments import is_finite
from surefit.core.runtime.arguments import on_host
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.warning_filters import in_turn, warn
from surefit.core.runtime.wording import MOST_LISTED, counted, quoted, rounded_up
from surefit.core.tables.cells.raw import RawColumn, trimmed
from surefit.core.tables.grid import Grid, Origin
from surefit.core.tables.options import ReadOptions
from surefit.core.tables.schema import FRAME_TYPES, CellType, ColumnType, Format
from surefit.core.tables.table import Table
from surefit.estimators.tabular.encoding.cells import (
    MISSING_CATEGORY,
    Cells,
    Kind,
    Name,
    matched,
    read_cells,
    respelled,
    respellings,
)
from surefit.estimators.tabular.encoding.columns import Column, OneHotColumn, ScaledColumn

_RARE = 0.005
# An exponential tail thins e-fold over the span of its last k values, divided by log(k + 1).
_TAIL_ROWS, _TAIL_LENGTHS, _LEAST_MARGIN = 10, 6, 0.05
_FARTHEST = 1e6

# A count is unfamiliar if ordinary rows would reach it with less than this chance.
_CHANCE = 0.002
_DRIFT = 1.5  # New rows may have this many times training's share of rare levels.
_MOST_EXAMPLES = 3


@dataclass(frozen=True)
class ColumnRange:
    """A cell is *outside* if it passes `low` or `high` by over `margin` times their distance."""

    kind: Kind
    low: float
    high: float
    margin: float

    @classmethod
    def of(cls, column: ScaledColumn, cells: NDArray, *, is_time: bool) -> "ColumnRange":
        """Rows are meant to pass the time column's range, so its margin is all of it."""
        values = np.sort(cells[is_finite(cells)])
        k = int(np.clip(len(values) // 10, 1, _TAIL_ROWS))
        tail = max(values[-1] - values[-1 - k], values[k] - values[0]) / (column.high - column.low)
        margin = 1.0 if is_time else max(_TAIL_LENGTHS * tail / math.log(k + 1), _LEAST_MARGIN)
        return cls(column.kind, column.low, column.high, rounded_up(margin, 2))

    def is_passed(self, cells: NDArray) -> bool:
        return bool(is_finite(cells[(cells < self.low) | (cells > self.high)]).any())

    def excess(self, cells: NDArray, clipped: NDArray | None = None) -> NDArray:
        """How far each finite cell is past the range, or from `clipped`, in widths of the range."""
        clipped = cells.clip(self.low, self.high) if clipped is None else clipped
        with np.errstate(over="ignore", invalid="ignore"):
            widths = np.abs(cells - clipped) / (self.high - self.low)
        return np.where(is_finite(cells), widths, 0).clip(max=_FARTHEST)


@dataclass(frozen=True)
class ColumnSummary:
    """A column that the model uses. Shares are of the training rows.

    About `rare_share` have a category that is none of the `levels`.
    """

    kind: Kind
    range: ColumnRange | None = None
    levels: tuple[str, ...] = ()
    missing_share: float = 0.0
    rare_share: float = 0.0


class TableCells(NamedTuple):
    """The cells of the columns that a model uses. There may be none, and still be rows."""

    cells: Cells
    n_rows: int


@dataclass(frozen=True, eq=False)
class TrainingSchema:
    """What a model knows of its training table.

    Attributes
    ----------
    names : list
        All columns, in their order.
    ignored : dict
        Those that were left out, each with the reason.
    ranges : dict
        Of the numbers and dates that vary.
    zones : dict
        Of the dates that had one in the training frame.
    file_types : dict
        If that frame came from a file, the columns that the file wrote in a way of its own.
    time_column, id_column : name or None
        The columns that say when a row happened, and whom it is about.
    fields : dict of ColumnSummary
        The columns that the model uses, from `with_encodings`.
    """

    names: list[Name]
    ignored: dict[Name, str]
    ranges: dict[Name, ColumnRange]
    zones: dict[Name, str]
    file_types: dict[Name, ColumnType]
    time_column: Name | None
    id_column: Name | None
    fields: dict[Name, ColumnSummary] = field(default_factory=dict)

    def with_numbers(self, names: Iterable[Name]) -> Self:
        """With fields for columns that are read as they are, such as an exposure."""
        fields = self.fields | dict.fromkeys(names, ColumnSummary(Kind.NUMBER))
        return replace(self, fields={name: fields[name] for name in self.names if name in fields})

    def with_encodings(self, columns: Iterable[Column]) -> Self:
        """With the `fields` of a model's encodings, which are where it keeps levels and shares."""
        fields = {name: ColumnSummary(own.kind, own) for name, own in self.ranges.items()}
        for column in columns:
            known = fields.setdefault(column.name, ColumnSummary(column.kind))
            if isinstance(column, ScaledColumn):
                fields[column.name] = replace(known, missing_share=column.missing_share)
            elif isinstance(column, OneHotColumn) and len(known.levels) < column.width:
                fields[column.name] = _category(column)
        return replace(self, fields={name: fields[name] for name in self.names if name in fields})

    def read(self, X: Any) -> TableCells:
        """Any table with the training columns. Those without a field may be absent."""
        frame = self.match(X)
        return TableCells(self.read_matched(frame), len(frame))

    def match(self, X: Any) -> pd.DataFrame:
        """X with its columns labelled as in training."""
        X = on_host(X)
        with in_turn():
            return matched(X, self.names, needed=self.fields)

    @in_turn()
    def read_matched(self, frame: pd.DataFrame, *, respell: bool = True) -> Cells:
        """Without `respell`, each spelling is a level of its own, as it was for training."""
        cells, found = {}, file_types_of(frame)
        for name, own in self.fields.items():
            cells[name] = self.read_column(name, frame[name], found)
            if respell and own.levels:
                cells[name] = respelled(cells[name], respellings(cells[name], own.levels))
        return cells

    @in_turn()
    def read_column(self, name: Name, column: pd.Series, found: dict[Name, ColumnType]) -> NDArray:
        """`found` has the `file_types_of` its frame."""
        if (kind := self.fields[name].kind) is not Kind.CATEGORY:
            column = _as_in_training(column, self.file_types.get(name), found.get(name))
        return read_cells(column, kind, self.zones.get(name))

    def require_in_range(self, cells: Cells) -> None:
        """Of training cells. Encoding would clip them back into range, and so hide the change."""
        known = (name for name in self.ranges if name in cells)
        if changed := [name for name in known if self.ranges[name].is_passed(cells[name])]:
            raise InputError(
                f"The columns {quoted(changed)} reach outside their range in training. "
                "Pass the training table."
            )


def _category(column: OneHotColumn) -> ColumnSummary:
    shares = dict(zip(column.levels, column.shares, strict=True))
    rare, least = round(1 - sum(column.shares), 12), min(filter(None, column.shares), default=0.0)
    # Where training met a level just twice, it has missed others.
    rare = max(rare, least / 2 if least < _RARE else 0.0)
    return ColumnSummary(column.kind, None, column.levels, shares.get(MISSING_CATEGORY, 0.0), rare)


def column_types(record: dict[Any, dict[str, Any]]) -> dict[Any, ColumnType]:
    """From their fields, after a trip through JSON."""
    return {
        name: replace(ColumnType(**own), kind=CellType(own["kind"])) for name, own in record.items()
    }


def special_file_types(frame: pd.DataFrame) -> dict[Name, ColumnType]:
    """The columns whose file had a unit, a zone, a decimal comma or an order of day and month."""
    return {
        name: own
        for name, own in file_types_of(frame).items()
        if own.unit or own.zone or own.decimal == "," or own.dayfirst is not None
    }


def file_types_of(frame: pd.DataFrame) -> dict[Name, ColumnType]:
    """How `read_table` found each column written."""
    return column_types(json.loads(frame.attrs.get(FRAME_TYPES, "{}")))


def _as_in_training(
    column: pd.Series, trained: ColumnType | None, found: ColumnType | None
) -> pd.Series:
    """`trained` is how the training file wrote it, and `found` how its own file was read."""
    if trained and pd.api.types.infer_dtype(column) == "string":
        return _parsed(column, trained)
    if trained and found and trained.unit and found.unit not in ("", trained.unit):
        raise InputError(
            f"Column {column.name!r} is in {found.unit!r}, and was in {trained.unit!r} in "
            "training. Convert it."
        )
    if found is None or column.dtype.kind != "M" or column.dt.tz is not None:
        return column
    if found.zone:  # The reader has moved these to UTC.
        return column.dt.tz_localize("UTC")
    if trained is None:
        return column
    is_other_order = {trained.dayfirst, found.dayfirst} == {True, False}
    if is_other_order and not (column.dt.day > 12).any():
        warn(
            f"The dates in column {column.name!r} fit either order, and were read in the other one "
            "than in training, so day and month were exchanged back. If the file does use the "
            "other order, clear the frame's attrs.",
            UserWarning,
            stacklevel=2,
        )
        return _parsed(column.dt.strftime("%d/%m/%Y %H:%M:%S"), replace(trained, dayfirst=False))
    return _parsed(column.astype(str).where(column.notna()), trained) if trained.zone else column


def _parsed(texts: pd.Series, trained: ColumnType) -> pd.Series:
    """By the file reader, whose notes call a row's position its line."""
    name, cells = str(texts.name), trimmed(pa.array(texts.fillna("").tolist(), pa.string()))
    grid = Grid({name: RawColumn([cells])}, None, np.arange(len(texts)), True, Origin(Format.TEXT))
    table = Table(grid, ReadOptions())
    values = table.read_as(name, trained)
    for note in table.notes.take():
        warn(note, UserWarning, stacklevel=2)
    if trained.zone:
        values = values.dt.tz_localize("UTC")
    return values.set_axis(texts.index).rename(texts.name)


class UnfamiliarWarning(UserWarning):
    """New rows have levels, values or gaps that are unlike those of training."""


@dataclass
class UnfamiliarCounts:
    """Counts by column, over any number of tables. New IDs are expected."""

    schema: TrainingSchema
    n_rows: int = 0
    missing: Counter[Name] = field(default_factory=Counter)
    unknown: Counter[Name] = field(default_factory=Counter)
    outside: Counter[Name] = field(default_factory=Counter)
    _n_rows_outside: int = 0
    _examples: dict[Name, list[str]] = field(default_factory=dict)

    @in_turn()
    def add(self, table: TableCells) -> Self:
        cells, n_rows = table
        is_outside = np.zeros(n_rows, bool)
        for name, own in self.schema.fields.items():
            self.missing[name] += int(_is_missing(cells[name], own).sum())
            if own.kind is Kind.CATEGORY:
                texts = pd.Series(cells[name], dtype=object)
                texts = texts[~texts.isin([*own.levels, MISSING_CATEGORY])]
                self.unknown[name] += len(texts)
                examples = [*self._examples.get(name, ()), *texts.unique()[:_MOST_EXAMPLES]]
                self._examples[name] = list(dict.fromkeys(examples))[:_MOST_EXAMPLES]
            elif own.range:
                is_far = own.range.excess(cells[name]) > own.range.margin
                self.outside[name] += int(is_far.sum())
                is_outside |= is_far
        self.n_rows += n_rows
        self._n_rows_outside += int(is_outside.sum())
        return self

    def account(self) -> dict[str, dict[Name, int]]:
        """The counts that ordinary new rows would not give."""
        fields, n = self.schema.fields, self.n_rows
        return {
            "unknown_levels": {
                name: count
                for name, count in (+self.unknown).items()
                if name != self.schema.id_column
                and scipy.special.bdtrc(count - 1, n, min(_DRIFT * fields[name].rare_share, 1))
                < _CHANCE
            },
            "out_of_range": dict(+self.outside),
            "newly_empty": {
                name: n
                for name, own in fields.items()
                if self.missing[name] == n and own.missing_share**n < _CHANCE
            },
        }

    def warning(self) -> str | None:
        unknown, outside, empty = self.account().values()
        rows, parts = counted(self.n_rows, "row"), []
        if unknown:
            each = [
                f"{name!r:.60} in {count:,} (such as {quoted(self._examples[name])})"
                for name, count in unknown.items()
            ]
            parts.append(
                f"Of {rows}, some have levels that training did not: {_some(each)}. They count as "
                "the average row; check the spelling."
            )
        if outside:
            each = [f"{name!r:.60} in {count:,}" for name, count in outside.items()]
            parts.append(
                f"In {self._n_rows_outside:,} of {rows}, columns have values far outside their "
                f"training range: {_some(each)}. The networks take the nearest value in that "
                "range; check the units."
            )
        if empty:
            parts.append(
                f"The columns {quoted(list(empty))} are empty in all {rows}, unlike in training; "
                "check that they were filled in."
            )
        return " ".join(parts) or None


def _is_missing(cells: NDArray, own: ColumnSummary) -> NDArray:
    return cells == MISSING_CATEGORY if own.kind is Kind.CATEGORY else np.isnan(cells)


def _some(parts: list[str]) -> str:
    more = len(parts) - MOST_LISTED
    return ", ".join(parts[:MOST_LISTED]) + f" and {more} more columns" * (more > 0)
