"""A gated network on given gates."""

import numpy as np
from numpy.typing import NDArray

from surefit.certificates import Scope
from surefit.certificates.problem import Problem
from surefit.networks import GatedNetwork
from surefit.networks.atoms import AtomFamily, Gates
from surefit.networks.features import Features, masked_features
from surefit.networks.relu_atoms import ReLUFamily
from surefit.networks.subnetworks import SubnetworkFamily
from surefit.rows import Array, Block
from surefit.runtime.memory import require_memory
from surefit.search.fit import Fit
from surefit.solvers.design import Design
from surefit.solvers.groups import solve_groups
from surefit.solvers.monitor import Monitor


def fit_gated(
    problem: Problem, gates: NDArray, bias: bool, monitor: Monitor, start: GatedNetwork | None
) -> Fit:
    design = gated_design(problem, ReLUFamily(bias), Gates.unsigned(gates.T))
    weights = None if start is None else (start.weights, start.output_bias)
    solution = solve_groups(design, monitor, weights)
    network = GatedNetwork(gates, solution.weights, solution.intercept, bias)
    return Fit(network, Scope.GATES, solution.limit)


def fit_gated_subnetworks(
    problem: Problem,
    family: SubnetworkFamily,
    gates: Gates,
    monitor: Monitor,
    start: tuple[NDArray, NDArray] | None,
) -> Fit:
    solution = solve_groups(gated_design(problem, family, gates), monitor, start)
    network = family.gated_network(gates, solution.weights, solution.intercept)
    return Fit(network, Scope.GATES, solution.limit)


def largest_gate_price(problem: Problem, family: AtomFamily, gates: Gates) -> float:
    """The least alpha at which no gate is used."""
    design = gated_design(problem, family, gates)
    design.move_to(np.zeros(design.shape), problem.best_constant)
    return float(np.linalg.norm(design.correlate("residuals")[0], axis=(1, 2)).max())


def require_room_for_gates(problem: Problem, count: int) -> None:
    rows = problem.rows
    masks = 2 * rows.block_rows + 8 * min(rows.n_rows, 1024)
    words = {"purpose": f"{count:,} gates on {rows.n_rows:,} rows", "remedy": "Use fewer gates."}
    require_memory(count * (masks + 160 * rows.n_columns * rows.n_outputs), **words)
    rows.require_room(count * rows.mask_bytes, **words)


def gated_design(problem: Problem, family: AtomFamily, gates: Gates) -> Design:
    return Design(problem, _gated_features, family, *gates, slots=family.slots)


def _gated_features(block: Block, family: AtomFamily, hidden: Array, signs: Array) -> Features:
    return masked_features(family.slot_masks(block.X, hidden, signs), block.source)
