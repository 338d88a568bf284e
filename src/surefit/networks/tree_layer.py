"""Subnetworks' activations on any back end: exact, and with rounded kinks.

Many rows give an inner node exactly zero, since all its children are off. So its kink is never
rounded more widely than its children's summed outputs, and is exact if they agree in sign.
"""

from surefit.networks.tree import Tree
from surefit.rows import Array, namespace

TINY_WIDTH = 1e-20


def tree_activations(tree: Tree, X: Array, hidden: Array, signs: Array) -> Array:
    xp, sums = namespace(X), _leaf_products(tree, X, hidden)
    for level, width in zip(tree.levels[:-1], tree.widths, strict=False):
        own = signs[:, level, None]
        sums = _add_children(own * xp.maximum(own * sums, 0.0), width)
    return xp.maximum(sums[:, 0, :], 0.0).T


class PlainTreeLayer:
    """See `Layer`. Values are held as (atoms, nodes of a level, rows)."""

    def __init__(self, tree: Tree, X: Array) -> None:
        self._tree, self._X = tree, X

    def outputs(self, hidden: Array, signs: Array, output: Array, widths: Array) -> Array:
        xp, tree = namespace(self._X), self._tree
        hidden, self._signs, self._output, widths = (
            xp.astype(array, self._X.dtype) for array in (hidden, signs, output, widths)
        )
        widest = width = widths[:, None, None] / tree.n_leaves**0.5
        sums, self._tape = _leaf_products(tree, self._X, hidden), []
        for level, n_children in zip(tree.levels, tree.widths, strict=True):
            inputs = self._signs[:, level, None] * sums
            slopes = xp.clip(inputs / width + 0.5, 0.0, 1.0)
            values = slopes * (inputs + width * (1 - slopes) / 2)
            self._tape.append((slopes, xp.where(width < widest, slopes * (1 - slopes) / 2, 0.0)))
            if level.stop < tree.n_nodes:
                sums = _add_children(self._signs[:, level, None] * values, n_children)
                width = xp.minimum(_add_children(values, n_children) + TINY_WIDTH, widest)
        self._activations = values[:, 0, :]
        return self._activations.T @ self._output

    def pull_back(self, Z: Array) -> tuple[Array, Array]:
        xp, tree = namespace(Z), self._tree
        pulls = (self._output @ Z.T)[:, None, :]
        for index in range(len(tree.widths) - 1, -1, -1):
            slopes, through_width = self._tape[index]
            to_sums = pulls * slopes * self._signs[:, tree.levels[index], None]
            if index:
                n_children, signs = tree.widths[index - 1], self._signs[:, tree.levels[index - 1]]
                pulls = xp.repeat(pulls * through_width, n_children, axis=1)
                pulls += xp.repeat(to_sums, n_children, axis=1) * signs[:, :, None]
        shape = self._output.shape[0], tree.n_leaves * self._X.shape[1]
        to_hidden = xp.reshape(xp.reshape(to_sums, (-1, Z.shape[0])) @ self._X, shape)
        return xp.astype(to_hidden, xp.float64), xp.astype(self._activations @ Z, xp.float64)


def _leaf_products(tree: Tree, X: Array, hidden: Array) -> Array:
    xp, m, (n, d) = namespace(X), hidden.shape[0], X.shape
    return xp.reshape(xp.reshape(hidden, (m * tree.n_leaves, d)) @ X.T, (m, tree.n_leaves, n))


def _add_children(values: Array, width: int) -> Array:
    xp, (m, count, n) = namespace(values), values.shape
    return xp.sum(xp.reshape(values, (m, count // width, width, n)), axis=2)
