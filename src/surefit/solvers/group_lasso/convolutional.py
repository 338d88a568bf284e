"""The group lasso on convolutional gates, and how those gates are drawn.

Pooled features are no masked copy of X. So they are stored, and each Newton step uses their Gram
matrix.
"""

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.scopes import FilterProof
from surefit.core.problem import Problem
from surefit.core.rows import Block
from surefit.networks.convolutional import ConvolutionalNetwork, cut, pooled_features
from surefit.networks.patches import Patches
from surefit.solvers.design import Design
from surefit.solvers.group_lasso.fits import solved_lasso
from surefit.solvers.stopping import Fit, Monitor

_SAMPLE_PATCHES = 200_000
_FAINT = 0.01  # Of the mean variance. Fainter directions are mostly noise, and are not blown up.
_ROWS_AT_ONCE = 2048


def draw_filters(
    problem: Problem, patches: Patches, count: int, bias: bool, rng: np.random.Generator
) -> NDArray:
    """Gaussian on whitened patches, (p, count). On raw ones, all would ask about brightness."""
    sample = problem.rows.sample(max(_SAMPLE_PATCHES // patches.n_positions, 2))
    pixels = cut(patches, sample.gather(lambda block: block.X), bias=False)
    shares = sample.gather(lambda block: block.weight) * patches.layout["pool_shares"].ravel()
    shares = shares.ravel() / shares.sum()
    mean = bias * (shares @ pixels)
    variances, axes = np.linalg.eigh((pixels - mean).T * shares @ (pixels - mean))
    spreads = np.sqrt(np.maximum(variances, 0) + _FAINT * variances.mean() + 1e-300)
    filters = axes / spreads @ axes.T @ rng.standard_normal((len(mean), count))
    filters /= np.abs(filters).max(axis=0)
    return np.vstack([filters, -mean @ filters]) if bias else filters


def pooled_design(problem: Problem, patches: Patches, gates: NDArray) -> Design:
    problem.rows.require_room(
        8 * gates.size * patches.n_regions,
        purpose=f"The pooled features of {gates.shape[1]:,} gates on {problem.rows.n_rows:,} rows",
        remedy="Use fewer gates or rows, or a smaller patch_size or pool_grid.",
    )
    return _PooledDesign(problem, _StoredFeatures, patches, gates)


def fit_convolutional(
    problem: Problem,
    patches: Patches,
    gates: NDArray,
    monitor: Monitor,
    start: tuple[NDArray, NDArray] | None,
) -> Fit:
    solution = solved_lasso(pooled_design(problem, patches, gates), monitor, start)
    best, bias = solution.best, len(gates) > patches.n_pixels
    network = ConvolutionalNetwork(gates, best.W, best.intercept, bias, patches)
    return Fit(network, FilterProof(), solution.limit, solution.witness)


class _PooledDesign(Design):
    is_masked = False


class _StoredFeatures:
    """See `MaskedDesign`, of which it lacks the masks. X is one gate's features, for their size."""

    gram_speedup = 1.0

    def __init__(self, block: Block, patches: Patches, gates: NDArray) -> None:
        self._features = pooled_features(patches, gates, block.X)
        self._flat = self._features.reshape(len(self._features), -1)
        self.n_masks, self.X = gates.shape[1], self._features[:, 0]

    def outputs(self, W: NDArray) -> NDArray:
        return self._flat @ W.reshape(-1, W.shape[2])

    def correlations(self, Z: NDArray) -> NDArray:
        return (Z.T @ self._flat).T.reshape(*self._features.shape[1:], -1)

    def gram(self, chosen: NDArray, weight: NDArray) -> NDArray:
        used, size = np.flatnonzero(weight), len(chosen) * self.X.shape[1]
        gram = np.zeros((size, size))
        for rows in np.split(used, range(_ROWS_AT_ONCE, len(used), _ROWS_AT_ONCE)):
            scaled = self._features[np.ix_(rows, chosen)].reshape(len(rows), size)
            scaled *= np.sqrt(weight[rows, None])
            gram += scaled.T @ scaled
        return gram

    def masks(self, chosen: NDArray) -> NDArray:
        raise NotImplementedError
