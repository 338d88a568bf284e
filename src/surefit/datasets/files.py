"""What the readers share: listing a folder, and saying what a foreign file is."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from surefit.runtime.errors import InputError

PathLike = str | os.PathLike[str]

HEAD_BYTES = 512
GZIP = b"\x1f\x8b"
PICKLE = "a Python pickle"
COPY_AGAIN = "Copy or download it again."

_SIGNATURES = {
    "an empty file": rb"\Z",
    PICKLE: rb"\x80[\x02-\x05]|\(dp\d|\}q[\x00\x01]",
    "a gzip archive": GZIP,
    "a zip archive": rb"PK\x03\x04",
    "a tar archive": rb"(?s).{257}ustar",
    "a bzip2, xz or zstd archive": rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "a NumPy file": rb"\x93NUMPY",
    "a PNG or JPEG image": rb"\x89PNG|\xff\xd8\xff",
    "a Git LFS pointer": rb"version \S+git-lfs",
    "a web page": rb"(?i)\s*<(?:!doctype|html|\?xml)",
    "text": rb"[\t\n\r -~]{8,}\Z",
}
_SYSTEM_LITTER = {"__macosx", "desktop.ini", "thumbs.db"}


def existing_file(path: PathLike) -> Path:
    file = Path(path).expanduser()
    if file.is_dir():
        raise InputError(f"{file} is a folder, not a file. Read a whole data set with load_images.")
    return file


def visible_entries(folder: Path) -> list[Path]:
    """List a folder in the order of its names, which no file system or locale changes."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a folder. Give the unpacked data set's folder.")
    return [
        entry
        for entry in sorted(folder.iterdir(), key=lambda entry: entry.name)
        if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_LITTER
    ]


def name_some(paths: Sequence[Path]) -> str:
    names = ", ".join(path.name for path in paths[:5]) or "nothing"
    return f"{names} and {len(paths) - 5:,} more" if len(paths) > 5 else names


def describe(head: bytes) -> str:
    """Say what kind of file starts with these bytes."""
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return name
    return f"a file that starts with the bytes {head[:4].hex(' ')}"
