"""A network's forward pass on the device that holds the rows."""

import numpy as np
from numpy.typing import NDArray

from surefit.networks import GatedNetwork, Network, ParallelNetwork, ReLUNetwork
from surefit.networks.atoms import Gates
from surefit.networks.features import DenseFeatures
from surefit.networks.inputs import append_ones
from surefit.networks.relu_atoms import ReLUFamily
from surefit.networks.subnetworks import SubnetworkFamily
from surefit.networks.tree import Tree
from surefit.rows import Array, namespace
from surefit.rows.arrays import receive, send

_ROWS_AT_ONCE = 8192


def predict_on_device(network: Network, X: Array) -> NDArray:
    """What `network.predict` gives, to rounding."""
    family, gates, weights = _as_atoms(network)
    xp, (hidden, signs, weights) = namespace(X), (send(each, X) for each in (*gates, weights))
    parts = []
    for start in range(0, X.shape[0], _ROWS_AT_ONCE):
        rows = xp.astype(X[start : start + _ROWS_AT_ONCE], xp.float64)
        rows = append_ones(rows) if family.bias else rows
        if weights.ndim == 2:
            parts.append(family.activations(rows, hidden, signs) @ weights)
        else:
            parts.append(
                DenseFeatures(family.slot_masks(rows, hidden, signs), rows).outputs(weights)
            )
    return receive(xp.concat(parts)) + network.output_bias


def _as_atoms(network: Network) -> tuple[ReLUFamily | SubnetworkFamily, Gates, NDArray]:
    """The weights are the atoms' outputs (m, c), or the masks' own (masks, d, c)."""
    if isinstance(network, GatedNetwork):
        return ReLUFamily(network.bias), Gates.unsigned(network.gates.T), network.weights
    if isinstance(network, ReLUNetwork):
        atoms = ReLUFamily(True).atoms(network)
        return ReLUFamily(True), atoms.gates, atoms.output
    assert isinstance(network, ParallelNetwork)
    if network.gates is None:
        family = SubnetworkFamily(True, Tree(network.widths))
        atoms = family.atoms(network)
        return family, atoms.gates, atoms.output
    count, d, n_leaves = network.gates.shape
    family = SubnetworkFamily(d > network.n_features, Tree(network.widths))
    weights = family.slot_weights(network) * network.layers[-1].sum(axis=1)[:, None, :]
    shape = count * n_leaves, d, len(network.output_bias)
    return family, Gates(*network.gate_atoms()), np.reshape(weights, shape)
