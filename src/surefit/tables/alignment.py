"""Text whose columns line up, where a line's spaces alone do not tell its cells apart."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from surefit.tables.cells import is_value
from surefit.tables.notes import Notes
from surefit.tables.text import lines_of

_WORD = re.compile(r"\S+")
_BLANKS = re.compile(r" +")
_SAMPLE_LINES = 120
_LONGEST_LINE = 2000

# From the first position that is blank in every row to the one after the last.
_Gap = tuple[int, int]


def with_cells_quoted(text: str, notes: Notes) -> Iterator[str]:
    """The lines, with quotes around cells that are empty or hold spaces, where that is clear."""
    gaps = _find_gaps(list(islice(lines_of(text), _SAMPLE_LINES)))
    for number, line in enumerate(lines_of(text), 1):
        if gaps and (cells := _cut(line, gaps)):
            notes.on_line(number, "split where the columns line up, and not at each space.")
            yield " ".join(f'"{cell}"' for cell in cells)
        else:
            yield line


def _find_gaps(lines: Sequence[str]) -> list[_Gap]:
    """The gaps that most lines share, or none if the text is not padded into columns."""
    if not all(map(_is_plain, lines)):
        return []
    spans = [[word.span() for word in _WORD.finditer(line)] for line in lines]
    counts = Counter(map(len, filter(None, spans)))
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    # The first may be a header, which need not line up with the rows.
    rows = [row for row in spans if len(row) == width][1:]
    is_padded = any(after[0] - before[1] > 1 for row in rows for before, after in pairwise(row))
    if len(rows) < 2 or not is_padded:
        return []
    gaps = [
        (max(end for _, end in left), min(start for start, _ in right))
        for left, right in pairwise(zip(*rows, strict=True))
    ]
    return gaps if all(start < stop for start, stop in gaps) else []


def _is_plain(line: str) -> bool:
    return len(line) <= _LONGEST_LINE and "\t" not in line and '"' not in line


def _cut(line: str, gaps: Sequence[_Gap]) -> list[str] | None:
    """The cells of a row with too few or too many words. None if there is any doubt."""
    n_words, width = len(line.split()), len(gaps) + 1
    if n_words in (0, width) or not _is_plain(line):
        return None
    if n_words < width and "  " not in line:  # An empty cell leaves blanks, and a title does not.
        return None
    line = line.rstrip().ljust(gaps[-1][1])
    cuts = [0]
    for start, stop in gaps:
        runs = sorted(_BLANKS.finditer(line, start, stop), key=lambda run: -len(run[0]))
        if not runs or (len(runs) > 1 and len(runs[0][0]) == len(runs[1][0])):
            return None
        cuts.append(runs[0].start())
    cells = [line[start:stop].strip() for start, stop in pairwise([*cuts, len(line)])]
    is_filled = sum(map(bool, cells)) == min(n_words, width)
    is_row = any(map(is_value, cells)) and not any("  " in cell for cell in cells)
    return cells if is_filled and is_row else None
