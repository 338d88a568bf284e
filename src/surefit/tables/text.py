"""From a path to clean text: unpack, refuse what is not delimited text, decode."""

import gzip
import io
import os
import re
import sys
import unicodedata
import zlib
from pathlib import Path

import charset_normalizer

from surefit.runtime.errors import InputError
from surefit.tables import limits
from surefit.tables.notes import Notes

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_BLOCK_BYTES = 2**20
_SAVE_AS_CSV = "Save the table as CSV."
_OTHER_FORMATS = {
    "an xlsx workbook or another zip archive": rb"\APK\x03\x04",
    "an xls workbook": rb"\A\xd0\xcf\x11\xe0",
    "a Parquet file": rb"\APAR1[\x00-\x1f]",
    "an ARFF file": rb"(?im)^@relation\s",
    "a bzip2, xz or zstd archive": rb"\A(?:BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd)",
    "a PDF document": rb"\A%PDF-",
    "JSON": rb'\A\s*(?:\[\s*)?\{\s*"',
    "HTML or XML": rb"(?i)\A\s*<(?:\?xml|!doctype|html|table)",
}


def read_text(path: str | os.PathLike[str], encoding: str | None, notes: Notes) -> tuple[str, str]:
    """Return the text, with every line ended by a line feed, and the name of its encoding."""
    data = _read_bytes(path)
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(data)
    for name, signature in _OTHER_FORMATS.items():
        if re.search(signature, data[: 2**16]):
            raise InputError(f"The file is {name}, and only delimited text is read. {_SAVE_AS_CSV}")
    text, encoding = _decode(data, encoding, notes)
    start = text[: 2**12]
    if len(re.findall(r"[\x00-\x08]", start)) > 1 + len(start) / 50:
        raise InputError(
            f"The file is binary, or not {encoding} text. {_SAVE_AS_CSV} Or give its --encoding."
        )
    if "\0" in text:
        notes.on_file("NUL characters were removed.")
    # Files that were joined end to end have byte-order marks in the middle.
    for old, new in ("\0", ""), ("\ufeff", ""), ("\r\n", "\n"), ("\r", "\n"):
        text = text.replace(old, new)
    text = unicodedata.normalize("NFC", text)
    return (text if text.endswith("\n") else text + "\n"), encoding


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    if path == "-":
        data = sys.stdin.buffer.read(limits.MAX_BYTES + 1)
    else:
        file = Path(path).expanduser()
        _check_size(file.stat().st_size)
        with file.open("rb") as stream:
            data = stream.read(limits.MAX_BYTES + 1)  # A pipe has no size to check beforehand.
    _check_size(len(data))
    return data


def _gunzip(packed: bytes) -> bytes:
    try:
        # The size that gzip records can be wrong, so a first pass measures and keeps nothing.
        with gzip.open(io.BytesIO(packed)) as stream:
            while stream.read(_BLOCK_BYTES):
                _check_size(stream.tell())
            stream.seek(0)
            return stream.read()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"The gzip file is truncated or damaged ({error}). Copy or pack it again."
        ) from None


def _check_size(size: int) -> None:
    if size > limits.MAX_BYTES:
        raise InputError(
            f"The table is larger than the limit of {limits.MAX_BYTES:,} bytes, unpacked. "
            "Use a sample of its rows, or split it."
        )


def _decode(data: bytes, encoding: str | None, notes: Notes) -> tuple[str, str]:
    if encoding is not None:
        try:
            return data.decode(encoding), encoding
        except (LookupError, ValueError) as error:
            raise InputError(
                f"The file cannot be decoded ({error}). Give another --encoding, such as utf-8."
            ) from None
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise InputError(
            "The file is binary, or text in an encoding that was not recognised. "
            f"{_SAVE_AS_CSV} Or give its --encoding, such as utf-8 or cp1251."
        )
    if not match.encoding.startswith(("utf", "ascii")):
        notes.on_file(
            f"The file is not Unicode and was read as {match.encoding}. "
            "If its letters look wrong, give its --encoding."
        )
    return str(match), match.encoding
