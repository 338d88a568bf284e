"""The one order of operations that makes a two-layer ReLU network, for graphs and traces."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from surefit.io.foreign.arrays import from_arrays
from surefit.io.foreign.record import ForeignNetwork, not_supported
from surefit.runtime.errors import InputError

_PREPARE_ROWS = "Take that step out of the network, and give the rows as they come out of it."


@dataclass(frozen=True, eq=False)
class Chain:
    """What has been done to the input rows so far. A step that does not belong is refused."""

    weights: tuple[NDArray, ...] = ()
    biases: tuple[NDArray | None, ...] = ()
    has_relu: bool = False
    link: str | None = None

    def times(self, matrix: NDArray) -> Self:
        if matrix.ndim not in (1, 2):
            raise not_supported(f"multiplies by an array of shape {matrix.shape}")
        if self.link:
            raise not_supported(f"has a {self.link} between its layers")
        if len(self.weights) != self.has_relu:
            raise not_supported("has two linear layers with no ReLU between them")
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        return replace(self, weights=(*self.weights, matrix), biases=(*self.biases, None))

    def plus(self, bias: NDArray | None) -> Self:
        if bias is None:
            return self
        if len(self.weights) != 1 + self.has_relu or self.link or self.biases[-1] is not None:
            raise self.refusal("an added constant that is no layer's bias")
        width = self.weights[-1].shape[1]
        if bias.size not in (1, width):
            raise not_supported(f"adds an array of shape {bias.shape} to a layer of width {width}")
        return replace(self, biases=(*self.biases[:-1], np.broadcast_to(bias.ravel(), width)))

    def relu(self) -> Self:
        if len(self.weights) == 2:
            raise not_supported("has a second ReLU: two or more hidden layers, or one at its end")
        if not self.weights or self.link:
            raise self.refusal("a ReLU")
        return replace(self, has_relu=True)

    def then(self, link: str) -> Self:
        if len(self.weights) != 2 or self.link:
            raise self.refusal(f"a {link}")
        return replace(self, link=link)

    def refusal(self, step: str) -> InputError:
        """The error for a step that has no place here."""
        if not self.weights:
            return not_supported(f"has {step} before its first layer", _PREPARE_ROWS)
        place = "in its hidden layer" if len(self.weights) == 1 else "after its second layer"
        return not_supported(f"has {step} {place}")

    def finished(self) -> ForeignNetwork:
        if len(self.weights) != 2:
            raise not_supported("gives an output that has not passed through a hidden layer")
        foreign = from_arrays(self.weights[0], self.biases[0], self.weights[1], self.biases[1])
        return replace(foreign, link=self.link, loss="log_loss" if self.link else None)


def joined_paths(step: str) -> InputError:
    return not_supported(f"has a skip connection or parallel branches, which meet in {step}")
