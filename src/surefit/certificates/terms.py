"""The price of an additive network's terms: of every column, and every allowed pair and triple.

With z the dual point and A a term's features, the most that weights of unit norm can gain is

    max {z' A w : |w| <= 1, w_k >= 0 for each ramp k}  =  |A' z|, less any ramp's negative entry

For a curve, `A' z` is its shapes times a histogram of z. For pairs it is a block of `S' diag(z) S`,
where S has all columns' shapes side by side, and for triples z is first multiplied by each shape of
a third column. These are plain float64 products, which share nothing with the solver's kernels.
"""

import numpy as np
from numpy.typing import NDArray

from surefit.certificates import dual_point
from surefit.certificates.claims import AGREEMENT, Refuted
from surefit.certificates.dual_point import EPSILON, Witness, weighted_block
from surefit.certificates.prices import Price
from surefit.core.kernels.term_layout import FRACTION_BITS
from surefit.core.losses import Loss
from surefit.core.problem import Problem
from surefit.core.rows import Block
from surefit.networks.additive import (
    CORNERS,
    FINE_SHAPES,
    PAIR_SHAPES,
    TRIPLE_SHAPES,
    AdditiveNetwork,
    Axis,
    TermFamily,
    interpolate,
    node_sums,
)

_LARGEST_FACTOR = 1e12  # A larger one could restore a product that had underflowed.


def rebuild_dual(problem: Problem, network: AdditiveNetwork, witness: Witness) -> None:
    """Make the network's own residuals the dual point."""
    problem.rows.each(_score, problem.loss.smoothed(witness.smoothing), network)
    dual_point.propose_dual(problem)
    problem.rows.each(dual_point.scale_dual, witness.shrink)


def check_family(network: AdditiveNetwork) -> None:
    """Raise `Refuted` unless the family is the one that the sentence names, and holds the network.

    Whoever alters a model can also take its digest again, so this does not rest on that.
    """
    family = network.family
    if not np.all(family.gains.diagonal() > 0):
        raise Refuted(
            "A column has no gain, so the bound does not cover it. The costs have changed."
        )
    if not all(map(_bounds_are_monotonicity, family.axes)):
        raise Refuted("The bounds on a column's weights are not its monotone constraint.")
    if family.in_triples is not None and any(axis.direction for axis in family.axes):
        raise Refuted("A triple could break a monotone constraint. The family has changed.")
    in_triples = np.zeros(0) if family.in_triples is None else family.in_triples
    shapes = [own for a in family.axes for own in (a.shapes, a.pair_shapes, a.triple_shapes)]
    factors = family.gains, in_triples, 1 / in_triples[in_triples != 0], *shapes
    sizes = (np.abs(own).max(initial=0) for own in factors if own is not None)
    if in_triples.min(initial=0) < 0 or not all(size < _LARGEST_FACTOR for size in sizes):
        raise Refuted("A gain or a shape is too far out of scale to be priced. It has changed.")
    # These are what `predict` reads. They also differ where a term had to be made monotone.
    tables, rebuilt = network.tables, family.tables(network.weights)
    if tables.keys() != rebuilt.keys() or not all(
        np.abs(tables[term] - own).max() <= AGREEMENT * np.abs(own).max()
        for term, own in rebuilt.items()
    ):
        raise Refuted("The tables that predict are not those of the weights. They have changed.")


def _bounds_are_monotonicity(axis: Axis) -> bool:
    """Whether a curve's bounded shapes rise in its direction, and any other is flat."""
    if not axis.direction or axis.shapes is None:
        return not (axis.direction or axis.n_ramps)
    steps = axis.direction * np.diff(axis.shapes[:-1], axis=0)
    slack = AGREEMENT * np.abs(axis.shapes).max(initial=0)
    return bool(np.all(steps >= -slack) and np.array_equal((steps > slack).any(0), axis.bounded))


def price_of_terms(problem: Problem, family: TermFamily) -> Price:
    rows = problem.rows
    size, *histograms = rows.sum(_histograms, family)
    prices = [0.0, *_pair_prices(problem, family), *_triple_prices(problem, family)]
    for j, (axis, histogram) in enumerate(zip(family.axes, histograms, strict=True)):
        sums = axis.basis.T @ histogram
        sums[axis.bounded] = sums[axis.bounded].clip(0)
        prices.append(family.gain((j,)) * np.linalg.norm(sums))
    # As in `with_rounding`: the error of the longest sum, and the distance to exact balance.
    n_terms = rows.block_rows + rows.n_blocks + max((len(own) for own in histograms), default=0)
    width = max((axis.pair_shapes.shape[2] for axis in family.axes), default=PAIR_SHAPES)
    width = width if family.in_triples is None else FINE_SHAPES  # No term has over width² weights.
    relative = (n_terms + width**2 * rows.n_outputs + 128) * EPSILON
    relative += 4 * dual_point.imbalance(problem)
    value = float(np.max(prices))
    return Price(value, relative * (value + width * size))


