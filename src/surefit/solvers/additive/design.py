"""An additive network's design: weights become tables, and tables are looked up at coded rows.

    outputs = sum_S interpolate(basis_S W_S, x_S) + intercept

Its transpose is a histogram for each term. The weights of all terms form one array, (p, c).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.core.kernels.term_layout import Layout, Sets
from surefit.core.problem import Problem
from surefit.core.rows import Block
from surefit.networks.additive import CORNERS, AdditiveNetwork, Term, TermFamily
from surefit.solvers.additive.coding import CodedRows, Coding
from surefit.solvers.design import Design

_ROWS_AT_ONCE = 1024


class _Products:
    """The `terms` (P, order) of one order above 1, with a weight for each product of their shapes.

    `owners` has each weight's term. `factors` (3, m) has its shapes, which count through all of
    `Coding.shapes`, and -1 for a pair's third.
    """

    def __init__(self, coding: Coding, terms: NDArray) -> None:
        count, order = terms.shape
        side, width = int(coding.layout.sides[order - 2]), coding.widths[order - 2]
        sets, self.n_cells = coding.sets_of(terms), count * side**order
        self._shapes, signs = coding.shapes[sets, :side, :width], np.ones(count)
        for at, own in enumerate(sets):
            signs = signs[..., None] * coding.has_shape[own, :width].reshape(count, *[1] * at, -1)
        if (are_monotone := coding.is_monotone[terms].all(axis=1)).any():
            signs[are_monotone] *= CORNERS
        self._shape, self._slots = signs.shape, np.flatnonzero(signs)
        self.signs = signs.flat[self._slots]
        self.owners, *ranks = np.unravel_index(self._slots, signs.shape)
        self.factors = np.full((3, len(self.owners)), -1)
        self.factors[:order] = coding.widths[0] * sets[:, self.owners] + ranks
        self.bounded = coding.is_ramp.flat[self.factors[:order]].any(axis=0)

    def tables(self, W: NDArray) -> NDArray:
        padded = np.zeros((c := W.shape[1], *self._shape))
        padded.reshape(c, -1)[:, self._slots] = W.T
        return _along_each_axis(self._shapes, padded).reshape(c, -1).T

    def sums(self, tables: NDArray, power: int) -> NDArray:
        """The transpose of `tables`, with the shapes raised to this power."""
        c, (order, count, side, _) = tables.shape[1], self._shapes.shape
        grids = np.ascontiguousarray(tables.T).reshape(c, count, *[side] * order)
        shapes = self._shapes if power == 1 else self._shapes**power
        return _along_each_axis(shapes.mT, grids).reshape(c, -1)[:, self._slots].T


def _along_each_axis(matrices: NDArray, grids: NDArray) -> NDArray:
    """Multiply each term's last two or three axes by its own matrices, (order, P, to, from)."""
    if len(matrices) == 2:
        return matrices[0] @ grids @ matrices[1].mT
    inner = matrices[1][:, None] @ grids @ matrices[2][:, None].mT
    return matrices[0] @ inner.reshape(*inner.shape[:3], -1)


class TermDesign(Design):
    """Every column, and then the pairs and the triples among `products`.

    `owners` has each weight's term, and `gains` its factor. `factors` are those of `_Products`.
    """

    def __init__(
        self, problem: Problem, family: TermFamily, coding: Coding, products: Sequence[Term]
    ) -> None:
        self.problem, self.family, self.coding = problem, family, coding
        by_order = [[term for term in products if len(term) == order] for order in (2, 3)]
        self.terms = [*((j,) for j in range(len(coding.sizes))), *by_order[0], *by_order[1]]
        sizes, gains = [coding.sizes], [np.repeat(family.gains.diagonal(), coding.sizes)]
        self._products = []
        for terms in map(np.array, filter(None, by_order)):
            self._products.append(own := _Products(coding, terms))
            sizes.append(np.bincount(own.owners, minlength=len(terms)))
            gains.append(family.gains_of(terms.T)[own.owners] * own.signs)
        self.sizes, self.gains = np.concatenate(sizes), np.concatenate(gains)[:, None]
        self.starts, self.n_curve_weights = np.cumsum(self.sizes) - self.sizes, len(coding.bounded)
        self.owners = np.repeat(np.arange(len(self.terms)), self.sizes)
        self.factors = np.hstack([np.zeros((3, 0), int), *(own.factors for own in self._products)])
        self.bounded = np.hstack([coding.bounded, *(own.bounded for own in self._products)])[
            :, None
        ]
        self._floor = np.where(self.bounded, 0.0, -np.inf) if self.bounded.any() else None
        self.shape = len(self.owners), problem.rows.n_outputs

        pairs, triples = (np.array(own, np.uint64) for own in by_order)
        pairs, triples = pairs.reshape(-1, 2), triples.reshape(-1, 3)
        self.layout = coding.layout._replace(pairs=pairs, triples=triples)
        problem.rows.each(_install, self.layout)

    def by_mask(self, W: NDArray) -> NDArray:
        """The terms' tables."""
        W, start = self.gains * W, self.n_curve_weights
        tables = [self.coding.basis @ W[:start]]
        for own in self._products:
            tables.append(own.tables(W[start : (start := start + len(own.owners))]))
        return np.ascontiguousarray(np.concatenate(tables))

    def by_pattern(self, by_mask: NDArray) -> NDArray:
        return self.gains * self._sums(by_mask, self.coding.transposed, 1)

    def squares(self, by_mask: NDArray) -> NDArray:
        """From a histogram of row weights, a little more than each feature's sum of squares."""
        return self.gains**2 * self._sums(by_mask, self.coding.squares, 2)

    def _sums(self, tables: NDArray, curves: Any, power: int) -> NDArray:
        sums = [curves @ tables[: (start := curves.shape[1])]]
        for own in self._products:
            sums.append(own.sums(tables[start : (start := start + own.n_cells)], power))
        return np.concatenate(sums)

    def norms(self, W: NDArray) -> NDArray:
        return np.sqrt(np.bincount(self.owners, np.vecdot(W, W), len(self.sizes)))

    def spread(self, values: NDArray) -> NDArray:
        return values[self.owners, None]

    def feasible(self, W: NDArray) -> NDArray:
        return W if self._floor is None else np.maximum(W, self._floor)

    def mean_square(self) -> float:
        return float(np.max(self.gains**2, initial=0))

    def weights_of(self, network: AdditiveNetwork) -> NDArray:
        W = np.zeros(self.shape)
        for term, start in zip(self.terms, self.starts.tolist(), strict=True):
            if (own := network.weights.get(term)) is not None:
                W[start : start + len(own)] = own
        return W

    def outputs_at(self, rows: CodedRows, network: AdditiveNetwork) -> NDArray:
        """Of a network that has only these terms, on other rows."""
        tables = self.by_mask(self.weights_of(network))
        return rows.under(self.layout).outputs(tables) + network.output_bias

    def network(self, W: NDArray, intercept: NDArray) -> AdditiveNetwork:
        terms, starts, ends = self.terms, self.starts, self.starts + self.sizes
        used = np.flatnonzero(self.norms(W)).tolist()
        weights = {terms[at]: W[starts[at] : ends[at]] for at in used}
        return AdditiveNetwork(self.family, weights, intercept)


