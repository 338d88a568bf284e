"""A table of any length as a series of grids, of which one is held at a time."""

import codecs
import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

from surefit.runtime.errors import InputError
from surefit.tables import limits
from surefit.tables.arff_files import is_arff
from surefit.tables.formats import Format
from surefit.tables.grid import Grid
from surefit.tables.layout import lay_out_in_pieces
from surefit.tables.notes import Notes
from surefit.tables.opening import measured_bytes, open_unpacked, refusing_bad_gzip
from surefit.tables.options import ReadOptions
from surefit.tables.parquet_files import parquet_files_in, read_parquet_pieces
from surefit.tables.reading import grid_of_bytes, origin_of_text, with_idle_options_noted
from surefit.tables.records import split_stream
from surefit.tables.schema import Schema
from surefit.tables.text import clean, clean_lines, decode, undecodable

MOST_BYTES_READ_WHOLE = 2**24
PIECE_CELLS = 2**19
_BLOCK_BYTES = 2**22


def read_pieces(
    path: str | os.PathLike[str], options: ReadOptions, known: Schema, notes: Notes
) -> Iterator[Grid]:
    """Small files, workbooks, ARFF and text aligned by spaces come as one piece."""
    for grid in _pieces(path, options, known, notes):
        yield with_idle_options_noted(grid, options, notes)


def _pieces(
    path: str | os.PathLike[str], options: ReadOptions, known: Schema, notes: Notes
) -> Iterator[Grid]:
    if Path(path).is_dir():
        yield from read_parquet_pieces(parquet_files_in(path, notes), PIECE_CELLS, known, notes)
        return
    with ExitStack() as stack, refusing_bad_gzip():
        stream, file_format = open_unpacked(path, stack, limited=False)
        if file_format == Format.PARQUET:
            yield from read_parquet_pieces([stream], PIECE_CELLS, known, notes)
            return
        is_long = len(stream.read(MOST_BYTES_READ_WHOLE + 1)) > MOST_BYTES_READ_WHOLE
        stream.seek(0)
        if file_format == Format.TEXT and is_long:
            texts = _texts(stream, options.encoding, notes)
            start = next(texts)
            text = clean_lines(start, notes)
            origin = None if is_arff(text) else origin_of_text(text, options.encoding, options)
            if origin is not None and origin.separator != " ":
                batches = split_stream(chain([start], texts), str(origin.separator))
                yield from lay_out_in_pieces(batches, PIECE_CELLS, origin, options, known, notes)
                return
        data = [measured_bytes(stream, file_format, options.separator_character)]
        yield grid_of_bytes(data, file_format, options, known, notes)


def _texts(stream: IO[bytes], encoding: str | None, notes: Notes) -> Iterator[str]:
    """Runs of whole, clean lines."""
    rest = ""
    for text in _decoded(stream, encoding, notes):
        text = rest + text
        # A carriage return at the very end may be half of a pair.
        end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
        if len(rest := text[end:]) > limits.MAX_LINE_LENGTH:
            raise limits.line_too_long()
        if end:
            yield clean(text[:end], notes)
    if rest:
        yield clean(rest + "\n", notes)


def _decoded(stream: IO[bytes], encoding: str | None, notes: Notes) -> Iterator[str]:
    """The first block that is not plain ASCII settles the encoding."""
    blocks = iter(lambda: stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES), b"")
    for block in blocks:
        if encoding is not None or not block.isascii() or b"\0" in block:
            break
        yield block.decode()
    else:
        return
    if encoding is None:
        # In UTF-16 a line feed's second byte is still to come.
        if 4 * block.count(0) > len(block):
            block += stream.read(len(block) % 2)
        encoding = decode(block, None, notes)[1].replace("ascii", "utf_8")
    try:
        yield from codecs.iterdecode(chain([block], blocks), encoding)
    except (LookupError, UnicodeError) as error:
        raise undecodable(error) from None


def require_same_conventions(before: Schema, now: Schema) -> None:
    """A whole file's cells settle these together, but earlier pieces cannot be read again."""
    if not now.has_header and now.names != before.names:
        raise InputError(
            "A column is empty for a long stretch, and without a header the others would change "
            "places. Give the file a header."
        )
    for name, flags in ("decimal", "--decimal"), ("dayfirst", "--dayfirst or --no-dayfirst"):
        if len({getattr(before, name), getattr(now, name)} - {None}) > 1:
            what = "numbers" if name == "decimal" else "dates"
            raise InputError(
                f"Later rows write their {what} in another way than earlier ones were taken to. "
                f"Give {flags}."
            )
