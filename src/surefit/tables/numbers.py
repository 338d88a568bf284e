"""Numbers as people write them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_BLOCK = 1024
_GROUPS = r"[1-9]\d{0,2}(?:,\d\d)*(?:MARK\d{3})+"  # The pairs are Indian lakhs and crores.
_SPELLINGS = {
    decimal: re.compile(
        rf"(?P<before>[-+(]?)\s?(?P<whole>{_GROUPS.replace('MARK', marks)}|\d*)"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?(?P<after>[-)]?)"
    )
    for decimal, marks in ((".", r"[,'\u2019\s]"), (",", r"[.'\u2019\s]"))
}
_PLAIN_SIGNS = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")
_SIGNS = {("", ""): "", ("+", ""): "", ("-", ""): "-", ("", "-"): "-", ("(", ")"): "-"}
_UNIT = re.compile(r"[$€£¥₹%]|(?<=\d )[^\W\d][\w/²³]{0,11}$|°[CF]?$")


def parse_number(cell: str, decimal: str) -> float:
    """The cell's value, or NaN. Takes thousands marks and the ways of writing a minus."""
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


def parse_numbers(cells: Sequence[str], decimal: str) -> NDArray[np.float64]:
    """Finite values, with NaN for everything else."""
    values = np.empty(len(cells))
    for start in range(0, len(cells), _BLOCK):
        values[start : start + _BLOCK] = _parse_block(cells[start : start + _BLOCK], decimal)
    values[np.isinf(values)] = math.nan
    return values


def _parse_block(cells: Sequence[str], decimal: str) -> list[float]:
    # Most blocks are plain, and `float` alone reads those twice as fast.
    if decimal == "." and "_" not in "".join(cells):
        with suppress(ValueError):
            return list(map(float, cells))
    return [parse_number(cell, decimal) if cell else math.nan for cell in cells]


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark, with or without a unit."""
    bare = _UNIT.sub("", cell, count=1).strip()
    return any(math.isfinite(parse_number(bare, decimal)) for decimal in ".,")


def common_unit(cells: Sequence[str]) -> str:
    """The currency sign or unit that most of the cells carry, if there is one."""
    units = Counter(match[0] if (match := _UNIT.search(cell)) else "" for cell in cells)
    return units.most_common(1)[0][0] if units else ""


def without_unit(cells: Sequence[str], unit: str) -> Sequence[str]:
    return [cell.replace(unit, "", 1).strip() for cell in cells] if unit else cells


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark under which more of the cells are numbers, or None if they do not tell."""
    point, comma = (np.isfinite(parse_numbers(cells, decimal)).sum() for decimal in ".,")
    return None if point == comma else "." if point > comma else ","
