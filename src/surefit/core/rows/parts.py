"""A raw table in consecutive parts: in memory, in a temporary file, or on a cluster's workers.

A *part function* takes one part's frame, and returns something small. Like a block function, it may
run in another thread or process.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.core.rows.blocks import Block, RowBlocks, Rows, even_slices
from surefit.core.rows.spill import Spill
from surefit.core.rows.windows import Window
from surefit.core.runtime.threads import in_threads
from surefit.core.runtime.warning_filters import in_turn

PART_ROWS = 2**17


class EncodedPart(NamedTuple):
    """X by columns of any number type, of which only the `rows` count; and those rows' targets."""

    columns: list[NDArray]
    rows: range | NDArray
    Y: NDArray
    weight: NDArray

    def write(self, own: slice, X: NDArray) -> NDArray:
        rows = self.rows[own]
        index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        for j, column in enumerate(self.columns):
            X[:, j] = column[index]
        return X


@dataclass(frozen=True, eq=False)
class Parts:
    """On this machine. `head` has the columns, and no rows. `sizes` has each part's rows.

    With a `spill`, whatever has a value for each cell goes there.
    """

    head: pd.DataFrame
    frames: Sequence[Any]
    sizes: Sequence[int]
    spill: Spill | None = None

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> Self:
        """Nothing is copied."""
        frames = [frame.iloc[own] for own in even_slices(len(frame), -(-len(frame) // PART_ROWS))]
        return cls(frame.iloc[:0], frames, [len(each) for each in frames])

    @classmethod
    def spilled(cls, frames: Iterable[pd.DataFrame]) -> Self:
        """Only one of the frames is in memory at a time."""
        spill = Spill()
        kept = [spill.keep(frame) for frame in frames]
        return cls(kept[0].iloc[:0], kept, [len(each) for each in kept], spill)

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def columns(self) -> pd.Index:
        return self.head.columns

    def map(self, function: Callable[..., Any], *by_part: Iterable[Any]) -> list[Any]:
        """`function(frame, *arguments)` for each part, where each argument differs by part."""
        tasks = list(zip(self.frames, *by_part, strict=True))
        return list(in_threads(lambda task: function(*task), tasks, None))

    def changed(self, function: Callable[[pd.DataFrame], pd.DataFrame], head: Any) -> Self:
        """With other columns, those of `head`, but the same rows. The function copies no cells."""
        return replace(self, head=head, frames=self.map(function))

    def split(self, values: NDArray) -> list[NDArray]:
        """A value for each row, by part."""
        return np.split(values, np.cumsum(self.sizes)[:-1])

    def take(self, rows: NDArray) -> pd.DataFrame:
        """The rows at these rising positions, on this machine."""
        starts = np.cumsum([0, *self.sizes])
        cuts = pairwise(np.searchsorted(rows, starts))
        own = [rows[a:b] - start for (a, b), start in zip(cuts, starts, strict=False)]
        return _joined(self.map(_taken, own))

    def gather(self, names: list[Any]) -> pd.DataFrame:
        """All rows of a few columns, on this machine."""
        if not names:
            with in_turn():
                return pd.DataFrame(index=range(len(self)))
        return _joined(self.map(lambda frame: frame[names]))

    def encoded(
        self, encode: Callable[..., EncodedPart], *by_part: Iterable[Any], n_outputs: int
    ) -> Callable[[int], RowBlocks]:
        """Encode each part once. The result gives fresh blocks of at most so many rows."""

        def kept(*arguments: Any) -> EncodedPart:
            part = encode(*arguments)
            # A view is of the frame, which is kept already.
            own = [self.keep(x) if x.flags.owndata else x for x in part.columns]
            return part._replace(columns=own)

        parts = self.map(kept, *by_part)
        Y, weight = (np.concatenate(each) for each in list(zip(*parts, strict=True))[2:])
        X = _Stack.on(_Columns([part._replace(Y=Y, weight=weight) for part in parts]), False)
        return lambda block_rows: Rows(X, Y, weight, block_rows, mixed=False, n_outputs=n_outputs)

    def prepare(self, rows: RowBlocks, function: Callable[..., None], *arguments: Any) -> None:
        """Run a block function that stores something for each cell."""

        def kept(block: Block) -> None:
            function(block, *arguments)
            block.state.update({key: self.keep(value) for key, value in block.state.items()})

        rows.each(kept) if self.spill else rows.each(function, *arguments)

    def keep(self, value: Any) -> Any:
        return self.spill.keep(value) if self.spill else value


def _taken(frame: pd.DataFrame, rows: NDArray) -> pd.DataFrame:
    return frame if len(rows) == len(frame) else frame.iloc[rows]


@in_turn()
def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


@dataclass(frozen=True, eq=False)
class _Columns:
    parts: list[EncodedPart]

    @cached_property
    def starts(self) -> list[int]:
        return list(accumulate((len(part.rows) for part in self.parts), initial=0))

    @property
    def shape(self) -> tuple[int, int]:
        return self.starts[-1], len(self.parts[0].columns)


class _Stack(Window):
    """Consecutive rows of `_Columns`, which may lie in several parts."""

    def read(self) -> NDArray:
        assert isinstance(self.rows, range)
        X, first, last = np.empty(self.shape, order="F"), self.rows.start, self.rows.stop
        for part, (start, stop) in zip(self.table.parts, pairwise(self.table.starts), strict=True):
            if (a := max(first, start)) < (b := min(last, stop)):
                part.write(slice(a - start, b - start), X[a - first : b - first])
        return X
