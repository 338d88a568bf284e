"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import math
from collections.abc import Mapping, Sequence

from surefit.tables.numbers import parse_number

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(columns: Mapping[str, Sequence[object]], *, raw: bool) -> tuple[bytes, int]:
    """The UTF-8 bytes, and how many cells were given a leading apostrophe."""
    n_escaped = 0

    def escaped(cell: object) -> object:
        nonlocal n_escaped
        if raw or not isinstance(cell, str) or not _starts_formula(cell):
            return cell
        n_escaped += 1
        return f"'{cell}"

    text = io.StringIO()
    cells = (map(escaped, [name, *column]) for name, column in columns.items())
    csv.writer(text, lineterminator="\n").writerows(zip(*cells, strict=True))
    return text.getvalue().encode(), n_escaped


def _starts_formula(text: str) -> bool:
    if not text.startswith(_FORMULA_STARTS) or text in ("+", "-"):
        return False
    return not any(math.isfinite(parse_number(text, decimal)) for decimal in ".,")
