"""The best two-layer ReLU network of all, with a bound that covers them all.

    minimise  loss(sum_j relu(X u_j) a_j + b) + alpha * sum_j |u_j| |a_j|,   at any width
    bound:    the dual value of `z * alpha / M`,   where  M >= |z' relu(X u)|  for all |u| = 1

Column generation lowers the largest price of the residuals z towards alpha, and the global bounds
of `certificates` prove an M. The two take turns.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError

from surefit.certificates.dual_point import Witness, dual_value, rebuild_dual, scale_dual, shrinkage
from surefit.certificates.global_bounds import max_cut
from surefit.certificates.global_bounds.outputs import OutputsPricing, outputs_bound
from surefit.certificates.global_bounds.pricing_problem import LocalMaxima, Pricing, PricingProblem
from surefit.certificates.global_bounds.schedule import MAX_BRANCHED_RANK, BoundSchedule, CostModel
from surefit.certificates.global_bounds.spectral import spectral_bound
from surefit.certificates.prices import price_of_neurons
from surefit.certificates.record import Status
from surefit.certificates.scopes import Scope
from surefit.core.rows import Array, Block
from surefit.networks.atoms import Atoms, unit_rows
from surefit.solvers.certifying import BestGlobalBound
from surefit.solvers.cones.solver import finish_locally
from surefit.solvers.group_lasso.fits import discounted_witness
from surefit.solvers.objective import AtomSearch
from surefit.solvers.stopping import ColumnGeneration, Fit, IterativeMethod, Monitor

_ROUNDS = 16
_LEAST_STARTS = 100
_FEW_STARTS, _ROUGH_STEPS = 8, 40
_MOST_NEW = 300
_MAXIMA_KEPT = 500
_UNEVEN = 0.005  # Of alpha, between the two sides' bounds.
_ITERATIVE_SLACK = 0.02  # Of a bound's excess over alpha.


class ExactColumnGeneration(AtomSearch, ColumnGeneration[LocalMaxima]):
    """A network in float64, the pricing problem of its dual point, and that problem's known maxima.

    The dual point stays in the blocks' state. The family's atoms must have one slot.
    """

    least_gain = np.inf  # Only a price above the level counts as progress.
    atoms: Atoms
    witness: Witness
    pricing: Pricing
    maxima: LocalMaxima

    def begin(self) -> None:
        """Solve on the starting neurons, which gives the first dual point."""
        self._fit_monitor = self.monitor  # Each call of `lower_prices` has limits of its own.
        self._old_maxima = LocalMaxima.none(self.problem.rows.n_columns)
        self._refit(self.best, self.monitor.tol / 10)

    def add_maxima(self, maxima: LocalMaxima) -> None:
        """Take in maxima of the current pricing problem."""
        maxima = self.maxima.joined(maxima).highest(4 * _MAXIMA_KEPT)
        self.maxima = maxima.take(self._distinct(maxima, 1e-7)[:_MAXIMA_KEPT])

    def lower_prices(self, level: float, effort: float) -> None:
        """Add neurons until a search finds none above `level`. `effort` is in about nanoseconds."""
        self._n_starts = max(int(effort / _ROUNDS / self.pricing.ascent_work), _LEAST_STARTS)
        self._level, self.patience = level, 1 if self._n_starts == _LEAST_STARTS else 3
        self.monitor = Monitor(0.0, _ROUNDS, self._fit_monitor.deadline.share(0.2))
        self.run_again()

    def price(self) -> LocalMaxima | None:
        """From the last search, which `measure` or a proof has made."""
        if not self.maxima.max_price > self._level:
            return None
        alpha = self.problem.alpha
        return self.maxima.take(self.maxima.prices > alpha + (self._level - alpha) / 2)

    def measure(self) -> bool:
        """Search for the maxima of the price, from the known ones and from random starts."""
        n_starts, rng = self._n_starts, self.rng
        pricing, known = self.pricing, LocalMaxima.of(self.atoms).joined(self._old_maxima)
        self._old_maxima = LocalMaxima.none(len(pricing.basis))
        if isinstance(pricing, PricingProblem) and max_cut.is_wide(pricing):
            # Maxima differ in which rows they hold, and ascent seldom changes that.
            limits = self._level, _ROUGH_STEPS, self.monitor.deadline
            self.add_maxima(max_cut.max_cut_bound(pricing, *limits)[1])
            n_starts, known = _FEW_STARTS, known.take(np.arange(len(self.atoms)))
        starts, step_sizes = known, [10 ** rng.uniform(-3.5, -1.5, len(known))]
        if len(known):
            # Maxima come in clusters, with higher ones at every distance from a known one.
            sizes = 10 ** rng.uniform(-2, -0.3, n_starts)
            chosen = known.take(rng.integers(len(known), size=n_starts))
            nearby = pricing.perturbed_starts(chosen, sizes, rng)
            starts, step_sizes = starts.joined(nearby), [*step_sizes, sizes / 2]
        starts = starts.joined(pricing.random_starts(n_starts // 2, rng))
        step_sizes.append(rng.uniform(0.1, 0.6, n_starts // 2))
        self.add_maxima(pricing.ascend(starts, np.concatenate(step_sizes), self.monitor.deadline))
        return self.maxima.max_price > self._level

    def solve(self, columns: LocalMaxima) -> None:
        excess = min(self.maxima.max_price / self.problem.alpha - 1, 0.1)
        # Near duplicates of a higher maximum would only make the network wider.
        new = columns.take(self._distinct(columns, 0.1 * excess)[:_MOST_NEW])
        # A maximum stands for a neuron and for its opposite, and one of the two has its price.
        correlations = self.problem.rows.sum(_correlations, np.vstack([new.points, -new.points]))
        own, opposite = np.linalg.norm(correlations, axis=1).reshape(2, -1)
        hidden = new.points * np.where(own >= opposite, 1, -1)[:, None]
        self._old_maxima = self.maxima.highest(max(len(self.atoms), _LEAST_STARTS))
        signs = np.ones((len(new), self.family.n_signs))
        added = Atoms(
            hidden, np.zeros((len(new), len(self.atoms.intercept))), self.atoms.intercept, signs
        )
        self._refit(self.atoms.joined(added), min(self._fit_monitor.tol / 10, 1e-3 * excess))

    def _refit(self, atoms: Atoms, tol: float) -> None:
        inner = self._fit_monitor.for_subproblem(max(tol, 1e-12))
        fit = finish_locally(self.problem, self.family, atoms, Scope.NEURONS, inner)
        self.offer(self.family.atoms(fit.network))
        rebuild_dual(self.problem, self.family, fit.witness)
        # Left unshrunk, a point that is all but optimal would keep prices just above alpha.
        price = price_of_neurons(self.problem, self.family, atoms.gates).value
        witness = replace(fit.witness, shrink=shrinkage(self.problem.alpha, price))
        self.problem.rows.each(scale_dual, witness.shrink)
        kind = PricingProblem if self.problem.rows.n_outputs == 1 else OutputsPricing
        try:
            self.pricing = kind.of(self.problem)
        except LinAlgError:
            if hasattr(self, "witness"):  # The state must stay the point that is being priced.
                rebuild_dual(self.problem, self.family, self.witness)
            raise
        self.atoms, self.witness = self.family.atoms(fit.network), witness
        self.maxima = LocalMaxima.none(len(self.pricing.basis))

    def _distinct(self, maxima: LocalMaxima, closeness: float) -> NDArray:
        """The maxima that are not near an earlier one."""
        points = unit_rows(maxima.points @ self.pricing.basis * self.pricing.scales)
        near = (np.abs(points @ points.T) > 1 - closeness) & (maxima.sides == maxima.sides[:, None])
        return np.flatnonzero(~np.triu(near, 1).any(axis=0))


def _correlations(block: Block, hidden: Array) -> Array:
    Z = block.weight * block.state["dual"]
    return np.array([np.maximum(block.X @ u, 0) @ Z for u in hidden])


class GlobalSearch(IterativeMethod):
    """A step adds neurons until none is found above a level, then proves a price just over it.

    Branch and bound can aim at any price, given the time. The bounds for wide tables and for
    several outputs reach only so far, so their steps come first, for as long as new neurons help.
    """

    patience, least_gain = 6, 0.01
    _was_cut_short = False

    def __init__(
        self, primal: ExactColumnGeneration, schedule: BoundSchedule, monitor: Monitor
    ) -> None:
        primal.begin()
        super().__init__(monitor, primal.objective)
        self.primal, self._schedule, problem = primal, schedule, primal.problem
        self._bound, self._proved_price = BestGlobalBound(problem, primal.witness), np.inf
        pricing = primal.pricing
        self._is_opening = not isinstance(pricing, PricingProblem) or max_cut.is_worth_trying(
            pricing
        )
        if isinstance(pricing, PricingProblem) and not max_cut.is_wide(pricing):
            self._offer(spectral_bound(pricing, problem.alpha, monitor.deadline.share(0.3)))
        monitor.record(self.objective, self.lower_bound)

    def step(self) -> bool:
        primal, deadline = self.primal, self.monitor.deadline
        if self.n_steps == 1:
            primal.add_maxima(primal.pricing.initial_maxima(primal.atoms, primal.rng, deadline))
        if self._is_opening:
            self._open()
        elif isinstance(primal.pricing, PricingProblem):
            self._branch()
        else:
            self.status = Status.TIME_LIMIT if self._was_cut_short else Status.STALLED
        return False

    def _open(self) -> None:
        primal, alpha, deadline = self.primal, self.primal.problem.alpha, self.monitor.deadline
        # There is no use in lowering the prices far below what can be proved.
        excess = max(self._goal() - alpha, 0.05 * min(self._proved_price - alpha, 0.2 * alpha))
        primal.lower_prices(alpha + excess / 3, 0.0)
        pricing, goal, sides = primal.pricing, self._goal(), np.zeros(2)
        if isinstance(pricing, OutputsPricing):
            goal = max(goal, 2 * primal.maxima.max_price - alpha)
            proved, maxima = outputs_bound(pricing, goal, alpha, 1, share := deadline.share(0.8))
            self._was_cut_short = share.expired
        else:
            limits = goal, max_cut.FIT_STEPS, deadline.share(0.5)
            sides, maxima = max_cut.max_cut_bound(self._one_output, *limits)
            proved = sides.max()
        primal.add_maxima(maxima)
        self._offer(proved, _ITERATIVE_SLACK)
        self._is_opening = primal.maxima.max_price - alpha > 0.2 * (proved - alpha)
        if (
            not (self._is_opening or self.closed)
            and len(primal.atoms)
            and np.ptp(sides.clip(alpha)) > _UNEVEN * alpha
        ):
            self._even_out(sides.clip(alpha) / alpha)

    def _even_out(self, excesses: NDArray) -> None:
        """Shrinking the whole point for its worse side is wasteful. Try one that shrinks each."""
        primal, problem, family = self.primal, self.primal.problem, self.primal.family
        discounts = excesses[LocalMaxima.of(primal.atoms).sides]
        inner = self.monitor.for_subproblem(1e-6)
        witness = discounted_witness(problem, family, primal.atoms, discounts, inner)
        rebuild_dual(problem, family, witness)
        pricing = PricingProblem.of(problem)
        slack = _ITERATIVE_SLACK * (excesses.max() - 1) * problem.alpha + 4 * pricing.error
        limits = problem.alpha, max_cut.FIT_STEPS, self.monitor.deadline.share(0.5)
        self._bound.offer(max_cut.max_cut_bound(pricing, *limits)[0].max() + slack, witness)
        self.lower_bound = self._bound.value
        rebuild_dual(problem, family, primal.witness)

    def _branch(self) -> None:
        primal, alpha, deadline = self.primal, self.primal.problem.alpha, self.monitor.deadline
        found, goal = min(primal.maxima.max_price, alpha), self._goal()
        plan = self._schedule.plan
        if (target := plan(self._one_output, found, goal, self._proved_price, deadline)) is None:
            is_whole = primal.pricing.rank <= MAX_BRANCHED_RANK
            costs = CostModel(self._one_output, 0.0 if is_whole else found, MAX_BRANCHED_RANK)
            time_would_help = costs.best_rank(0.99 * self._proved_price) is not None
            self.status = Status.TIME_LIMIT if time_would_help else Status.STALLED
            return
        if target.price < max(2 * alpha, 1.1 * primal.maxima.max_price):
            primal.lower_prices(alpha + (target.price - alpha) / 3, target.work / 8)
            goal = self._goal()
            target = plan(self._one_output, found, goal, self._proved_price, deadline) or target
        found = primal.maxima.max_price
        slack = max(goal - alpha, found - alpha) / 3 + 8 * primal.pricing.error
        target = replace(target, price=max(target.price, found + slack))
        proved, maxima = self._schedule.prove(
            self._one_output, target, found, self._proved_price, deadline, self.monitor.report
        )
        primal.add_maxima(maxima)
        self._offer(proved)

    @property
    def _one_output(self) -> PricingProblem:
        assert isinstance(self.primal.pricing, PricingProblem)
        return self.primal.pricing

    def fit(self) -> Fit:
        return self._bound.for_network(self.primal.family.network(self.primal.best), self.limit)

    def _offer(self, proved: float, share: float = 1e-3) -> None:
        """Take a proved bound on the price of the current dual point."""
        alpha = self.primal.problem.alpha
        # The slack lets a recheck, whose search takes another course, end as soon as this one.
        slack = 0.02 * self.monitor.tol * alpha + share * max(proved - alpha, 0)
        price = proved + slack + 4 * self.primal.pricing.error
        if self._bound.offer(price, self.primal.witness):
            self._proved_price = proved
        self.objective, self.lower_bound = self.primal.objective, self._bound.value

    def _goal(self) -> float:
        """About the highest price that would close the gap, with the current dual point."""
        problem, tol = self.primal.problem, self.monitor.tol
        wanted, excess = (1 - 0.85 * tol) * self.primal.objective, min(tol / 2, 0.5)
        while excess < 10 and dual_value(problem, 1 / (1 + 1.2 * excess)) >= wanted:
            excess *= 1.2
        return problem.alpha * (1 + excess)
