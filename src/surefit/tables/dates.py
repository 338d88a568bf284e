"""Dates as people write them. Each is respelled as ISO 8601, and pandas reads that."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}
_TIME = (
    r"(?:(?:[T:]|,? +)(?P<hour>\d\d?)(?P<minutes>:\d\d(?::\d\d(?:\.\d+)?)?)"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?", re.ASCII)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_YEAR_FIRST, _YEAR_LAST, *_NAMED = (
    re.compile(date + _TIME, re.IGNORECASE | re.ASCII)
    for date in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        # The lookahead keeps out version numbers and codes, such as 1.2.10.
        r"(?=\d+/|\d\d.\d\d|\d+.\d+.\d{4})"
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}",
        rf"{_WEEKDAY}{_DAY}\.?[- /]?{_NAME},?[- /]?{_YEAR}",
        rf"{_WEEKDAY}{_NAME} {_DAY},? {_YEAR}",
    )
)


def is_date(cell: str) -> bool:
    return bool(_as_iso(cell, dayfirst=True) or _as_iso(cell, dayfirst=False))


def parse_dates(cells: Sequence[str], *, dayfirst: bool) -> pd.Series:
    """Times without a zone, with NaT for what is no date. A time with a zone is moved to UTC."""
    iso = pd.Series(
        [
            cell + "Z" if _ISO.fullmatch(cell) else _as_iso(cell, dayfirst=dayfirst)
            for cell in cells
        ],
        dtype=object,
    )
    times = pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True)
    return times.dt.tz_localize(None).dt.as_unit("us")


def date_orders(cells: Iterable[str]) -> dict[bool | None, str]:
    """An example of each order that occurs: True for day first, None where either would do."""
    examples: dict[bool | None, str] = {}
    for cell in cells:
        if match := _YEAR_LAST.fullmatch(cell):
            first, second = int(match["first"]), int(match["second"])
            if first != second and min(first, second) <= 12 and max(first, second) <= 31:
                examples.setdefault(None if max(first, second) <= 12 else first > 12, cell)
    return examples


def has_short_year(cell: str) -> bool:
    """Whether the cell is like 24-01-15, where the year might come first too."""
    return bool((match := _YEAR_LAST.fullmatch(cell)) and len(match["year"]) == 2)


def _as_iso(cell: str, *, dayfirst: bool) -> str:
    if match := _YEAR_FIRST.fullmatch(cell):
        month, day = int(match["month"]), int(match["day"])
    elif match := _YEAR_LAST.fullmatch(cell):
        first, second = int(match["first"]), int(match["second"])
        month, day = (second, first) if dayfirst else (first, second)
    elif match := _NAMED[0].fullmatch(cell) or _NAMED[1].fullmatch(cell):
        month, day = _MONTHS[match["name"].lower()], int(match["day"])
    else:
        return ""
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return ""
    year = match["year"]
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # The POSIX convention.
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    zone = (match["zone"] or "").upper().replace("UTC", "Z").replace("GMT", "Z")
    # Without a zone of its own, a time would inherit the one above it in some pandas versions.
    return f"{year}-{month:02}-{day:02}T{hour:02}{match['minutes'] or ':00'}{zone or 'Z'}"
