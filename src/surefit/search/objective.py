"""What every search measures its atoms by."""

from surefit.certificates.claims import checking_block_rows
from surefit.certificates.problem import Problem, score_outputs
from surefit.losses import Loss
from surefit.networks.atoms import AtomFamily, Atoms, activations_in_parts
from surefit.rows import Array, Block, namespace

MAX_NEURONS = 1024
_MOST_SLOTS = 4096


def no_atoms(problem: Problem, family: AtomFamily) -> Atoms:
    return Atoms.none(family, problem.rows.n_columns, problem.best_constant)


def most_atoms(family: AtomFamily) -> int:
    return max(min(MAX_NEURONS, _MOST_SLOTS // family.slots), 16)


def exact_objective(problem: Problem, family: AtomFamily, atoms: Atoms) -> float:
    """In float64, with true kinks."""
    n = problem.rows.n_rows
    rows = problem.rows.sample(n, block_rows=checking_block_rows(n))
    loss = rows.sum(_exact_loss, family, problem.loss, atoms.output, atoms.intercept, *atoms.gates)
    return float(loss + problem.alpha * atoms.strengths.sum())


def _exact_loss(
    block: Block, family: AtomFamily, loss: Loss, output: Array, intercept: Array, *gates: Array
) -> Array:
    parts = [part @ output for _, part in activations_in_parts(family, block.X, *gates)]
    return score_outputs(block, loss, namespace(block.Y).concat(parts) + intercept)
