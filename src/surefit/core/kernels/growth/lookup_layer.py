"""A ReLU layer on inputs that are mostly piecewise-linear functions of a few columns.

Such a column adds to each neuron a value that is interpolated between two *nodes*. So the layer
sums each column's weights up into a table of nodes, once, and then costs two lookups a row for the
column however many inputs it has.

Neurons are taken a *slab* of 64 at a time, and each slab's weights lie together. The table of a
whole layer would not fit in the cache.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.core.kernels.compiling import kernel
from surefit.core.kernels.growth.lookup_rows import WIDTH_STEP, LookupRows
from surefit.core.kernels.simd import load, splat, store, total, where_positive
from surefit.core.rows.arrays import aligned_zeros

_LANES = 16
_ZERO, _ONE = np.float32(0), np.float32(1)


class LookupLayer:
    """In float32, on inputs times `gains`.

    The hidden weights (inputs + 1, width), with the bias last, and the output weights (c, width)
    are passed as contiguous copies of `in_slabs`.
    """

    def __init__(self, rows: LookupRows, gains: NDArray, width: int, most_rows: int) -> None:
        self._rows = rows.dense, rows.nodes, rows.fractions
        batch = tuple(np.empty((most_rows, *a.shape[1:]), a.dtype) for a in self._rows)
        columns = gains, rows.links, rows.shares, rows.means, rows.ends, rows.blanks
        # Nodes that no input sets stay zero, so the way back needs a table of its own.
        self._table, self._table_gradient = aligned_zeros((2, rows.n_nodes, WIDTH_STEP), np.float32)
        activations = aligned_zeros((width // WIDTH_STEP, most_rows, WIDTH_STEP), np.float32)
        self._state = batch, columns, activations

    def outputs(self, chosen: NDArray, hidden: NDArray, output: NDArray) -> NDArray:
        """(len(chosen), c), for the rows with these indices and without an intercept."""
        return _forward(chosen, hidden, output, self._rows, self._table, self._state)

    def pull_back(
        self, Z: NDArray, output: NDArray, to_hidden: NDArray, to_output: NDArray
    ) -> None:
        """Write the gradients of `sum(Z * outputs)`. It uses up the last call of `outputs`."""
        _backward(Z, output, to_hidden, to_output, self._table_gradient, self._state)


@kernel
def _forward(
    chosen: NDArray, hidden: NDArray, output: NDArray, rows: tuple, table: NDArray, state: tuple
) -> NDArray:
    n, ((dense, nodes, fractions), columns, activations) = len(chosen), state
    _take(rows[0], chosen, dense)
    _take(rows[1], chosen, nodes)
    _take(rows[2], chosen, fractions)
    F = np.zeros((n, output.shape[1]), np.float32)
    for slab in range(len(hidden)):
        _tabulate(hidden[slab], columns, table)
        np.dot(dense[:n], table[: dense.shape[1]], activations[slab, :n])
        _look_up(nodes, fractions, table, output[slab], activations[slab], F)
    return F


@kernel
def _backward(
    Z: NDArray, output: NDArray, to_hidden: NDArray, to_output: NDArray, table: NDArray, state: Any
) -> None:
    n, ((dense, nodes, fractions), columns, activations) = len(Z), state
    # The last slab is still in the cache.
    for slab in range(len(output) - 1, -1, -1):
        own = activations[slab, :n]
        np.dot(Z.T, own, to_output[slab])
        _through_relu(Z, output[slab], own)
        np.dot(dense[:n].T, own, table[: dense.shape[1]])
        _untabulate(nodes, fractions, own, columns, table, to_hidden[slab])


@kernel
def _take(array: NDArray, chosen: NDArray, out: NDArray) -> None:
    for place, row in enumerate(chosen):
        for column in range(array.shape[1]):
            out[place, column] = array[row, column]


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
    a, b, c, d = vectors
    return sums[0] + share * a, sums[1] + share * b, sums[2] + share * c, sums[3] + share * d


@kernel
def _store_four(array: NDArray, at: int, vectors: tuple) -> None:
    store(array, at, vectors[0])
    store(array, at + _LANES, vectors[1])
    store(array, at + 2 * _LANES, vectors[2])
    store(array, at + 3 * _LANES, vectors[3])


@kernel
def _four_zeros() -> tuple:
    zero = splat(_ZERO)
    return zero, zero, zero, zero


@kernel
def _times_four(share: float, vectors: tuple) -> tuple:
    return _plus_four(_four_zeros(), share, vectors)


@kernel
def _add_to(array: NDArray, at: int, share: float, vectors: tuple) -> None:
    _store_four(array, at, _plus_four(_four(array, at), share, vectors))


@kernel
def _tabulate(hidden: NDArray, columns: tuple, table: NDArray) -> None:
    gains, links, shares, means, ends, blanks = columns
    m, k = WIDTH_STEP, len(gains) - len(links)
    for i in range(k):
        _store_four(table, i * m, _times_four(gains[i], _four(hidden, i * m)))
    start, bias = 0, _four(hidden, len(gains) * m)
    for column in range(len(ends)):
        mean = _four_zeros()
        for i in range(start, ends[column]):
            own = _times_four(gains[k + i], _four(hidden, (k + i) * m))
            value = _plus_four(own, shares[i, 1], _four(table, links[i, 2] * m))
            value = _plus_four(value, shares[i, 0], _four(table, links[i, 1] * m))
            _store_four(table, links[i, 0] * m, value)
            mean = _plus_four(mean, means[i], own)
        # Nodes are not centred: the blank holds their mean, and the bias takes it off.
        _store_four(table, blanks[column] * m, mean)
        start, bias = ends[column], _plus_four(bias, -_ONE, mean)
    _store_four(table, k * m, bias)


@kernel
def _look_up(
    nodes: NDArray, fractions: NDArray, table: NDArray, output: NDArray, sums: NDArray, F: NDArray
) -> None:
    """Add the lookups to `sums`, apply the ReLU, and add the slab's share to the outputs."""
    m, zero = WIDTH_STEP, splat(_ZERO)
    for row in range(len(F)):
        s = _four(sums, row * m)
        for column in range(nodes.shape[1]):
            at, fraction = nodes[row, column] * m, fractions[row, column]
            s = _plus_four(s, _ONE - fraction, _four(table, at))
            if fraction > 0:
                s = _plus_four(s, fraction, _four(table, at + m))
        s = max(s[0], zero), max(s[1], zero), max(s[2], zero), max(s[3], zero)
        _store_four(sums, row * m, s)
        for o in range(len(output)):
            w = _four(output, o * m)
            F[row, o] += total(s[0] * w[0] + s[1] * w[1] + s[2] * w[2] + s[3] * w[3])


