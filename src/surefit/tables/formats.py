"""Which format a file has. Its first bytes decide, because its name may be wrong or lacking."""

import re
from enum import StrEnum

from surefit.runtime.errors import InputError


class Format(StrEnum):
    TEXT = "text"
    ARFF = "ARFF"
    XLSX = "xlsx"
    PARQUET = "Parquet"


PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")  # Only in a folder do names decide.
SAVE_AS = "Save the table as CSV, xlsx or Parquet."

_BINARY = {Format.XLSX: rb"PK\x03\x04", Format.PARQUET: rb"PAR[1E][\x00-\x1f]"}
_OTHERS = {
    "an xls workbook, or has a password": rb"\xd0\xcf\x11\xe0",
    "a bzip2, xz or zstd archive": rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "gzipped twice": rb"\x1f\x8b",
    "an Arrow or Feather file": rb"ARROW1\0",
    "a PDF document": rb"%PDF-",
    "JSON": rb'\s*(?:(?:\[\s*)?\{\s*"|\[\s*\[\s*["\d-])',
    "HTML or XML": rb"(?i)\s*<(?:\?xml|!doctype|html|table)",
}


def recognise(start: bytes) -> Format:
    """ARFF passes for text here, and is told from it once it is decoded."""
    for name, signature in _OTHERS.items():
        if re.match(signature, start.removeprefix(b"\xef\xbb\xbf")):
            raise InputError(f"The file is {name}, so it cannot be read. {SAVE_AS}")
    if start.startswith(b"version https://git-lfs."):
        raise InputError("The file is a Git LFS pointer, not the table. Run `git lfs pull`.")
    return next((name for name, mark in _BINARY.items() if re.match(mark, start)), Format.TEXT)
