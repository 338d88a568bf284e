"""The limits on a text file, checked as its bytes stream past."""

import numpy as np

from surefit.runtime.errors import InputError
from surefit.tables import limits

_MARKS = b",;\t|"


class TextSurvey:
    """The separator is not known yet, so the commonest candidate stands in for it."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys(b"\n\r" + _MARKS, 0)
        self._gaps = 0
        self._open_line = 0

    def check(self, block: bytes) -> None:
        codes = np.frombuffer(block, np.uint8)
        for code in self._counts:
            self._counts[code] += int(np.count_nonzero(codes == code))
        is_space = codes == ord(" ")
        self._gaps += int(np.count_nonzero(is_space[:-1] > is_space[1:]))
        lines = max(self._counts[code] for code in b"\n\r")
        marks = max(self._counts[code] for code in _MARKS)

        ends = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
        lengths = np.diff(ends, prepend=-1 - self._open_line, append=len(block)) - 1
        self._open_line = int(lengths[-1])
        if lengths.max() > limits.MAX_LINE_LENGTH:
            raise InputError(
                f"The file has a line longer than the limit of {limits.MAX_LINE_LENGTH:,} bytes. "
                "Put each row on a line of its own."
            )
        limits.check_shape(lines - 1, 1)
        limits.check_cells(marks if 2 * marks >= lines else self._gaps)
