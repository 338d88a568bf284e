"""An additive network's passes over the rows: lookups in its terms' tables, and histograms.

Rows come first in every loop, so that neighbouring steps touch different tables and never wait for
each other. Nothing computed here enters a certificate.
"""

import numpy as np
from numpy import uint64 as index
from numpy.typing import NDArray

from surefit.core.kernels.compiling import compiler
from surefit.core.kernels.term_layout import UNIT, Layout, Leading, Sets

_ONE = index(1)
_fast = compiler(fastmath={"contract", "reassoc", "nsz"})
_inlined = compiler(fastmath={"contract", "reassoc", "nsz"}, inline="always")


@_inlined
def _decode(layout: Layout, code: np.uint32, j: int) -> tuple[np.uint64, float]:
    node = index(code) >> layout.shifts[j]
    return layout.starts[j] + node, np.int64(index(code) - (node << layout.shifts[j])) * UNIT


@_inlined
def _on_grid(
    layout: Layout, grid: int, cell: np.uint64, fraction: float
) -> tuple[np.uint64, float]:
    low = layout.positions[grid, cell]
    position = low + fraction * (layout.positions[grid, cell + _ONE] - low)
    return index(np.int64(position)), position - np.int64(position)


@_inlined
def _bilinear(flat: NDArray, low: np.uint64, side: np.uint64, s: float, t: float) -> float:
    near = flat[low] + s * (flat[low + side] - flat[low])
    far = flat[low + _ONE] + s * (flat[low + side + _ONE] - flat[low + _ONE])
    return near + t * (far - near)


@_inlined
def _share(flat: NDArray, low: np.uint64, side: np.uint64, s: float, t: float, z: float) -> None:
    """The transpose of `_bilinear`."""
    far = t * z
    near = z - far
    flat[low] += near - s * near
    flat[low + _ONE] += far - s * far
    flat[low + side] += s * near
    flat[low + side + _ONE] += s * far


@_fast
def look_up(codes: NDArray, layout: Layout, tables: NDArray, F: NDArray) -> None:
    """Set F (n, c) to the sum of the curves' and pairs' tables, interpolated at each row."""
    (n, d), c, flat, side = codes.shape, F.shape[1], tables.reshape(-1), layout.sides[0]
    nodes, fractions = np.empty(d, np.uint64), np.empty(d)
    for i in range(n):
        total = 0.0
        for k in range(c):
            F[i, k] = 0
        for j in range(d):
            cell, s = _decode(layout, codes[i, j], j)
            if len(layout.pairs):
                nodes[j], fractions[j] = _on_grid(layout, 0, cell, s)
            if c == 1:
                total += flat[cell] + s * (flat[cell + _ONE] - flat[cell])
                continue
            for k in range(c):
                F[i, k] += tables[cell, k] + s * (tables[cell + _ONE, k] - tables[cell, k])
        start = layout.starts[d]
        for pair in range(len(layout.pairs)):
            a, b = layout.pairs[pair, 0], layout.pairs[pair, 1]
            low, s, t = start + nodes[a] * side + nodes[b], fractions[a], fractions[b]
            high, start = low + side, start + side * side
            if c == 1:
                total += _bilinear(flat, low, side, s, t)
                continue
            for k in range(c):
                near = tables[low, k] + s * (tables[high, k] - tables[low, k])
                far = tables[low + _ONE, k] + s * (tables[high + _ONE, k] - tables[low + _ONE, k])
                F[i, k] += near + t * (far - near)
        F[i, 0] += total


