"""The search for neurons that would lower the objective. What it finds proves nothing."""

import numpy as np
from numpy.typing import NDArray

from surefit.networks.atoms import Atoms, Gates, unit_rows
from surefit.search.rounded import RoundedProblem

# Moves of a set length that shrinks to zero, with momentum, found twice as much as the damped
# fixed-point iteration: the price has many shallow local maxima.
_FIRST_STEP = 0.4
_MOMENTUM = 0.5
_DISTINCT_COSINE = 0.95


def best_neurons(
    rounded: RoundedProblem, present: Atoms, rng: np.random.Generator, *, starts: int, moves: int
) -> tuple[Atoms, NDArray]:
    """Distinct unit neurons with their prices against the last residuals, the highest first."""
    rows, columns = rounded.rows, rounded.columns
    through = (rows.take(rng.integers(rows.n_rows, size=starts)) - columns.means) / columns.spread
    near = present.take(rng.permutation(len(present))[: starts // 2])
    scales = columns.affordable_scales(starts + len(near), rng)
    drawn = rounded.family.draw(through * scales[:starts], rng)
    scales = np.tile(scales, rounded.family.slots)
    standard = unit_rows(np.vstack([drawn.hidden * scales[:starts], columns.inward(near.hidden)]))
    signs = np.vstack([drawn.signs, near.signs])
    output = unit_rows(rng.standard_normal((len(standard), rows.n_outputs)))

    best = Atoms(unit_rows(columns.outward(standard)), output.copy(), present.intercept, signs)
    prices, velocity = np.zeros(len(standard)), np.zeros_like(standard)
    for move in range(moves):
        ascent, correlations = rounded.correlate(Gates(standard, signs), output)
        hidden = columns.outward(standard)
        length = np.linalg.norm(hidden, axis=1, keepdims=True) + 1e-300
        price = np.linalg.norm(correlations, axis=1) / length[:, 0]
        better = price > prices
        prices[better], best.hidden[better] = price[better], (hidden / length)[better]
        best.output[better] = unit_rows(correlations[better])

        # The price is a correlation over a length, so the length's own growth counts against it.
        ascent -= np.vecdot(ascent, standard)[:, None] * columns.gradient_inward(hidden) / length**2
        velocity = _MOMENTUM * velocity + scales * unit_rows(scales * ascent)
        standard = unit_rows(standard + _FIRST_STEP * (1 - move / moves) * velocity)
        # With one output, each start keeps its sign, so that both signs are searched.
        if rows.n_outputs > 1:
            output = unit_rows(correlations)

    order = np.argsort(-prices, kind="stable")
    best, prices = best.take(order), prices[order]
    distinct = first_of_each_kind(rounded, best, _DISTINCT_COSINE) == np.arange(len(best))
    return best.take(distinct), prices[distinct]


def first_of_each_kind(rounded: RoundedProblem, atoms: Atoms, cosine: float) -> NDArray:
    """For each atom, the earliest atom that leads a group and points the same way as it does."""
    hidden, output = unit_rows(rounded.columns.inward(atoms.hidden)), unit_rows(atoms.output)
    alike = np.triu((hidden @ hidden.T > cosine) & (output @ output.T > cosine), 1)
    alike &= atoms.signs @ atoms.signs.T == atoms.signs.shape[1]
    first, free = np.arange(len(atoms)), np.ones(len(atoms), dtype=bool)
    for leader in np.flatnonzero(alike.any(axis=1)):
        if free[leader]:
            first[alike[leader] & free] = leader
            free &= ~alike[leader]
    return first
