"""A trained three-layer network whose middle layer has rank one."""

from dataclasses import dataclass

from numpy.typing import NDArray

from surefit.features.layerwise.first_layer import FirstLayer
from surefit.features.layerwise.link import Link
from surefit.features.layerwise.whitening import ShrunkWhitening


@dataclass(frozen=True, eq=False)
class LayerwiseNetwork:
    """The middle layer W is the outer product of `link.signs` and `feature_weights` (m,).

    Attributes
    ----------
    whitening : callable
        Rescales the rows for the first layer.
    first_layer : object
        The frozen random features, or their kernel.
    activation : str
        The first layer's.
    feature_weights, feature_offset : ndarray, float
        The learned feature, as an affine function of the first layer's outputs.
    link : callable
        The top of the network, from the feature to the prediction.
    """

    whitening: ShrunkWhitening
    first_layer: FirstLayer
    activation: str
    feature_weights: NDArray
    feature_offset: float
    link: Link

    def feature(self, X: NDArray) -> NDArray:
        """(n,), in float64, so that a row's value does not depend on the rows beside it."""
        values = self.first_layer.apply(self.whitening(X), {self.activation: self.feature_weights})
        return values[self.activation] + self.feature_offset

    def predict(self, X: NDArray) -> NDArray:
        """The link of the feature, (n,)."""
        return self.link(self.feature(X))
