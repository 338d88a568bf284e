"""Leaky ReLU neurons, for the audit of networks that have them.

    leaky(t) = relu(t) - slope * relu(-t)

So a leaky network is a ReLU network of twice the width, whose penalty is `1 + slope` times its own.
"""

from dataclasses import replace

import numpy as np

from surefit.core.rows import Array
from surefit.networks.atoms import Atoms
from surefit.networks.interface import AtomFamily
from surefit.networks.relu import ReLUFamily, ReLUNetwork, SmoothedReLULayer


class LeakyFamily(AtomFamily):
    """Its networks are plain ReLU ones, with the mirrored neurons in their second half."""

    def __init__(self, bias: bool, slope: float) -> None:
        self.bias, self.slope, self._relu = bias, slope, ReLUFamily(bias)

    def activations(self, X: Array, hidden: Array, signs: Array) -> Array:
        inputs = X @ hidden.T
        return np.maximum(inputs, self.slope * inputs)

    def slot_masks(self, X: Array, hidden: Array, signs: Array) -> Array:
        return X @ hidden.T > 0

    def layer(self, X: Array) -> "_SmoothedLeakyLayer":
        return _SmoothedLeakyLayer(X, self.slope)

    def network(self, atoms: Atoms) -> ReLUNetwork:
        mirrored = replace(atoms, hidden=-atoms.hidden, output=-self.slope * atoms.output)
        return self._relu.network(atoms.joined(mirrored))

    def atoms(self, network: ReLUNetwork) -> Atoms:
        return self._relu.atoms(network).take(np.arange(network.n_neurons // 2))


class _SmoothedLeakyLayer:
    def __init__(self, X: Array, slope: float) -> None:
        self._sides, self._slope = (SmoothedReLULayer(X), SmoothedReLULayer(-X)), slope

    def outputs(self, hidden: Array, signs: Array, output: Array, widths: Array) -> Array:
        own, mirrored = (side.outputs(hidden, signs, output, widths) for side in self._sides)
        return own - self._slope * mirrored

    def pull_back(self, Z: Array) -> tuple[Array, Array]:
        own, mirrored = (side.pull_back(Z) for side in self._sides)
        return own[0] - self._slope * mirrored[0], own[1] - self._slope * mirrored[1]
