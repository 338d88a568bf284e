"""A file as named columns that are not typed yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from surefit.tables.cells import RawColumn
from surefit.tables.formats import Format


@dataclass(frozen=True)
class Origin:
    """What kind of file it was.

    `quoted` holds early cells that had quotes, if the file never puts them around NA.
    `with_points` fills, as a sheet is read, with the columns in which it stores fractions.
    """

    format: Format
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    quoted: frozenset[str] = frozenset()
    with_points: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Grid:
    """`lines` has each row's line number."""

    columns: dict[str, RawColumn]
    row_names: RawColumn | None
    lines: Sequence[int]
    has_header: bool
    origin: Origin
