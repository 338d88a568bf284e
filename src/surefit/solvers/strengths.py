"""Output weights for fixed hidden neurons."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.problem import Problem
from surefit.networks.atoms import AtomFamily, Atoms, unit_rows
from surefit.networks.features import DenseFeatures
from surefit.rows import Array, Block, namespace
from surefit.runtime.deadline import Deadline
from surefit.solvers.design import Curvature, Design, first_caution
from surefit.solvers.directed import Directed, DirectedGrams
from surefit.solvers.linear import nonnegative_step


def neuron_design(problem: Problem, family: AtomFamily, hidden: NDArray) -> Design:
    """One feature for each neuron: its activation at unit length."""
    return Design(problem, _activations, family, unit_rows(hidden))


def refit_strengths(
    problem: Problem, family: AtomFamily, atoms: Atoms, deadline: Deadline, *, max_steps: int = 20
) -> tuple[Atoms, float]:
    """Solve the non-negative Lasso for each atom's strength, and drop the zeros.

    Directions stay as they are, so the network stays in its patterns. Returns it with its
    objective, and leaves its residuals in the blocks.
    """
    if not len(atoms):
        atoms = replace(atoms, intercept=problem.best_constant)
    design, alpha = neuron_design(problem, family, atoms.hidden), problem.alpha
    directed = Directed.one_each(unit_rows(atoms.output))

    def objective_at(strengths: NDArray, intercept: NDArray) -> float:
        W = (strengths[:, None] * directed.directions)[:, None, :]
        return design.move_to(W, intercept) + alpha * float(strengths.sum())

    strengths, intercept = atoms.strengths, atoms.intercept
    objective, caution = objective_at(strengths, intercept), first_caution(problem.loss)
    for _ in range(max_steps if len(atoms) and not deadline.expired else 0):
        pull, intercept_pull = design.correlate("residuals")
        curvature = Curvature(design, caution)
        hessian, cross = DirectedGrams(curvature, directed).between(directed.patterns)
        totals = curvature.totals if problem.fit_intercept else np.inf
        gradient = alpha - directed.collect(pull)[:, 0] + cross @ (intercept_pull / totals)
        target = nonnegative_step(hessian, gradient, strengths, 1e-12)
        shift = (intercept_pull - (target - strengths) @ cross) / totals

        for length in (*0.5 ** np.arange(12), 0.0):
            trial = (1 - length) * strengths + length * target, intercept + length * shift
            if (value := objective_at(*trial)) <= objective * (1 + 1e-15):
                break
        gain, objective, (strengths, intercept) = objective - value, value, trial
        caution = caution / 10 if length == 1 else min(1, 10 * caution)
        settled = gain <= 1e-10 * objective or (problem.loss.quadratic and length == 1)
        if settled or deadline.expired:
            break
    return replace(atoms, intercept=intercept).with_strengths(strengths), objective


def _activations(block: Block, family: AtomFamily, hidden: Array) -> DenseFeatures:
    ones = namespace(block.X).ones_like(block.weight)
    return DenseFeatures(family.activations(block.X, hidden), ones)
