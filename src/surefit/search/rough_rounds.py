"""Growing on a large table: rounds of minibatch steps, each longer and wider than the last."""

import numpy as np

from surefit.certificates.problem import Problem
from surefit.networks.atoms import AtomFamily, Atoms
from surefit.runtime.deadline import Deadline
from surefit.search.minibatches import slide_on_minibatches, with_seeds
from surefit.search.objective import exact_objective, most_atoms
from surefit.search.sampled_gradient import SampledGradient
from surefit.solvers.monitor import Monitor

# Below these sizes, exact gradients are cheap enough.
_FEWEST_ROWS = 10_000
_FEWEST_COLUMNS = 64
_FEWEST_ATOMS = 64

_FIRST_SLOTS = 384
_FIRST_STEPS = 500, 2000  # The least and the most. Between them, a dozen passes' worth of rows.
_MOST_ROUNDS = 5
_LEAST_GAIN = 0.02
_WIDENING = 1.4
_SEED_SHARE = 0.01  # Of the objective, for all seeds' penalty together.
_FADED = 0.05  # Of the mean strength.


def worth_minibatches(problem: Problem, start: Atoms) -> bool:
    rows = problem.rows
    large = rows.n_rows >= _FEWEST_ROWS and rows.n_columns >= _FEWEST_COLUMNS
    # A step would cost a message on a cluster, and for sparse rows as much as a whole pass.
    near = not rows.sharded and rows.row_entries == rows.n_columns
    return large and near and not 0 < len(start) < _FEWEST_ATOMS


def rough_rounds(
    problem: Problem, family: AtomFamily, best: Atoms, rng: np.random.Generator, monitor: Monitor
) -> tuple[Atoms, float, int, int]:
    """The best atoms, their objective, the number of rounds, and the activations computed."""
    sampled, objective = SampledGradient(problem, family), exact_objective(problem, family, best)
    width = max(_FIRST_SLOTS // family.slots, 16, len(best))
    steps = int(np.clip(problem.rows.n_rows / 80, *_FIRST_STEPS))
    n_rounds, seconds_per_atom_step = 0, 0.0
    while n_rounds < _MOST_ROUNDS and not monitor.limit(n_rounds):
        atoms, count, clock = best, min(width, most_atoms(family)) - len(best), Deadline()
        if count > 0:
            strength = _SEED_SHARE * objective / problem.alpha / count
            atoms = with_seeds(sampled, atoms, count, strength, rng)
        # A round gains most at its end, so the last one that fits takes all the time.
        if seconds_per_atom_step:
            affordable = monitor.deadline.remaining / (seconds_per_atom_step * len(atoms))
            steps = int(1.1 * affordable) + 1 if affordable < 2.5 * steps else steps
        slid = slide_on_minibatches(sampled, atoms, rng, steps, monitor.deadline)
        seconds_per_atom_step = clock.elapsed / (steps * len(atoms))

        slid = slid.take(slid.strengths > _FADED * slid.strengths.sum() / max(len(slid), 1))
        before, reached, n_rounds = objective, exact_objective(problem, family, slid), n_rounds + 1
        if reached < objective:
            best, objective = slid, reached
        monitor.record(objective, note=f", {len(best)} neurons")
        if not objective < (1 - _LEAST_GAIN) * before or len(best) < _FEWEST_ATOMS:
            break
        width, steps = int(_WIDENING * len(best)), 2 * steps
    return best, objective, n_rounds, sampled.activations_computed
