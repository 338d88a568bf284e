"""The account of what was skipped or reinterpreted."""

from collections import defaultdict
from collections.abc import Sequence


class Notes:
    """Collects messages, and folds those that repeat over lines or columns into one."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], list[object]] = defaultdict(list)

    def on_file(self, message: str) -> None:
        self._places[message, ""] = []

    def on_line(self, line: int, message: str) -> None:
        self._places[message, "line"].append(line)

    def on_column(self, name: str, message: str) -> None:
        self._places[message, "column"].append(name)

    def take(self) -> list[str]:
        """The messages that have not been taken yet."""
        messages = [
            f"{listed(noun.capitalize(), places)}: {message}" if places else message
            for (message, noun), places in self._places.items()
        ]
        self._places.clear()
        return messages


def listed(noun: str, items: Sequence[object], most: int = 5) -> str:
    """For example "line 3", or "columns 'a', 'b' and 7 more"."""
    shown = ", ".join(
        excerpt(item) if isinstance(item, str) else str(item) for item in items[:most]
    )
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return f"{noun}{'s' if len(items) != 1 else ''} {shown}{rest}"


def excerpt(text: str, length: int = 60) -> str:
    """A file's text, quoted, shortened and free of control characters."""
    return repr(text if len(text) <= length else text[:length] + "...")