def _pair_prices(problem: Problem, family: TermFamily) -> NDArray:
    """At most one entry: the highest."""
    if not len(pairs := family.allowed(2)):
        return np.zeros(0)
    is_monotone = np.array([axis.direction != 0 for axis in family.axes])
    # Column j shows its own shapes as side 2 j, and those beside a monotone column as 2 j + 1.
    sides, places = np.unique(2 * pairs + is_monotone[pairs[:, ::-1]], return_inverse=True)
    shown = [(j, family.axes[j], side) for j, side in zip(*np.divmod(sides, 2), strict=True)]
    (left, right), squares = places.reshape(-1, 2).T, np.zeros(len(pairs))
    is_ramp = np.array([axis.bounded_in_pairs(side) for _, axis, side in shown])
    used = np.flatnonzero([axis.pair_shapes[side].any(axis=0) for _, axis, side in shown])
    for output in range(problem.rows.n_outputs):
        products = np.zeros((is_ramp.size,) * 2)
        products[np.ix_(used, used)] = problem.rows.sum(_shape_products, shown, output)
        sums = products.reshape(2 * is_ramp.shape)[left, :, right]
        if (are_monotone := is_monotone[pairs].all(axis=1)).any():
            sums[are_monotone] *= CORNERS
        np.maximum(sums, 0, out=sums, where=is_ramp[left, :, None] | is_ramp[right, None])
        squares += np.einsum("pab,pab->p", sums, sums)
    return np.max(family.gains[*pairs.T] * np.sqrt(squares), keepdims=True)


def _triple_prices(problem: Problem, family: TermFamily) -> NDArray:
    if not len(triples := family.allowed(3)):
        return np.zeros(0)
    columns, places = np.unique(triples, return_inverse=True)
    axes, squares = {j: family.axes[j] for j in columns.tolist()}, np.zeros((len(columns),) * 3)
    for output in range(problem.rows.n_outputs):
        for first, sums in enumerate(problem.rows.sum(_triple_products, axes, output)):
            count = len(columns) - first - 1
            sums = sums.reshape(TRIPLE_SHAPES, count, TRIPLE_SHAPES, count, TRIPLE_SHAPES)
            squares[first, first + 1 :, first + 1 :] += np.einsum("akblc,akblc->kl", sums, sums)
    return family.gains_of(triples.T) * np.sqrt(squares[*places.reshape(-1, 3).T])


def _triple_products(block: Block, axes: dict[int, Axis], output: int) -> tuple[NDArray, ...]:
    """For each column, each of its shapes against every two shapes of later columns."""
    shapes = [interpolate(a.triple_shapes, a.locate(block.X[:, j], 3)) for j, a in axes.items()]
    z, products = weighted_block(block)[:, output], []
    for first, own in enumerate(shapes[:-2]):
        later = np.hstack(shapes[first + 1 :])
        products.append(np.array([(later.T * (z * shape)) @ later for shape in own.T]))
    return tuple(products)


def _score(block: Block, loss: Loss, network: AdditiveNetwork) -> None:
    X = block.X
    if loss.kinked:
        # A narrow smoothing magnifies any error in an output, so round cells as the solver did.
        X = np.column_stack([X[:, :0], *map(_as_coded, network.family.axes, X.T)])
    outputs = network.sum_of_terms(X)
    terms = network.family.reach(block.X)[:, None] * network.penalty
    dual_point.keep_residuals(block, loss, outputs, network.output_bias, terms)


def _as_coded(axis: Axis, x: NDArray) -> NDArray:
    if axis.has_levels:
        return x
    nodes, fractions = axis.locate(x)
    knots, widths = np.append(axis.knots, np.nan), np.append(np.diff(axis.knots), [0, 0])
    steps = 2.0**FRACTION_BITS
    return knots[nodes] + np.floor(fractions * steps + 0.5) / steps * widths[nodes]


def _histograms(block: Block, family: TermFamily) -> tuple[NDArray, ...]:
    """The size of all terms of any price, and then each column's histogram, (nodes, c)."""
    Z, histograms = weighted_block(block), []
    for x, axis in zip(block.X.T, family.axes, strict=True):
        place = axis.locate(x)
        histograms.append(np.column_stack([node_sums(place, z, len(axis.shares)) for z in Z.T]))
    return family.reach(block.X) @ np.abs(Z).sum(axis=1), *histograms


def _shape_products(block: Block, shown: list[tuple[int, Axis, int]], output: int) -> NDArray:
    columns = [np.zeros((len(block.Y), 0))]
    for j, axis, side in shown:
        if (used := axis.pair_shapes[side].any(axis=0)).any():
            place = axis.locate(block.X[:, j], 2)
            columns.append(interpolate(axis.pair_shapes[side][:, used], place))
    shapes = np.hstack(columns)
    return (shapes * weighted_block(block)[:, output, None]).T @ shapes
