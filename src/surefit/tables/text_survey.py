"""The limits on a text file, checked as its bytes stream past."""

import csv

import numpy as np

from surefit.runtime.errors import InputError
from surefit.tables import limits
from surefit.tables.options import SEPARATOR_NAMES

_MARKS = b",;\t|"
# A smaller file can be held and parsed, which gives a better message.
_LARGE_FILE = 2**26
_LONG_LINES_TRIED = 3


class TextSurvey:
    """The separator may not be known yet, so the commonest candidate stands in for it."""

    def __init__(self, separator: str | None) -> None:
        self._separators = [separator] if separator else list(SEPARATOR_NAMES)
        self._counts = dict.fromkeys(b"\n\r" + _MARKS, 0)
        self._gaps = self._size = self._n_tried = 0
        self._open_line = bytearray()

    def check(self, block: bytes) -> None:
        self._size += len(block)
        self._check_lines(block)
        codes = np.frombuffer(block, np.uint8)
        for code in self._counts:
            if code in block:
                self._counts[code] += int(np.count_nonzero(codes == code))
        if b" " in block:
            is_space = codes == ord(" ")
            self._gaps += int(np.count_nonzero(is_space[:-1] > is_space[1:]))
        lines = max(self._counts[code] for code in b"\n\r")
        marks = max(self._counts[code] for code in _MARKS)
        limits.check_shape(lines - 1, 1)
        limits.check_cells(marks if 2 * marks >= lines else self._gaps)

    def _check_lines(self, block: bytes) -> None:
        """A block is shorter than the limits, so only a line that spans blocks can break them."""
        ends = [end for end in map(block.find, b"\n\r") if end >= 0]
        self._open_line += block[: min(ends, default=len(block))]
        if len(self._open_line) > limits.MAX_LINE_LENGTH:
            raise limits.line_too_long()
        if ends:
            is_long = len(self._open_line) > limits.MAX_CELL_LENGTH
            if is_long and self._size > _LARGE_FILE and self._n_tried < _LONG_LINES_TRIED:
                self._n_tried += 1
                self._check_cells(self._open_line.decode(errors="ignore").replace("\0", ""))
            self._open_line[:] = block[max(map(block.rfind, b"\n\r")) + 1 :]

    def _check_cells(self, line: str) -> None:
        if not any(_fits(line, separator) for separator in self._separators):
            raise InputError(
                f"A line has more than the limit of {limits.MAX_COLUMNS:,} columns, or a cell of "
                f"more than {limits.MAX_CELL_LENGTH:,} characters. Keep fewer columns, shorten "
                "the cell, or give the --separator."
            )


def _fits(line: str, separator: str) -> bool:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return False
    return len(cells) <= limits.MAX_COLUMNS
