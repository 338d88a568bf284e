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
_WORDS = (
    "skipped, as it has words where the rows have numbers. If it heads another table, move that "
    "to a file of its own."
)


def body_rows(
    batches: Iterable[Batch], heading: Heading, separator: str | None, notes: Notes
) -> Iterator[Batch]:
    """The rows among the records that follow the heading, each with `heading.width` cells."""
    above = [cells for _, cells in heading.skipped]
    if heading.header and not all(map(is_value, heading.header[1])):
        above.append(heading.header[1])
    repeats = {_trimmed(cells) for cells in above}
    names = [name.strip() for name in heading.header[1]] if heading.header else []
    places = {name: index for index, name in enumerate(names) if name and not is_value(name)}
    repeat_starts = {cells[0] for cells in above} | set(places)
    # Empty lines, and lines that are a row or a remark depending on what comes next.
    empty = array("i")
    undecided: list[Batch] = []
    has_totals_as_rows = False
    # A remark that would be a row but for a separator in its text. A footer, unless rows follow.
    overfull: Batch | None = None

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
            overfull = None
            continue
        if cells[0].strip() in places:
            _refuse_moved_names(line, cells, places)
        is_lone = heading.width > 1 and not any(cells[1:])
        if is_lone or len(cells) != heading.width:
            if _is_remark(cells, heading, follows_gap):
                notes.on_line(line, _REMARK)
                if not follows_gap and _ends_like_a_row(cells, heading):
                    overfull = batch
                continue
            cells = _fitted(line, cells, heading.width, separator, notes)
        elif _has_words_for_values(cells, heading.typed):
            _refuse_moved_names(line, cells, places)
            notes.on_line(line, _WORDS)
            continue
        is_total = bool(heading.typed) and _is_total(cells) and not has_totals_as_rows
        if is_total or (is_lone and heading.width > 2 and 0 not in heading.typed):
            undecided.append(Batch(line, cells))
            continue
        if overfull:
            raise _wrong_width(overfull.line, overfull.cells, heading.width)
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


def _refuse_moved_names(line: int, cells: list[str], places: dict[str, int]) -> None:
    """Files that were joined end to end may each have had their own order of columns."""
    found = {name: index for index, name in enumerate(map(str.strip, cells)) if name in places}
    is_header = len(found) > 1 and 2 * len(found) > len(cells)
    if is_header and any(places[name] != index for name, index in found.items()):
        raise InputError(
            f"Line {line} repeats the header with its columns in other places, so the rows below "
            "it do not line up with those above. Give all rows the same columns, in one order."
        )


def _ends_like_a_row(cells: list[str], heading: Heading) -> bool:
    if not any(cells[heading.width :]) or cells[0].startswith("#"):
        return False
    present = typed_cells(cells[-heading.width :], heading.typed)
    return bool(present) and all(map(is_value, present))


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
        raise _wrong_width(line, cells, width)
    if len(cells) < width:
        notes.on_line(line, "too few cells, so the last columns were read as missing.")
    return (cells + [""] * width)[:width]


def _wrong_width(line: int, cells: list[str], width: int) -> InputError:
    return InputError(
        f"Line {line} has {len(cells)} cells, but the table has {width} columns. Put double "
        "quotes around cells that contain the separator, write NA for missing ones, or give the "
        "right --separator."
    )
