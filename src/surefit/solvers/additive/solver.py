"""The best additive network of a family, by column generation over its pairs and triples.

    minimise  loss(b + sum_S features_S W_S) + alpha * sum_S |W_S|,    with ramps' weights >= 0

Every column is always in the group lasso. A pair or triple joins it when its price passes alpha,
and leaves when its weights fall to zero. Pricing covers them all, so each round bounds the optimum.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.dual_point import dual_value, propose_dual, shrinkage
from surefit.core.losses import Loss
from surefit.core.problem import Problem
from surefit.core.rows import Block
from surefit.networks.additive import AdditiveNetwork, Term
from surefit.solvers.additive.coding import Coding
from surefit.solvers.additive.design import TermDesign, product_prices
from surefit.solvers.additive.preconditioner import TermFactor, TermRidge
from surefit.solvers.group_lasso.ridge import Factors
from surefit.solvers.group_lasso.solver import GroupLasso, Iterate
from surefit.solvers.newton import Curvature
from surefit.solvers.stopping import ColumnGeneration, Monitor

_FEWEST_NEW = {2: 16, 3: 8}  # A round adds up to this many terms, or as many as are in use.
_STEPS_PER_ROUND = 10
_NARROWING = 3.0


class TermLasso(GroupLasso):
    """The group lasso on a `TermDesign`, whose bounded weights each ridge solve keeps feasible."""

    design: TermDesign

    def _start(self, start: tuple[NDArray, NDArray] | None) -> None:
        assert start is not None
        self._move_to(*start)
        self._eta = self.design.norms(start[0])

    def _new_ridge(self, curvature: Curvature) -> Any:
        size = self._mean_square * curvature.totals.sum()
        self._eta_scale = float(np.sqrt(2 * self.point.loss / size))
        earlier: Any = None if self.problem.loss.kinked else self._ridge
        return TermRidge(self.design, curvature, earlier=earlier)

    def _free_weights(self, eta: NDArray, factors: Factors) -> NDArray:
        return _first(factors).free[:, None]

    def _solve_ridge(
        self, base: Iterate, eta: NDArray, factors: Factors, accuracy: float
    ) -> Iterate:
        if not (bounded := self.design.bounded[:, 0]).any():
            return super()._solve_ridge(base, eta, factors, accuracy)
        factor = _first(factors)
        free = factor.likely_face(base.W[:, 0], base.correlations[:, 0], base.residual_sums[0])
        while True:
            factor.restrict(free)
            base = super()._solve_ridge(base, eta, factors, accuracy)
            if not (negative := bounded & (base.W[:, 0] < 0)).any():
                return base
            free = free & ~negative


def _first(factors: Factors) -> TermFactor:
    factor = factors.parts[0][0]
    assert isinstance(factor, TermFactor)
    return factor


class TermGeneration(ColumnGeneration[list[Term]]):
    """Improves `start` within its family, on rows that have been coded. `network` is the result.

    The bound is always that of the network's own residuals, so the network is its own witness.
    A loss that is not differentiable is solved at a `smoothing`, which narrows with the gap.
    """

    patience, least_gain = 6, 1e-3

    def __init__(
        self,
        problem: Problem,
        coding: Coding,
        start: AdditiveNetwork,
        monitor: Monitor,
    ) -> None:
        super().__init__(monitor, np.inf)
        self.problem, self.coding, self.network = problem, coding, start
        self.smoothing = 0.0
        self._priced: dict[bytes, NDArray] = {}
        self._evaluate()
        self.roughly_smoothed()

    def _evaluate(self) -> None:
        self.design, self._priced = self._design_with([]), {}
        self.design.move_to(self.design.weights_of(self.network), self.network.output_bias)

    def roughly_smoothed(self) -> TermDesign:
        """The design at the network, with any kink of the loss smoothed over a typical error."""
        if not self.problem.loss.differentiable:
            # A network that interpolates has no typical error, but still has a penalty.
            error = float(self.problem.rows.sum(_loss, self.problem.loss))
            self.smoothing = max(error, 0.1 * self.problem.alpha * self.network.penalty) or 1.0
            self._evaluate()
        return self.design

    def aim_at(self, alpha: float, gains: NDArray, in_triples: NDArray | None) -> None:
        """Go on from the same function, under another penalty."""
        self.problem = self.problem.varied(alpha)
        self.network = self.network.with_gains(gains, in_triples)

    def advance(self, n_steps: int) -> None:
        """A rough solve, for a path."""
        self.roughly_smoothed()
        self.improve(self.price(), self.monitor.tol, n_steps * (3 if self.smoothing else 1))

    def run(self) -> Self:
        self.design = self._design_with([])
        self.measure()
        return super().run()

    def unit_prices(self, terms: NDArray) -> NDArray:
        """Of pairs or of triples, at unit gain. They are kept until the network changes."""
        if (key := bytes(terms.shape[1]) + terms.tobytes()) not in self._priced:
            propose_dual(self.problem)
            self._priced[key] = product_prices(self.problem, self.coding, terms, "dual")
        return self._priced[key]

    def _open_prices(self, order: int) -> tuple[NDArray, NDArray]:
        """The terms of this order that are allowed and not in use, with their prices."""
        family, used = self.network.family, np.array(self.network.terms(order), int)
        terms, places = family.allowed(order), len(family.axes) ** np.arange(order)
        if len(terms) == len(used):
            return terms[:0], np.zeros(0)
        is_open = ~np.isin(terms @ places, used.reshape(-1, order) @ places)
        return terms[is_open], (family.gains_of(terms.T) * self.unit_prices(terms))[is_open]

    def price(self) -> list[Term]:
        found: list[Term] = []
        for order in (2, 3):
            terms, prices = self._open_prices(order)
            wanted = np.flatnonzero(prices > self.problem.alpha)
            most = max(_FEWEST_NEW[order], len(self.network.terms(order)))
            found += map(
                tuple, terms[wanted[np.argsort(-prices[wanted], kind="stable")[:most]]].tolist()
            )
        return found

    def solve(self, columns: list[Term]) -> None:
        # While terms are still joining, a rough solve finds the next ones just as well.
        gap = (1 - self.lower_bound / self.objective) * (len(columns) > 0 or self.smoothing > 0)
        self.improve(columns, max(0.5 * self.monitor.tol, 0.03 * gap), _STEPS_PER_ROUND)

    def improve(self, columns: list[Term], tol: float, max_iter: int) -> None:
        """Newton steps on all columns, the other terms in use and these. They prove nothing yet."""
        self.design = design = self._design_with(columns)
        if not design.shape[0]:  # No column varies.
            self.network = replace(self.network, output_bias=design.problem.best_constant)
            self._evaluate()
            return
        monitor = replace(self.monitor.for_subproblem(tol), max_iter=max_iter)
        start = design.weights_of(self.network), self.network.output_bias
        point = TermLasso(design, monitor, start).run().point
        self.network, self._priced = design.network(point.W, point.intercept), {}

    def measure(self) -> bool:
        problem = self.problem
        propose_dual(problem)
        in_design = self.design.prices(self.design.correlate("dual")[0])
        prices = np.concatenate([in_design, *(self._open_prices(order)[1] for order in (2, 3))])
        shrink = shrinkage(problem.alpha, prices.max(initial=0))
        self.objective = self._objective(problem.loss)
        self.lower_bound = max(dual_value(problem, shrink), 0.0)
        self.note = f", {len(self.network.terms(2))} pairs"
        return False

    def step(self) -> bool:
        narrows = False
        # A narrower smoothing than this accounts for next to none of the tolerance.
        if self.smoothing > 0.1 * self.monitor.tol * self.objective:
            smoothed = self.design.problem
            price = self.design.prices(self.design.correlate("dual")[0]).max(initial=0)
            bound = dual_value(smoothed, shrinkage(smoothed.alpha, price))
            smoothed_gap = self._objective(smoothed.loss) - bound
            if narrows := smoothed_gap < 0.5 * (self.objective - self.lower_bound):
                self.smoothing /= _NARROWING  # It accounts for most of the gap.
        return super().step() or narrows

    def _objective(self, loss: Loss) -> float:
        return float(self.problem.rows.sum(_loss, loss)) + self.problem.alpha * self.network.penalty

    def _design_with(self, new: list[Term]) -> TermDesign:
        products = [*self.network.terms(2), *self.network.terms(3), *new]
        problem = self.problem.varied(self.problem.alpha, self.smoothing)
        return TermDesign(problem, self.network.family, self.coding, products)


def _loss(block: Block, loss: Loss) -> float:
    return float(np.sum(block.weight * loss.evaluate(block.state["outputs"], block.Y)[0]))
