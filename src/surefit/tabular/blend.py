"""A fitted model's members as one network on raw cells."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from surefit.networks import ReLUNetwork
from surefit.tabular.encoder import Cells
from surefit.tabular.first_layer import FirstLayer
from surefit.tabular.frames import Name
from surefit.tabular.preparation import Preparation
from surefit.tabular.targets import Member

_ROWS_AT_ONCE = 1024


class Blend:
    """The raw outputs are `bias` plus, for each of `parts`, the ReLU of its sums times its weights.

    They are in the target's units, or are the log-odds of the second class, or one score a class.
    """

    def __init__(self, members: Sequence[Member], preparations: Sequence[Preparation]) -> None:
        self.target = preparations[0].target
        self.parts: list[tuple[FirstLayer, NDArray]] = []
        self.bias = np.zeros(len(members[0].network_.output_bias)) + self.target.centre
        for member, preparation in zip(members, preparations, strict=True):
            network = member.network_
            assert isinstance(network, ReLUNetwork)
            factor = preparation.share * preparation.temperature * self.target.scale
            self.parts.append(
                (FirstLayer(preparation.encoder, network), factor * network.output_weights)
            )
            self.bias += factor * network.output_bias

    def outputs(self, cells: Cells, n_rows: int) -> NDArray:
        outputs = np.tile(self.bias, (n_rows, 1))
        for rows in _blocks(n_rows):
            for layer, weights in self.parts:
                outputs[rows] += np.maximum(layer.sums(cells, rows), 0) @ weights
        return outputs

    @property
    def baseline(self) -> NDArray:
        """The outputs for the average row, whose inputs are all zero."""
        return self.bias + sum(np.maximum(layer.bias, 0) @ weights for layer, weights in self.parts)

    def contributions(self, cells: Cells, n_rows: int, names: Sequence[Name]) -> NDArray:
        """Integrated gradients from the average row, (rows, names, outputs).

        Along a straight line a neuron is on for a known share of the way, so the integral is exact.
        """
        places = {name: place for place, name in enumerate(names)}
        contributions = np.zeros((n_rows, len(names), len(self.bias)))
        for rows in _blocks(n_rows):
            for layer, weights in self.parts:
                sums = layer.sums(cells, rows)
                on = np.maximum(sums, 0) + np.maximum(layer.bias, 0)
                share_on = on / (np.abs(sums) + np.abs(layer.bias) + 1e-300)
                for name, term in layer.terms(cells, rows):
                    contributions[rows, places[name]] += (term * share_on) @ weights
        return contributions


def _blocks(n_rows: int) -> Iterator[NDArray]:
    for start in range(0, n_rows, _ROWS_AT_ONCE):
        yield np.arange(start, min(start + _ROWS_AT_ONCE, n_rows))
