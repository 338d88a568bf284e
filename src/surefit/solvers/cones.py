"""ReLU networks on given patterns, by proximal steps of growing length.

    minimise  loss + alpha * sum_j |u_j|    subject to  A_j u_j >= 0

Inside its cone an atom's activation is linear. Every step stays inside the cones, so every step is
a real network, and the atoms that are not needed are exactly zero.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from surefit.certificates import Status
from surefit.certificates.dual import propose_dual
from surefit.certificates.prices import PatternProof
from surefit.certificates.problem import Problem, score_outputs
from surefit.networks.atoms import AtomFamily, Atoms
from surefit.networks.features import Features, masked_features
from surefit.rows import Block, namespace
from surefit.solvers.best_dual import BestDual
from surefit.solvers.descend import Caution, descend
from surefit.solvers.design import Curvature, Design
from surefit.solvers.directed import Directed
from surefit.solvers.face_hessian import AtomHessian, atom_hessian
from surefit.solvers.monitor import Monitor
from surefit.solvers.projection import Projector
from surefit.solvers.proximal import MOST_NEWTON_STEPS, ProximalProblem

# Step sizes, in units of one over the loss's curvature along a typical row.
_FIRST_STEP = 300.0
_FIRST_WARM_STEP = 3e4
_LONGEST_STEP = 1e15


@dataclass(frozen=True)
class ConeSolution:
    """The dual point is in the blocks' state. Neither it nor the multipliers are shrunk yet."""

    atoms: Atoms
    proof: PatternProof
    limit: Status | None


def solve_cones(
    problem: Problem,
    family: AtomFamily,
    anchors: NDArray,
    directed: Directed,
    monitor: Monitor,
    start: tuple[NDArray, NDArray] | None = None,
) -> ConeSolution:
    """Solve over the patterns of the hidden weights `anchors`.

    `start` holds hidden weights, one row for each directed atom and inside its cone, and the
    intercept. The result is no worse than it.
    """
    if not len(anchors):
        return _without_patterns(problem, anchors.shape[1])
    X = problem.rows.gather(lambda block: block.X)
    patterns = family.patterns(X, anchors)
    cones = family.cones(X, patterns)
    problem.rows.assign("masks", cones.masks)
    design = Design(problem, _masked, slots=family.slots)
    projector = Projector(cones, directed.patterns, anchors)

    method = _ProximalMethod(design, directed, projector, monitor, start)
    limit = descend(method, monitor)
    method.dual.restore()
    multipliers = projector.as_sparse(*method.multipliers)
    proof = PatternProof(patterns[:, directed.patterns], directed.directions, multipliers)
    hidden, intercept = method.split(method.point)
    return ConeSolution(Atoms(hidden, directed.directions, intercept).balanced(), proof, limit)


class _ProximalMethod:
    """`point` is the hidden weights, flattened, followed by the intercept."""

    def __init__(
        self,
        design: Design,
        directed: Directed,
        projector: Projector,
        monitor: Monitor,
        start: tuple[NDArray, NDArray] | None,
    ) -> None:
        self._design, self._directed, self._projector = design, directed, projector
        self._problem, self._monitor = design.problem, monitor
        self._hessian: AtomHessian | None = None
        self._caution = Caution(self._problem.loss)
        self._step_size = _FIRST_STEP if start is None else _FIRST_WARM_STEP
        self.dual, self.multipliers = BestDual(self._problem), projector.multipliers()

        size = len(directed) * design.shape[1]
        self.point = np.append(np.zeros(size), self._problem.best_constant)
        self.objective = self._move_to(self.point)
        if start is not None:
            given = np.concatenate(start, axis=None)
            self.point = min(self.point, given, key=self._move_to)
            self.objective = self._move_to(self.point)
        self._offer_dual()
        self._trial_weights = self.point

    def split(self, vector: NDArray) -> tuple[NDArray, NDArray]:
        c = self._design.shape[2]
        return vector[:-c].reshape(len(self._directed), -1), vector[-c:]

    def step(self) -> None:
        """The design is at `point` before and after."""
        problem, centre = self._problem, self.point
        if self._hessian is None or not problem.loss.quadratic:
            curvature = Curvature(self._design, self._caution.value)
            self._hessian = atom_hessian(curvature, self._directed)
        pull, intercept_pull = self._design.correlate("residuals")
        pull = np.concatenate([self._directed.collect(pull), intercept_pull], axis=None)
        row_size = float(np.sum(problem.column_sizes**2)) or 1.0
        trial, n_steps = ProximalProblem(
            self._hessian,
            self._projector,
            centre=self.split(centre)[0],
            pull=pull,
            alpha=problem.alpha,
            sigma=self._step_size / (row_size * self._hessian.mean_curvature),
            intercept_scale=problem.fit_intercept * 10 * row_size,
            most_rank=problem.rows.n_rows * problem.rows.n_outputs,
        ).solve(self._trial_weights - centre, self._monitor.deadline)

        # The residuals at w are nearer to dual feasibility than those at u.
        self._move_to(centre + trial.w)
        self._offer_dual()
        modelled = self._penalty(centre) - self._penalty(centre + trial.u)
        modelled += trial.u @ (pull - self._hessian.times(trial.u) / 2)
        length, self.objective = self._caution.search_line(
            lambda length: self._move_to(centre + length * trial.u), self.objective, modelled
        )
        self.point = centre + length * trial.u
        solved = n_steps < MOST_NEWTON_STEPS
        self._trial_weights = centre + trial.w if solved and length == 1 else self.point
        growth = 0.25 if not solved else 1 if length < 1 else 8 if n_steps <= 2 else 3
        self._step_size = min(growth * self._step_size, _LONGEST_STEP)

    def _move_to(self, point: NDArray) -> float:
        hidden, intercept = self.split(point)
        return self._design.move_to(self._directed.spread(hidden), intercept) + self._penalty(point)

    def _penalty(self, point: NDArray) -> float:
        return self._problem.alpha * float(np.linalg.norm(self.split(point)[0], axis=1).sum())

    def _offer_dual(self) -> None:
        """An atom's price is the length of its pull's projection on its cone."""
        propose_dual(self._problem)
        pull = self._directed.collect(self._design.correlate("dual")[0])
        self._projector.project(pull, (1 - 1e-6) * self._problem.alpha)
        prices = np.linalg.norm(pull + self._projector.pushes(), axis=1)
        if self.dual.offer(float(prices.max())):
            self.multipliers = self._projector.multipliers()


def _without_patterns(problem: Problem, size: int) -> ConeSolution:
    def score_constant(block: Block, constant: NDArray) -> None:
        score_outputs(block, problem.loss, namespace(block.Y).zeros_like(block.Y) + constant)

    problem.rows.each(score_constant, problem.best_constant)
    propose_dual(problem)
    nothing = Atoms.none(size, problem.best_constant)
    masks = np.zeros((problem.rows.n_rows, 0), dtype=bool)
    return ConeSolution(nothing, PatternProof(masks, nothing.output, csc_array(masks.shape)), None)


def _masked(block: Block) -> Features:
    return masked_features(block.state["masks"], block.X)
