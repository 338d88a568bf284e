"""The two stages: the middle layer on one half of the rows, and the top on the other."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from surefit.features.columns import centres_and_scales
from surefit.features.layerwise.first_layer import FirstLayer
from surefit.features.layerwise.further_steps import MiddleLayer, unit_scale
from surefit.features.layerwise.link import Link
from surefit.features.layerwise.network import LayerwiseNetwork
from surefit.features.layerwise.whitening import ShrunkWhitening


@dataclass(frozen=True, eq=False)
class Trained:
    """`score` is the leave-one-out R^2 on the second half, and 1 for a constant target."""

    network: LayerwiseNetwork
    alpha: float
    score: float


def train(
    X: NDArray,
    y: NDArray,
    *,
    activations: tuple[str, ...],
    n_random_features: int | None,
    width: int,
    alphas: NDArray,
    n_steps: int,
    batch_size: int | None,
    rng: np.random.Generator,
) -> Trained:
    """The best of `activations` after one step takes the rest. No count of features is infinity."""
    whitening = ShrunkWhitening.of(X)
    (level,), (scale,) = centres_and_scales(y[:, None])
    Z, y = whitening(X).astype(np.float32), (y - level) * scale
    order = rng.permutation(len(y))  # Tables often come sorted.
    first, second = order[: max(len(y) // 2, 1)], order[len(y) // 2 :]
    Z1, y1, Z2, y2 = Z[first], y[first], Z[second], y[second]
    start = Link.start(width, rng)
    if n_random_features is None:
        layer = FirstLayer(Z1, infinite=True)
    else:
        V = rng.standard_normal((n_random_features, X.shape[1]), dtype=np.float32)
        V /= np.maximum(np.sqrt(np.vecdot(V, V)), 1e-30)[:, None]
        layer = FirstLayer(V, infinite=False)

    def with_top(weights: dict[str, NDArray]) -> Trained:
        fits = []
        for name, values in layer.apply(Z2, weights).items():
            centre, rate = unit_scale(values)
            link, alpha, error = start.fitted((values - centre) * rate, y2, alphas)
            spread = 1 / scale if scale else 0.0
            link = replace(
                link,
                weights=link.weights * spread,
                intercept=float(link.intercept * spread + level),
            )
            network = LayerwiseNetwork(
                whitening, layer, name, weights[name] * rate, -centre * rate, link
            )
            score = 1 - error / y2.var() if np.ptp(y2) else float(not scale)
            fits.append(Trained(network, alpha, float(score)))
        return max(fits, key=lambda fit: fit.score)

    best = with_top(layer.step(Z1, np.arange(len(y1)), y1 - y1.mean(), activations))
    if n_steps == 1:
        return best
    name = best.network.activation
    weights = MiddleLayer(layer, name, Z1, y1).descend(
        best.network.feature_weights,
        start,
        alphas,
        n_steps=n_steps - 1,
        batch_size=batch_size,
        rng=rng,
    )
    return with_top({name: weights})
