"""Numbers and the user's text, as the page shows them."""

import math
import re

_LONGEST_NAME = 70
# Controls, lone surrogates, and the marks that would turn the rest of a line around.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str) -> str:
    """Long names often differ only at their ends, so the middle goes."""
    if len(text) <= _LONGEST_NAME:
        return text
    return f"{text[: _LONGEST_NAME - 21]}…{text[-20:]}"


def figure(value: float, digits: int = 4) -> str:
    if not math.isfinite(value):
        return "n/a"
    rounded = float(f"{value:.{digits}g}")
    for unit, suffix in ((1e9, "B"), (1e6, "M")):
        if unit <= abs(rounded) < 1e3 * unit:
            return f"{rounded / unit:.{digits}g}{suffix}"
    if 10 ** (digits - 1) <= abs(rounded) < 1e6:
        return f"{value:,.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value + 0.0:.{digits}g}")


def percent(share: float, decimals: int = 0) -> str:
    """Only all reads 100%, and only none 0%."""
    step = 10.0**-decimals
    if 0 < 100 * share < step:
        return f"<{step:g}%"
    if 100 - step < 100 * share < 100:
        return f">{100 - step:g}%"
    return f"{100 * share:.{decimals}f}%"
