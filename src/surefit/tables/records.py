"""From text to records: which separator, and the cells between."""

import csv
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice, repeat

import clevercsv

from surefit.runtime.errors import InputError
from surefit.tables import limits
from surefit.tables.alignment import WIDE_GAP, find_alignment
from surefit.tables.batches import Batch
from surefit.tables.dates import is_date
from surefit.tables.notes import Notes
from surefit.tables.numbers import is_number
from surefit.tables.options import SEPARATOR_NAMES
from surefit.tables.text import lines_of

_CHUNK_LENGTH = 2**15
_LOOK_AHEAD = 2**21  # Characters. A record of several lines that is longer is refused.
_SAMPLE_LINES = 120
_SAMPLE_LENGTH = 6000
_PADDED_NUMBERS = re.compile(r"\d\.? {2,}[-+.\d]")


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
    if not lines or not candidates:
        return ","
    if candidates[-1] == " " and _is_spaced(lines, others=candidates[:-1]):
        return " "
    if candidates == [" "]:
        return ","
    rows = [line for line in lines if any(c in line for c in candidates if c != " ")]
    sample = "\n".join(line[: _SAMPLE_LENGTH // 3] for line in rows)[:_SAMPLE_LENGTH]
    sample = sample.rpartition("\n")[0] if len(sample) == _SAMPLE_LENGTH else sample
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


def split_records(text: str, separator: str, notes: Notes) -> Iterator[Batch]:
    """Every record, empty ones included."""
    if separator == " ":
        text, separator = _without_padding(text, notes)
    yield from _split_up_to(text, len(text), separator, 1)


def split_stream(texts: Iterable[str], separator: str) -> Iterator[Batch]:
    """The same for runs of whole lines. A record is split only once all of it must have come."""
    rest, number = "", 1
    for text in texts:
        text = rest + text
        start, number = yield from _split_up_to(text, len(text) - _LOOK_AHEAD, separator, number)
        rest = text[start:]
    yield from _split_up_to(rest, len(rest), separator, number)


def _split_up_to(
    text: str, stop: int, separator: str, number: int
) -> Generator[Batch, None, tuple[int, int]]:
    """A chunk at a time, until one ends past `stop`. Returns the position and the line there."""
    start = 0
    while start < stop:
        end = text.find("\n", start + _CHUNK_LENGTH) + 1 or len(text)
        if batch := _split_regular(text[start : end - 1], separator, number):
            yield batch
            start, number = end, number + batch.n_rows
        else:
            start, number = yield from _split_singly(text, start, end, separator, number)
    return start, number


def _without_padding(text: str, notes: Notes) -> tuple[str, str]:
    """Spaced text as ordinary delimited text, and its separator."""
    lines, alignment = lines_of(text), find_alignment(text)
    is_confirmed = alignment is not None and alignment.is_confirmed
    if not is_confirmed and _has_spaces_inside_cells(_sample_lines(text)):
        return _joined(WIDE_GAP.sub("\t", line.strip()) for line in lines), "\t"
    if alignment is not None:
        lines = alignment.with_cells_quoted(text, notes)
    return _joined(line.strip().replace("\t", " ") for line in lines), " "


def _split_regular(chunk: str, separator: str, number: int) -> Batch | None:
    """All the cells at once, if each line is one record and all have the same width."""
    lines = chunk.split("\n")
    if not all(lines):
        return None
    is_plain = '"' not in chunk and separator + " " not in chunk and "\n " not in "\n" + chunk
    if is_plain and len(chunk) <= limits.MAX_CELL_LENGTH:
        widths = {count + 1 for count in set(map(str.count, lines, repeat(separator)))}
        cells = chunk.replace("\n", separator).split(separator)
    else:
        try:
            # A quote that is still open swallows the added line, and so shows in the count.
            *rows, _ = _parse([*lines, ""], separator)
        except csv.Error:
            return None
        if len(rows) != len(lines):
            return None
        widths, cells = set(map(len, rows)), list(chain.from_iterable(rows))
    is_regular = len(widths) == 1 and max(widths) <= limits.MAX_COLUMNS
    return Batch(number, cells, len(lines)) if is_regular else None


def _split_singly(
    text: str, start: int, end: int, separator: str, number: int
) -> Generator[Batch, None, tuple[int, int]]:
    """The records that start before `end`. Returns the position and the line after them."""
    consumed: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines_of(text, start):
            consumed.append(line)
            yield line

    position = start
    try:
        for cells in _parse(remembered(), separator):
            if len(consumed) > 1:
                # Leniency is harmless within a line, but across lines it would swallow rows.
                next(_parse(consumed, separator, strict=True))
            if len(cells) > limits.MAX_COLUMNS:
                raise InputError(
                    f"Line {number} has {len(cells):,} cells, and the limit is "
                    f"{limits.MAX_COLUMNS:,} columns. Check the --separator, or keep fewer columns."
                )
            yield Batch(number, cells)
            number += len(consumed)
            position += sum(map(len, consumed))
            consumed.clear()
            if position >= end:
                break
    except csv.Error:
        raise InputError(
            f"Line {number} opens a quote that is not closed, or has a cell longer than the limit "
            f"of {csv.field_size_limit():,} characters. Close the quote or shorten the cell."
        ) from None
    return position, number


def _joined(lines: Iterator[str]) -> str:
    """A block at a time, because a list of all the lines would be several times their size."""
    blocks = iter(lambda: list(islice(lines, 10_000)), [])
    return "".join("\n".join(block) + "\n" for block in blocks)


def _parse(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sample_lines(text: str) -> list[str]:
    """Early lines that are neither blank nor comments."""
    lines = (line.strip(" \n") for line in lines_of(text) if not line.startswith("# "))
    return list(islice((line[:_SAMPLE_LENGTH] for line in lines if line.strip()), _SAMPLE_LINES))


def _has_spaces_inside_cells(lines: list[str]) -> bool:
    """Whether wide gaps cut aligned text into a more regular table than single spaces do."""
    by_gap = Counter(len(WIDE_GAP.split(line.strip())) for line in lines)
    by_space = Counter(len(next(_parse([" ".join(line.split())], " "))) for line in lines)
    if not lines:
        return False
    width, regular = by_gap.most_common(1)[0]
    return width > 1 and regular >= 0.75 * len(lines) and regular > max(by_space.values())
