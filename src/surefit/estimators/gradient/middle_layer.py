"""Gradient steps on the middle layer of the three-layer network, which keep its rank at k.

They lower the squared error on the first half of the rows, as a function of the weights of the k
learned features. Arrays have a column for each feature, or are vectors for one.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.core.moments import centres_and_scales
from surefit.estimators.gradient.layerwise_network import FrozenLayer
from surefit.estimators.gradient.link import Link
from surefit.estimators.gradient.whitening import unit_columns

_FAR_KINK = 10.0  # In standard deviations of the feature.
_HALVINGS = 8
_FLOAT32_ROUNDING = 1e-5
_SLICES_PER_FEATURE = 4


def initial_link(width: int, k: int, rng: np.random.Generator) -> Link:
    """The middle layer's ReLUs, in pairs of opposite sign that share a Gaussian bias.

    A neuron with a negative bias has no gradient at W = 0 and stays inactive, so it is left out.
    The rest are all active at 0, which ties the slope there to the sum of the two tails' slopes.
    One pair with far kinks for each feature unties them, so that a link can level off.
    """
    bias = rng.standard_normal(max(width // 2, k))
    bias[:k] = _FAR_KINK
    bias = bias[bias > 0]
    normals = np.ones((1, len(bias)))
    if k > 1:
        normals = np.hstack([np.eye(k), unit_columns(rng.standard_normal((k, len(bias) - k)))])
    return Link(np.kron(normals, [1.0, -1.0]), np.repeat(bias, 2), np.zeros(2 * len(bias)), 0.0)


def unit_scale(values: NDArray) -> tuple[NDArray, NDArray]:
    """The features' means, and the factors that give them variance 1, or 0 if constant."""
    centres, scales = centres_and_scales(values.reshape(len(values), -1), _FLOAT32_ROUNDING)
    return (centres[0], scales[0]) if values.ndim == 1 else (centres, scales)


@dataclass(frozen=True, eq=False)
class MiddleLayer:
    """Z and y are the first half. `link` gives the ReLUs, whose weights are refitted on the way."""

    first_layer: FrozenLayer
    Z: NDArray
    y: NDArray
    link: Link
    alphas: NDArray

    def first_step(self, activations: Collection[str], k: int) -> dict[str, NDArray]:
        """Each activation's feature weights, after one step from zero.

        The target itself gives only one feature. Its slices each give another, and k are kept: the
        principal components of those.
        """
        n, layer = len(self.y), self.first_layer
        if k == 1:
            return layer.step(self.Z, np.arange(n), self.y - self.y.mean(), activations)
        n_slices = _SLICES_PER_FEATURE * k
        slices = np.eye(n_slices)[np.argsort(np.argsort(self.y)) * n_slices // n]
        weights = layer.step(self.Z, np.arange(n), slices - slices.mean(axis=0), activations)
        return {
            name: weights[name] @ np.linalg.eigh(np.cov(values.T, bias=True))[1][:, : -k - 1 : -1]
            for name, values in layer.apply(self.Z, weights).items()
        }

    def descend(
        self,
        activation: str,
        weights: NDArray,
        counts: Iterable[int],
        n_batches: int,
        rng: np.random.Generator,
    ) -> Iterator[NDArray]:
        """The weights after each count of further steps. The link is refitted before each pass."""
        all_rows = np.arange(len(self.y))
        t = self.features(activation, weights, all_rows)
        for n_steps in counts:
            for first in range(0, n_steps, n_batches):
                centre, scale = unit_scale(t)
                weights, t, offset = weights * scale, (t - centre) * scale, -centre * scale
                link = self.link.ridge_cv(t, self.y, self.alphas)[0]
                if n_batches == 1:
                    move, change = self._line_search(activation, link, t, all_rows)
                    weights, t = weights + move, t + change
                    continue
                batches = np.array_split(rng.permutation(all_rows), n_batches)
                for step, rows in zip(range(first, n_steps), batches, strict=False):
                    own = self.features(activation, weights, rows) + offset
                    move, change = self._line_search(activation, link, own, rows)
                    # The best length for a batch fits its noise too, so steps shorten to nothing.
                    share = 1 - step / n_steps
                    weights, offset = weights + share * move, offset - share * change.mean(axis=0)
                t = self.features(activation, weights, all_rows)
            yield weights

    def features(self, activation: str, weights: NDArray, rows: NDArray) -> NDArray:
        return self.first_layer.apply(self.Z[rows], {activation: weights})[activation]

    def negative_gradient(
        self, activation: str, residuals: NDArray, slopes: NDArray, rows: NDArray
    ) -> NDArray:
        """Up to a positive factor, from these rows' residuals and the link's slopes there."""
        weighted = (slopes.T * residuals).T
        # The features are centred on these rows. Their means would otherwise dominate every step.
        weighted -= weighted.mean(axis=0)
        return self.first_layer.step(self.Z, rows, weighted, [activation])[activation]

    def _line_search(
        self, activation: str, link: Link, t: NDArray, rows: NDArray
    ) -> tuple[NDArray, NDArray]:
        """A step that lowers the error on these rows, or zero, and its change to the features t."""
        values, slopes = link.with_slopes(t)
        residuals = self.y[rows] - values
        direction = self.negative_gradient(activation, residuals, slopes, rows)
        change = self.features(activation, direction, rows)
        centred = change - change.mean(axis=0)
        # Exact for a straight link, so that there is no learning rate to choose.
        lengths = np.linalg.lstsq((slopes * centred).reshape(len(rows), -1), residuals)[0]
        for _ in range(_HALVINGS):
            after = self.y[rows] - link(t + lengths * centred)
            if after @ after < residuals @ residuals:
                return lengths * direction, lengths * change
            lengths /= 2
        return 0 * direction, 0 * change
