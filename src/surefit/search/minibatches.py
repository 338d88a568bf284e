"""The slide on minibatches, for large tables, where one exact gradient costs many rough ones."""

import math

import numpy as np
from numpy.typing import NDArray

from surefit.descent.first_order import Recipe, minimize
from surefit.descent.orthogonal import OrthogonalMomentum
from surefit.networks.atoms import Atoms
from surefit.runtime.deadline import Deadline
from surefit.search.sampled_gradient import SampledGradient

# A step's length is a share of the weights' own, so no scale of the data or of alpha enters.
_SHARES = 0.06, 0.025  # For the hidden weights, and for the outputs.
_TYPICAL_STEPS = 500
_RISING_STEPS = 20
_INTERCEPT_RATE = 0.3


def slide_on_minibatches(
    sampled: SampledGradient, atoms: Atoms, rng: np.random.Generator, steps: int, deadline: Deadline
) -> Atoms:
    """The steps shrink to nothing by the last one, or by the deadline if that comes first."""
    problem, (m, size), c = sampled.problem, atoms.hidden.shape, len(atoms.intercept)
    shapes = (m * sampled.family.slots, problem.rows.n_columns), (m, c)
    momenta, seconds = [OrthogonalMomentum(shape) for shape in shapes], deadline.remaining
    rate, epochs = min(_TYPICAL_STEPS / steps, 1) ** 0.3, -(-steps // sampled.n_blocks)
    recipe = Recipe("momentum", rate, epochs, batch_size=1, schedule="constant")

    def parts(x: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        return x[: m * size].reshape(m, size), x[m * size : -c].reshape(m, c), x[-c:]

    def gradient(x: NDArray, block: NDArray | None) -> NDArray:
        now, index = Atoms(*parts(x), atoms.signs), 0 if block is None else int(block[0])
        return np.concatenate(sampled.gradient(now, index, rng.random()), axis=None)

    def update(x: NDArray, gradient: NDArray, rate: float, count: int) -> None:
        left = 1 - (count - 1) / (recipe.epochs * sampled.n_blocks)
        left = min(left, deadline.remaining / seconds if seconds < math.inf else 1)
        rate *= left * min(count / _RISING_STEPS, 1)
        for own, slope, momentum, share in zip(
            parts(x), parts(gradient), momenta, _SHARES, strict=False
        ):
            own -= rate * share * np.linalg.norm(own) * momentum.direction(slope)
        x[-c:] -= problem.fit_intercept * _INTERCEPT_RATE * left * gradient[-c:]

    start = sampled.columns.inward(atoms.hidden), atoms.output, atoms.intercept - sampled.shift
    x = np.concatenate(start, axis=None, dtype=np.float32)
    x, _ = minimize(
        gradient, x, recipe, n_rows=sampled.n_blocks, rng=rng, deadline=deadline, update=update
    )
    hidden, output, intercept = parts(x.astype(np.float64))
    slid = Atoms(sampled.columns.outward(hidden), output, intercept + sampled.shift, atoms.signs)
    return slid.balanced() if np.isfinite(x).all() else atoms


def with_seeds(
    sampled: SampledGradient, atoms: Atoms, count: int, strength: float, rng: np.random.Generator
) -> Atoms:
    """Add small random atoms. While they are small, the slide moves them up their price."""
    drawn = sampled.family.draw(np.zeros((count, sampled.problem.rows.n_columns)), rng)
    output = rng.standard_normal((count, len(atoms.intercept)))
    seeds = Atoms(sampled.columns.outward(drawn.hidden), output, atoms.intercept, drawn.signs)
    return atoms.joined(seeds.with_strengths(np.full(count, strength)))
