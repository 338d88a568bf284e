"""ReLU networks on given patterns, by a primal-dual interior-point method.

    minimise  loss + alpha * sum_j t_j    subject to  A_j u_j >= 0,  |u_j| <= t_j

Inside its cone an atom's activation is linear, so the solution is a real network. Each step is
Mehrotra's predictor and corrector under Nesterov-Todd scaling.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError
from scipy.sparse import csc_array

from surefit.certificates import Status
from surefit.certificates.dual import propose_dual
from surefit.certificates.prices import PatternProof
from surefit.certificates.problem import Problem
from surefit.networks.atoms import AtomFamily, Atoms
from surefit.networks.features import Features, masked_features
from surefit.rows import Block
from surefit.solvers import norm_cone
from surefit.solvers.best_dual import BestDual
from surefit.solvers.cone_newton import ConeNewton, times
from surefit.solvers.design import Curvature, Design, first_caution
from surefit.solvers.directed import Directed
from surefit.solvers.monitor import Monitor
from surefit.solvers.strengths import refit_strengths
from surefit.solvers.working_rows import Violations, WorkingRows

_STEPS_WITHOUT_GAIN = 15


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
        return _without_patterns(problem, family, monitor)
    X = problem.rows.gather(lambda block: block.X)
    patterns = family.patterns(X, anchors)
    cones = family.cones(X, patterns)
    problem.rows.assign("masks", cones.masks)
    design = Design(problem, _masked, slots=family.slots)
    working = WorkingRows(cones, directed.patterns, anchors[directed.patterns])
    best = _Best(design, directed, working)
    if start is not None:
        best.offer_network(*start)

    n_steps = last_gain = 0
    limit, shortfall = None, best.shortfall
    if not monitor.closed(best.objective, best.dual.value):
        path = _CentralPath(design, directed, working, monitor, start, best.objective)
    while not monitor.closed(best.objective, best.dual.value):
        if (limit := monitor.limit(n_steps)) or n_steps - last_gain >= _STEPS_WITHOUT_GAIN:
            break
        try:
            path.step()
        except (LinAlgError, FloatingPointError):
            break
        n_steps += 1
        best.offer_dual(path.multipliers, path.pull)
        violations = working.violations(path.hidden)
        best.offer_network(working.repaired(path.hidden, violations), path.intercept)
        path.admit(violations)
        if min(best.shortfall, path.complementarity) < 0.99 * shortfall:
            last_gain, shortfall = n_steps, min(best.shortfall, path.complementarity)
        monitor.record(best.objective, best.dual.value)

    atoms = best.pruned(family, monitor)
    best.dual.restore()
    masks = patterns[:, directed.patterns]
    proof = PatternProof(masks, directed.directions, working.as_sparse(*best.multipliers))
    return ConeSolution(atoms, proof, limit)


def _without_patterns(problem: Problem, family: AtomFamily, monitor: Monitor) -> ConeSolution:
    nothing = Atoms.none(family.slots * problem.rows.n_columns, problem.best_constant)
    refit_strengths(problem, family, nothing, monitor.deadline)
    propose_dual(problem)
    masks = np.zeros((problem.rows.n_rows, 0), dtype=bool)
    return ConeSolution(nothing, PatternProof(masks, nothing.output, csc_array(masks.shape)), None)


class _Best:
    """The best network and the best bound so far. They may come from different steps."""

    def __init__(self, design: Design, directed: Directed, working: WorkingRows) -> None:
        self._design, self._directed, self._working = design, directed, working
        self._problem = design.problem
        self.objective, self.dual = np.inf, BestDual(design.problem)
        no_multipliers = np.zeros((len(directed), working.count))
        self.multipliers = working.snapshot(no_multipliers)
        self.offer_network(np.zeros((len(directed), design.shape[1])), self._problem.best_constant)
        self.offer_dual(no_multipliers)

    @property
    def shortfall(self) -> float:
        return self.objective - self.dual.value

    def offer_network(self, hidden: NDArray, intercept: NDArray) -> None:
        loss = self._design.move_to(self._directed.spread(hidden), intercept)
        objective = loss + self._problem.alpha * float(np.linalg.norm(hidden, axis=1).sum())
        if objective < self.objective:
            self.objective = objective
            self._atoms = Atoms(hidden, self._directed.directions, intercept)

    def offer_dual(self, multipliers: NDArray, pull: NDArray | None = None) -> None:
        """The design's current residuals, whose pull on the atoms may be known."""
        propose_dual(self._problem)
        if pull is None or self._problem.fit_intercept:
            pull = self._directed.collect(self._design.correlate("dual")[0])
        prices = np.linalg.norm(pull + self._working.pull_back(multipliers), axis=1)
        if self.dual.offer(float(prices.max())):
            self.multipliers = self._working.snapshot(multipliers)

    def pruned(self, family: AtomFamily, monitor: Monitor) -> Atoms:
        """The best network without its unused atoms, which end tiny and not zero."""
        strengths = self._atoms.strengths
        order = np.argsort(strengths)
        matters = self._problem.alpha * np.cumsum(strengths[order]) > self.shortfall / 4
        for chosen in (np.sort(order[matters]), np.flatnonzero(strengths)):
            atoms = self._atoms.take(chosen)
            atoms, objective = refit_strengths(self._problem, family, atoms, monitor.deadline)
            if objective <= self.objective or monitor.closed(objective, self.dual.value):
                break
        return atoms


