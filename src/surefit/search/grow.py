"""Column generation: price neurons, add those that pay, slide, and tidy up."""

import numpy as np

from surefit.certificates import Status
from surefit.certificates.problem import Problem
from surefit.networks.atoms import AtomFamily, Atoms
from surefit.search.pricing import best_neurons, first_of_each_kind
from surefit.search.rounded import RoundedProblem
from surefit.search.slide import slide
from surefit.solvers.monitor import Monitor
from surefit.solvers.strengths import refit_strengths

_BAND = 0.03


def grow(
    problem: Problem, family: AtomFamily, start: Atoms, rng: np.random.Generator, monitor: Monitor
) -> tuple[Atoms, Status | None]:
    rounded = RoundedProblem(problem, family, problem.rows.n_rows)
    atoms, objective = refit_strengths(problem, family, start, monitor.deadline, max_steps=1)
    best, objectives = atoms, [objective]
    while not (limit := monitor.limit(len(objectives) - 1)):
        rounded.loss_and_pull(atoms, _BAND)
        found, prices = best_neurons(rounded, atoms, rng, starts=64, moves=12, band=_BAND)
        new = found.take(np.flatnonzero(prices > problem.alpha)[:32])
        new = new.with_strengths(np.full(len(new), 1e-3))
        atoms = Atoms(
            np.vstack([atoms.hidden, new.hidden]),
            np.vstack([atoms.output, new.output]),
            atoms.intercept,
        )
        if not len(atoms):
            break
        atoms = slide(
            rounded, atoms, problem.alpha, band=_BAND, steps=60, deadline=monitor.deadline
        )
        first = first_of_each_kind(rounded, atoms, 0.9995)
        atoms = atoms.with_strengths(np.bincount(first, atoms.strengths, len(atoms)))
        atoms, objective = refit_strengths(problem, family, atoms, monitor.deadline, max_steps=1)
        if objective < objectives[-1]:
            best = atoms
        objectives.append(min(objective, objectives[-1]))
        monitor.record(objectives[-1], note=f", {len(best)} neurons")
        if len(objectives) > 3 and objectives[-4] <= objectives[-1] * (1 + max(monitor.tol, 1e-3)):
            break
    return best, limit


def largest_price_found(problem: Problem, family: AtomFamily, rng: np.random.Generator) -> float:
    """About the least alpha at which no neuron is worth adding."""
    rounded = RoundedProblem(problem, family, problem.rows.n_rows)
    nothing = Atoms.none(family.slots * problem.rows.n_columns, problem.best_constant)
    rounded.loss_and_pull(nothing, _BAND)
    return float(best_neurons(rounded, nothing, rng, starts=64, moves=30, band=_BAND)[1].max())
