"""Numbers as people write them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_PLAIN = re.compile(r"-?\d{1,30}(?:\.\d*)?")
_LONGEST_NUMBER = 1100  # A float64, written out in full.
_LONG_RUN = 2**13
_PLAIN_BYTES = b"\x000123456789+-eE" + b"?NA/anul"  # The letters of NA, N/A, nan and null.
_PLAIN_OPTIONS: dict[str, Any] = {"na_values": ["?", "-"], "skip_blank_lines": False}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
    _PLAIN_OPTIONS["float_precision"] = "round_trip"  # Since then the default is exact.
_GROUPS = r"[1-9]\d{0,2}(?:,\d\d)*(?:MARK\d{3})+"  # The pairs are Indian lakhs and crores.
_SPELLINGS = {
    decimal: re.compile(
        rf"(?P<before>[-+(]?)\s?(?P<whole>{_GROUPS.replace('MARK', marks)}|\d*)"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?(?P<after>[-)]?)"
    )
    for decimal, marks in ((".", r"[,'\u2019\s]"), (",", r"[.'\u2019\s]"))
}
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c", "---.,")
_SIGNS = {("", ""): "", ("+", ""): "", ("-", ""): "-", ("", "-"): "-", ("(", ")"): "-"}
_UNIT = re.compile(
    r"^(?:(?:USD|EUR|GBP|CHF|JPY|CNY|INR|AUD|CAD|SEK|NOK|DKK)(?= )|(?:R|US)\$)|[$€£¥₹%]"
    r"|(?<=\d )[^\W\d][\w/²³]{0,11}$|°[CF]?$"
)


def parse_number(cell: str, decimal: str) -> float:
    """The cell's value, or NaN. Takes thousands marks and the ways of writing a minus."""
    if len(cell) > _LONGEST_NUMBER:
        return math.nan
    try:
        if "_" not in cell:
            if decimal == ".":
                return float(cell)
            if "." not in cell:
                return float(cell.replace(",", "."))
    except ValueError:
        pass
    match = _SPELLINGS[decimal].fullmatch(cell.translate(_PLAIN_SIGNS))
    if match is None or not (match["whole"] or match["fraction"]):
        return math.nan
    sign = _SIGNS.get((match["before"], match["after"]))
    if sign is None:
        return math.nan
    whole = re.sub(r"\D", "", match["whole"])
    return float(f"{sign}{whole}.{match['fraction'] or 0}{match['exponent'] or ''}")


def parse_numbers(joined: str, decimal: str) -> NDArray[np.float64]:
    """The values of cells that are joined by NUL, with NaN for all but finite numbers."""
    values = _parse_plain(joined, decimal)
    if values is None:
        cells = joined.split("\0")
        known = {cell: parse_number(cell, decimal) for cell in set(cells)}
        values = np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))
    values[np.isinf(values)] = math.nan
    return values


def _parse_plain(joined: str, decimal: str) -> NDArray[np.float64] | None:
    """pandas reads a long run of ordinary numbers without making a string for each."""
    data = joined.encode(errors="backslashreplace")
    # It is shown nothing that it might read differently, such as True.
    if len(data) < _LONG_RUN or data.translate(None, _PLAIN_BYTES + decimal.encode()):
        return None
    lines = b"x\n" + data.replace(b"\0", b"\n").replace(b",", b".") + b"\n"
    try:
        frame = pd.read_csv(BytesIO(lines), dtype=np.float64, **_PLAIN_OPTIONS)
    except ValueError:
        return None
    return frame["x"].to_numpy(copy=True)


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark, with or without a unit."""
    if _PLAIN.fullmatch(cell):
        return True
    if len(cell) > _LONGEST_NUMBER:
        return False
    bare = _UNIT.sub("", cell, count=1).strip()
    return any(math.isfinite(parse_number(bare, decimal)) for decimal in ".,")


def common_unit(cells: Sequence[str]) -> str:
    """The currency sign or unit that most of the cells carry, if there is one."""
    units = Counter(match[0] if (match := _UNIT.search(cell)) else "" for cell in cells)
    return units.most_common(1)[0][0] if units else ""


def without_unit(joined: str, unit: str) -> str:
    if not unit:
        return joined
    return "\0".join([cell.replace(unit, "", 1).strip() for cell in joined.split("\0")])


def decimal_mark(joined: str) -> str | None:
    """The mark under which more of the cells are numbers, or None if they do not tell."""
    point, comma = (np.isfinite(parse_numbers(joined, decimal)).sum() for decimal in ".,")
    return None if point == comma else "." if point > comma else ","


def spell_number(value: float) -> str:
    """The shortest text that gives the value back. Spreadsheets hold 7 as 7.0, and show 7."""
    return repr(value).removesuffix(".0")
