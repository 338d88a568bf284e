"""Gradient steps on the middle layer after the first, among the matrices `signs c'` of rank one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.features.columns import centres_and_scales
from surefit.features.layerwise.first_layer import FirstLayer
from surefit.features.layerwise.link import Link

_HALVINGS = 8
_FLOAT32_ROUNDING = 1e-5


def unit_scale(values: NDArray) -> tuple[float, float]:
    """The mean of a feature, and the factor that gives it variance 1, or 0 if it is constant."""
    centres, scales = centres_and_scales(values[:, None], _FLOAT32_ROUNDING)
    return float(centres[0]), float(scales[0])


@dataclass(frozen=True, eq=False)
class MiddleLayer:
    """The squared error on the first half (Z, y), as a function of the feature's weights c."""

    first_layer: FirstLayer
    activation: str
    Z: NDArray
    y: NDArray

    def feature(self, weights: NDArray, rows: NDArray) -> NDArray:
        return self.first_layer.apply(self.Z[rows], {self.activation: weights})[self.activation]

    def downhill(self, link: Link, t: NDArray, rows: NDArray) -> NDArray:
        """A positive multiple of minus the gradient, where the feature on these rows is t."""
        pulls = link.slopes(t) * (self.y[rows] - link(t))
        # The feature is centred on these rows. Its mean would otherwise dominate every step.
        pulls -= pulls.mean()
        return self.first_layer.step(self.Z, rows, pulls, [self.activation])[self.activation]

    def descend(
        self,
        weights: NDArray,
        link: Link,
        alphas: NDArray,
        *,
        n_steps: int,
        batch_size: int | None,
        rng: np.random.Generator,
    ) -> NDArray:
        """The weights after `n_steps`. The link is refitted before each pass over the rows."""
        n = len(self.y)
        n_batches = -(-n // (batch_size or n))
        everything = np.arange(n)
        t = self.feature(weights, everything)
        for first in range(0, n_steps, n_batches):
            if first and n_batches > 1:
                t = self.feature(weights, everything)
            centre, scale = unit_scale(t)
            weights, t, offset = weights * scale, (t - centre) * scale, -centre * scale
            link = link.fitted(t, self.y, alphas)[0]
            if n_batches == 1:
                move, change = self._move(link, t, everything)
                weights, t = weights + move, t + change
                continue
            batches = np.array_split(rng.permutation(n), n_batches)
            for step, rows in zip(range(first, n_steps), batches, strict=False):
                before = self.feature(weights, rows) + offset
                move, change = self._move(link, before, rows)
                # The best length for a batch fits its noise too, so the steps shorten to nothing.
                share = 1 - step / n_steps
                weights, offset = weights + share * move, offset - share * change.mean()
        return weights

    def _move(self, link: Link, t: NDArray, rows: NDArray) -> tuple[NDArray, NDArray]:
        """A step that lowers the error on these rows, or none, and what it adds to the feature."""
        direction = self.downhill(link, t, rows)
        change = self.feature(direction, rows)
        centred = change - change.mean()
        residuals, effect = self.y[rows] - link(t), link.slopes(t) * centred
        # Exact for a straight link, so that there is no learning rate to choose.
        length = float(residuals @ effect) / (float(effect @ effect) or np.inf)
        for _ in range(_HALVINGS):
            after = self.y[rows] - link(t + length * centred)
            if after @ after < residuals @ residuals:
                return length * direction, length * change
            length /= 2
        return 0 * direction, 0 * change
