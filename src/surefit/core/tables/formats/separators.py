"""What separates the cells of a text file: a character, or the gaps between aligned columns."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice, pairwise, zip_longest

from surefit.core.runtime.errors import InputError
from surefit.core.tables.cells.dates import is_date
from surefit.core.tables.cells.numbers import is_number
from surefit.core.tables.cells.raw import is_comment, is_missing, is_value
from surefit.core.tables.formats.text import lines_of
from surefit.core.tables.options import SEPARATOR_NAMES, Notes

_SAMPLE_LENGTH = 6000
_PADDED_NUMBERS = re.compile(r"\d\.? {2,}[-+.\d]")
_WIDE_GAP = re.compile(r"\s{2,}|\t")
_BLANKS = re.compile(r" +")
_SAMPLE_LINES = 120
_LONGEST_LINE = 2000


def find_separator(text: str) -> str:
    """The character between cells. A space stands for any run of spaces and tabs."""
    if declared := re.match(r'"?sep=([^"\n])', text):
        return declared[1]
    lines = _sample_lines(text)
    # A file has few titles and footers, so they should not outvote the rows.
    candidates = [
        separator
        for separator in SEPARATOR_NAMES
        if 2 * sum(separator in line for line in lines) >= len(lines)
    ]
    if lines and " " in candidates and _is_spaced(lines, others=candidates[:-1]):
        return " "
    if len(marks := [mark for mark in candidates if mark != " "]) < 2:
        return [*marks, ","][0]
    rows = [line for line in lines if any(mark in line for mark in marks)]
    sample = "\n".join(line[: _SAMPLE_LENGTH // 3] for line in rows)[:_SAMPLE_LENGTH]
    sample = sample.rpartition("\n")[0] if len(sample) == _SAMPLE_LENGTH else sample
    import clevercsv  # Late: few files need it, and it is slow to load.

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=candidates)
    if dialect is None:
        raise InputError("It is unclear what separates the cells. Give the --separator.")
    return dialect.delimiter or ","


def _is_spaced(lines: list[str], others: list[str]) -> bool:
    """Spaces occur inside the cells of every kind of file, so they separate only on evidence."""
    if others == ["\t"]:
        return 2 * sum(bool(_PADDED_NUMBERS.search(line)) for line in lines) > len(lines)
    if others == [","]:
        return _has_commas_in_numbers_only(lines)
    # One word over dates with times, or over names, is the header of a single column.
    has_digits = any(re.search(r"\d", line) for line in lines)
    return not others and (" " in lines[0] or (has_digits and not is_date(lines[-1])))


def _has_commas_in_numbers_only(lines: list[str]) -> bool:
    """Prose aside. A row such as "Room 12,5" looks the same, so the header or padding decides."""
    if any(re.search(r"[^\d\s],\S|,[^\d\s]", line) for line in lines):
        return False
    with_commas = {i: line.split() for i, line in enumerate(lines) if "," in line}
    rows = [
        i
        for i, words in with_commas.items()
        if len(words) > 1 and all(is_number(word) for word in words if "," in word)
    ]
    if 2 * len(rows) <= len(with_commas):
        return False
    is_padded = 2 * sum("  " in lines[i] for i in rows) > len(rows)
    has_several = all(sum("," in word for word in with_commas[i]) > 1 for i in rows)
    return is_padded or has_several or (rows[0] > 0 and "," not in lines[rows[0] - 1])


def without_padding(start: str, runs: Iterator[bytes], notes: Notes) -> tuple[Iterator[bytes], str]:
    """Spaced text, which begins with `start`, as ordinary delimited text, and its separator."""
    alignment, numbers = _find_alignment(start), count(1)
    has_wide_gaps = not (alignment and alignment.is_confirmed) and _has_spaces_inside_cells(start)

    def respelled(line: str) -> str:
        number = next(numbers)
        if has_wide_gaps:
            return _WIDE_GAP.sub("\t", line.strip())
        if is_comment(line):  # The mark stays with the first word, as it would before a comma.
            return re.sub(r"#+\s*(\S*)", r'"# \1"', line.replace('"', "").strip(), count=1)
        if alignment and _is_plain(line) and (cells := alignment.cells(line, number)):
            if len(cells) > 1 and cells not in (line.split(), _WIDE_GAP.split(line.strip())):
                notes.on_line(number, "split where the columns line up, not at each space.")
            return " ".join(f'"{cell}"' if " " in cell or not cell else cell for cell in cells)
        return line.strip().replace("\t", " ") if '"' in line else " ".join(line.split())

    texts = ("\n".join([*map(respelled, lines_of(run.decode())), ""]) for run in runs)
    return map(str.encode, texts), "\t" if has_wide_gaps else " "


def _sample_lines(text: str) -> list[str]:
    """Early lines that are neither blank nor comments."""
    lines = (line.strip(" ") for line in lines_of(text) if not is_comment(line))
    return list(islice((line[:_SAMPLE_LENGTH] for line in lines if line.strip()), _SAMPLE_LINES))


def _has_spaces_inside_cells(text: str) -> bool:
    """Whether wide gaps cut aligned text into a more regular table than single spaces do."""
    lines = _sample_lines(text) or [""]
    by_space = Counter(len(re.findall(r'"[^"]*"|\S+', line)) for line in lines)
    width, regular = Counter(len(_WIDE_GAP.split(line.strip())) for line in lines).most_common(1)[0]
    return width > 1 and regular >= 0.75 * len(lines) and regular > max(by_space.values())


class _Alignment:
    """`gaps` are blank in every row. It `is_confirmed` if `names` has one for each column."""

    def __init__(self, rows: list[str], gaps: list[tuple[int, int]], names: str, header: int):
        self._gaps, self._width, self._names, self._header = gaps, len(gaps) + 1, names, header
        self.is_confirmed = self._width in _n_names(names)
        columns = enumerate(zip(*filter(None, map(self._cut, rows)), strict=True))
        self._typed = [at for at, cells in columns if 2 * sum(map(is_value, cells)) > len(rows)]

    def cells(self, line: str, number: int) -> list[str] | None:
        """One for a line of prose, and None for a line that is split at each space."""
        words, is_padded = line.split(), "  " in line
        if not words or line.strip() == self._names:
            cells = _WIDE_GAP.split(line.strip())
            return cells if len(cells) == self._width else None
        if number > self._header and (own := self._cut(line)) and self._is_row(own, is_padded):
            return own
        # A row that was added by hand need not line up.
        is_row = len(words) == self._width and self._is_row(words, False)
        has_values = 2 * sum(map(is_value, words)) > len(words) and number > self._header
        return None if _is_padded(line) or is_row or has_values else [line.strip()]

    def _cut(self, line: str) -> list[str] | None:
        """None if the line's words run across a gap, or could be on either side of it."""
        line = line.rstrip().ljust(self._gaps[-1][1])
        cuts = [0]
        for start, stop in self._gaps:
            runs = sorted(_BLANKS.finditer(line, start, stop), key=lambda run: -len(run[0]))
            if not runs or (len(runs) > 1 and len(runs[0][0]) == len(runs[1][0])):
                return None
            cuts.append(runs[0].start())
        cells = [line[start:stop].strip() for start, stop in pairwise([*cuts, len(line)])]
        return None if any(map(_is_padded, cells)) else cells

    def _is_row(self, cells: list[str], is_padded: bool) -> bool:
        """Prose may fit the gaps by chance, so a line without padding must have all its values."""
        fitting = sum(is_value(cells[i]) or is_missing(cells[i]) for i in self._typed)
        if is_padded:
            return 2 * fitting >= len(self._typed)
        return all(cells) and fitting == len(self._typed)


