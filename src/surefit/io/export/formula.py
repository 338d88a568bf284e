"""A forward pass, written once for both exporters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A torch tensor, or a value in an ONNX graph.
Tensor = Any
Weights = Mapping[str, Any]

_SMALL_SCRATCH, _SCRATCH_AT_ONCE, _FEWEST_ROWS = 512, 2**18, 32


@dataclass(frozen=True, eq=False)
class Formula:
    """`forward(xp, weights, *inputs)` gives the raw outputs, (rows, n_outputs).

    `xp` is torch, or a `Graph`, which records the same calls as ONNX nodes. For a graph the weights
    stay NumPy arrays, so arithmetic among them is done at export and costs a prediction nothing.
    `scratch` is how many numbers a row holds at once, where that dwarfs the row and the neurons.
    """

    forward: Callable[..., Tensor]
    n_outputs: int
    trained: dict[str, NDArray]
    fixed: dict[str, NDArray] = field(default_factory=dict)
    scratch: int = 0

    @property
    def rows_at_once(self) -> int | None:
        """None if all rows may go through together."""
        if self.scratch <= _SMALL_SCRATCH:
            return None
        return max(_SCRATCH_AT_ONCE // self.scratch, _FEWEST_ROWS)


def at_least_one(values: NDArray, axis: int = 0) -> NDArray:
    """With one unit of zeros if there is none, since runtimes differ on empty products."""
    padding = [(0, int(own == axis and size == 0)) for own, size in enumerate(values.shape)]
    return np.pad(values, padding)
