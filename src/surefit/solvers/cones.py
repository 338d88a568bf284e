"""ReLU networks on given patterns.

    minimise  loss + alpha * sum_j |u_j|    subject to  A_j u_j >= 0

Inside its cone an atom's activation is linear, so the solution is a real network. Proximal steps
solve most problems many times faster than the interior-point method. When alpha is tiny for the
data's scale they crawl from face to face, and the interior-point method takes over.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError
from scipy.sparse import csc_array

from surefit.certificates import Status
from surefit.certificates.dual import propose_dual
from surefit.certificates.prices import PatternProof
from surefit.certificates.problem import Problem, score_outputs
from surefit.networks.atoms import AtomFamily, Atoms, Gates
from surefit.networks.features import Features, masked_features
from surefit.rows import Block, namespace
from surefit.runtime.errors import InputError
from surefit.runtime.memory import require_memory
from surefit.solvers.cone_program import ConeProgram
from surefit.solvers.constraints import FEWER_PATTERNS
from surefit.solvers.descend import descend
from surefit.solvers.design import Design
from surefit.solvers.directed import Directed
from surefit.solvers.interior_point import InteriorPoint
from surefit.solvers.monitor import Monitor
from surefit.solvers.proximal import ProximalSteps


@dataclass(frozen=True)
class ConeSolution:
    """The dual point is in the blocks' state. Neither it nor the multipliers are shrunk yet."""

    atoms: Atoms
    proof: PatternProof
    limit: Status | None


def solve_cones(
    problem: Problem,
    family: AtomFamily,
    gates: Gates,
    directed: Directed,
    monitor: Monitor,
    start: tuple[NDArray, NDArray] | None = None,
) -> ConeSolution:
    """Solve over the patterns of `gates`.

    `start` holds hidden weights, one row for each directed atom and inside its cone, and the
    intercept. The result is no worse than it.
    """
    anchors, signs = gates.hidden, gates.signs[directed.patterns]
    if not len(anchors):
        return _without_patterns(problem, family)
    require_memory(
        3 * problem.rows.n_rows * family.n_nodes * (len(anchors) + len(directed)),
        purpose=f"The masks of {len(directed):,} atoms on {problem.rows.n_rows:,} rows",
        remedy=FEWER_PATTERNS,
    )
    X = problem.rows.gather(lambda block: block.X)
    patterns = family.patterns(X, *gates)
    cones = family.cones(X, patterns, gates.signs)
    problem.rows.assign("masks", cones.masks)
    design = Design(problem, _masked, slots=family.slots)
    program = ConeProgram(design, cones, directed, anchors)
    if start is not None:
        point = np.concatenate(start, axis=None)
        program.offer_point(point, program.move_to(point))

    method = _ConeMethod(program, monitor, warm=start is not None)
    limit = descend(method, monitor)
    program.dual.restore()
    multipliers = program.projector.as_sparse(*program.multipliers)
    proof = PatternProof(patterns[:, directed.patterns], directed.directions, multipliers, signs)
    hidden, intercept = program.split(program.best)
    atoms = Atoms(hidden, directed.directions, intercept, signs)
    return ConeSolution(atoms.balanced(), proof, limit)


class _ConeMethod:
    def __init__(self, program: ConeProgram, monitor: Monitor, *, warm: bool) -> None:
        self._program, self._monitor, self.dual = program, monitor, program.dual
        self._proximal = ProximalSteps(program, monitor.deadline, warm=warm)
        self._interior: InteriorPoint | None = None

    @property
    def objective(self) -> float:
        return self._program.objective

    def step(self) -> bool:
        if not self._proximal.crawling:
            self._proximal.step()
            return True
        try:
            self._interior = self._interior or InteriorPoint(self._program, self._monitor)
            return self._interior.step()
        except InputError as refusal:
            # It would not fit in memory. Stalling keeps what the proximal steps have reached.
            raise LinAlgError from refusal


def _without_patterns(problem: Problem, family: AtomFamily) -> ConeSolution:
    def score_constant(block: Block, constant: NDArray) -> None:
        score_outputs(block, problem.loss, namespace(block.Y).zeros_like(block.Y) + constant)

    problem.rows.each(score_constant, problem.best_constant)
    propose_dual(problem)
    nothing = Atoms.none(family, problem.rows.n_columns, problem.best_constant)
    masks = problem.rows.gather(lambda block: family.patterns(block.X, *nothing.gates))
    multipliers = csc_array((len(masks) * family.n_nodes, 0))
    proof = PatternProof(masks, nothing.output, multipliers, nothing.signs)
    return ConeSolution(nothing, proof, None)


def _masked(block: Block) -> Features:
    return masked_features(block.state["masks"], block.X)
