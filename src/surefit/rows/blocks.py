"""Row blocks: work that grows with the rows is a function of one block, and its results are summed.

A block function takes the block and small arguments, is written against the array API, and returns
small arrays. Whatever has a value per row stays in the block's `state`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device
from numpy.typing import NDArray

# An array of any library that follows the array API standard.
Array: TypeAlias = Any

MAX_BLOCK_ROWS = 32_768


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else array_namespace(array)


@dataclass
class Block:
    """Some rows: X (n, d), Y (n, c), and their share of the total weight, (n, 1)."""

    X: Array
    Y: Array
    weight: Array
    state: dict[str, Any] = field(default_factory=dict)


class Rows:
    """Blocks held on this machine. The weights sum to 1 over all of them."""

    def __init__(self, X: Array, Y: Array, weight: Array, block_rows: int = MAX_BLOCK_ROWS) -> None:
        self.n_rows, self.n_columns = X.shape
        self.n_outputs = Y.shape[1]
        self._whole = Block(X, Y, weight[:, None])
        n_blocks = self.n_blocks = -(-self.n_rows // block_rows)
        edges = [self.n_rows * index // n_blocks for index in range(n_blocks + 1)]
        self.block_rows = -(-self.n_rows // n_blocks)
        self._blocks = [
            Block(X[start:stop, :], Y[start:stop, :], weight[start:stop, None])
            for start, stop in pairwise(edges)
        ]

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Add up what `function(block, *arguments)` returns: an array, or a tuple of them."""
        results = self._results(function, arguments)
        total = next(results)
        for result in results:
            if isinstance(total, tuple):
                total = tuple(left + right for left, right in zip(total, result, strict=True))
            else:
                total = total + result
        return total

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Run `function(block, *arguments)` on every block, and list the results."""
        return list(self._results(function, arguments))

    def one(self, index: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run `function(block, *arguments)` on one block."""
        return next(self._results(function, arguments, slice(index, index + 1)))

    def gather(self, function: Callable[..., Array], *arguments: Any) -> NDArray:
        """Bring a value per row to this machine."""
        return np.concatenate(self.each(function, *arguments))

    def assign(self, key: str, values: NDArray) -> None:
        """Store a value per row in each block's state."""
        start = 0
        for block in self._blocks:
            stop = start + block.X.shape[0]
            block.state[key] = _send(values[start:stop], block.X)
            start = stop

    def take(self, indices: NDArray) -> NDArray:
        """A few rows of X."""
        X = self._whole.X
        return _receive(namespace(X).take(X, _send(indices, X), axis=0))

    def leading(self, n_rows: int, *, block_rows: int = MAX_BLOCK_ROWS) -> "Rows":
        """The first rows as a table of their own, with fresh state."""
        xp, whole, stop = namespace(self._whole.X), self._whole, min(n_rows, self.n_rows)
        weight = whole.weight[:stop, 0]
        return Rows(whole.X[:stop, :], whole.Y[:stop, :], weight / xp.sum(weight), block_rows)

    def _results(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], own: slice = slice(None)
    ) -> Iterator[Any]:
        if isinstance(self._whole.X, np.ndarray):
            return (function(block, *arguments) for block in self._blocks[own])
        sent = [_send(argument, self._whole.X) for argument in arguments]
        return (_receive(function(block, *sent)) for block in self._blocks[own])


def _send(value: Any, like: Array) -> Any:
    if isinstance(value, np.ndarray) and not isinstance(like, np.ndarray):
        return namespace(like).asarray(value, device=device(like))
    return value


def _receive(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_receive(part) for part in value)
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return value
    return np.from_dlpack(value, device="cpu", copy=True)[()]
