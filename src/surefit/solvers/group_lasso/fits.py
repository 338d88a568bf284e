"""The networks that the group lasso fits, and their gates.

    gated      minimise  loss(sum_j [X g_j > 0] * X W_j + b) + alpha * sum_j |W_j|
    selecting  the same, with a norm for each column of X in place of each gate
    outputs    minimise  loss(sum_j activation(X; u_j) a_j' + b) + alpha * sum_j |a_j|

The gates g_j, and the hidden weights u_j of length 1, stay as they are given.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.dual_point import Witness
from surefit.certificates.scopes import FeatureProof, GateProof, NeuronProof
from surefit.core.problem import Problem
from surefit.core.rows import Array, Block, RowBlocks, namespace
from surefit.core.runtime.errors import require_memory
from surefit.networks.atoms import Atoms, Gates, unit_rows
from surefit.networks.designs.masked import MaskedDesign, masked_design
from surefit.networks.designs.plain import DenseDesign
from surefit.networks.gated import SelectingNetwork
from surefit.networks.interface import AtomFamily
from surefit.solvers.continuation import solved
from surefit.solvers.design import Design, neuron_design
from surefit.solvers.group_lasso.solver import GroupLasso
from surefit.solvers.standard_columns import StandardColumns
from surefit.solvers.stopping import Fit, Monitor

_SAMPLE_ROWS = 1024
_MOST_DRAWS = 50


def fit_gated(
    problem: Problem,
    family: AtomFamily,
    gates: Gates,
    monitor: Monitor,
    start: tuple[NDArray, NDArray] | None,
) -> Fit:
    """`start` has the weights (P, size, c) and the intercept."""
    solution = solved_lasso(gated_design(problem, family, gates), monitor, start)
    network = family.gated_network(gates, solution.best.W, solution.best.intercept)
    return Fit(network, GateProof(), solution.limit, solution.witness)


def fit_selecting(
    problem: Problem,
    family: AtomFamily,
    gates: Gates,
    monitor: Monitor,
    start: tuple[NDArray, NDArray] | None,
) -> Fit:
    """As `fit_gated`, under the penalty on features."""
    swapped = start and (start[0].swapaxes(0, 1).copy(), start[1])
    solution = solved_lasso(feature_design(problem, family, gates), monitor, swapped)
    weights, iterate = (
        W.swapaxes(0, 1).copy() for W in (solution.best.W, solution.witness.weights)
    )
    network = SelectingNetwork(gates.hidden.T, weights, solution.best.intercept, family.bias)
    return Fit(network, FeatureProof(), solution.limit, replace(solution.witness, weights=iterate))


def fit_outputs(problem: Problem, family: AtomFamily, atoms: Atoms, monitor: Monitor) -> Fit:
    """The best output weights for these hidden neurons, starting from their own."""
    weights = unit_rows(atoms.output) * atoms.strengths[:, None]
    design = neuron_design(problem, family, atoms.unit().gates)
    solution = solved_lasso(design, monitor, (weights[:, None, :], atoms.intercept))
    best = solution.best
    refitted = replace(atoms.unit(), output=best.W[:, 0, :], intercept=best.intercept)
    network = family.network(refitted.balanced())
    # The witness takes the network's own numbers where it can, which a file then holds only once.
    hidden, weights = refitted.hidden.copy(), solution.witness.weights[:, 0, :].copy()
    kept = refitted.strengths > 0
    hidden[kept] = family.atoms(network).hidden
    weights[kept] /= np.linalg.norm(hidden[kept], axis=1, keepdims=True)
    used = np.flatnonzero(weights.any(axis=1))
    gates = Gates(hidden, refitted.signs).take(used)
    witness = replace(solution.witness, gates=gates, weights=weights[used])
    return Fit(network, NeuronProof(), solution.limit, witness)


def discounted_witness(
    problem: Problem, family: AtomFamily, atoms: Atoms, discounts: NDArray, monitor: Monitor
) -> Witness:
    """Of the best output weights if each neuron's penalty is divided by its discount."""
    gates = Gates(unit_rows(atoms.hidden) * discounts[:, None], atoms.signs)
    weights = unit_rows(atoms.output) * (atoms.strengths / discounts)[:, None]
    design = neuron_design(problem, family, gates)
    witness = solved_lasso(design, monitor, (weights[:, None, :], atoms.intercept)).witness
    return replace(witness, gates=gates, weights=witness.weights[:, 0, :])


