"""The parallel network: a sum of small, deep subnetworks."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.networks.inputs import append_ones, predict_in_blocks
from surefit.networks.tree import Tree


@dataclass(frozen=True, eq=False)
class ParallelNetwork:
    """`sum_k relu(relu(X @ W1[k] + hidden_bias[k]) @ W2[k]) @ W3[k] + output_bias`, or deeper.

    Attributes
    ----------
    layers : tuple of ndarray
        Of shapes (K, features, m1), (K, m1, m2) and (K, m2, c). Deeper subnetworks are trees, so
        their middle layers are block-sparse.
    hidden_bias : ndarray of shape (K, m1)
        The first layer's.
    output_bias : ndarray of shape (c,)
        The intercept, which is not penalised.
    gates : ndarray of shape (K, d, m1) or None
        They stand in for the first layer in deciding which units are on, and have a last row if
        there is a bias. The first layer and `hidden_bias` then have a further axis, with weights of
        their own for each output.
    """

    layers: tuple[NDArray, ...]
    hidden_bias: NDArray
    output_bias: NDArray
    gates: NDArray | None = None

    @property
    def n_features(self) -> int:
        """The number of columns that `predict` takes."""
        return self.layers[0].shape[1]

    @property
    def widths(self) -> tuple[int, ...]:
        """How many children a unit has in each hidden layer, and the size of the last one."""
        sizes = [layer.shape[1] for layer in self.layers[1:]]
        return (
            *(size // above for size, above in pairwise(sizes[:-1])),
            *sizes[-2:],
        )

    @property
    def n_subnetworks(self) -> int:
        """The number in use."""
        return int(np.count_nonzero(self._path_norms()))

    @property
    def n_neurons(self) -> int:
        """The hidden units of the subnetworks in use."""
        return self.n_subnetworks * sum(layer.shape[1] for layer in self.layers[1:])

    @property
    def penalty(self) -> float:
        """The sum over subnetworks of the root of the summed squared products along all paths."""
        return float(self._path_norms().sum())

    def signs(self) -> NDArray:
        """The signs of each subnetwork's nodes, as in `Tree`."""
        middle = [*self.layers[1:-2], self.layers[-2][:, :, :1]]
        links = np.sign(np.concatenate([layer.sum(axis=2) for layer in middle], axis=1))
        return Tree(self.widths).signs_from_links(links)

    def gate_atoms(self) -> tuple[NDArray, NDArray]:
        """The gates as hidden weights (K, leaves * d) with the leaves' signs in them, and signs."""
        assert self.gates is not None
        signs, (count, d, n_leaves) = self.signs(), self.gates.shape
        return (self.gates.mT * signs[:, :n_leaves, None]).reshape(count, n_leaves * d), signs

    def predict(self, X: ArrayLike) -> NDArray:
        """The raw outputs, (n, c), in float64."""
        first = np.moveaxis(self.layers[0], 1, 0).reshape(self.n_features, -1)
        forward = self._through_relus if self.gates is None else self._through_gates

        def outputs(rows: NDArray) -> NDArray:
            inputs = (rows @ first).reshape(
                rows.shape[0], *self.hidden_bias.shape
            ) + self.hidden_bias
            return forward(rows, inputs) + self.output_bias

        return predict_in_blocks(outputs, X, self.n_features, len(self.output_bias))

    def _through_relus(self, X: NDArray, inputs: NDArray) -> NDArray:
        values = np.maximum(inputs.transpose(1, 0, 2), 0)
        for layer in self.layers[1:-1]:
            values = np.maximum(values @ layer, 0)
        return np.tensordot(values, self.layers[-1], axes=([0, 2], [0, 1]))

    def _through_gates(self, X: NDArray, inputs: NDArray) -> NDArray:
        assert self.gates is not None
        tree, rows = Tree(self.widths), append_ones(X) if self.gates.shape[1] > X.shape[1] else X
        paths = tree.open_paths(tree.open_nodes(rows, *self.gate_atoms()))
        weighted = inputs * reduce(np.matmul, self.layers[1:])
        return (paths[:, None, :] @ weighted.reshape(len(paths), -1, inputs.shape[-1]))[:, 0]

    def _path_norms(self) -> NDArray:
        first = np.sum(self.layers[0] ** 2, axis=1) + self.hidden_bias**2
        onward = reduce(np.matmul, (layer**2 for layer in self.layers[1:]))
        return np.sqrt(np.sum(np.atleast_3d(first) * onward, axis=(1, 2)))