@kernel
def _through_relu(Z: NDArray, output: NDArray, activations: NDArray) -> None:
    """Replace each activation by `Z @ output` there, or by zero if the neuron is off."""
    m, zero = WIDTH_STEP, splat(_ZERO)
    for row in range(len(Z)):
        h, p = _four(activations, row * m), _four_zeros()
        for o in range(len(output)):
            p = _plus_four(p, Z[row, o], _four(output, o * m))
        p = (
            where_positive(h[0], p[0], zero),
            where_positive(h[1], p[1], zero),
            where_positive(h[2], p[2], zero),
            where_positive(h[3], p[3], zero),
        )
        _store_four(activations, row * m, p)


@kernel
def _untabulate(
    nodes: NDArray,
    fractions: NDArray,
    gradients: NDArray,
    columns: tuple,
    table: NDArray,
    out: NDArray,
) -> None:
    """The transpose of the lookups and of `_tabulate`. `table` holds the dense inputs' part."""
    gains, links, shares, means, ends, blanks = columns
    m, k = WIDTH_STEP, len(gains) - len(links)
    for i in range(k):
        _store_four(out, i * m, _times_four(gains[i], _four(table, i * m)))
    bias = _four(table, k * m)
    _store_four(out, len(gains) * m, bias)
    start, first = 0, k + 1
    for column in range(len(ends)):
        # Each column's nodes are summed at the table's start, which so stays in the nearest cache.
        for node in range(blanks[column] + 1 - first):
            _store_four(table, node * m, _four_zeros())
        for row in range(len(gradients)):
            at, fraction = (nodes[row, column] - first) * m, fractions[row, column]
            gradient = _four(gradients, row * m)
            _add_to(table, at, _ONE - fraction, gradient)
            if fraction > 0:
                _add_to(table, at + m, fraction, gradient)
        on_mean = _plus_four(_four(table, (blanks[column] - first) * m), -_ONE, bias)
        for i in range(ends[column] - 1, start - 1, -1):
            gradient = _four(table, (links[i, 0] - first) * m)
            _add_to(table, (links[i, 2] - first) * m, shares[i, 1], gradient)
            _add_to(table, (links[i, 1] - first) * m, shares[i, 0], gradient)
            centred = _plus_four(gradient, means[i], on_mean)
            _store_four(out, (k + i) * m, _times_four(gains[k + i], centred))
        start, first = ends[column], blanks[column] + 1
