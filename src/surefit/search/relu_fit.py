"""A ReLU network on grown or given patterns, finished for the scope of its certificate."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from surefit.certificates import Scope
from surefit.certificates.problem import Problem
from surefit.networks import ReLUNetwork
from surefit.networks.atoms import Atoms, unit_rows
from surefit.networks.relu_atoms import ReLUFamily
from surefit.search.fit import Fit
from surefit.search.grow import Grown, exact_objective, grow
from surefit.solvers.cones import solve_cones
from surefit.solvers.directed import Directed
from surefit.solvers.groups import solve_groups
from surefit.solvers.monitor import Monitor
from surefit.solvers.neuron_design import neuron_design

_GROWING_SHARE = 0.7  # Of the time limit; the certificate gets the rest.
_FINISHING_STEPS = 200
# Costs are counted from sizes, in seconds of a typical core, so that a fit does not depend on the
# machine's speed or load.
_NEGLIGIBLE_COST = 2.0


def fit_grown(
    problem: Problem,
    family: ReLUFamily,
    scope: Scope | None,
    monitor: Monitor,
    rng: np.random.Generator,
    start: Atoms | None,
) -> Fit:
    """`scope=None` certifies the patterns where that costs about as much as growing them."""
    growing = replace(monitor, deadline=monitor.deadline.share(_GROWING_SHARE))
    grown = grow(problem, family, start, rng, growing)
    atoms, limit = grown.atoms, grown.limit
    if scope is None:
        cost = _polishing_cost(problem, atoms)
        budget = max(2.5 * _growing_cost(problem, grown), _NEGLIGIBLE_COST)
        affordable = cost <= min(budget, monitor.deadline.remaining / 2)
        scope = Scope.PATTERNS if affordable else Scope.NEURONS
    fit = finish_locally(problem, family, atoms, scope, monitor)
    return replace(fit, limit=limit or fit.limit)


def finish_locally(
    problem: Problem, family: ReLUFamily, atoms: Atoms, scope: Scope, monitor: Monitor
) -> Fit:
    """The best network with these atoms' neurons, or with their patterns."""
    finishing = replace(monitor, max_iter=_FINISHING_STEPS)
    if scope == Scope.NEURONS:
        return _refit_outputs(problem, family, atoms, finishing)
    hidden = unit_rows(atoms.hidden) * atoms.strengths[:, None]
    directed = Directed.one_each(unit_rows(atoms.output))
    return _fit_cones(problem, family, hidden, directed, finishing, (hidden, atoms.intercept))


def fit_patterns(
    problem: Problem,
    family: ReLUFamily,
    gates: NDArray,
    scope: Scope | None,
    monitor: Monitor,
    start: Atoms | None,
) -> Fit:
    """Each gate (a column) gives an atom for both signs of each output."""
    directed = Directed.both_signs(gates.shape[1], problem.rows.n_outputs)
    placed = None if start is None else _place(problem, family, gates, directed, start)
    if scope != Scope.NEURONS:
        return _fit_cones(problem, family, gates.T, directed, monitor, placed)
    # The bounds on the way are for the patterns, not for the scope that was asked for.
    on_the_way = monitor.unrecorded()
    fit = _fit_cones(problem, family, gates.T, directed, on_the_way, placed)
    monitor.history.extend(step._replace(lower_bound=0.0) for step in on_the_way.history)
    assert isinstance(fit.network, ReLUNetwork)
    refitted = _refit_outputs(problem, family, family.atoms(fit.network), monitor)
    return replace(refitted, limit=fit.limit or refitted.limit)


def _growing_cost(problem: Problem, grown: Grown) -> float:
    per_activation = 8 + grown.atoms.hidden.shape[1] + 1.5 * problem.rows.n_outputs
    return 1e-10 * per_activation * grown.activations_computed


def _polishing_cost(problem: Problem, atoms: Atoms) -> float:
    n, (m, size) = problem.rows.n_rows, atoms.hidden.shape
    unknowns = m * size
    gram = (6e-12 * n + 2e-8) * unknowns**2
    step = 1e-11 * unknowns**3 + 1e-8 * unknowns**2 + 4e-9 * m * (n + size**3)
    if problem.loss.quadratic:
        return gram + 15 * step
    return 15 * (step + gram * problem.rows.n_outputs * (3 if problem.loss.coupled else 1))


def _fit_cones(
    problem: Problem,
    family: ReLUFamily,
    anchors: NDArray,
    directed: Directed,
    monitor: Monitor,
    start: tuple[NDArray, NDArray] | None,
) -> Fit:
    solution = solve_cones(problem, family, anchors, directed, monitor, start)
    # On wildly scaled columns, rounding can leave the real network far from its linear model.
    fallback = Atoms.none(anchors.shape[1], problem.best_constant)
    if start is not None:
        fallback = Atoms(start[0], directed.directions, start[1]).balanced()
    atoms = solution.atoms
    reached, known = (exact_objective(problem, family, each) for each in (atoms, fallback))
    if not reached <= known * (1 + 1e-12):
        atoms = fallback
    return Fit(family.network(atoms), Scope.PATTERNS, solution.limit, solution.proof)


def _refit_outputs(problem: Problem, family: ReLUFamily, atoms: Atoms, monitor: Monitor) -> Fit:
    """Free the output weights: a group lasso with one group for each neuron."""
    weights = unit_rows(atoms.output) * atoms.strengths[:, None]
    design = neuron_design(problem, family, atoms.hidden)
    solution = solve_groups(design, monitor, (weights[:, None, :], atoms.intercept))
    refitted = Atoms(unit_rows(atoms.hidden), solution.weights[:, 0, :], solution.intercept)
    return Fit(family.network(refitted.balanced()), Scope.NEURONS, solution.limit)


def _place(
    problem: Problem, family: ReLUFamily, gates: NDArray, directed: Directed, start: Atoms
) -> tuple[NDArray, NDArray] | None:
    """An earlier network's neurons as directed atoms, leaving out any that fit no cone."""
    X = problem.rows.gather(lambda block: block.X)
    sides = 2 * family.patterns(X, gates.T).astype(np.float64) - 1
    hidden = np.zeros((len(directed), len(gates)))
    unit_X = unit_rows(X)
    for u, a, strength in zip(
        unit_rows(start.hidden), unit_rows(start.output), start.strengths, strict=True
    ):
        products = unit_X @ u
        pattern = np.argmax(products @ sides)
        atom = np.flatnonzero(
            (directed.patterns == pattern) & (directed.directions @ a > 1 - 1e-12)
        )
        if len(atom) and np.min(products * sides[:, pattern]) >= -2e-9:
            hidden[atom[0]] += strength * u
    return (hidden, start.intercept) if hidden.any() else None
