"""A column before it is typed, and what single cells look like."""

from collections.abc import Sequence
from functools import cached_property

from surefit.tables.dates import is_date
from surefit.tables.numbers import common_unit, is_number
from surefit.tables.schema import ColumnType, Kind

# Missing among numbers, dates and booleans. Among text they may be categories, so they stay.
MISSING_MARKS = frozenset(
    {"", "?", ".", "-", "--", "\u2013", "\u2014", "\\n", "#n/a", "<na>"}
    | {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing"}
)
_SAMPLE_SIZE = 200


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_MARKS


def is_value(cell: str) -> bool:
    """Whether the cell is a number or a date, which a name seldom is."""
    cell = cell.strip()
    return is_number(cell) or is_date(cell)


def spread_sample(cells: Sequence[str]) -> Sequence[str]:
    return cells[:: max(len(cells) // _SAMPLE_SIZE, 1)]


class RawColumn:
    """Cells as text, held in one string: a string for each would take ten times the memory."""

    def __init__(self, blocks: Sequence[str]) -> None:
        self.joined = "\0".join(blocks)

    @staticmethod
    def pack(cells: Sequence[str]) -> str:
        """One of the blocks that make up a column."""
        return "\0".join(map(str.strip, cells))

    def cells(self) -> list[str]:
        return self.joined.split("\0")

    @property
    def is_empty(self) -> bool:
        return not self.joined.strip("\0")

    @cached_property
    def sample(self) -> list[str]:
        """Cells from all over the column, none of them missing."""
        cells = self.cells()
        sample = [cell for cell in spread_sample(cells) if not is_missing(cell)]
        if 4 * len(sample) < _SAMPLE_SIZE:
            return list(spread_sample([cell for cell in cells if not is_missing(cell)]))
        return sample

    @cached_property
    def is_mostly_numbers(self) -> bool:
        return 2 * sum(map(is_number, self.sample)) > len(self.sample)

    @property
    def number_type(self) -> ColumnType:
        """Its type, if it is read as numbers."""
        return ColumnType(Kind.NUMBER, unit=common_unit(self.sample))

    @cached_property
    def is_mostly_dates(self) -> bool:
        return 2 * sum(map(is_date, self.sample)) > len(self.sample)
