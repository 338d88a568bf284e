"""The formulas of the certified networks."""

from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.io.export.formula import Formula, Tensor, Weights, at_least_one
from surefit.networks import GatedNetwork, ParallelNetwork, ReLUNetwork
from surefit.networks.inputs import gate_rounding
from surefit.networks.tree import Tree


def relu_formula(network: ReLUNetwork) -> Formula:
    trained = {
        "hidden_weights": at_least_one(network.hidden_weights, axis=1),
        "hidden_bias": at_least_one(network.hidden_bias),
        "output_weights": at_least_one(network.output_weights),
        "output_bias": network.output_bias,
    }
    return Formula(two_layers, len(network.output_bias), trained)


def two_layers(xp: Any, w: Weights, X: Tensor) -> Tensor:
    hidden = xp.relu(X @ w["hidden_weights"] + w["hidden_bias"])
    return hidden @ w["output_weights"] + w["output_bias"]


def gated_formula(network: GatedNetwork) -> Formula:
    """Each gate is a tree of one leaf."""
    gates, signs = network.gates.T[:, :, None], np.ones((len(network.weights), 1))
    return _gated_trees(
        Tree((1,)), gates, signs, network.weights[:, None], network.output_bias, network.bias
    )


def parallel_formula(network: ParallelNetwork) -> Formula:
    if network.gates is not None:
        return _gated_parallel(network, network.gates)
    first, *later = map(at_least_one, network.layers)
    trained = {
        "hidden_weights": np.hstack(list(first)),
        "hidden_bias": at_least_one(network.hidden_bias).ravel(),
        **{f"middle_weights_{depth}": layer for depth, layer in enumerate(later[:-1])},
        "output_weights": np.vstack(list(later[-1])),
        "output_bias": network.output_bias,
    }
    return Formula(partial(_parallel, depth=len(later) - 1), len(network.output_bias), trained)


def _parallel(xp: Any, w: Weights, X: Tensor, *, depth: int) -> Tensor:
    middle = [w[f"middle_weights_{each}"] for each in range(depth)]
    values = xp.relu(X @ w["hidden_weights"] + w["hidden_bias"])
    values = xp.permute(values.reshape(-1, *middle[0].shape[:2]), (1, 0, 2))
    for layer in middle:
        values = xp.relu(values @ layer)
    values = xp.permute(values, (1, 0, 2)).reshape(-1, len(w["output_weights"]))
    return values @ w["output_weights"] + w["output_bias"]


def _gated_parallel(network: ParallelNetwork, gates: NDArray) -> Formula:
    """With the gates fixed, a path from a leaf to an output is one product of weights."""
    tree, bias = Tree(network.widths), gates.shape[1] > network.n_features
    signs, first = network.signs(), network.layers[0]
    if bias:
        first = np.concatenate([first, network.hidden_bias[:, None]], axis=1)
    weights = first.swapaxes(1, 2) * reduce(np.matmul, network.layers[1:])[:, :, None]
    signed = gates * signs[:, None, : tree.n_leaves]
    return _gated_trees(tree, signed, signs, weights, network.output_bias, bias)


def _gated_trees(
    tree: Tree, gates: NDArray, signs: NDArray, weights: NDArray, output_bias: NDArray, bias: bool
) -> Formula:
    """Shapes: gates (K, d, leaves), with their signs in them; signs (K, nodes); weights
    (K, leaves, d, c)."""
    used = weights.any(axis=(1, 2, 3))
    gates, signs, weights = (at_least_one(each[used]) for each in (gates, signs, weights))
    fixed = {"gates": np.hstack(list(gates))}
    for depth, level in enumerate(tree.levels):
        fixed[f"signs_{depth}"] = signs[:, level].ravel()
    trained = {"weights": np.concatenate(weights), "output_bias": output_bias}
    forward = partial(_gated, widths=tree.widths[:-1], bias=bias)
    return Formula(forward, len(output_bias), trained, fixed, scratch=weights[0, 0].size)


def _gated(xp: Any, w: Weights, X: Tensor, *, widths: tuple[int, ...], bias: bool) -> Tensor:
    m, d, c = w["weights"].shape
    X = xp.constant_pad_nd(X, (0, 1), 1.0) if bias else X
    slopes = _open_paths(xp, w, X, widths) @ w["weights"].reshape(m, d * c)
    return (xp.unsqueeze(X, 1) @ slopes.reshape(-1, d, c)).reshape(-1, c) + w["output_bias"]


def _open_paths(xp: Any, w: Weights, X: Tensor, widths: tuple[int, ...]) -> Tensor:
    """As in `Tree.open_nodes`, an input that is zero to within its rounding counts as zero."""
    d, m = w["gates"].shape
    sums, noise = X @ w["gates"], xp.abs(gate_rounding(d) * X) @ xp.abs(w["gates"])
    paths = on = (sums * w["signs_0"] > noise).type_as(X)
    nodes = m
    for depth, width in enumerate(widths, 1):
        nodes //= width
        sums, noise = (xp.sum((on * each).reshape(-1, nodes, width), 2) for each in (sums, noise))
        on = (sums * w[f"signs_{depth}"] > noise).type_as(X)
        paths = (paths.reshape(-1, nodes, m // nodes) * xp.unsqueeze(on, 2)).reshape(-1, m)
    return paths