def _find_alignment(text: str) -> _Alignment | None:
    lines = ["" if is_comment(line) else line.rstrip() for line in lines_of(text)]
    lines = lines[: next((i for i, line in enumerate(lines) if line), 0) + _SAMPLE_LINES]
    if not all(map(_is_plain, lines)):
        return None
    n_values = [sum(map(is_value, line.split())) for line in lines]
    padded = [i for i, line in enumerate(lines) if n_values[i] and _is_padded(line)]
    # Prose above the table may have a number and a wide gap too.
    while padded and 2 * n_values[padded[0]] < n_values[padded[len(padded) // 2]]:
        del padded[0]
    rows = [lines[i] for i in padded]
    if len(rows) < 3 or len((ink := _overlaid(rows)).split()) < 2:
        return None
    header = max((i + 1 for i in range(padded[0]) if lines[i] and not n_values[i]), default=0)
    names = lines[header - 1].strip() if header else ""
    # The widest rows have no padding. They may close gaps that the header has no name for.
    fewest, n_words = min(n_values[i] for i in padded), len(names.split())
    for line, n in zip(lines[header:], n_values[header:], strict=True):
        is_widest = header and n >= fewest and not _is_padded(line)
        if is_widest and len((both := _overlaid([ink, line])).split()) >= max(n_words, 2):
            ink = both
    gaps = [gap.span() for gap in _BLANKS.finditer(ink) if gap.start()]
    alignment = _Alignment(rows, gaps, names, header)
    if not header:
        # Ragged columns share fewer gaps than any of their rows has.
        is_even = 2 * sum(len(row.split()) == len(gaps) + 1 for row in rows) > len(rows)
        return alignment if is_even else None
    # Row names have no name above them. Any other such column is half of a cell.
    named = [lines[header - 1][slice(*x.span())].strip() for x in re.finditer("x+", ink)]
    has_row_names = all(named[1:]) and len(gaps) in _n_names(names)
    return alignment if alignment.is_confirmed or has_row_names else None


def _n_names(line: str) -> tuple[int, int]:
    return len(_WIDE_GAP.split(line)), len(line.split())


def _overlaid(lines: list[str]) -> str:
    """A line that is blank only where all of them are."""
    return "".join(" " if set(at) == {" "} else "x" for at in zip_longest(*lines, fillvalue=" "))


def _is_plain(line: str) -> bool:
    return len(line) <= _LONGEST_LINE and "\t" not in line and '"' not in line


def _is_padded(line: str) -> bool:
    return "  " in line.strip()
