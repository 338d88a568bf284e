"""Growing a network by column generation, with a local search for the pricing.

    minimise  loss(sum_j activation(X; u_j) a_j' + b) + alpha * sum_j |u_j| |a_j|,   at any width
    pricing:  maximise  |sum_i activation(x_i; u) z_i|  over |u| = 1,   for weighted residuals z

A round adds the atoms that are priced above alpha, takes a Lasso step on all strengths, refines all
weights, and merges duplicates. It works in float32 with smoothed kinks, and proves nothing.
"""

from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.record import Status
from surefit.core.problem import Problem
from surefit.networks.atoms import Atoms, Gates, unit_rows
from surefit.networks.interface import AtomFamily
from surefit.solvers.growth.minibatch import LEAST_GAIN, MinibatchGrowth, worth_minibatches
from surefit.solvers.growth.refinement import LassoStep, refine_weights
from surefit.solvers.growth.smoothed import SmoothedProblem, differentiable_near
from surefit.solvers.objective import AtomSearch, exact_objective, most_atoms, no_atoms
from surefit.solvers.stopping import ColumnGeneration

_STARTS = 96
_MOVES = 12
_DUPLICATE_COSINE = 0.9995
_MOST_SMOOTHING_ERROR = 1.02
_FIRST_ROWS = 24_000  # Longer tables start on this many rows, and add half as many each round.

# Moves of a set length that shrinks to zero, with momentum, found twice as much as the damped
# fixed-point iteration: the price has many shallow local maxima.
_FIRST_STEP = 0.4
_MOMENTUM = 0.5
_DISTINCT_COSINE = 0.95


