"""Three layers, trained one at a time."""

from surefit.features.layerwise.regressor import LayerwiseRegressor

__all__ = ["LayerwiseRegressor"]
