"""Records of text, in the form in which every format hands them on, and their columns."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from surefit.tables import limits
from surefit.tables.cells import RawColumn, pack

# The number of the line where a record starts, and its cells.
Record = tuple[int, list[str]]

_BLOCK_CELLS = 4_000
_BLOCK_ROWS = 50


class Batch(NamedTuple):
    """Records of one width on consecutive lines, with their cells in one list, row by row."""

    line: int
    cells: list[str]
    n_rows: int = 1

    @property
    def width(self) -> int:
        return len(self.cells) // self.n_rows

    def rows(self, start: int, stop: int) -> "Batch":
        width = self.width
        return Batch(self.line + start, self.cells[start * width : stop * width], stop - start)

    def records(self) -> Iterator[Record]:
        width = self.width
        for row in range(self.n_rows):
            yield self.line + row, self.cells[row * width : (row + 1) * width]


def collect(batches: Iterable[Batch], width: int) -> tuple[list[RawColumn], Sequence[int]]:
    """The columns of batches that all have this width, and each row's line number."""
    blocks: list[list[str]] = [[] for _ in range(width)]
    lines = array("q")
    pending: list[str] = []
    size = 0

    def flush() -> None:
        nonlocal size
        for index, column in enumerate(blocks):
            column.append(pack(pending[index::width]))
            size += len(column[-1]) + 1 - len(pending) // width
        # Merged and left-out cells can repeat a long text far beyond the size of the file.
        limits.check_bytes(size)
        pending.clear()

    enough = max(_BLOCK_CELLS, _BLOCK_ROWS * width)
    for line, cells, n_rows in batches:
        lines.extend(range(line, line + n_rows))
        pending += cells
        if len(pending) >= enough:
            flush()
    if pending:
        flush()
    # Each column's blocks are let go as they are joined, so the table is never held twice.
    return [RawColumn("\0".join(blocks.pop())) for _ in range(width)][::-1], lines
