"""Records as people lay them out, in a text file or a sheet: a heading, rows and remarks."""

from collections.abc import Iterator
from itertools import chain

from surefit.runtime.errors import InputError
from surefit.tables import limits
from surefit.tables.batches import Batch, Record, collect
from surefit.tables.body import body_rows
from surefit.tables.cells import RawColumn
from surefit.tables.grid import Grid, Origin
from surefit.tables.heading import Heading, find_heading
from surefit.tables.naming import name_by_header, name_by_position
from surefit.tables.notes import Notes, excerpt
from surefit.tables.options import ReadOptions
from surefit.tables.schema import Schema

_HEAD_RECORDS = 200
_HEAD_CELLS = 1_000_000


def lay_out(
    batches: Iterator[Batch],
    n_lines: int,
    origin: Origin,
    options: ReadOptions,
    known: Schema,
    notes: Notes,
) -> Grid:
    """`n_lines` is no less than the number of records."""
    heading, rows = _heading_and_rows(batches, origin, options, known, notes)
    limits.check_shape(n_lines - (heading.header is not None), heading.width)
    return _grid(rows, heading, origin, options, known, notes)


def lay_out_in_pieces(
    batches: Iterator[Batch],
    n_cells: int,
    origin: Origin,
    options: ReadOptions,
    known: Schema,
    notes: Notes,
) -> Iterator[Grid]:
    """Grids of about `n_cells` each, under one heading."""
    heading, rows = _heading_and_rows(batches, origin, options, known, notes)
    yield _grid(_first_rows(rows, n_cells), heading, origin, options, known, notes)
    for first in rows:
        piece = _first_rows(chain([first], rows), n_cells)
        yield _grid(piece, heading, origin, options, known, notes)


def _first_rows(rows: Iterator[Batch], n_cells: int) -> Iterator[Batch]:
    for batch in rows:
        yield batch
        n_cells -= len(batch.cells) + len("".join(batch.cells)) // limits.CHARACTERS_LIKE_A_CELL
        if n_cells <= 0:
            return


def _heading_and_rows(
    batches: Iterator[Batch], origin: Origin, options: ReadOptions, known: Schema, notes: Notes
) -> tuple[Heading, Iterator[Batch]]:
    head, taken = _take_head(batches)
    if not head:
        raise InputError("The file is empty. Check the path, or export the table again.")
    heading = _heading(head, options, known)
    for line, cells in heading.skipped[:3]:
        notes.on_line(line, f"skipped above the table: {excerpt(' '.join(cells).strip())}.")
    for line, _ in heading.skipped[3:]:
        notes.on_line(line, "skipped above the table.")
    below = chain((row for row in taken if row.line >= heading.first_row_line), batches)
    return heading, body_rows(below, heading, origin.separator, notes)


def _grid(
    rows: Iterator[Batch],
    heading: Heading,
    origin: Origin,
    options: ReadOptions,
    known: Schema,
    notes: Notes,
) -> Grid:
    columns, lines = collect(rows, heading.width)
    if not lines:
        raise InputError(
            "The file has column names but no rows. Export it again, or give --no-header if its "
            "only line is a row."
        )
    if len(columns) == 1 and options.separator is None:
        _suggest_separator(columns[0], origin, notes)
    for index in origin.with_points:
        columns[index].decimal = "."
    if heading.header is not None:
        row_names, named = name_by_header(columns, heading.header, known, notes)
        return Grid(named, row_names, lines, True, origin)
    if options.header is None and origin.separator == ",":
        _refuse_split_numbers(heading, columns)
    named = name_by_position(columns, known, notes)
    if options.header is None and known.has_header:
        notes.on_file(
            "The first line looks like a row, so the columns were named column_1, column_2 "
            "and so on. Give --header if it holds their names."
        )
    return Grid(named, None, lines, False, origin)


def _take_head(batches: Iterator[Batch]) -> tuple[list[Record], list[Batch]]:
    """The first records that are not empty, and all that was taken to get them."""
    head: list[Record] = []
    taken, size = [], 0
    for batch in batches:
        for row, (line, cells) in enumerate(batch.records(), 1):
            if any(cells):
                head.append((line, cells))
            if head:
                taken.append(Batch(line, cells))
                size += len(cells) + 1
            if len(head) == _HEAD_RECORDS or size > _HEAD_CELLS:
                rest = [batch.rows(row, batch.n_rows)] if row < batch.n_rows else []
                return head, taken + rest
    return head, taken


def _heading(records: list[Record], options: ReadOptions, known: Schema) -> Heading:
    # One line of text says too little to tell, but the training file did.
    header = False if not known.has_header and len(records) == 1 else options.header
    heading = find_heading(records, header, known.names)
    if heading.header and not known.has_header and options.header is None and not heading.typed:
        names = set(heading.header[1])
        return heading if names & set(known.names) else find_heading(records, False, ())
    return heading


def _suggest_separator(column: RawColumn, origin: Origin, notes: Notes) -> None:
    if column.is_mostly_numbers or column.is_mostly_dates:
        return
    for mark in ",;\t|:~^":
        counts = {cell.count(mark) for cell in column.sample}
        if len(counts) == 1 and counts != {0}:
            remedy = "give it as the --separator, and take off any quotes around whole lines"
            notes.on_file(
                f"The table has one column, with {mark!r} in every cell. If that separates "
                f"values, {remedy if origin.separator else 'split the column'}."
            )
            return


def _refuse_split_numbers(heading: Heading, columns: list[RawColumn]) -> None:
    """One name over cells such as 1,5 may be a single column with decimal commas."""
    if heading.skipped and len(columns) == 2 and all(map(str.isdecimal, columns[1].sample)):
        line, cells = heading.skipped[-1]
        if len(cells) == 1 and line + 1 == heading.first_row_line:
            raise InputError(
                f"Line {line} could be a title over two columns, or the name of one with decimal "
                "commas. Give --no-header for the first, or --separator ';' for the second."
            )
