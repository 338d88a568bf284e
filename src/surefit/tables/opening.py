"""From a path to unpacked bytes, which are measured before they are held."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, cast

from surefit.runtime.errors import InputError
from surefit.tables import limits
from surefit.tables.formats import Format, recognise
from surefit.tables.text_survey import TextSurvey

_BLOCK_BYTES = 2**16  # Small enough for the survey to stay in the cache.
_HELD_FROM_A_PIPE = 2**26


def read_bytes(path: str | os.PathLike[str], separator: str | None) -> tuple[bytes, Format]:
    with ExitStack() as stack, refusing_bad_gzip():
        stream, file_format = open_unpacked(path, stack, limited=True)
        return measured_bytes(stream, file_format, separator), file_format


def open_unpacked(
    path: str | os.PathLike[str], stack: ExitStack, *, limited: bool
) -> tuple[IO[bytes], Format]:
    """A stream that can be rewound. If `limited`, the limit on a table's size holds already."""
    stream = _open_seekable(path, stack, limited)
    if _start(stream).startswith(b"\x1f\x8b"):
        stream = cast(IO[bytes], stack.enter_context(gzip.open(stream, "rb")))  # noqa: SIM115
    return stream, recognise(_start(stream))


def measured_bytes(stream: IO[bytes], file_format: Format, separator: str | None) -> bytes:
    # The size that gzip records can be wrong, so a first pass measures and keeps nothing.
    survey = TextSurvey(separator)
    stream.seek(0)
    for block in _blocks(stream):
        if file_format == Format.TEXT:
            survey.check(block)
    size = stream.tell()
    stream.seek(0)
    return stream.read(size)


@contextmanager
def refusing_bad_gzip() -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"The gzip file is truncated or damaged ({error}). Copy or pack it again."
        ) from None


def _open_seekable(path: str | os.PathLike[str], stack: ExitStack, limited: bool) -> IO[bytes]:
    if path == "-":
        stream: IO[bytes] = sys.stdin.buffer
    else:
        file = Path(path).expanduser()
        stream = stack.enter_context(file.open("rb"))
        if file.is_file():
            limits.check_bytes(limited * file.stat().st_size)
            return stream
    copy = stack.enter_context(SpooledTemporaryFile(_HELD_FROM_A_PIPE))  # noqa: SIM115
    for block in _blocks(stream, limited):
        copy.write(block)
    return copy


def _start(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(2**16)
    stream.seek(0)
    return start


def _blocks(stream: IO[bytes], limited: bool = True) -> Iterator[bytes]:
    size = 0
    while block := stream.read(_BLOCK_BYTES):
        size += len(block)
        limits.check_bytes(limited * size)
        yield block
