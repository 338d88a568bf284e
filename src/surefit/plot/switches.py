"""Where a parallel network's units switch on, over one feature."""

import numpy as np
from numpy.typing import NDArray

from surefit.networks import ParallelNetwork
from surefit.networks.inputs import append_ones
from surefit.networks.subnetworks import SubnetworkFamily
from surefit.networks.tree import Tree


def switches_between(network: ParallelNetwork, low: float, high: float) -> NDArray:
    """Those of every layer, so the network is linear from one to the next."""
    tree, signs = Tree(network.widths), network.signs()
    if network.gates is None:
        hidden, d = SubnetworkFamily(True, tree).slot_weights(network), 2
    else:
        hidden, d = network.gate_atoms()[0], network.gates.shape[1]
    switches = np.zeros(0)
    for level in tree.levels:
        # Between the switches of the layers below, a unit's input is linear.
        x = np.union1d([low, high], switches)
        inputs = tree.inputs(append_ones(x[:, None])[:, :d], hidden, signs)[:, :, level]
        crosses = np.sign(inputs[:-1]) * np.sign(inputs[1:]) < 0
        left, right, piece = inputs[:-1][crosses], inputs[1:][crosses], np.nonzero(crosses)[0]
        switches = np.union1d(switches, x[piece] + left / (left - right) * np.diff(x)[piece])
    return switches
