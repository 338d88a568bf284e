"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import secrets
import shutil
from pathlib import Path

StrPath = str | os.PathLike[str]


def write_atomically(path: StrPath, data: bytes) -> None:
    """Replace the file at `path`, keeping its permissions and any link that points to it."""
    given = Path(path)
    if given.exists() and not given.is_file():
        given.write_bytes(data)  # Renaming would destroy a device or a pipe.
        return
    destination = given.resolve()
    temporary = destination.with_name(f".surefit-{secrets.token_hex(8)}.tmp")
    try:
        _write_and_rename(temporary, destination, data)
    except OSError as error:
        # The user has never heard of the temporary name.
        raise OSError(error.errno, error.strerror, str(given)) from error


def _write_and_rename(temporary: Path, destination: Path, data: bytes) -> None:
    file = temporary.open("xb")
    try:
        with file:
            if destination.exists():
                shutil.copymode(destination, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)