def solved_lasso(
    design: Design, monitor: Monitor, start: tuple[NDArray, NDArray] | None
) -> GroupLasso:
    def solve(design: Design, monitor: Monitor, earlier: GroupLasso | None) -> GroupLasso:
        return GroupLasso(design, monitor, earlier.best_weights() if earlier else start).run()

    return solved(design, monitor, solve)


def without_lone_rows(
    problem: Problem,
    family: AtomFamily,
    gates: Gates,
    rng: np.random.Generator,
    columns: StandardColumns | None = None,
) -> Gates:
    """Random gates, with those drawn again that let just one row through.

    The best weights behind such a gate are a multiple of that row, and would give it away.
    """

    def counts(rows: RowBlocks, chosen: NDArray) -> NDArray:
        return rows.sum(_rows_let_through, family, *gates.take(chosen)).reshape(-1, family.slots)

    gates, unsure = Gates(gates.hidden.copy(), gates.signs), np.arange(len(gates.hidden))
    sample = problem.rows.sample(_SAMPLE_ROWS)
    for _ in range(_MOST_DRAWS):
        # A few rows clear nearly every gate.
        if len(unsure := unsure[(counts(sample, unsure) < 2).any(axis=1)]):
            unsure = unsure[(counts(problem.rows, unsure) == 1).any(axis=1)]
        if not len(unsure):
            break
        columns = columns or StandardColumns.of(problem, family.bias)
        drawn = columns.draw_gates(len(unsure) * family.slots, rng)
        gates.hidden[unsure] = drawn.T.reshape(len(unsure), -1)
    return gates


def largest_price(design: Design) -> float:
    """The least alpha at which no group is used."""
    design.move_to(np.zeros(design.shape), design.problem.best_constant)
    return float(np.linalg.norm(design.correlate("residuals")[0], axis=(1, 2)).max())


def require_room_for_gates(problem: Problem, count: int) -> None:
    rows = problem.rows
    masks = 2 * rows.block_rows + 8 * min(rows.n_rows, 1024)
    words = {"purpose": f"{count:,} gates on {rows.n_rows:,} rows", "remedy": "Use fewer gates."}
    require_memory(count * (masks + 160 * rows.n_columns * rows.n_outputs), **words)
    rows.require_room(count * rows.mask_bytes, **words)


def gated_design(problem: Problem, family: AtomFamily, gates: Gates) -> Design:
    return Design(problem, _gated_features, family, *gates, slots=family.slots)


def feature_design(problem: Problem, family: AtomFamily, gates: Gates) -> Design:
    """The gated design, with a group for each column. Masks and columns just change places."""
    return Design(problem, _swapped_features, family, *gates)


def _swapped_features(
    block: Block, family: AtomFamily, hidden: Array, signs: Array
) -> MaskedDesign:
    masks = family.slot_masks(block.X, hidden, signs)
    return DenseDesign(block.X, masks.astype(np.float64))


def _rows_let_through(block: Block, family: AtomFamily, hidden: Array, signs: Array) -> Array:
    return namespace(block.Y).count_nonzero(family.slot_masks(block.X, hidden, signs), axis=0)


def _gated_features(block: Block, family: AtomFamily, hidden: Array, signs: Array) -> MaskedDesign:
    return masked_design(family.slot_masks(block.X, hidden, signs), block.source)
