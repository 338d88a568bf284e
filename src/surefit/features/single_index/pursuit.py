"""Stage one for an unknown link: descent on the error that is left once the link is refitted.

A ReLU neuron sees only the Hermite degrees that it shares with the link, and only with their signs
matched: it is blind to the third. An activation that is refitted at every step sees them all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from surefit.descent.lbfgs import lbfgs
from surefit.features.single_index.link import Hinges, ridge_link
from surefit.features.single_index.starts import moment_starts, wave_starts
from surefit.features.single_index.whitening import Whitening, unit
from surefit.runtime.deadline import Deadline

_PENALTY = 0.01
_RANDOM_STARTS, _FINALISTS, _TRIAL_STEPS = 2, 2, 8
_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN = 8192, 100
_EXPLAINED = 0.01  # Of the target's variance. No other start is tried once so little is left.


@dataclass(frozen=True, eq=False)
class Found:
    """Unit directions (rank, k) in whitened coordinates, and the steps of their last descent."""

    V: NDArray
    steps: int = 0
    loss: float = np.inf


class Profile:
    """Half the penalised mean squared error of the best coarse link, given the directions."""

    def __init__(self, Z: NDArray, y: NDArray, n_directions: int = 1) -> None:
        self._Z, self._y, self._shape = Z, y, (Z.shape[1], n_directions)
        count = 24 if n_directions == 1 else min(50 * n_directions, 400)
        self._hinges, self._curvature = Hinges.spread(count, n_directions), 1.0

    def evaluate(self, flat: NDArray) -> tuple[float, NDArray]:
        W, n = flat.reshape(self._shape), len(self._y)
        lengths = np.linalg.norm(W, axis=0)
        V = W / lengths
        T = self._Z @ V
        link = ridge_link(self._hinges, T, self._y, _PENALTY)
        values, slopes = link.with_slopes(T)
        residual = values - self._y
        self._curvature = float(np.vdot(slopes, slopes)) / slopes.size
        # The link is at its optimum, so its own change adds nothing to the gradient.
        pull = self._Z.T @ (slopes * residual[:, None]) / n
        gradient = (pull - V * (pull * V).sum(axis=0)) / lengths
        loss = (residual @ residual + _PENALTY * link.coef @ link.coef) / (2 * n)
        return float(loss), gradient.ravel()

    def descend(self, start: NDArray, steps: int, deadline: Deadline) -> Found:
        curvatures: list[float] = []

        def precondition(gradient: NDArray) -> NDArray:
            # Once at the start and once a step. It makes the first step Gauss-Newton's.
            curvatures.append(max(self._curvature, 1e-12))
            return gradient / curvatures[0]

        start = unit(start.reshape(self._shape)).ravel()
        flat, loss = lbfgs(
            self.evaluate, start, precondition, steps=steps, deadline=deadline, negligible=1e-5
        )
        return Found(unit(flat.reshape(self._shape)), len(curvatures) - 1, loss)


def pursue(
    white: Whitening,
    y: NDArray,
    *,
    init: str,
    steps: int,
    rng: np.random.Generator,
    deadline: Deadline,
) -> Found:
    """One direction for a standardised target. Each start has a short trial, and the best go on."""
    n, rank = white.Z.shape
    count = max(_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN * rank)
    rows = rng.choice(n, count, replace=False) if count < n else slice(None)
    trial, tried = Profile(white.Z[rows], y[rows]), []
    for start in _starts(white, y, rows, init, rng, deadline):
        tried.append(trial.descend(start, min(_TRIAL_STEPS, steps), deadline))
        if 2 * tried[-1].loss < _EXPLAINED or deadline.expired or rank == 1:
            break
    finalists: list[Found] = []
    for found in sorted(tried, key=lambda found: found.loss):
        if all(abs(np.vdot(found.V, other.V)) < 0.95 for other in finalists):
            finalists.append(found)
    del finalists[1 if 2 * finalists[0].loss < _EXPLAINED else _FINALISTS :]
    profile = Profile(white.Z, y)
    ends = [profile.descend(found.V, steps, deadline) for found in finalists]
    return min(ends, key=lambda found: found.loss)


def _starts(
    white: Whitening,
    y: NDArray,
    rows: NDArray | slice,
    init: str,
    rng: np.random.Generator,
    deadline: Deadline,
) -> Iterator[NDArray]:
    axes, sizes = white.principal_axes()
    if init == "auto":
        waves = wave_starts(white.Z[rows], y[rows], rng, deadline)
        draws = rng.standard_normal((_RANDOM_STARTS, white.rank))
        yield from filter(np.any, chain(moment_starts(white.Z, y), waves, [axes[:, 0]], draws))
    else:
        yield axes[:, 0] if init == "pca" else axes @ (sizes * rng.standard_normal(white.rank))
