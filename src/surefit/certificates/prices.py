"""Prices over the scopes whose atoms can be listed: neurons, gates and patterns.

With z the dual point in `state["dual"]`, h(u) an atom's activations and D the diagonal of a mask:

    neuron u                  |z' h(u)| / |u|
    gate                      |X' D z|_F
    column a, under all gates  |X_a' D_j z|, over all j and outputs
    pattern with direction a  max {q . u : |u| <= 1, A u >= 0}  <=  |q + A' mu|  for any mu >= 0

where `q = X' D z a`, and `A u >= 0` keeps the pattern. Each is computed with plain matrix products,
which share nothing with the solvers' fused kernels.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csc_array

from surefit.certificates.dual_point import EPSILON, imbalance, weighted_block
from surefit.core.problem import Problem
from surefit.core.rows import Array, Block
from surefit.core.rows.arrays import row_lengths
from surefit.networks.atoms import Gates, unit_rows
from surefit.networks.convolutional import ConvolutionalNetwork, pooled_features
from surefit.networks.designs.masked import plain_design
from surefit.networks.interface import AtomFamily, ConeConstraints


@dataclass(frozen=True)
class Price:
    """The true price is at most `value + rounding`."""

    value: float
    rounding: float


def price_of_gates(problem: Problem, family: AtomFamily, gates: Gates) -> Price:
    squares = np.sum(problem.rows.sum(_gate_correlations, family, *gates) ** 2, axis=(1, 2))
    prices = np.sqrt(squares.reshape(-1, family.slots).sum(axis=1))
    return with_rounding(problem, prices, family.n_nodes)


def price_of_columns(problem: Problem, family: AtomFamily, gates: Gates) -> Price:
    prices = np.linalg.norm(problem.rows.sum(_gate_correlations, family, *gates), axis=(0, 2))
    # A column's copies behind all the gates are at most this much longer than itself.
    return with_rounding(problem, prices, len(gates.hidden))


def price_of_filters(problem: Problem, network: ConvolutionalNetwork) -> Price:
    patches = network.patches
    prices = np.linalg.norm(problem.rows.sum(_filter_correlations, network), axis=(1, 2))
    # A pixel is in at most `n_pixels` patches, and the constant 1 in each region's mean.
    return with_rounding(problem, prices, patches.n_pixels * patches.n_regions)


def price_of_neurons(problem: Problem, family: AtomFamily, neurons: Gates) -> Price:
    hidden = unit_rows(neurons.hidden)
    correlations = problem.rows.sum(_neuron_correlations, family, hidden, neurons.signs)
    return with_rounding(problem, np.linalg.norm(correlations, axis=1), family.n_nodes)


def price_of_patterns(
    problem: Problem,
    family: AtomFamily,
    masks: NDArray,
    signs: NDArray,
    directions: NDArray,
    multipliers: csc_array,
) -> Price:
    cones = family.cones(problem.rows.gather(lambda block: block.X), masks, signs)
    q = pattern_correlations(problem, family, cones, directions)
    entries = coo_array(multipliers)
    terms = entries.data[:, None] * cones.normals(entries.col, entries.row)
    np.add.at(q, entries.col, terms)
    term_sizes = np.bincount(entries.col, np.linalg.norm(terms, axis=1))
    n_terms = np.bincount(entries.col).max(initial=0)
    price = with_rounding(problem, np.linalg.norm(q, axis=1), family.n_nodes)
    extra = (n_terms + 2) * EPSILON * term_sizes.max(initial=0)
    return Price(price.value, price.rounding + float(extra))


def pattern_correlations(
    problem: Problem, family: AtomFamily, cones: ConeConstraints, directions: NDArray
) -> NDArray:
    """q, (P, slots * d): inside its cone, an atom u correlates with the dual point by `q . u`."""
    problem.rows.assign("masks", cones.masks)
    by_slot = np.repeat(unit_rows(directions), family.slots, axis=0)
    q = problem.rows.sum(_directed_correlations, by_slot)
    return q.reshape(len(directions), family.slots * problem.rows.n_columns)


def with_rounding(problem: Problem, prices: NDArray, n_nodes: int = 1) -> Price:
    rows, value = problem.rows, float(prices.max(initial=0))
    if not len(prices):
        return Price(0.0, 0.0)
    # A sum of k terms is off by at most k / 2 epsilons times the sum of their sizes. The exactly
    # balanced dual point, which is the one that proves the bound, differs by the imbalance.
    n_terms = rows.block_rows + rows.n_blocks + rows.n_columns * rows.n_outputs
    relative = n_nodes * ((n_terms + 128) * EPSILON + 4 * imbalance(problem))
    return Price(value, relative * (value + size_of_terms(problem)))


def size_of_terms(problem: Problem) -> float:
    """The sum of `|z_i| |x_i|`, which no neuron's price can pass."""
    return float(problem.rows.sum(_size_of_terms))


def _gate_correlations(block: Block, family: AtomFamily, *gates: Array) -> Array:
    design = plain_design(family.slot_masks(block.X, *gates), block.X)
    return design.correlations(weighted_block(block))


def _filter_correlations(block: Block, network: ConvolutionalNetwork) -> Array:
    features = pooled_features(network.patches, network.gates, block.X)
    return np.tensordot(features, weighted_block(block), (0, 0))


def _neuron_correlations(block: Block, family: AtomFamily, *neurons: Array) -> Array:
    return family.activations(block.X, *neurons).T @ weighted_block(block)


def _directed_correlations(block: Block, directions: Array) -> Array:
    return (weighted_block(block) @ directions.T * block.state["masks"]).T @ block.X


def _size_of_terms(block: Block) -> Array:
    return row_lengths(block.X) @ np.abs(weighted_block(block)).sum(axis=1)
