"""From a path to a grid, by the reader of its format."""

import os
import re

from surefit.tables.arff_files import is_arff, read_arff
from surefit.tables.formats import Format
from surefit.tables.grid import Grid, Origin
from surefit.tables.layout import lay_out
from surefit.tables.notes import Notes
from surefit.tables.opening import read_bytes
from surefit.tables.options import ReadOptions
from surefit.tables.parquet_files import read_parquet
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
    grid = _read(path, options, known, notes)
    file_format = grid.origin.format
    for name in _IDLE_OPTIONS[file_format]:
        if (value := getattr(options, name)) is not None:
            flag = f"--no-{name}" if value is False else f"--{name}"
            notes.on_file(f"The file is {file_format}, so {flag} has no effect.")
    return grid


def _read(path: str | os.PathLike[str], options: ReadOptions, known: Schema, notes: Notes) -> Grid:
    data, file_format = read_bytes(path, options.separator_character)
    if file_format == Format.XLSX:
        return read_workbook(data, options, known, notes)
    if file_format == Format.PARQUET:
        return read_parquet(data, known, notes)
    text, encoding = decode(data, options.encoding, notes)
    del data  # It is as large as the text.
    text = clean_lines(text, notes)
    if is_arff(text):
        return read_arff(text, encoding, known, notes)
    separator = options.separator_character or find_separator(text)
    quoted = frozenset(() if '"NA"' in text else re.findall(r'"(\w+)"', text[: 2**16]))
    origin = Origin(Format.TEXT, encoding, separator, quoted=quoted)
    batches = split_records(text, separator, notes)
    return lay_out(batches, text.count("\n"), origin, options, known, notes)
