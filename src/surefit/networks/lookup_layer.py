"""A ReLU layer on inputs that are mostly piecewise-linear functions of a few columns.

Such a column adds to each neuron a value that is interpolated between two *nodes*. So the layer
sums each column's weights up into a table of nodes, once, and then costs two lookups a row for the
column however many inputs it has.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.rows.lanes import (
    add,
    aligned_zeros,
    kernel,
    larger,
    load,
    minus,
    splat,
    store,
    times,
    where_positive,
)

WIDTH_STEP = 64  # Four vectors of neurons share each lookup.
_LANES = 16
_ZERO, _ONE = np.float32(0), np.float32(1)


@dataclass(frozen=True, eq=False)
class LookupRows:
    """n rows with k dense inputs, and then D inputs that come from L columns of lookups.

    `dense` (n, k + 1) ends in a column of ones. A row lies at `fractions` (n, L) of the way from
    its `nodes` (n, L) to the next ones. Nodes are numbered from k + 1.

    Input i sets the node `links[i, 0]`: to its own weight, plus `shares[i]` of the two earlier
    nodes `links[i, 1:]`. It is then centred by `means[i]`. Column l has the inputs up to `ends[l]`,
    and its last node, `blanks[l]`, is the cell that is 0 in all of them.
    """

    dense: NDArray
    nodes: NDArray
    fractions: NDArray
    links: NDArray
    shares: NDArray
    means: NDArray
    ends: NDArray
    blanks: NDArray

    @property
    def n_nodes(self) -> int:
        return int(self.blanks[-1]) + 1 if len(self.blanks) else self.dense.shape[1]


class LookupLayer:
    """In float32. Weights are (inputs + 1, width), with the bias last and aligned for vectors."""

    def __init__(self, rows: LookupRows, width: int, most_rows: int) -> None:
        self._rows, self._n_dense = rows, rows.dense.shape[1]
        self._structure = rows.links, rows.shares, rows.means, rows.ends, rows.blanks
        self._table, self._table_pull = aligned_zeros((2, rows.n_nodes, width), np.float32)
        self._activations, self._pulls = aligned_zeros((2, most_rows, width), np.float32)

    def set_weights(self, hidden: NDArray, gains: NDArray) -> None:
        """Each input is multiplied by its gain."""
        self._gains = gains
        _tabulate(hidden, gains, *self._structure, self._table)

    def activations(self, chosen: NDArray) -> NDArray:
        """For the rows with these indices. The result is overwritten by the next call."""
        rows, out = self._rows, self._activations[: len(chosen)]
        self._chosen, self._dense = chosen, rows.dense.take(chosen, axis=0)
        np.dot(self._dense, self._table[: self._n_dense], out=out)
        _look_up(chosen, rows.nodes, rows.fractions, self._table, out)
        return out

    def pull_back(self, Z: NDArray, output: NDArray, out: NDArray) -> None:
        """Write the hidden weights' gradient of `sum(Z * (activations @ output.T))` to `out`."""
        rows, pulls, table = self._rows, self._pulls[: len(Z)], self._table_pull
        np.dot(Z, output, out=pulls)
        _scatter(self._chosen, rows.nodes, rows.fractions, self._activations, pulls, table)
        np.dot(self._dense.T, pulls, out=table[: self._n_dense])
        _untabulate(table, self._gains, *self._structure, out)


@kernel
def _add_to(array: NDArray, at: int, factor: object, vector: object) -> None:
    store(array, at, add(load(array, at), times(factor, vector)))


@kernel
def _tabulate(
    hidden: NDArray,
    gains: NDArray,
    links: NDArray,
    shares: NDArray,
    means: NDArray,
    ends: NDArray,
    blanks: NDArray,
    table: NDArray,
) -> None:
    m, k = hidden.shape[1], len(gains) - len(links)
    for j in range(0, m, _LANES):
        for i in range(k):
            store(table, i * m + j, times(splat(gains[i]), load(hidden, i * m + j)))
        store(table, k * m + j, load(hidden, len(gains) * m + j))
    start = 0
    for column in range(len(ends)):
        blank = blanks[column] * m
        for j in range(0, m, _LANES):
            store(table, blank + j, splat(_ZERO))
        for i in range(start, ends[column]):
            node, left, right = links[i, 0] * m, links[i, 1] * m, links[i, 2] * m
            gain, mean = splat(gains[k + i]), splat(means[i])
            of_left, of_right = splat(shares[i, 0]), splat(shares[i, 1])
            for j in range(0, m, _LANES):
                own = times(gain, load(hidden, (k + i) * m + j))
                value = add(own, times(of_right, load(table, right + j)))
                store(table, node + j, add(value, times(of_left, load(table, left + j))))
                _add_to(table, blank + j, mean, own)
        # Nodes are not centred: the blank holds their mean, and the bias takes it off.
        for j in range(0, m, _LANES):
            store(table, k * m + j, minus(load(table, k * m + j), load(table, blank + j)))
        start = ends[column]