def _install(block: Block, layout: Layout) -> None:
    block.state["features"] = block.state["coded"].under(layout)


def product_prices(problem: Problem, coding: Coding, terms: NDArray, key: str) -> NDArray:
    """Of pairs or of triples, at unit gain and in float32, for the weighted `state[key]`.

    With S the rows' shapes side by side, `S' diag(z) S` holds every pair's correlations at once.
    With z times each shape of one column, it holds those of every triple that has this column.
    """
    chosen, places = np.unique(coding.sets_of(terms), return_inverse=True)
    sets, order = coding.sets(chosen, np.float32), terms.shape[1]
    starts, owners = np.cumsum(sets.widths) - sets.widths, np.repeat(chosen, sets.widths)
    slots = np.arange(len(owners)) - np.repeat(starts, sets.widths)

    def by_sets(products: NDArray, starts: NDArray) -> NDArray:
        squares = np.square(products, out=products)
        return np.add.reduceat(np.add.reduceat(squares, starts, axis=-2), starts, axis=-1)

    squares = np.zeros((len(chosen),) * order)
    for output in range(problem.rows.n_outputs):
        if order == 3:
            for at, own in enumerate(problem.rows.sum(_triple_products, key, output, sets), 1):
                squares[at - 1, at:, at:] += by_sets(own, starts[at:] - starts[at]).sum(axis=0)
            continue
        products = problem.rows.sum(_pair_products, key, output, sets)
        if coding.is_monotone.any():
            is_corner = coding.is_monotone[owners // 3] & (owners % 3 == 1)
            products *= np.where(is_corner[:, None] & is_corner, CORNERS[np.ix_(slots, slots)], 1)
            is_ramp = coding.is_ramp[owners, slots]
            np.maximum(products, 0, out=products, where=is_ramp[:, None] | is_ramp)
        squares += by_sets(products, starts)
    return np.sqrt(squares[*places.reshape(order, -1)])


def _scaled(block: Block, key: str, output: int) -> tuple[NDArray, float]:
    """Float32 has a short range, so z comes as a multiple of its largest entry."""
    z = block.weight[:, 0] * block.state[key][:, output]
    unit = np.abs(z).max() or 1.0
    return z / unit, unit


def _in_pieces(rows: NDArray) -> list[NDArray]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))


def _pair_products(block: Block, key: str, output: int, sets: Sets) -> NDArray:
    (z, unit), products = _scaled(block, key, output), np.zeros((sets.widths.sum(),) * 2, "f4")
    # A matrix times its own transpose takes half the work, so the two signs go apart.
    for is_own, operation in (z > 0, np.add), (z < 0, np.subtract):
        for rows in _in_pieces(np.flatnonzero(is_own)):
            shapes = block.state["coded"].shapes(rows, np.sqrt(np.abs(z[rows])), sets)
            operation(products, shapes.T @ shapes, out=products)
    return np.multiply(products, unit, dtype=np.float64)


def _triple_products(block: Block, key: str, output: int, sets: Sets) -> tuple[NDArray, ...]:
    """For each set, each of its shapes against every two shapes of later sets."""
    (z, unit), ends = _scaled(block, key, output), np.cumsum(sets.widths)
    sums = [np.zeros((w, *[ends[-1] - end] * 2)) for w, end in zip(sets.widths, ends, strict=True)]
    for rows in _in_pieces(np.arange(len(z))):
        shapes = block.state["coded"].shapes(rows, np.cbrt(z[rows]), sets).T
        for own, end in zip(sums[:-2], ends, strict=False):
            own += (shapes[end - len(own) : end, None] * shapes[end:]) @ shapes[end:].T
    return tuple(unit * own for own in sums[:-2])
