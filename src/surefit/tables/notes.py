"""The account of what was skipped or reinterpreted."""

from collections import Counter, defaultdict
from collections.abc import Sequence

_SHOWN = 5


class Notes:
    """Collects messages, and folds those that repeat over lines or columns into one."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], list[object]] = defaultdict(list)
        self._counts: Counter[tuple[str, str]] = Counter()

    def on_file(self, message: str) -> None:
        self._places[message, ""] = []

    def on_line(self, line: int, message: str) -> None:
        self._add((message, "line"), line)

    def on_column(self, name: str, message: str) -> None:
        self._add((message, "column"), name)

    def _add(self, key: tuple[str, str], place: object) -> None:
        self._counts[key] += 1
        if self._counts[key] <= _SHOWN:
            self._places[key].append(place)

    def take(self) -> list[str]:
        """The messages that have not been taken yet."""
        messages = [
            f"{listed(noun.capitalize(), places, total=self._counts[message, noun])}: {message}"
            if places
            else message
            for (message, noun), places in self._places.items()
        ]
        self._places.clear()
        self._counts.clear()
        return messages


def listed(noun: str, items: Sequence[object], most: int = _SHOWN, *, total: int = 0) -> str:
    """For example "line 3", or "columns 'a', 'b' and 7 more". `items` may be the first of more."""
    total = total or len(items)
    shown = ", ".join(
        excerpt(item) if isinstance(item, str) else str(item) for item in items[:most]
    )
    rest = f" and {total - most:,} more" if total > most else ""
    return f"{noun}{'s' if total != 1 else ''} {shown}{rest}"


def excerpt(text: str, length: int = 60) -> str:
    """A file's text, quoted, shortened and free of control characters."""
    return repr(text if len(text) <= length else text[:length] + "...")