@kernel
def _untabulate(
    table: NDArray,
    gains: NDArray,
    links: NDArray,
    shares: NDArray,
    means: NDArray,
    ends: NDArray,
    blanks: NDArray,
    out: NDArray,
) -> None:
    """The transpose of `_tabulate`. It leaves the nodes at zero, for the next sum."""
    m, k = out.shape[1], len(gains) - len(links)
    for j in range(0, m, _LANES):
        for i in range(k):
            store(out, i * m + j, times(splat(gains[i]), load(table, i * m + j)))
        store(out, len(gains) * m + j, load(table, k * m + j))
    start, first_node = 0, k + 1
    for column in range(len(ends)):
        blank = blanks[column] * m
        for j in range(0, m, _LANES):
            store(table, blank + j, minus(load(table, blank + j), load(table, k * m + j)))
        for i in range(ends[column] - 1, start - 1, -1):
            node, left, right = links[i, 0] * m, links[i, 1] * m, links[i, 2] * m
            gain, mean = splat(gains[k + i]), splat(means[i])
            to_left, to_right = splat(shares[i, 0]), splat(shares[i, 1])
            for j in range(0, m, _LANES):
                pull = load(table, node + j)
                _add_to(table, right + j, to_right, pull)
                _add_to(table, left + j, to_left, pull)
                centred = add(pull, times(mean, load(table, blank + j)))
                store(out, (k + i) * m + j, times(gain, centred))
        for at in range(first_node * m, blank + m, _LANES):
            store(table, at, splat(_ZERO))
        start, first_node = ends[column], blanks[column] + 1


@kernel
def _four(array: NDArray, at: int) -> tuple:
    return (
        load(array, at),
        load(array, at + _LANES),
        load(array, at + 2 * _LANES),
        load(array, at + 3 * _LANES),
    )


@kernel
def _plus_four(sums: tuple, share: float, vectors: tuple) -> tuple:
    factor = splat(share)
    return (
        add(sums[0], times(factor, vectors[0])),
        add(sums[1], times(factor, vectors[1])),
        add(sums[2], times(factor, vectors[2])),
        add(sums[3], times(factor, vectors[3])),
    )


@kernel
def _store_four(array: NDArray, at: int, vectors: tuple) -> None:
    store(array, at, vectors[0])
    store(array, at + _LANES, vectors[1])
    store(array, at + 2 * _LANES, vectors[2])
    store(array, at + 3 * _LANES, vectors[3])


@kernel
def _look_up(
    chosen: NDArray, nodes: NDArray, fractions: NDArray, table: NDArray, out: NDArray
) -> None:
    """Add the lookups to `out`, and apply the ReLU."""
    m, zero = table.shape[1], splat(_ZERO)
    for place, row in enumerate(chosen):
        for j in range(0, m, WIDTH_STEP):
            s = _four(out, place * m + j)
            for column in range(nodes.shape[1]):
                at, fraction = nodes[row, column] * m + j, fractions[row, column]
                s = _plus_four(s, _ONE - fraction, _four(table, at))
                if fraction > 0:
                    s = _plus_four(s, fraction, _four(table, at + m))
            s = larger(s[0], zero), larger(s[1], zero), larger(s[2], zero), larger(s[3], zero)
            _store_four(out, place * m + j, s)


@kernel
def _scatter(
    chosen: NDArray,
    nodes: NDArray,
    fractions: NDArray,
    activations: NDArray,
    pulls: NDArray,
    table: NDArray,
) -> None:
    """Zero the pulls of neurons that are off, and add the rest to the nodes that were looked up."""
    m, zero = table.shape[1], splat(_ZERO)
    for place, row in enumerate(chosen):
        for j in range(0, m, WIDTH_STEP):
            h, p = _four(activations, place * m + j), _four(pulls, place * m + j)
            p = (
                where_positive(h[0], p[0], zero),
                where_positive(h[1], p[1], zero),
                where_positive(h[2], p[2], zero),
                where_positive(h[3], p[3], zero),
            )
            _store_four(pulls, place * m + j, p)
            for column in range(nodes.shape[1]):
                at, fraction = nodes[row, column] * m + j, fractions[row, column]
                _store_four(table, at, _plus_four(_four(table, at), _ONE - fraction, p))
                if fraction > 0:
                    _store_four(table, at + m, _plus_four(_four(table, at + m), fraction, p))