@dataclass(frozen=True)
class _Variables:
    """A point of the method, or a step: x = (t, u) and its dual w, slacks and multipliers."""

    x: NDArray
    w: NDArray
    slack: NDArray
    multipliers: NDArray
    intercept: NDArray

    def plus(self, length: float, step: "_Variables") -> "_Variables":
        pairs = zip(vars(self).values(), vars(step).values(), strict=True)
        return _Variables(*(own + length * change for own, change in pairs))

    def complementarity(self) -> float:
        return float(np.vdot(self.slack, self.multipliers) + np.vdot(self.x, self.w))

    def longest(self, step: "_Variables") -> float:
        """The length at which the step reaches a boundary."""
        return 1 / max(
            -np.min(step.slack / self.slack, initial=0),
            -np.min(step.multipliers / self.multipliers, initial=0),
            norm_cone.inverse_step_limit(self.x, step.x),
            norm_cone.inverse_step_limit(self.w, step.w),
            1e-9,
        )


class _CentralPath:
    def __init__(
        self,
        design: Design,
        directed: Directed,
        working: WorkingRows,
        monitor: Monitor,
        start: tuple[NDArray, NDArray] | None,
        objective: float,
    ) -> None:
        self._design, self._directed, self._working = design, directed, working
        self._monitor, self._problem, self._objective = monitor, design.problem, objective
        self._newton: ConeNewton | None = None
        self._caution = first_caution(design.problem.loss)
        # Among many rows, a norm cone of weight 1 would be driven to its boundary too soon.
        self._cone_weight = max(1, working.count / 10)
        self._degree = len(directed) * (working.count + self._cone_weight)

        # A centred start, which need not be feasible. The dual's t is alpha for good.
        alpha, warm = self._problem.alpha, start is not None
        hidden = np.zeros((len(directed), design.shape[1]))
        hidden, intercept = start or (hidden, self._problem.best_constant)
        mu = (0.1 if warm else 1) * objective / self._degree
        half = self._cone_weight * mu / (2 * alpha)
        t = half + np.hypot(half, np.linalg.norm(hidden, axis=1, keepdims=True))
        x = np.hstack([t, hidden])
        slack = np.maximum(working.products(hidden), (1e-3 if warm else 0.1) * t)
        self._point = _Variables(
            x, alpha * norm_cone.reflected(x) / t, slack, mu / slack, intercept
        )
        self._measure(self._loss_at(self._point))
        self._look_at_curvature()

    @property
    def hidden(self) -> NDArray:
        return self._point.x[:, 1:]

    @property
    def intercept(self) -> NDArray:
        return self._point.intercept

    @property
    def multipliers(self) -> NDArray:
        return self._point.multipliers

    @property
    def complementarity(self) -> float:
        return self._point.complementarity()

    def admit(self, violations: Violations) -> None:
        """Take violated rows into the working set, without a restart."""
        point = self._point
        mu = point.complementarity() / self._degree
        atom, place, depth = self._working.exchange(violations, point.slack)
        slack = np.maximum(depth, 1e-3) * np.linalg.norm(self.hidden, axis=1)[atom]
        point.slack[atom, place], point.multipliers[atom, place] = slack, mu / slack

    def step(self) -> None:
        """Move along the path. Afterwards the design is at the new point."""
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            step = self._direction()
            length = min(1.0, 0.99 * self._point.longest(step))
        if not self._problem.loss.quadratic:
            length = self._trusted(step, length)
        self._point = self._point.plus(length, step)
        self._measure(self._loss_at(self._point))
        if not self._problem.loss.quadratic:
            self._look_at_curvature()

    def _direction(self) -> _Variables:
        point, working, alpha = self._point, self._working, self._problem.alpha
        scaling, ratio = norm_cone.Scaling(point.x, point.w), point.multipliers / point.slack
        cone_blocks = scaling.blocks()
        self._newton = self._newton or ConeNewton(self._curvature, self._directed)
        solve = self._newton.factorise(cone_blocks + working.blocks(ratio))
        infeasibility = working.products(self.hidden) - point.slack
        imbalance = self.pull + working.pull_back(point.multipliers) + point.w[:, 1:]
        now = point.complementarity()
        accuracy = 0.03 * alpha * max(min(now / self._objective, 0.1), self._monitor.tol)

        def good_enough(error: float) -> bool:
            return error <= accuracy or self._monitor.deadline.expired

        def towards(row_aim: NDArray, cone_aim: NDArray) -> _Variables:
            right = imbalance + working.pull_back(row_aim - ratio * infeasibility)
            right += times(cone_blocks, cone_aim[:, 1:])
            du, intercept = solve(right, self._intercept_pull, good_enough)
            slack = working.products(du) + infeasibility
            dx, dw = np.empty_like(point.x), np.zeros_like(point.w)
            dx[:, 1:], dw[:, 1:] = du, times(cone_blocks, cone_aim[:, 1:] - du)
            dx[:, 0] = scaling.step_in_t(cone_aim, dw[:, 1:])
            return _Variables(dx, dw, slack, row_aim - ratio * slack, intercept)

        predictor = towards(-point.multipliers, -point.x)
        reached = point.plus(min(1.0, point.longest(predictor)), predictor).complementarity()
        target = now * (reached / now) ** 3
        if not self._problem.loss.quadratic:
            # The barrier must not fade faster than the loss's model becomes right.
            lag = np.linalg.norm(imbalance, axis=1) @ point.x[:, 0]
            target = max(target, min(0.1 * lag, 0.5 * now))
        mu = target / self._degree
        second_order = predictor.slack * predictor.multipliers
        return towards(
            (mu - second_order) / point.slack - point.multipliers,
            scaling.corrected_aim(self._cone_weight * mu, predictor.x, predictor.w),
        )

    def _trusted(self, step: _Variables, longest: float) -> float:
        """Shorten a step until the loss stays near its quadratic model."""
        W = self._directed.spread(step.x[:, 1:])
        bent, bent_intercept = self._curvature.product(W, step.intercept)
        bend = np.vdot(bent, W) + bent_intercept @ step.intercept
        slope = np.vdot(self.pull, step.x[:, 1:]) + self._intercept_pull @ step.intercept
        length, allowance = longest, 0.1 * self.complementarity + 1e-14 * self._objective
        while length > 1e-6:
            excess = self._loss_at(self._point.plus(length, step)) - self._loss + length * slope
            if excess <= 0.9 * length * bend + length * allowance:
                break
            length /= 2
        trusted = length == longest
        self._caution = (
            self._caution / 4 if trusted else min(1, 4 * self._caution * longest / length)
        )
        return length

    def _loss_at(self, point: _Variables) -> float:
        return self._design.move_to(self._directed.spread(point.x[:, 1:]), point.intercept)

    def _measure(self, loss: float) -> None:
        pull, self._intercept_pull = self._design.correlate("residuals")
        self._loss, self.pull = loss, self._directed.collect(pull)
        penalty = self._problem.alpha * float(self._point.x[:, 0].sum())
        self._objective = loss + penalty

    def _look_at_curvature(self) -> None:
        self._curvature, self._newton = Curvature(self._design, self._caution), None


def _masked(block: Block) -> Features:
    return masked_features(block.state["masks"], block.X)
