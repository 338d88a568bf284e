"""Rounded subnetworks for float32 NumPy blocks: BLAS for the products, one pass for the rest."""

import numpy as np
from numpy.typing import NDArray

from surefit.networks.fused_layer import own_tape
from surefit.networks.tree import Tree
from surefit.networks.tree_layer import TINY_WIDTH
from surefit.rows.lanes import kernel

_TILE_ROWS = 512
_ZERO, _HALF, _ONE, _TINY = (np.float32(value) for value in (0, 0.5, 1, TINY_WIDTH))


class FusedTreeLayer:
    """See `Layer`, and `PlainTreeLayer` for the function."""

    def __init__(self, tree: Tree, X: NDArray, workspace: dict[str, NDArray]) -> None:
        self._tree, self._columns, self._workspace = tree, np.ascontiguousarray(X.T), workspace

    def outputs(self, hidden: NDArray, signs: NDArray, output: NDArray, widths: NDArray) -> NDArray:
        tree, (d, n), m = self._tree, self._columns.shape, len(hidden)
        size = m * (tree.n_leaves + 1) * n
        tape = own_tape(self._workspace, size)[:size].reshape(-1, n)
        hidden, signs, self._output, widths = (
            np.asarray(array, np.float32, order="C")
            for array in (hidden, signs, output, widths / tree.n_leaves**0.5)
        )
        np.matmul(hidden.reshape(-1, d), self._columns, out=tape[m:])
        _through_trees(tree.parents, signs, widths, tape[m:], tape[:m])
        return (self._output.T @ tape[:m]).T

    def pull_back(self, Z: NDArray) -> tuple[NDArray, NDArray]:
        (d, n), m, n_leaves = self._columns.shape, len(self._output), self._tree.n_leaves
        tape = own_tape(self._workspace, 0)[: m * (n_leaves + 1) * n].reshape(-1, n)
        to_output = tape[:m] @ Z
        np.matmul(self._output, Z.T, out=tape[:m])
        slopes = tape[m:].reshape(m, n_leaves, n)
        slopes *= tape[:m, None]
        to_hidden = (tape[m:] @ self._columns.T).reshape(m, n_leaves * d)
        return to_hidden.astype(np.float64), to_output.astype(np.float64)


@kernel
def _through_trees(
    parents: NDArray, signs: NDArray, widths: NDArray, leaves: NDArray, activations: NDArray
) -> None:
    """Fill `activations`, and replace each leaf's products by the activation's slope in them."""
    (m, n), n_inner = activations.shape, parents[-1] + 1 - parents[0]
    n_leaves, root = parents[0], n_inner - 1
    # On the way up: the children's signed and plain sums. On the way down: the slopes in those.
    sums = np.empty((n_inner, _TILE_ROWS), np.float32)
    sizes = np.empty((n_inner, _TILE_ROWS), np.float32)
    for atom in range(m):
        width, own = widths[atom], signs[atom]
        for start in range(0, n, _TILE_ROWS):
            stop = min(start + _TILE_ROWS, n)
            sums[:], sizes[:] = 0, 0
            for leaf in range(n_leaves):
                above = parents[leaf] - n_leaves
                row = leaves[atom * n_leaves + leaf, start:stop]
                _leaf_up(row, own[leaf], width, sums[above], sizes[above])
            values = activations[atom, start:stop]
            for node in range(n_inner):
                sign = own[n_leaves + node]
                _node_up(sums[node], sizes[node], sign, width, values)
                if node < root:
                    above = parents[n_leaves + node] - n_leaves
                    _add_to(values, sign, sums[above], sizes[above])
            for node in range(root - 1, -1, -1):
                above, sign = parents[n_leaves + node] - n_leaves, own[n_leaves + node]
                _down(sums[node], sign, sums[above], sizes[above])
                _down(sizes[node], sign, sums[above], sizes[above])
            for leaf in range(n_leaves):
                above = parents[leaf] - n_leaves
                row = leaves[atom * n_leaves + leaf, start:stop]
                _down(row, own[leaf], sums[above], sizes[above])


@kernel
def _slope(position: np.float32) -> np.float32:
    position = position if position > _ZERO else _ZERO
    return position if position < _ONE else _ONE


@kernel
def _leaf_up(row: NDArray, sign: float, width: np.float32, sums: NDArray, sizes: NDArray) -> None:
    inverse = _ONE / width
    for i in range(len(row)):
        given = sign * row[i]
        slope = _slope(given * inverse + _HALF)
        value = slope * (given + _HALF * width * (_ONE - slope))
        row[i] = sign * slope
        sums[i] += sign * value
        sizes[i] += value


@kernel
def _node_up(sums: NDArray, sizes: NDArray, sign: float, widest: float, values: NDArray) -> None:
    for i in range(len(values)):
        given, size = sign * sums[i], sizes[i] + _TINY
        width = size if size < widest else widest
        slope = _slope(given / width + _HALF)
        bulge = _HALF * slope * (_ONE - slope)
        values[i] = slope * given + width * bulge
        sums[i] = sign * slope
        sizes[i] = bulge if size < widest else _ZERO


@kernel
def _add_to(values: NDArray, sign: float, sums: NDArray, sizes: NDArray) -> None:
    for i in range(len(values)):
        sums[i] += sign * values[i]
        sizes[i] += values[i]


@kernel
def _down(slopes: NDArray, sign: float, in_sum: NDArray, in_size: NDArray) -> None:
    for i in range(len(slopes)):
        slopes[i] *= sign * in_sum[i] + in_size[i]
