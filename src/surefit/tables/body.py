"""The rows of a file, without the empty lines, repeated headers, remarks and totals among them."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from surefit.runtime.errors import InputError
from surefit.tables.batches import Batch
from surefit.tables.cells import is_missing, is_value
from surefit.tables.heading import Heading, typed_cells
from surefit.tables.notes import Notes

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}
_NO_DIGIT_FIRST = re.compile(r"\0[^-0-9\0]")
_REMARK = "skipped as a title, remark or footer."


def body_rows(
    batches: Iterable[Batch], heading: Heading, separator: str | None, notes: Notes
) -> Iterator[Batch]:
    """The rows among the records that follow the heading, each with `heading.width` cells."""
    above = [cells for _, cells in heading.skipped]
    if heading.header and not all(map(is_value, heading.header[1])):
        above.append(heading.header[1])
    repeats = {_trimmed(cells) for cells in above}
    repeat_starts = {cells[0] for cells in above}
    # Empty lines, and lines that are a row or a remark depending on what comes next.
    empty = array("i")
    undecided: list[Batch] = []
    has_totals_as_rows = False

    for batch in _doubts_apart(batches, heading, repeat_starts):
        line, cells, n_rows = batch
        if n_rows > 1:
            yield batch
            continue
        if not any(cells):
            empty.append(line)
            continue
        follows_gap = bool(empty)
        for number in empty:
            notes.on_line(number, "skipped as empty.")
        del empty[:]
        if cells[0] in repeat_starts and _trimmed(cells) in repeats:
            notes.on_line(line, "skipped as a repeat of the title or header.")
            yield from _end_of_section(undecided, notes, is_last=False)
            continue
        is_lone = heading.width > 1 and not any(cells[1:])
        if is_lone or len(cells) != heading.width:
            if _is_remark(cells, heading, follows_gap):
                notes.on_line(line, _REMARK)
                continue
            cells = _fitted(line, cells, heading.width, separator, notes)
        elif _has_words_for_values(cells, heading.typed):
            notes.on_line(line, _REMARK)
            continue
        is_total = bool(heading.typed) and _is_total(cells) and not has_totals_as_rows
        if is_total or (is_lone and heading.width > 2 and 0 not in heading.typed):
            undecided.append(Batch(line, cells))
            continue
        if undecided:
            has_totals_as_rows |= any(_is_total(row.cells) for row in undecided)
            yield from undecided
            undecided.clear()
        yield Batch(line, cells)
    yield from _end_of_section(undecided, notes, is_last=True)


def _doubts_apart(
    batches: Iterable[Batch], heading: Heading, repeat_starts: set[str]
) -> Iterator[Batch]:
    """The same records, where a batch of several is sure to be rows and to follow a row."""
    for batch in batches:
        if batch.n_rows == 1:
            yield batch
            continue
        doubts = _doubtful_rows(batch, heading, repeat_starts)
        # The row after a doubtful one comes alone too, because it settles what was undecided.
        cuts = {0, 1, batch.n_rows}.union(*((row, row + 1, row + 2) for row in doubts))
        for start, stop in pairwise(sorted(cuts - {batch.n_rows + 1})):
            yield batch.rows(start, stop)


def _doubtful_rows(batch: Batch, heading: Heading, repeat_starts: set[str]) -> Sequence[int]:
    """Every row that `body_rows` might skip or hold back, judged from a few of its cells."""
    width, cells = heading.width, batch.cells
    if batch.width != width:
        return range(batch.n_rows)
    firsts, seconds, lasts = (cells[index::width] for index in (0, min(1, width - 1), width - 1))
    # Each test of single rows comes after a quicker one of the whole batch.
    doubts: list[int] = []
    if not (all(firsts) and (all(seconds) or all(lasts))):
        triples = enumerate(zip(firsts, seconds, lasts, strict=True))
        doubts += [
            row for row, (first, second, last) in triples if not (first and (second or last))
        ]
    if not repeat_starts.isdisjoint(firsts):
        doubts += [row for row, first in enumerate(firsts) if first in repeat_starts]
    if any(map("".join(firsts).lower().__contains__, _TOTALS)):
        doubts += [row for row, first in enumerate(firsts) if first and _is_total([first])]
    values = cells[heading.typed[0] :: width] if len(heading.typed) > 1 else []
    if _NO_DIGIT_FIRST.search("\0".join(["", *values])):
        doubts += [row for row, value in enumerate(values) if value[:1].isalpha()]
    return doubts


def _end_of_section(undecided: list[Batch], notes: Notes, *, is_last: bool) -> Iterator[Batch]:
    for row in undecided:
        if _is_total(row.cells):
            notes.on_line(row.line, "skipped as a row of totals.")
        elif is_last and " " not in row.cells[0].strip():
            yield row
        else:
            notes.on_line(row.line, _REMARK)
    undecided.clear()


def _trimmed(cells: list[str]) -> str:
    return "\0".join(map(str.strip, cells)).rstrip("\0")


def _is_total(cells: list[str]) -> bool:
    return (cells[0] or next(filter(None, cells))).rstrip(": ").lower() in _TOTALS


def _has_words_for_values(cells: list[str], typed: list[int]) -> bool:
    # The first test is the quick one, and settles nearly every row.
    if len(typed) < 2 or not cells[typed[0]][:1].isalpha():
        return False
    present = typed_cells(cells, typed)
    return len(present) > 1 and not any(map(is_value, present))


def _is_remark(cells: list[str], heading: Heading, follows_gap: bool) -> bool:
    """Whether a line of one cell, or of the wrong number of cells, is prose."""
    present = typed_cells(cells, heading.typed)
    values = sum(map(is_value, present))
    if len(cells) != heading.width:
        if len(cells) == 1 or cells[0].startswith("#"):
            return not values
        if cells[0].endswith(":") or (follows_gap and values < len(present)):
            return True
        if present:
            return 2 * values < len(present) or (follows_gap and 2 * len(cells) <= heading.width)
        return follows_gap
    if 0 in heading.typed:
        return not values and not is_missing(cells[0])
    return follows_gap


def _fitted(
    line: int, cells: list[str], width: int, separator: str | None, notes: Notes
) -> list[str]:
    # Between spaces an empty cell leaves no trace, so nobody can tell which one is missing.
    if any(cells[width:]) or (separator == " " and len(cells) < width):
        raise InputError(
            f"Line {line} has {len(cells)} cells, but the table has {width} columns. Put quotes "
            "around cells that contain the separator, write NA for missing ones, or give the "
            "right --separator."
        )
    if len(cells) < width:
        notes.on_line(line, "too few cells, so the last columns were read as missing.")
    return (cells + [""] * width)[:width]
