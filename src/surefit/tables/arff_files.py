"""ARFF files.

liac-arff splits the rows, but is told that every attribute is a string. Given the real types it
refuses dates, cuts 1.5 to 1 in an integer column, and can take for ever over a list of categories.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby

import arff
import pandas as pd

from surefit.runtime.errors import InputError
from surefit.tables import limits
from surefit.tables.batches import Batch, collect
from surefit.tables.cells import RawColumn
from surefit.tables.formats import Format
from surefit.tables.grid import Grid, Origin
from surefit.tables.naming import name_by_header
from surefit.tables.notes import Notes, excerpt
from surefit.tables.schema import Kind, Schema
from surefit.tables.text import clean, lines_of

_START = re.compile(r"(?:\s*+%[^\n]*+)*+\s*+@relation\s", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]++)\s*+(?:"
    rf"\{{\s*+(?P<first>{_QUOTED}|[^,}}]*+)|(?P<type>numeric|real|integer|string)\b"
    rf"|(?P<date>date)\b\s*+(?P<pattern>{_QUOTED}|[^%]*+))",
    re.IGNORECASE,
)
# Java's letters for the parts of a date, the longer spellings first.
_DATE_PARTS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
_DATE_PARTS |= {"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "a": "%p"}
_DATE_PARTS |= {"mm": "%M", "ss": "%S", "SSS": "%f", "Z": "%z", "XXX": "%z", "%": "%%"}
_DATE_PART = re.compile("|".join(["'([^']*)'", *_DATE_PARTS]))

_Line = tuple[int, str]


@dataclass(frozen=True)
class _Attribute:
    """`kind` is None for a string. A sparse row that leaves the attribute out has `default`."""

    name: str
    kind: Kind | None
    default: str = ""
    date_pattern: str = ""


def is_arff(text: str) -> bool:
    return _START.match(text) is not None


def read_arff(text: str, encoding: str, known: Schema, notes: Notes) -> Grid:
    stripped = enumerate(map(str.strip, lines_of(text)), 1)
    lines = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes, data_line = _read_header(lines)
    limits.check_shape(text.count("\n") - data_line, len(attributes))
    columns, numbers = collect(_rows(lines, attributes, notes), len(attributes))
    if not numbers:
        raise InputError("The ARFF file has no rows under @data. Export it again.")
    for column, attribute in zip(columns, attributes, strict=True):
        column.declared, column.is_string = attribute.kind, attribute.kind is None
        column.decimal = attribute.kind and "."
        if attribute.date_pattern:
            _respell_dates(column, attribute)
    names = [attribute.name for attribute in attributes]
    row_names, named = name_by_header(columns, (data_line, names), known, notes)
    return Grid(named, row_names, numbers, True, Origin(Format.ARFF, encoding))


def _read_header(lines: Iterator[_Line]) -> tuple[list[_Attribute], int]:
    """The attributes, and the number of the line @data."""
    next(lines)
    attributes: list[_Attribute] = []
    for number, line in lines:
        if attributes and re.fullmatch(r"@data\s*(?:%.*)?", line, re.IGNORECASE):
            return attributes, number
        match = _ATTRIBUTE.match(line)
        if match is None:
            raise InputError(
                f"Line {number} of the ARFF header cannot be read: {excerpt(line)}. Write "
                "@attribute, a name, and numeric, string, date or {a,b}; then @data above the rows."
            )
        attributes.append(_attribute(match))
        limits.check_shape(0, len(attributes))
    raise InputError("The ARFF file ends before its @data line. Copy or export it again.")


def _attribute(match: re.Match[str]) -> _Attribute:
    name = _unquoted(match["name"])
    if match["date"]:
        return _Attribute(name, Kind.DATE, date_pattern=_unquoted(match["pattern"]))
    if match["type"] is None:
        return _Attribute(name, Kind.TEXT, _unquoted(match["first"]))
    if match["type"].lower() == "string":
        return _Attribute(name, None)
    return _Attribute(name, Kind.NUMBER, "0")


def _unquoted(word: str) -> str:
    word = word.strip()
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if re.fullmatch(_QUOTED, word) else word


def _rows(lines: Iterator[_Line], attributes: list[_Attribute], notes: Notes) -> Iterator[Batch]:
    header = ["@relation r", *(f"@attribute a{i} string" for i in range(len(attributes))), "@data"]
    defaults = [attribute.default for attribute in attributes]
    number, line = 0, ""

    def remembered(run: Iterator[_Line]) -> Iterator[str]:
        nonlocal number, line
        for number, line in run:  # noqa: B007
            yield line

    for is_sparse, run in groupby(lines, key=lambda numbered: numbered[1][0] == "{"):
        form = arff.LOD_GEN if is_sparse else arff.DENSE_GEN
        try:
            for row in arff.load(chain(header, remembered(run)), return_type=form)["data"]:
                cells = defaults.copy() if is_sparse else row
                for index, cell in row.items() if is_sparse else ():
                    cells[index] = cell
                cells = [cell or "" for cell in cells]
                if "\\" in line:
                    cells = [clean(cell, notes) for cell in cells]
                if len(line) > limits.MAX_CELL_LENGTH:
                    limits.check_cell_length(max(map(len, cells)), f"Line {number}")
                yield Batch(number, cells)
        except InputError:
            raise
        except (arff.ArffException, csv.Error, ValueError):
            raise InputError(
                f"Line {number} is no ARFF row of {len(attributes)} values: {excerpt(line)}. Put "
                "commas between the values and quotes around text with spaces, write ? for missing "
                f"ones, and keep each within the limit of {limits.MAX_CELL_LENGTH:,} characters."
            ) from None


def _respell_dates(column: RawColumn, attribute: _Attribute) -> None:
    """Write as ISO 8601 the cells that follow the declared pattern."""
    pattern = _DATE_PART.sub(
        lambda part: _DATE_PARTS.get(part[0]) or part[1], attribute.date_pattern
    )
    codes, cells = column.factorized()
    try:
        times = pd.to_datetime(pd.Series(cells), format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error):
        raise InputError(
            f"The date pattern {excerpt(attribute.date_pattern)} of {excerpt(attribute.name)} "
            "cannot be read. Write the dates as yyyy-MM-dd, or declare them as strings."
        ) from None
    pairs = zip(cells, times.dt.tz_localize(None), strict=True)
    spelled = [cell if time is pd.NaT else str(time) for cell, time in pairs]
    column.joined = "\0".join([spelled[code] for code in codes.tolist()])
