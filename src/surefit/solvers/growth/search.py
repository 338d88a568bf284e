"""Which search and which solver fit a ReLU network, by its patterns and its certificate's scope.

    minimise  loss(sum_j activation(X; u_j) a_j' + b) + alpha * sum_j |u_j| |a_j|

A search chooses the atoms. Then the group lasso proves the scope "neurons", the cone solver proves
"patterns", and column generation with a bound on every price proves "global".
"""

from dataclasses import dataclass, replace

import numpy as np

from surefit.certificates.global_bounds.schedule import BoundSchedule
from surefit.certificates.global_bounds.subnetworks import SubnetworkPricing
from surefit.certificates.scopes import Scope
from surefit.core.problem import Problem
from surefit.networks.atoms import Atoms, Gates
from surefit.networks.interface import AtomFamily
from surefit.solvers.cones.solver import finish_locally, fit_patterns
from surefit.solvers.growth.exact import ExactColumnGeneration, GlobalSearch
from surefit.solvers.growth.heuristic import HeuristicColumnGeneration
from surefit.solvers.growth.listed import ListedColumnGeneration, ShortlistColumnGeneration
from surefit.solvers.objective import exact_objective
from surefit.solvers.stopping import Fit, Monitor

_GROWING_SHARE = 0.7  # Of the time limit; the certificate gets the rest.
_OPENING_SHARE = 0.5  # The same, before a global proof.
# Costs are counted from sizes, in seconds of a typical core, so that a fit does not depend on the
# machine's speed or load.
_NEGLIGIBLE_COST = 2.0


@dataclass(frozen=True)
class PatternSearch:
    """A method for each source of patterns. `start` is an earlier network, if there is one.

    For a local scope, growing stops at a gain of `least_tol` even if the certificate's is less.
    """

    problem: Problem
    family: AtomFamily
    start: Atoms | None
    rng: np.random.Generator
    monitor: Monitor
    least_tol: float = 0.0

    def grown(self, scope: Scope | None) -> Fit:
        """`scope=None` certifies the patterns where that costs about as much as growing them."""
        if scope == Scope.GLOBAL:
            return self._global()
        problem, monitor = self.problem, self.monitor
        grown = self.grow(_GROWING_SHARE, self.least_tol)
        if scope is None:
            per_activation = 1e-10 * (8 + grown.best.hidden.shape[1] + 1.5 * problem.rows.n_outputs)
            budget = max(2.5 * per_activation * grown.activations_computed, _NEGLIGIBLE_COST)
            budget = min(budget, monitor.deadline.remaining / 2)
            affordable = problem.rows.whole and _cone_solver_cost(problem, grown.best) <= budget
            scope = Scope.PATTERNS if affordable else Scope.NEURONS
        fit = finish_locally(problem, self.family, grown.best, scope, monitor)
        return replace(fit, limit=grown.limit or fit.limit)

    def listed(self, scope: Scope | None) -> Fit:
        """Every pattern is priced, and a solver sees only those above alpha."""
        if scope is None or scope == Scope.GLOBAL:
            return self._global(only_cells=True)
        listing = self.monitor.with_time_share(1 - _OPENING_SHARE / 2)
        best = replace(self, monitor=listing)._global(only_cells=True)
        atoms = self.family.atoms(best.network)
        fit = finish_locally(self.problem, self.family, atoms, scope, self.monitor)
        return replace(fit, limit=best.limit or fit.limit)

    def given(self, gates: Gates, scope: Scope | None) -> Fit:
        """The best network on the patterns of `gates`, even if the bound covers all networks."""
        problem, family, monitor = self.problem, self.family, self.monitor
        if scope != Scope.GLOBAL:
            return fit_patterns(problem, family, gates, scope, monitor, self.start)
        opening = monitor.with_time_share(_OPENING_SHARE).for_subproblem(monitor.tol)
        fit = fit_patterns(problem, family, gates, Scope.NEURONS, opening, self.start)
        atoms, free = family.atoms(fit.network), replace(monitor, history=[])
        best = replace(self, start=atoms, monitor=free)._global()
        objective = exact_objective(problem, family, atoms)
        monitor.history.extend(step._replace(objective=objective) for step in free.history)
        return replace(best, network=fit.network, limit=fit.limit or best.limit)

    def grow(self, time_share: float, least_tol: float = 0.0) -> HeuristicColumnGeneration:
        monitor = self.monitor.with_time_share(time_share)
        monitor = replace(monitor, tol=max(monitor.tol, least_tol))
        growth = HeuristicColumnGeneration(self.problem, self.family, self.start, self.rng, monitor)
        return growth.run()

    def _global(self, *, only_cells: bool = False) -> Fit:
        """Grow a network, then improve it and the bound in turns."""
        problem, family, monitor = self.problem, self.family, self.monitor
        if family.slots == 1:
            atoms = self.grow(_OPENING_SHARE).best
            primal = ExactColumnGeneration(problem, family, atoms, self.rng, monitor)
            return GlobalSearch(primal, BoundSchedule(only_cells=only_cells), monitor).run().fit()
        assert family.tree is not None
        pricing = SubnetworkPricing.of(problem, family.tree, monitor.deadline.share(0.6))
        shortlist = ShortlistColumnGeneration(problem, family, self.grow(0.4, 0.01).best, monitor)
        return ListedColumnGeneration(pricing, shortlist, monitor).run().fit()


def _cone_solver_cost(problem: Problem, atoms: Atoms) -> float:
    n, (m, size) = problem.rows.n_rows, atoms.hidden.shape
    unknowns = m * size
    gram = (6e-12 * n + 2e-8) * unknowns**2
    step = 1e-11 * unknowns**3 + 1e-8 * unknowns**2 + 4e-9 * m * (n + size**3)
    if problem.loss.quadratic:
        return gram + 15 * step
    n_steps = 15 if problem.loss.differentiable else 50
    return n_steps * (step + gram * problem.rows.n_outputs * (3 if problem.loss.coupled else 1))
