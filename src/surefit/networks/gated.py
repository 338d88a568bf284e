"""The gated ReLU network: fixed gates choose the rows, and free linear weights act on them.

    f(x) = sum_j [x . g_j > 0] (x W_j) + b,        penalty = sum_j |W_j|

The gates are patterns of `ReLUFamily`, so this network has no family of atoms of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from surefit.core.fields import FLAG, Fields, tensor
from surefit.networks.atoms import Gates
from surefit.networks.designs.plain import SparseDesign
from surefit.networks.formula import Formula, Tensor, Weights, as_float, at_least_one
from surefit.networks.inputs import append_ones, gate_rounding, open_gates, predict_in_blocks
from surefit.networks.interface import Kinks, Network
from surefit.networks.tree import Tree


@dataclass(frozen=True, eq=False)
class GatedNetwork(Network):
    """`sum_j [x . gates[:, j] > 0] (x @ weights[j]) + output_bias`. It can jump where a gate flips.

    Attributes
    ----------
    gates : ndarray of shape (d, m)
        A column for each gate.
    weights : ndarray of shape (m, d, c)
        Unused gates have zero weights.
    output_bias : ndarray of shape (c,)
        The intercept, which is not penalised.
    bias : bool
        Whether x ends in a constant 1, so that d is one more than the number of features.

    Examples
    --------
    One gate, which is open where x > 1, with a slope of 2 behind it.

    >>> gates, weights = np.array([[1.0], [-1.0]]), np.array([[[2.0], [0.0]]])
    >>> GatedNetwork(gates, weights, np.zeros(1), bias=True).predict([[0.5], [1.5]]).ravel()
    array([0., 3.])
    """

    gates: NDArray
    weights: NDArray
    output_bias: NDArray
    bias: bool

    kind = "gated"
    fields: ClassVar[Fields] = {
        "gates": tensor("d", "m"),
        "weights": tensor("m", "d", "c"),
        "output_bias": tensor("c"),
        "bias": FLAG,
    }

    @property
    def n_features(self) -> int:
        """The number of columns that `predict` takes."""
        return len(self.gates) - self.bias

    @property
    def n_neurons(self) -> int:
        """The number of gates in use."""
        return int(self.weights.any(axis=(1, 2)).sum())

    @property
    def penalty(self) -> float:
        """The sum over gates of the Frobenius norm of their weights."""
        return float(np.linalg.norm(self.weights, axis=(1, 2)).sum())

    def formula(self) -> Formula:
        # Each gate is a tree of one leaf, whose sign is 1.
        gates = Gates(self.gates.T, np.ones((len(self.weights), 1)))
        return gated_formula(self, Tree((1,)), gates, self.weights)

    def predict(self, X: ArrayLike) -> NDArray:
        """The raw outputs, (n, c), in float64."""
        return predict_gated(self, X, lambda rows: open_gates(rows, self.gates), self.weights)

    def fits_bias(self, bias: bool) -> bool:
        return self.bias == bias

    def fixed_gates(self) -> Gates:
        return Gates.unsigned(self.gates.T)

    def kinks(self) -> Kinks:
        normals, offsets = self.gates[: self.n_features], self.gates[self.n_features :].sum(axis=0)
        strengths = np.linalg.norm(self.weights, axis=(1, 2))
        return Kinks(normals.T, offsets, strengths, np.zeros(len(strengths)))


class SelectingNetwork(GatedNetwork):
    """A `GatedNetwork` under the penalty on features.

    Examples
    --------
    >>> SelectingNetwork(np.ones((1, 2)), np.array([[[3.0]], [[4.0]]]), np.zeros(1), False).penalty
    5.0
    """

    kind = "selecting"

    @property
    def penalty(self) -> float:
        """The sum over the columns, and any constant 1, of the norm of all their weights."""
        return float(np.linalg.norm(self.weights, axis=(0, 2)).sum())


def predict_gated(
    network: Network, X: ArrayLike, masks_of: Callable[[NDArray], NDArray], weights: NDArray
) -> NDArray:
    """`sum_j masks[:, j] (X @ weights[j]) + output_bias`, for weights (m, d, c).

    Unlike `gated_formula`, this takes sparse rows, and mostly needs one product with the gates.
    """
    m, d, c = weights.shape

    def forward(rows: NDArray) -> NDArray:
        rows = append_ones(rows) if d > network.n_features else rows
        if issparse(rows):
            return SparseDesign(masks_of(rows), rows).outputs(weights)
        slopes = masks_of(rows).astype(rows.dtype) @ weights.reshape(m, d * c)
        return np.einsum("nd,ndc->nc", rows, slopes.reshape(len(rows), d, c))

    # A tree's masks take several arrays with a column for each path.
    width = max(8 * m if network.widths else m, d * c)
    outputs = predict_in_blocks(forward, X, network.n_features, c, width=width)
    outputs += network.output_bias
    return outputs


def gated_formula(network: Network, tree: Tree, gates: Gates, weights: NDArray) -> Formula:
    """For K trees of gates, with weights (K * leaves, d, c) on the paths from their leaves."""
    _, d, c = weights.shape
    shape = len(gates.hidden), tree.n_leaves, d
    weights = weights.reshape(*shape, c)
    used = weights.any(axis=(1, 2, 3))
    parts = gates.hidden.reshape(shape), gates.signs, weights
    hidden, signs, weights = (at_least_one(each[used]) for each in parts)
    fixed: dict[str, NDArray] = {"gates": hidden.reshape(-1, d).T}
    for depth, level in enumerate(tree.levels):
        fixed[f"signs_{depth}"] = signs[:, level].ravel()
    trained = {"weights": np.concatenate(weights), "output_bias": network.output_bias}
    forward = partial(_gated, widths=tree.widths[:-1], bias=d > network.n_features)
    return Formula(forward, c, trained, fixed, scratch=d * c)


def _gated(xp: Any, w: Weights, X: Tensor, *, widths: tuple[int, ...], bias: bool) -> Tensor:
    m, d, c = w["weights"].shape
    X = xp.constant_pad_nd(X, (0, 1), 1.0) if bias else X
    slopes = _open_paths(xp, w, X, widths) @ w["weights"].reshape(m, d * c)
    return (xp.unsqueeze(X, 1) @ slopes.reshape(-1, d, c)).reshape(-1, c) + w["output_bias"]


def _open_paths(xp: Any, w: Weights, X: Tensor, widths: tuple[int, ...]) -> Tensor:
    """As in `Tree.open_nodes`, an input that is zero to within its rounding counts as zero."""
    d, m = w["gates"].shape
    sums, noise = X @ w["gates"], xp.abs(gate_rounding(d) * X) @ xp.abs(w["gates"])
    paths = on = as_float(sums * w["signs_0"] > noise, X)
    nodes = m
    for depth, width in enumerate(widths, 1):
        nodes //= width
        sums, noise = (xp.sum((on * each).reshape(-1, nodes, width), 2) for each in (sums, noise))
        on = as_float(sums * w[f"signs_{depth}"] > noise, X)
        paths = (paths.reshape(-1, nodes, m // nodes) * xp.unsqueeze(on, 2)).reshape(-1, m)
    return paths
