"""From a path to a grid, by the reader of its format."""

import os
import re
from pathlib import Path

from surefit.tables.arff_files import is_arff, read_arff
from surefit.tables.formats import Format
from surefit.tables.grid import Grid, Origin
from surefit.tables.layout import lay_out
from surefit.tables.notes import Notes
from surefit.tables.opening import read_bytes
from surefit.tables.options import ReadOptions
from surefit.tables.parquet_files import parquet_files_in, read_parquet, read_parquet_pieces
from surefit.tables.records import find_separator, split_records
from surefit.tables.schema import Schema
from surefit.tables.text import clean_lines, decode
from surefit.tables.workbooks import read_workbook

_IDLE_OPTIONS = {
    Format.TEXT: ["sheet"],
    Format.ARFF: ["separator", "header", "sheet"],
    Format.XLSX: ["encoding", "separator"],
    Format.PARQUET: ["encoding", "separator", "header", "sheet"],
}


def read_grid(
    path: str | os.PathLike[str], options: ReadOptions, known: Schema, notes: Notes
) -> Grid:
    if Path(path).is_dir():
        grid = next(read_parquet_pieces(parquet_files_in(path, notes), None, known, notes))
    else:
        *data, file_format = read_bytes(path, options.separator_character)
        grid = grid_of_bytes(data, file_format, options, known, notes)
    return with_idle_options_noted(grid, options, notes)


def with_idle_options_noted(grid: Grid, options: ReadOptions, notes: Notes) -> Grid:
    file_format = grid.origin.format
    for name in _IDLE_OPTIONS[file_format]:
        if (value := getattr(options, name)) is not None:
            flag = f"--no-{name}" if value is False else f"--{name}"
            notes.on_file(f"The file is {file_format}, so {flag} has no effect.")
    return grid


def grid_of_bytes(
    data: list[bytes], file_format: Format, options: ReadOptions, known: Schema, notes: Notes
) -> Grid:
    """The bytes are taken out of their list, and so freed as soon as they are decoded."""
    if file_format == Format.XLSX:
        return read_workbook(data.pop(), options, known, notes)
    if file_format == Format.PARQUET:
        return read_parquet(data.pop(), known, notes)
    text, encoding = decode(data.pop(), options.encoding, notes)
    text = clean_lines(text, notes)
    if is_arff(text):
        return read_arff(text, encoding, known, notes)
    origin = origin_of_text(text, encoding, options)
    batches = split_records(text, str(origin.separator), notes)
    return lay_out(batches, text.count("\n"), origin, options, known, notes)


def origin_of_text(text: str, encoding: str | None, options: ReadOptions) -> Origin:
    separator = options.separator_character or find_separator(text)
    quoted = frozenset(() if '"NA"' in text else re.findall(r'"(\w+)"', text[: 2**16]))
    return Origin(Format.TEXT, encoding, separator, quoted=quoted)
