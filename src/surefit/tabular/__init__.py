"""Raw tables in, a tuned model out: encoding, the choice of a blend, and the two estimators."""

from surefit.tabular.classifier import TabularClassifier
from surefit.tabular.regressor import TabularRegressor
from surefit.tabular.replaying import replay

__all__ = ["TabularClassifier", "TabularRegressor", "replay"]
