"""The search for neurons that would lower the objective. What it finds proves nothing."""

import numpy as np
from numpy.typing import NDArray

from surefit.networks.atoms import Atoms, unit_rows
from surefit.search.rounded import RoundedProblem

_DAMPING = 4.0  # Undamped, the ascent jumps between a few poor directions.
_DISTINCT_COSINE = 0.95


def best_neurons(
    rounded: RoundedProblem,
    present: Atoms,
    rng: np.random.Generator,
    *,
    starts: int,
    moves: int,
    band: float,
) -> tuple[Atoms, NDArray]:
    """Distinct unit neurons with their prices against the last residuals, the highest first."""
    rows, n_outputs = rounded.rows, rounded.rows.n_outputs
    through = rows.take(rng.integers(rows.n_rows, size=starts)).astype(np.float64)
    near = present.take(rng.permutation(len(present))[: starts // 2])
    hidden = unit_rows(np.vstack([rounded.family.draw(through, rounded.spread, rng), near.hidden]))
    output = unit_rows(rng.standard_normal((len(hidden), n_outputs)))

    best = Atoms(hidden.copy(), output.copy(), present.intercept)
    prices = np.zeros(len(hidden))
    for _ in range(moves):
        ascent, correlations = rounded.correlate(hidden, output, band)
        price = np.linalg.norm(correlations, axis=1)
        better = price > prices
        prices[better], best.hidden[better] = price[better], hidden[better]
        best.output[better] = correlations[better] / price[better, None]
        hidden = unit_rows(_DAMPING * hidden + unit_rows(ascent))
        if n_outputs > 1:
            output = unit_rows(correlations)

    order = np.argsort(-prices, kind="stable")
    best, prices = best.take(order), prices[order]
    distinct = first_of_each_kind(rounded, best, _DISTINCT_COSINE) == np.arange(len(best))
    return best.take(distinct), prices[distinct]


def first_of_each_kind(rounded: RoundedProblem, atoms: Atoms, cosine: float) -> NDArray:
    """For each atom, the earliest atom that leads a group and points the same way as it does."""
    spread = np.tile(rounded.spread, rounded.family.slots)
    hidden, output = unit_rows(atoms.hidden * spread), unit_rows(atoms.output)
    alike = np.triu((hidden @ hidden.T > cosine) & (output @ output.T > cosine), 1)
    first = np.arange(len(atoms))
    for leader in np.flatnonzero(alike.any(axis=1)):
        if first[leader] == leader:
            first[alike[leader] & (first == np.arange(len(atoms)))] = leader
    return first
