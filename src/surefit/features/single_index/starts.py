"""Directions that the target's moments point to.

Descent from a random start is slow when the link has no low Hermite degree. Some function of such a
target nearly always has degree 1 or 2, and then it shows in a mean or a covariance of the rows.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from surefit.features.single_index.whitening import Whitening, unit
from surefit.runtime.deadline import Deadline

_SLICES = 10
_WAVES, _WAVE_STEPS, _WAVES_KEPT, _FREQUENCIES = 64, 30, 3, (1.5, 4.0)


def moment_starts(Z: NDArray, y: NDArray) -> Iterator[NDArray]:
    """For whitened rows and a standardised target. The cheapest come first."""
    yield y @ Z
    means, spreads = slice_moments(Z, y)
    yield spreads[:, 0]
    yield means[:, 0]
    # Principal Hessian directions, of the target and of its size. Clipped, against heavy tails.
    for weights in np.clip(y, -3, 3), np.minimum(np.abs(y - np.median(y)), 3):
        vectors = np.linalg.eigh((Z.T * (weights - weights.mean())) @ Z)[1]
        yield from (vectors[:, -1], vectors[:, 0])


def slice_moments(Z: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """The axes along which the rows' mean, and their covariance, most depend on y, best first."""
    rank = Z.shape[1]
    means, spreads = np.zeros((2, rank, rank))
    for rows in np.array_split(np.argsort(y, kind="stable"), min(_SLICES, len(y))):
        part = Z[rows]
        mean, excess = part.mean(axis=0), part.T @ part / len(rows) - np.eye(rank)
        means += np.outer(mean, mean)
        spreads += excess @ excess
    return np.linalg.eigh(means)[1][:, ::-1], np.linalg.eigh(spreads)[1][:, ::-1]


def wave_starts(
    Z: NDArray, y: NDArray, rng: np.random.Generator, deadline: Deadline
) -> Iterator[NDArray]:
    """Peaks of the target's Fourier transform `c(w) = mean y exp(i w . z)`, from many starts.

    A periodic link hardly shows in the moments. On Gaussian rows, its peak is a Gaussian bump, so
    `w + grad log |c|` is the top. Where noise hides the bump, that step jumps about to find it.
    """
    Z, y = Z.astype(np.float32), np.clip(y, -3, 3).astype(np.float32)
    y -= y.mean()
    weighted, frequencies = Z.T * y, np.linspace(*_FREQUENCIES, _WAVES)
    V = unit(rng.standard_normal((Z.shape[1], _WAVES)))
    best, heights = V.copy(), np.zeros(_WAVES)
    for _ in range(_WAVE_STEPS):
        if deadline.expired:
            break
        phases = Z @ (V * frequencies).astype(np.float32)
        cos, sin = np.cos(phases), np.sin(phases)
        real, imaginary = y @ cos, y @ sin
        height = real**2 + imaginary**2
        higher = height > heights
        best[:, higher], heights[higher] = V[:, higher], height[higher]
        slope = (weighted @ cos) * imaginary - (weighted @ sin) * real
        V = unit(height * frequencies * V + slope)
    yield from best.T[np.argsort(-heights)[:_WAVES_KEPT]]


def shrunken_starts(white: Whitening, y: NDArray) -> Iterator[NDArray]:
    """Ridge regressions on the standardised columns, for rows too few to fix a direction."""
    spread = np.linalg.norm(white.loadings, axis=0)
    variances = np.sum((white.loadings / np.where(spread > 0, spread, 1)) ** 2, axis=1)
    for penalty in 0.01, 0.1, 1.0, 10.0:
        yield (y @ white.Z) * variances / (variances + penalty)