@_fast
def add_histograms(codes: NDArray, layout: Layout, Z: NDArray, tables: NDArray) -> None:
    """The transpose of `look_up`: share each row of Z among the cells that the row touches."""
    (n, d), c, flat, side = codes.shape, Z.shape[1], tables.reshape(-1), layout.sides[0]
    nodes, fractions = np.empty(d, np.uint64), np.empty(d)
    for i in range(n):
        z = Z[i, 0]
        for j in range(d):
            cell, s = _decode(layout, codes[i, j], j)
            if len(layout.pairs):
                nodes[j], fractions[j] = _on_grid(layout, 0, cell, s)
            if c == 1:
                flat[cell] += z - s * z
                flat[cell + _ONE] += s * z
                continue
            for k in range(c):
                tables[cell, k] += (1 - s) * Z[i, k]
            for k in range(c * (s > 0)):
                tables[cell + _ONE, k] += s * Z[i, k]
        start = layout.starts[d]
        for pair in range(len(layout.pairs)):
            a, b = layout.pairs[pair, 0], layout.pairs[pair, 1]
            low, s, t = start + nodes[a] * side + nodes[b], fractions[a], fractions[b]
            start += side * side
            if c == 1:
                _share(flat, low, side, s, t, z)
                continue
            for cell, share in ((low, 1 - s), (low + side, s)):
                for k in range(c):
                    tables[cell, k] += share * (1 - t) * Z[i, k]
                for k in range(c):
                    tables[cell + _ONE, k] += share * t * Z[i, k]


@_fast
def through_triples(
    codes: NDArray, layout: Layout, tables: NDArray, values: NDArray, transposed: bool
) -> None:
    """Add the triples' `tables` (c, cells) at each row to its `values` (n, c), or the reverse."""
    (n, d), side = codes.shape, layout.sides[1]
    nodes, fractions = np.empty(d, np.uint64), np.empty(d)
    for k in range(len(tables)):
        flat = tables[k]
        for i in range(n):
            for j in range(d):
                cell, s = _decode(layout, codes[i, j], j)
                nodes[j], fractions[j] = _on_grid(layout, 1, cell, s)
            z = values[i, k]
            for at in range(len(layout.triples)):
                a, b, c = layout.triples[at, 0], layout.triples[at, 1], layout.triples[at, 2]
                low = ((index(at) * side + nodes[a]) * side + nodes[b]) * side + nodes[c]
                high, r, s, t = low + side * side, fractions[a], fractions[b], fractions[c]
                if transposed:
                    _share(flat, low, side, s, t, z - r * z)
                    _share(flat, high, side, s, t, r * z)
                else:
                    near = _bilinear(flat, low, side, s, t)
                    z += near + r * (_bilinear(flat, high, side, s, t) - near)
            values[i, k] = z


@_inlined
def _write_shapes(codes: NDArray, layout: Layout, sets: Sets, factor: float, out: NDArray) -> None:
    """For one row."""
    at = index(0)
    for v, j in enumerate(sets.columns):
        cell, fraction = _decode(layout, codes[j], j)
        node, s = _on_grid(layout, sets.grids[v], cell, fraction)
        far = out.dtype.type(factor * s)
        near = out.dtype.type(factor) - far
        for k in range(sets.widths[v]):
            out[at + index(k)] = (
                near * sets.shapes[v, node, k] + far * sets.shapes[v, node + _ONE, k]
            )
        at += index(sets.widths[v])


@_fast
def shapes_at(codes: NDArray, layout: Layout, roots: NDArray, sets: Sets, out: NDArray) -> None:
    """Each row's shapes, times its entry in `roots`."""
    for i in range(len(codes)):
        _write_shapes(codes[i], layout, sets, roots[i], out[i])


@_fast
def leading_features(
    codes: NDArray, layout: Layout, roots: NDArray, wanted: Leading, sets: Sets, out: NDArray
) -> None:
    """Each row's `wanted` features, and last a constant, all times its entry in `roots`."""
    table, counts, (left, middle, right) = wanted.curves, wanted.counts, wanted.factors
    values = np.ones(sets.widths.sum() + 1, out.dtype)
    for i in range(len(codes)):
        at, own, root = index(0), out[i], out.dtype.type(roots[i])
        for j in range(len(counts)):
            cell, s = _decode(layout, codes[i, j], j)
            far = out.dtype.type(s) * root
            near = root - far
            for k in range(counts[j]):
                own[at + index(k)] = near * table[cell, k] + far * table[cell + _ONE, k]
            at += index(counts[j])
        _write_shapes(codes[i], layout, sets, 1.0, values)
        for k in range(len(left)):
            own[at + index(k)] = root * values[left[k]] * values[middle[k]] * values[right[k]]
        own[-1] = root
