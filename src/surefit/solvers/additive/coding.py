"""An additive network's rows as codes, and the passes over them that its solver needs.

Long tables take compiled kernels. For small ones NumPy is nearly as quick, and has nothing to
compile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array, issparse

from surefit.core.kernels.term_layout import FRACTION_BITS, UNIT, Layout, Leading, Sets
from surefit.core.rows import Block
from surefit.networks.additive import PAIR_SHAPES, TRIPLE_SHAPES, Axis

MOST_LEADING = 64  # Of a column's shapes or levels, those that a Gram matrix can hold.


class Coding:
    """All that the passes need to know of some axes, whatever the terms and their gains.

    Of the sets of `shapes`, column j has numbers 3 j and 3 j + 1 in pairs, and 3 j + 2 in triples.
    """

    def __init__(self, axes: Sequence[Axis], *, is_compiled: bool) -> None:
        self.axes, self.is_compiled = axes, is_compiled
        self.is_monotone = np.array([axis.direction != 0 for axis in axes], bool)
        self.sizes = np.array([axis.basis.shape[1] for axis in axes], int)
        self.bounded = np.concatenate([np.zeros(0, bool), *(axis.bounded for axis in axes)])
        starts = np.cumsum([0, *(len(axis.knots) + 2 for axis in axes)])
        blocks = (own for axis in axes for own in (axis.basis, np.zeros((1, 0))))
        self.basis = block_diag([csr_array((0, 0)), *blocks], format="csr")
        self.transposed = csr_array(self.basis.T)
        self.squares = self.transposed**2

        width = max((axis.pair_shapes.shape[2] for axis in axes), default=PAIR_SHAPES)
        # A grid has room for its knots, the missing node, and a spare one.
        sides = [2 + max((len(a.knots_in(order)) for a in axes), default=0) for order in (2, 3)]
        self.widths, positions = (width, TRIPLE_SHAPES), np.zeros((2, starts[-1]))
        self.leading = np.zeros((starts[-1], MOST_LEADING))
        self.shapes = np.zeros((3 * len(axes), max(sides), width))
        self.is_ramp = np.zeros((3 * len(axes), width), bool)
        for j, (axis, start) in enumerate(zip(axes, starts, strict=False)):
            first = axis.basis[:, :MOST_LEADING]
            first = first.toarray() if issparse(first) else first
            self.leading[start:][: len(first), : first.shape[1]] = first
            for v, own in enumerate((*axis.pair_shapes, axis.triple_shapes), 3 * j):
                self.shapes[v, : len(own), : own.shape[1]] = own
            self.is_ramp[3 * j : 3 * j + 2] = [axis.bounded_in_pairs(side) for side in (0, 1)]
            cells = np.append(axis.knots, [np.nan] * 2)
            for grid in range(1 + bool(len(axis.triple_knots))):
                positions[grid, start : starts[j + 1]] = np.add(*axis.locate(cells, grid + 2))
        self.has_shape = np.count_nonzero(self.shapes, axis=1) > 0
        shifts = [0 if axis.has_levels else FRACTION_BITS for axis in axes]
        whole = (np.array(own, np.uint64) for own in (starts, shifts, sides))
        none = (np.zeros((0, order), np.uint64) for order in (2, 3))
        self.layout = Layout(next(whole), next(whole), positions, next(whole), *none)

    def encode(self, X: NDArray) -> "CodedRows":
        """With the curves as their only terms."""
        codes = np.empty(X.shape, np.uint32)
        for j, (axis, x) in enumerate(zip(self.axes, np.ascontiguousarray(X.T), strict=True)):
            nodes, fractions = axis.locate(x)
            codes[:, j] = nodes if axis.has_levels else (nodes + fractions) / UNIT + 0.5
        return (CompiledRows if self.is_compiled else SparseRows)(codes, self.layout, {})

    def sets_of(self, terms: NDArray) -> NDArray:
        """(order, P): the set of shapes that each column of each of these terms shows."""
        return 3 * terms.T + (self.is_monotone[terms.T[::-1]] if terms.shape[1] == 2 else 2)

    def sets(self, chosen: NDArray, dtype: type, widths: NDArray | None = None) -> Sets:
        """By default, as far as each has shapes."""
        if widths is None:
            widths = np.max(self.has_shape[chosen] * np.arange(1, self.widths[0] + 1), 1, initial=1)
        return Sets(chosen // 3, chosen % 3 // 2, widths, self.shapes[chosen].astype(dtype))


def code_rows(block: Block, coding: Coding) -> None:
    """Every design on these rows needs this to have run once."""
    block.state["coded"] = coding.encode(block.X)


@dataclass(eq=False)
class CodedRows:
    """One block's features. They take the terms' tables in place of weights.

    `kept` holds what stays true under every layout of the same columns.
    """

    codes: NDArray
    layout: Layout
    kept: dict[str, Any]

    def under(self, layout: Layout) -> "CodedRows":
        return type(self)(self.codes, layout, self.kept)

    @cached_property
    def ends(self) -> list[int]:
        """Of the cells of the curves, of the pairs and of the triples."""
        layout, (in_pairs, in_triples) = self.layout, self.layout.sides.tolist()
        pairs = int(layout.starts[-1]) + len(layout.pairs) * in_pairs**2
        return [int(layout.starts[-1]), pairs, pairs + len(layout.triples) * in_triples**3]

    def outputs(self, tables: NDArray) -> NDArray:
        raise NotImplementedError

    def correlations(self, Z: NDArray) -> NDArray:
        raise NotImplementedError

    def shapes(self, rows: NDArray, roots: NDArray, sets: Sets) -> NDArray:
        """Those of these rows, each times its entry in `roots`."""
        raise NotImplementedError

    def leading(self, rows: NDArray, roots: NDArray, wanted: Leading, sets: Sets) -> NDArray:
        """The same for the `wanted` features, and last a constant."""
        raise NotImplementedError


class CompiledRows(CodedRows):
    def outputs(self, tables: NDArray) -> NDArray:
        F = np.empty((len(self.codes), tables.shape[1]))
        _kernels().look_up(self.codes, self.layout, tables, F)
        if len(self.layout.triples):
            own = np.ascontiguousarray(tables[self.ends[1] :].T)
            _kernels().through_triples(self.codes, self.layout, own, F, False)
        return F

    def correlations(self, Z: NDArray) -> NDArray:
        tables, Z = np.zeros((self.ends[2], Z.shape[1])), np.ascontiguousarray(Z)
        _kernels().add_histograms(self.codes, self.layout, Z, tables)
        if len(self.layout.triples):
            own = np.zeros((Z.shape[1], self.ends[2] - self.ends[1]))
            _kernels().through_triples(self.codes, self.layout, own, Z.copy(), True)
            tables[self.ends[1] :] = own.T
        return tables

    def shapes(self, rows: NDArray, roots: NDArray, sets: Sets) -> NDArray:
        out = np.empty((len(rows), sets.widths.sum()), sets.shapes.dtype)
        _kernels().shapes_at(self.codes[rows], self.layout, roots, sets, out)
        return out

    def leading(self, rows: NDArray, roots: NDArray, wanted: Leading, sets: Sets) -> NDArray:
        width = wanted.counts.sum() + len(wanted.factors[0]) + 1
        out = np.empty((len(rows), width), sets.shapes.dtype)
        _kernels().leading_features(self.codes[rows], self.layout, roots, wanted, sets, out)
        return out


def _kernels() -> Any:
    from surefit.core.kernels import histograms  # Late: it loads numba.

    return histograms


class SparseRows(CodedRows):
    """A sparse matrix holds each row's share in each cell that it touches."""

    def outputs(self, tables: NDArray) -> NDArray:
        F, split = self._matrices[0][0] @ tables[: self.ends[0]], self.ends[0]
        return F + self._matrices[1][0] @ tables[split:] if split < len(tables) else F

    def correlations(self, Z: NDArray) -> NDArray:
        return np.concatenate([transposed @ Z for _, transposed in self._matrices])

    def shapes(self, rows: NDArray, roots: NDArray, sets: Sets) -> NDArray:
        return (self._shapes(rows, sets)[:-1] * roots.astype(sets.shapes.dtype)).T

    def leading(self, rows: NDArray, roots: NDArray, wanted: Leading, sets: Sets) -> NDArray:
        (cells, fractions), values = self._places, self._shapes(rows, sets)
        curves = [
            _between(wanted.curves[:, :count], cells[0, j, rows], fractions[0, j, rows])
            for j, count in enumerate(wanted.counts.tolist())
            if count
        ]
        left, middle, right = (values[own] for own in wanted.factors)
        features = np.concatenate([*curves, left * middle * right, values[-1:]])
        features *= roots.astype(features.dtype)
        return features.T

    def _shapes(self, rows: NDArray, sets: Sets) -> NDArray:
        """(shapes + 1, rows), with ones last."""
        parts = []
        for j, grid, width, shapes in zip(*sets, strict=True):
            parts.append(_between(shapes[:, :width], *(p[1 + grid, j, rows] for p in self._places)))
        return np.concatenate([*parts, np.ones((1, len(rows)), sets.shapes.dtype)])

    @property
    def _places(self) -> tuple[NDArray, NDArray]:
        """Nodes and fractions, (3, d, n): among all the curves' cells, and on the two grids."""
        if "places" not in self.kept:
            layout, codes = self.layout, np.ascontiguousarray(self.codes.T)
            own = codes * 0.5 ** layout.shifts[:, None].astype(float)
            fractions, cells = np.modf(own + layout.starts[:-1, None])
            low, high = (layout.positions[:, cells.astype(int) + step] for step in (0, 1))
            positions = np.concatenate([[cells + fractions], low + fractions * (high - low)])
            self.kept["places"] = positions.astype(np.int32), positions - np.floor(positions)
        return self.kept["places"]

    @cached_property
    def _matrices(self) -> list[tuple[csr_array, Any]]:
        """With their transposes: that of the curves, and any of the pairs and triples."""
        if "curves" not in self.kept:
            columns = np.arange(self.codes.shape[1])[:, None]
            self.kept["curves"] = self._matrix([self._corners(columns, 0, 0)], self.ends[0])
        if self.ends[0] == self.ends[2]:
            return [self.kept["curves"]]
        (in_pairs, in_triples), start = self.layout.sides.tolist(), self.ends[1] - self.ends[0]
        pairs = self._corners(self.layout.pairs, in_pairs, 0)
        triples = self._corners(self.layout.triples, in_triples, start)
        return [self.kept["curves"], self._matrix([pairs, triples], self.ends[2] - self.ends[0])]

    def _corners(self, terms: NDArray, side: int, start: int) -> list[tuple[NDArray, NDArray]]:
        """For each corner, every term's cell and share, (terms, n)."""
        order, (nodes, fractions) = terms.shape[1], self._places
        first = start + side**order * np.arange(len(terms), dtype=np.int32)[:, None]
        corners: list[Any] = [(first, 1.0)]
        for at, columns in enumerate(terms.T, 1):
            stride, far = side ** (order - at), fractions[order - 1, columns]
            ends = (low := stride * nodes[order - 1, columns], 1 - far), (low + stride, far)
            corners = [
                (cells + step, shares * own) for cells, shares in corners for step, own in ends
            ]
        return corners

    def _matrix(self, parts: list[list[tuple[NDArray, NDArray]]], width: int) -> tuple[Any, Any]:
        corners = [corner for part in parts for corner in part]
        cells, shares = (np.concatenate(own).T.ravel() for own in zip(*corners, strict=True))
        n = len(self.codes)
        starts = np.arange(n + 1, dtype=np.int32) * (len(cells) // max(n, 1))
        matrix = csr_array((shares, cells, starts), (n, width))
        return matrix, matrix.T


def _between(table: NDArray, nodes: NDArray, fractions: NDArray) -> NDArray:
    """(table's columns, rows)."""
    low, high = table[nodes].T, table[nodes + 1].T
    return low + fractions.astype(table.dtype) * (high - low)
