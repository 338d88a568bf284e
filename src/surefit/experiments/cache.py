"""Finished runs, kept on disk so that an interrupted experiment resumes."""

import hashlib
import json
from pathlib import Path
from typing import Any

from surefit import __version__
from surefit.io.atomic import write_atomically

Row = dict[str, Any]


class Entry:
    """The place of one run's rows. Its name follows from all that the result depends on."""

    def __init__(self, folder: Path, description: dict[str, Any]) -> None:
        self._key = json.dumps(
            description | {"version": __version__}, sort_keys=True, default=_plain
        )
        self._path = folder / f"{hashlib.sha256(self._key.encode()).hexdigest()[:24]}.json"

    def read(self) -> list[Row] | None:
        """None if the run has not finished, or if its file is damaged."""
        try:
            record = json.loads(self._path.read_bytes())
            return list(record["rows"]) if record["key"] == self._key else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def write(self, rows: list[Row]) -> list[Row]:
        """Returns the rows as `read` will, so that a resumed experiment sees the same values."""
        text = json.dumps({"key": self._key, "rows": rows}, default=_plain)
        write_atomically(self._path, text.encode())
        return json.loads(text)["rows"]


def fingerprint(data: Path) -> str:
    """Changes when a file under `data` does, as far as sizes and dates tell."""
    digest = hashlib.sha256()
    for path in sorted(data.rglob("*")) if data.is_dir() else [data]:
        if path.is_file():
            status = path.stat()
            digest.update(repr((str(path), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist()
