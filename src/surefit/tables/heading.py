"""The top of a file: which lines are titles, which is the header, and where the rows start."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from surefit.runtime.errors import InputError
from surefit.tables.batches import Record
from surefit.tables.cells import is_missing, is_value
from surefit.tables.dates import is_date
from surefit.tables.notes import excerpt
from surefit.tables.numbers import common_unit, parse_number

_MAX_HEADER_LINES = 3
_LARGE_NAME = 100
_ROWS_EXAMINED = 40
_COLUMNS_EXAMINED = 200


@dataclass(frozen=True)
class Heading:
    """`typed` lists columns of numbers or dates: they tell rows from lines of prose."""

    width: int
    typed: list[int]
    header: Record | None
    skipped: list[Record]
    first_row_line: float


def find_heading(records: Sequence[Record], header: bool | None, known: Collection[str]) -> Heading:
    """Take apart the first records, none of them empty. `known` are names to be expected."""
    width = _row_width(records)
    rows = [cells for _, cells in records if len(cells) == width]
    typed = _typed_columns(rows[len(rows) // 2 :])
    used = sum(any(column) for column in zip(*rows[len(rows) // 4 :], strict=True))

    start = _first_known(records, known) if header is not False else None
    if start is not None:
        header = True
    else:
        start = next(
            (i for i, (_, cells) in enumerate(records) if not _is_title(cells, width, used, typed)),
            0,
        )
    line, first = records[start]
    below = [cells for _, cells in records[start + 1 :] if len(cells) == width and cells != first]
    if header is None:
        header = _is_header(line, _uncommented(first, width), below, typed)
    if not header:
        return Heading(width, typed, None, list(records[:start]), line)

    end = start + 1
    while end < min(start + _MAX_HEADER_LINES, len(records) - 1):
        follows_title = end == start + 1 and (len(first) < width or records[end][0] > line + 1)
        if not _is_more_heading(records[end][1], typed, follows_title=follows_title):
            break
        end += 1
    chosen = _best_header(records[start:end], known)
    skipped = [record for record in records[:end] if record is not chosen]
    names = _uncommented(chosen[1], width)
    first_row_line = records[end][0] if end < len(records) else math.inf
    return Heading(max(width, len(names)), typed, (chosen[0], names), skipped, first_row_line)


def _row_width(records: Sequence[Record]) -> int:
    """The commonest number of cells. Lines with values count more, so few rows outvote prose."""
    votes: Counter[int] = Counter()
    for _, cells in records:
        has_value = any(map(is_value, cells[:_COLUMNS_EXAMINED]))
        votes[len(cells)] += 1 + 2 * has_value + (len(cells) > 1)
    return max(votes, key=lambda width: (votes[width], width))


def _typed_columns(rows: list[list[str]]) -> list[int]:
    typed = []
    for index, column in enumerate(zip(*rows[-_ROWS_EXAMINED:], strict=True)):
        present = [cell for cell in column if not is_missing(cell)]
        if 2 * sum(map(is_value, present)) > len(present):
            typed.append(index)
        if len(typed) == _COLUMNS_EXAMINED:
            break
    return typed


def typed_cells(cells: list[str], typed: list[int]) -> list[str]:
    """What a record has in the columns of numbers and dates, missing values aside."""
    return [cells[i].strip() for i in typed if i < len(cells) and not is_missing(cells[i])]


def _first_known(records: Sequence[Record], known: Collection[str]) -> int | None:
    wanted = set(known)
    for index, (_, cells) in enumerate(records):
        if 2 * len(wanted.intersection(map(str.strip, cells))) > len(wanted) > 0:
            return index
    return None


def _uncommented(cells: list[str], width: int) -> list[str]:
    """NumPy writes its header as a comment."""
    if cells[0] == "#" and len(cells) == width + 1:
        return cells[1:]
    return [cells[0].removeprefix("# "), *cells[1:]] if len(cells) == width else cells


def _is_title(cells: list[str], width: int, used: int, typed: list[int]) -> bool:
    cells = _uncommented(cells, width)
    filled = sum(map(bool, cells))
    if cells[0].startswith(("sep=", "```")) or (cells[0].startswith("#") and len(cells) != width):
        return True
    if any(cells[width:]) and not typed_cells(cells, typed):
        return True
    if len(cells) < used - 1 or (filled == 1 < used and cells[0] and not is_value(cells[0])):
        return True
    values = typed_cells(cells, typed)
    is_sparse_row = bool(values) and all(map(is_value, values)) and not cells[0].endswith(":")
    is_sparse_row = is_sparse_row or (not typed and filled > 1)
    return 2 * (filled + (not cells[0])) <= used and not is_sparse_row


def _is_header(line: int, first: list[str], below: list[list[str]], typed: list[int]) -> bool:
    if not below:
        return not any(map(is_value, first))
    cells = typed_cells(first, typed)
    if not cells:
        # Nothing but text to go by. A name does not come back as a value of its own column.
        return not any(
            cell and any(row[i] == cell for row in below)
            for i, cell in enumerate(first[: len(below[0])])
        )
    labels = [
        cell
        for index in typed
        for cell in typed_cells(first, [index])
        if _is_label(cell, [row[index].strip() for row in below[:_ROWS_EXAMINED]])
    ]
    if 2 * len(labels) >= len(cells) or (len(first) > 1 and not first[0] and 0 in typed and labels):
        return True
    # Names can be numbers: positions, years or wavelengths. They count up, unlike the rows.
    counts_up = _counts_up(cells) and not all(_counts_up(typed_cells(r, typed)) for r in below[:2])
    are_years = all(cell.isdecimal() and len(cell) == 4 and "19" < cell < "21" for cell in cells)
    if counts_up and (labels or are_years or not first[0] or _stands_out(first, below, typed)):
        return True
    if labels or (counts_up and cells[:3] == ["0", "1", "2"]):
        raise InputError(
            f"Line {line} could be column names or a row: {excerpt(', '.join(first))}. "
            "Give --header or --no-header."
        )
    return False


def _is_label(cell: str, column: list[str]) -> bool:
    """Whether a cell is no value, or of another kind than those beneath, such as "30 days"."""
    if not is_value(cell):
        return True
    present = [other for other in column if not is_missing(other)]
    if is_date(cell):
        return bool(present) and not any(map(is_date, present))
    unit = common_unit([cell])
    return bool(unit and present) and not any(unit in other for other in present)


def _counts_up(cells: list[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 9]
    steps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) < len(cells) - 2 or len(steps) != 1:
        return False
    return steps == {1} or (len(numbers) > 3 and min(steps) > 0)


def _stands_out(first: list[str], below: list[list[str]], typed: list[int]) -> bool:
    """Whether most of the line's whole numbers are unlike the columns beneath them."""
    unlike = []
    for index in typed:
        if index < len(first) and first[index].isdecimal():
            column = [parse_number(row[index].replace(",", "."), ".") for row in below]
            column = [value for value in column if math.isfinite(value)] or [math.nan]
            # A sorted file starts outside the range of its other rows too, but with small numbers.
            number = float(first[index])
            is_outside = number >= _LARGE_NAME and not min(column) / 2 <= number <= 2 * max(column)
            unlike.append(is_outside or not any(value.is_integer() for value in column))
    return 2 * sum(unlike) > len(unlike)


def _is_more_heading(cells: list[str], typed: list[int], *, follows_title: bool) -> bool:
    """Whether a line under a header has words where rows have values: names, or units.

    One such word could be a damaged cell, unless the line above is short or set apart.
    """
    text = "".join(cells)
    if not text.strip("-\u2013\u2014:= ") and (len(typed) > 1 or len(text) > 3):
        return True  # A rule under the names, or units that are all "-".
    present = typed_cells(cells, typed)
    if not present or len(typed) < 2 - follows_title or any(map(is_value, cells)):
        return False
    has_only_these = len(present) == sum(not is_missing(cell) for cell in cells)
    return has_only_these or len(present) > len(typed) / 2


def _best_header(lines: Sequence[Record], known: Collection[str]) -> Record:
    """Group names above and units below repeat themselves or have gaps. Names do not."""

    def merit(record: Record) -> tuple[int, int, bool]:
        line, cells = record
        names = {cell.strip() for cell in cells if cell and cell[0] not in "[(-"}
        is_set_apart = line != lines[-1][0] and all(other != line + 1 for other, _ in lines)
        return len(names.intersection(known)), len(names), not is_set_apart

    return max(lines, key=merit)