class HeuristicColumnGeneration(AtomSearch, ColumnGeneration[tuple[Atoms, NDArray]]):
    """Its columns are unit atoms with their prices."""

    patience = 4
    activations_computed = 0  # A measure of the work that is the same on every machine.

    def run(self) -> Self:
        problem = self.problem
        problem.rows.require_room(
            # Each kernel reads the rows in float32, and a sample's copy lasts until the next one.
            7 * problem.rows.row_entries + 32 * problem.rows.n_outputs,
            purpose=f"Growing a network on {problem.rows.n_rows:,} rows",
            remedy="Use a gated network, a sample of the rows, or more workers of a Dask cluster.",
        )
        self._is_cold, self._unsettled_rounds = not len(self.best), 0
        if worth_minibatches(problem, self.best, self.monitor.tol):
            self._open_on_minibatches()
        if not self.status:
            self._n_minibatch_rounds = self.n_steps
            n_rows = problem.rows.n_rows if len(self.best) else _FIRST_ROWS
            self._lasso = LassoStep(self._smoothed(n_rows), self.best)
            super().run()
            self.activations_computed += self._lasso.smoothed.activations_computed
            del self._lasso  # Its copy of the rows would last as long as the result.
        return self

    def _smoothed(self, n_rows: int) -> SmoothedProblem:
        self._smoothed_at = self.objective
        problem = differentiable_near(self.problem, self.objective)
        return SmoothedProblem(problem, self.family, n_rows)

    def _open_on_minibatches(self) -> None:
        opening = MinibatchGrowth(self.problem, self.family, self.best, self.rng, self.monitor)
        opening.run()
        self.best, self.objective, self.status = opening.best, opening.objective, opening.limit
        if self.monitor.tol >= LEAST_GAIN and len(self.best):  # Exact rounds would gain less.
            self.status = opening.status
        self.n_steps, self._is_cold = opening.n_steps, False
        self.activations_computed = opening.sampled.activations_computed

    def price(self) -> tuple[Atoms, NDArray]:
        # The first residuals have few maxima, and long ascents would all end in them.
        return self._violators(min(_MOVES, 3 * self.n_steps) if self._is_cold else _MOVES)

    def solve(self, columns: tuple[Atoms, NDArray]) -> None:
        lasso = self._lasso
        lasso.step(*columns)
        if not len(lasso.atoms):
            lasso.step(*self._violators(3 * _MOVES))
        self._refined = refine_weights(
            lasso.smoothed, lasso.curvature, lasso.atoms, self.monitor.deadline
        )

    def prune(self) -> None:
        lasso, n_rows = self._lasso, self._lasso.smoothed.rows.n_rows
        self._unsettled_rounds = max(self._unsettled_rounds - 1, 0)
        is_blunt = not self.problem.loss.differentiable and 1.3 * self.objective < self._smoothed_at
        if n_rows < self.problem.rows.n_rows or is_blunt:
            self.activations_computed += lasso.smoothed.activations_computed
            lasso.move_to_problem(self._smoothed(3 * n_rows // 2))
            self._unsettled_rounds = 2  # This one, and the first on the larger sample.
        lasso.move_to(_merge_duplicates(lasso.smoothed, self._refined))
        lasso.step()

    def measure(self) -> bool:
        lasso = self._lasso
        objective = self.offer(lasso.atoms)
        n_rounds = self.n_steps - self._n_minibatch_rounds
        self.least_gain = max(self.monitor.tol, _least_gain(len(self.best), n_rounds))
        if self._unsettled_rounds:
            return True
        if not self.problem.loss.differentiable:
            objective = exact_objective(lasso.smoothed.problem, self.family, lasso.atoms)
        # A close fit can lean on the smoothing itself, and then the true network is far worse.
        if objective > _MOST_SMOOTHING_ERROR * lasso.objective and lasso.smoothed.sharpen():
            lasso.move_to(lasso.atoms)
            return True
        if not len(self._refined):
            self.status = Status.STALLED
        return False

    def _violators(self, moves: int) -> tuple[Atoms, NDArray]:
        smoothed, atoms = self._lasso.smoothed, self._lasso.atoms
        found, prices = _price(smoothed, atoms, self.rng, moves)
        most_new = max(min(_STARTS, most_atoms(self.family) - len(atoms)), 0)
        chosen = np.flatnonzero((prices > self.problem.alpha) & np.isfinite(prices))[:most_new]
        return found.take(chosen), prices[chosen]


def largest_price_found(problem: Problem, family: AtomFamily, rng: np.random.Generator) -> float:
    """About the least alpha at which no neuron is worth adding."""
    nothing = no_atoms(problem, family)
    problem = differentiable_near(problem, exact_objective(problem, family, nothing))
    smoothed = SmoothedProblem(problem, family, problem.rows.n_rows)
    smoothed.evaluate(nothing)
    return float(_price(smoothed, nothing, rng, 3 * _MOVES)[1].max())


def _least_gain(width: int, n_rounds: int) -> float:
    """A wide network's rounds cost more, and a long search's last ones add little but neurons."""
    return 1e-4 * max(1, width / 50) ** 1.5 * max(1, n_rounds / 20) ** 3


def _merge_duplicates(smoothed: SmoothedProblem, atoms: Atoms) -> Atoms:
    first = _first_duplicates(smoothed, atoms, _DUPLICATE_COSINE)
    strengths = atoms.strengths[:, None]
    hidden, output = np.zeros_like(atoms.hidden), np.zeros_like(atoms.output)
    np.add.at(hidden, first, strengths * unit_rows(atoms.hidden))
    np.add.at(output, first, strengths * unit_rows(atoms.output))
    return Atoms(hidden, unit_rows(output), atoms.intercept, atoms.signs).balanced()


def _price(
    smoothed: SmoothedProblem, present: Atoms, rng: np.random.Generator, moves: int
) -> tuple[Atoms, NDArray]:
    """Distinct unit atoms with their prices against the last residuals, the highest first."""
    search = partial(_ascend_prices, smoothed, present, rng, moves)
    return smoothed.family.price(smoothed.rows, search)


def _ascend_prices(
    smoothed: SmoothedProblem, present: Atoms, rng: np.random.Generator, moves: int
) -> tuple[Atoms, NDArray]:
    """Gradient ascent on the unit sphere, from random starts and from some atoms in use."""
    rows, columns, starts = smoothed.rows, smoothed.columns, _STARTS
    through = (rows.take(rng.integers(rows.n_rows, size=starts)) - columns.means) / columns.spread
    near = present.take(rng.permutation(len(present))[: starts // 2])
    scales = columns.penalty_scales(starts + len(near), rng)
    drawn = smoothed.family.draw(through * scales[:starts], rng)
    scales = np.tile(scales, smoothed.family.slots)
    fresh, known = drawn.hidden * scales[:starts], columns.to_standard(near.hidden)
    standard = unit_rows(np.vstack([fresh, known]))
    signs = np.vstack([drawn.signs, near.signs])
    output = unit_rows(rng.standard_normal((len(standard), rows.n_outputs)))

    best = Atoms(unit_rows(columns.to_raw(standard)), output.copy(), present.intercept, signs)
    prices, velocity = np.zeros(len(standard)), np.zeros_like(standard)
    for move in range(moves):
        ascent, correlations = smoothed.correlate(Gates(standard, signs), output)
        hidden = columns.to_raw(standard)
        length = np.linalg.norm(hidden, axis=1, keepdims=True) + 1e-300
        price = np.linalg.norm(correlations, axis=1) / length[:, 0]
        better = price > prices
        prices[better], best.hidden[better] = price[better], (hidden / length)[better]
        best.output[better] = unit_rows(correlations[better])

        # The price is a correlation over a length, so the length's own growth counts against it.
        radial = np.vecdot(ascent, standard)[:, None]
        ascent -= radial * columns.gradient_to_standard(hidden) / length**2
        velocity = _MOMENTUM * velocity + scales * unit_rows(scales * ascent)
        standard = unit_rows(standard + _FIRST_STEP * (1 - move / moves) * velocity)
        # With one output, each start keeps its sign, so that both signs are searched.
        if rows.n_outputs > 1:
            output = unit_rows(correlations)

    order = np.argsort(-prices, kind="stable")
    best, prices = best.take(order), prices[order]
    distinct = _first_duplicates(smoothed, best, _DISTINCT_COSINE) == np.arange(len(best))
    return best.take(distinct), prices[distinct]


def _first_duplicates(smoothed: SmoothedProblem, atoms: Atoms, cosine: float) -> NDArray:
    """For each atom, the earliest atom that leads a group and points the same way as it does."""
    hidden, output = unit_rows(smoothed.columns.to_standard(atoms.hidden)), unit_rows(atoms.output)
    alike = np.triu((hidden @ hidden.T > cosine) & (output @ output.T > cosine), 1)
    alike &= atoms.signs @ atoms.signs.T == atoms.signs.shape[1]
    first, free = np.arange(len(atoms)), np.ones(len(atoms), dtype=bool)
    for leader in np.flatnonzero(alike.any(axis=1)):
        if free[leader]:
            first[alike[leader] & free] = leader
            free &= ~alike[leader]
    return first
