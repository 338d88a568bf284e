"""A file as named columns of text."""

import os
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile

from surefit.runtime.errors import InputError
from surefit.tables import limits
from surefit.tables.body import body_rows
from surefit.tables.cells import RawColumn
from surefit.tables.heading import Heading, find_heading
from surefit.tables.notes import Notes, excerpt
from surefit.tables.options import ReadOptions
from surefit.tables.records import Record, find_separator, split_records
from surefit.tables.schema import Schema
from surefit.tables.text import read_text

_HEAD_RECORDS = 200
_HEAD_CELLS = 1_000_000
_BLOCK_CELLS = 2_000
_BLOCK_ROWS = 50


@dataclass(frozen=True)
class Grid:
    """`lines` has each row's line number.

    `quoted` holds early cells that had quotes, if the file never puts them around NA.
    """

    columns: dict[str, RawColumn]
    row_names: RawColumn | None
    lines: Sequence[int]
    has_header: bool
    encoding: str
    separator: str
    quoted: frozenset[str]


def read_grid(
    path: str | os.PathLike[str], options: ReadOptions, known: Schema, notes: Notes
) -> Grid:
    text, encoding = read_text(path, options.encoding, notes)
    separator = options.separator_character or find_separator(text)
    records = split_records(text, separator)
    head = _take_head(records)
    filled = [record for record in head if any(record[1])]
    if not filled:
        raise InputError("The file is empty. Check the path, or export the table again.")
    heading = _heading(filled, options, known)
    for line, cells in heading.skipped[:3]:
        notes.on_line(line, f"skipped above the table: {excerpt(' '.join(cells).strip())}.")
    for line, _ in heading.skipped[3:]:
        notes.on_line(line, "skipped above the table.")

    below = dropwhile(lambda record: record[0] < heading.first_row_line, chain(head, records))
    columns, lines = _collect(body_rows(below, heading, separator, notes), heading.width)
    if not lines:
        raise InputError(
            "The file has column names but no rows. Export it again, or give --no-header if its "
            "only line is a row."
        )
    if heading.header is None:
        if options.header is None and separator == ",":
            _refuse_split_numbers(heading, columns)
        row_names, named = None, _name_by_position(columns, known, notes)
        if options.header is None and known.has_header:
            notes.on_file(
                "The first line looks like a row, so the columns were named column_1, column_2 "
                "and so on. Give --header if it holds their names."
            )
    else:
        row_names, named = _name_by_header(columns, heading.header, known, notes)
    quoted = frozenset(() if '"NA"' in text else re.findall(r'"(\w+)"', text[: 2**16]))
    return Grid(named, row_names, lines, heading.header is not None, encoding, separator, quoted)


def _take_head(records: Iterator[Record]) -> list[Record]:
    head, filled, size = [], 0, 0
    for record in records:
        if filled or any(record[1]):
            head.append(record)
            filled += any(record[1])
            size += len(record[1]) + 1
        if filled == _HEAD_RECORDS or size > _HEAD_CELLS:
            break
    return head


def _heading(records: list[Record], options: ReadOptions, known: Schema) -> Heading:
    # One line of text says too little to tell, but the training file did.
    header = False if not known.has_header and len(records) == 1 else options.header
    heading = find_heading(records, header, known.names)
    if heading.header and not known.has_header and options.header is None and not heading.typed:
        names = set(heading.header[1])
        return heading if names & set(known.names) else find_heading(records, False, ())
    return heading


def _collect(rows: Iterable[Record], width: int) -> tuple[list[RawColumn], Sequence[int]]:
    blocks: list[list[str]] = [[] for _ in range(width)]
    lines = array("q")
    pending: list[list[str]] = []
    block_rows = max(_BLOCK_CELLS // width, _BLOCK_ROWS)

    def flush() -> None:
        if len(lines) * width > limits.MAX_CELLS:
            raise InputError(
                f"The table has more than the limit of {limits.MAX_CELLS:,} cells. "
                "Use a sample of its rows, or split it."
            )
        for column, cells in zip(blocks, zip(*pending, strict=True), strict=False):
            column.append(RawColumn.pack(cells))
        pending.clear()

    for line, cells in rows:
        lines.append(line)
        pending.append(cells)
        if len(pending) == block_rows:
            flush()
    flush()
    return [RawColumn(column) for column in blocks], lines


def _refuse_split_numbers(heading: Heading, columns: list[RawColumn]) -> None:
    """One name over cells such as 1,5 may be a single column with decimal commas."""
    if heading.skipped and len(columns) == 2 and all(map(str.isdecimal, columns[1].sample)):
        line, cells = heading.skipped[-1]
        if len(cells) == 1 and line + 1 == heading.first_row_line:
            raise InputError(
                f"Line {line} could be a title over two columns, or the name of one with decimal "
                "commas. Give --no-header for the first, or --separator ';' for the second."
            )


def _name_by_position(
    columns: list[RawColumn], known: Schema, notes: Notes
) -> dict[str, RawColumn]:
    # In a few rows for prediction, an empty column is a missing value and holds its place.
    if len(columns) > len(known.names) and any(column.is_empty for column in columns):
        notes.on_file("Empty columns were skipped.")
        columns = [column for column in columns if not column.is_empty]
    return {f"column_{position}": column for position, column in enumerate(columns, 1)}


def _name_by_header(
    columns: list[RawColumn], header: Record, known: Schema, notes: Notes
) -> tuple[RawColumn | None, dict[str, RawColumn]]:
    line, cells = header
    names = [" ".join(cell.split()) if "\n" in cell else cell.strip() for cell in cells]
    if not all(column.is_empty for column in columns[len(names) :]):
        # R's write.table gives the row names no place in the header.
        first = columns[0].cells()
        if len(names) != len(columns) - 1 or len(set(first)) < len(first):
            raise InputError(
                f"The header in line {line} has {len(names)} names, but the rows have "
                f"{len(columns)} cells. Name every column, or give the right --separator."
            )
        names.insert(0, "")
    names += [""] * (len(columns) - len(names))

    kept = [
        (name, column)
        for position, (name, column) in enumerate(zip(names, columns, strict=True), 1)
        if name or not column.is_empty or f"column_{position}" in known.types
    ]
    if len(kept) < len(columns):
        notes.on_file("Empty columns without a name were skipped.")
    row_names = None
    if len(kept) > 1 and kept[0][0] in ("", "Unnamed: 0") and kept[0][0] not in known.types:
        notes.on_file("The first column has no name, so it was read as row names, not as data.")
        row_names = kept.pop(0)[1]
    unique = _unique_names([name for name, _ in kept], notes)
    return row_names, {name: column for name, (_, column) in zip(unique, kept, strict=True)}


def _unique_names(names: list[str], notes: Notes) -> list[str]:
    taken = set(names)
    uses: Counter[str] = Counter()
    unique = []
    for position, given in enumerate(names, 1):
        name = stem = given or f"column_{position}"
        if uses[stem] or not given:
            while name in taken:
                name = f"{stem}.{uses[stem]}"
                uses[stem] += name in taken
            notes.on_column(name, "named so, because the name was missing or already taken.")
        uses[stem] += 1
        taken.add(name)
        unique.append(name)
    return unique
