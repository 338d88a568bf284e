"""CSV that is safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace

from surefit.tables.numbers import parse_number

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(
    columns: Mapping[str, Sequence[object]], *, raw: bool, header: bool = True
) -> tuple[bytes, int]:
    """The UTF-8 bytes, and how many cells were given a leading apostrophe."""
    n_escaped = 0

    def escaped(cell: object) -> object:
        nonlocal n_escaped
        if raw or not isinstance(cell, str) or not _starts_formula(cell):
            return cell
        n_escaped += 1
        return f"'{cell}"

    lines: list[str] = []
    cells = (
        map(escaped, [name, *column] if header else column) for name, column in columns.items()
    )
    # csv quotes only the line ends that it writes itself, and a bare CR would start a new row.
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n")
    writer.writerows(zip(*cells, strict=True))
    return "".join(f"{line[:-2]}\n" for line in lines).encode(), n_escaped


def _starts_formula(text: str) -> bool:
    # Some spreadsheets trim a cell before they look at it.
    if not text.lstrip(" \n").startswith(_FORMULA_STARTS) or text in ("+", "-"):
        return False
    return not any(math.isfinite(parse_number(text, decimal)) for decimal in ".,")
