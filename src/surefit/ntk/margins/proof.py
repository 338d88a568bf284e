"""The two bounds from their witnesses alone, by plain float64 products that no solver uses."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from surefit.networks.gated import GatedNetwork
from surefit.ntk.margins.bracket import ZERO_MARGIN
from surefit.ntk.margins.problem import MarginProblem, into_balls, lengths

_ENTRIES_AT_ONCE = 2**22
_HARD_SHARE = 1e-4  # Of the largest entry of q. Interior points leave no entry exactly 0.


def proved_lower(
    problem: MarginProblem, X: NDArray, signs: NDArray, gates: NDArray, W: NDArray
) -> tuple[float, GatedNetwork]:
    """The network of these weights and its least margin, or else the zero network and 0."""
    weights = (into_balls(W) * problem.masses[:, None])[:, :, None]
    network = GatedNetwork(gates, weights, np.zeros(1), bias=False)
    outputs = np.concatenate([network.predict(X[rows])[:, 0] for rows in _blocks(problem)])
    lower = float(np.min(signs * outputs)) - problem.rounding
    if lower > 0:
        return lower, network
    return 0.0, GatedNetwork(gates, np.zeros_like(weights), np.zeros(1), bias=False)


def proved_upper(problem: MarginProblem, q: NDArray) -> tuple[float, NDArray]:
    """No weights give every row more than the q-weighted mean, and this is the most of that."""
    q = np.maximum(q, 0)
    q /= q.sum()
    sums = np.zeros((problem.n_features, problem.n_gates))
    for rows in _blocks(problem):
        sums += (problem.Z[rows].T * q[rows]) @ problem.masks[rows].astype(np.float64)
    return float(problem.masses @ lengths(sums.T)) + problem.rounding, q


def hard_rows(problem: MarginProblem, q: NDArray, upper: float) -> NDArray:
    """The rows of large q, largest first. Under 1e-7, enough of them to prove that on their own."""
    order = np.argsort(-q, kind="stable")[: np.count_nonzero(q)]
    count = int(np.count_nonzero(q > _HARD_SHARE * q.max()))
    # Rows of tiny weight may be what cancels the last of the others' pull.
    while upper < ZERO_MARGIN and count < len(order):
        rows = order[:count]
        part = MarginProblem(problem.Z[rows], problem.masks[rows], problem.masses, problem.blur)
        if proved_upper(part, q[rows])[0] < ZERO_MARGIN:
            break
        count += 1 + count // 4
    return order[:count]


def _blocks(problem: MarginProblem) -> Iterator[slice]:
    step = max(_ENTRIES_AT_ONCE // problem.n_gates, 1)
    return (slice(start, start + step) for start in range(0, problem.n_rows, step))
