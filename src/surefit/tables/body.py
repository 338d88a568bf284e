"""The rows of a file, without the empty lines, repeated headers, remarks and totals among them."""

from collections.abc import Iterable, Iterator

from surefit.runtime.errors import InputError
from surefit.tables.cells import is_missing, is_value
from surefit.tables.heading import Heading, typed_cells
from surefit.tables.notes import Notes
from surefit.tables.records import Record

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}
_REMARK = "skipped as a title, remark or footer."


def body_rows(
    records: Iterable[Record], heading: Heading, separator: str, notes: Notes
) -> Iterator[Record]:
    """The rows among the records that follow the heading, each with `heading.width` cells."""
    above = [cells for _, cells in heading.skipped]
    if heading.header and not all(map(is_value, heading.header[1])):
        above.append(heading.header[1])
    repeats = {_trimmed(cells) for cells in above}
    repeat_starts = {cells[0] for cells in above}
    # Empty lines, and lines that are a row or a remark depending on what comes next.
    empty: list[int] = []
    undecided: list[Record] = []
    has_totals_as_rows = False

    for line, cells in records:
        if not any(cells):
            empty.append(line)
            continue
        follows_gap = bool(empty)
        for number in empty:
            notes.on_line(number, "skipped as empty.")
        empty.clear()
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
            undecided.append((line, cells))
            continue
        if undecided:
            has_totals_as_rows |= any(_is_total(cells) for _, cells in undecided)
            yield from undecided
            undecided.clear()
        yield line, cells
    yield from _end_of_section(undecided, notes, is_last=True)


def _end_of_section(undecided: list[Record], notes: Notes, *, is_last: bool) -> Iterator[Record]:
    for line, cells in undecided:
        if _is_total(cells):
            notes.on_line(line, "skipped as a row of totals.")
        elif is_last and " " not in cells[0].strip():
            yield line, cells
        else:
            notes.on_line(line, _REMARK)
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


def _fitted(line: int, cells: list[str], width: int, separator: str, notes: Notes) -> list[str]:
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
