"""Thin scikit-learn classes around the searches and solvers."""

from surefit.estimators.gated import GatedReLUClassifier, GatedReLURegressor
from surefit.estimators.parallel import ParallelReLUClassifier, ParallelReLURegressor
from surefit.estimators.path import regularization_path
from surefit.estimators.relu import ReLUClassifier, ReLURegressor

__all__ = [
    "GatedReLUClassifier",
    "GatedReLURegressor",
    "ParallelReLUClassifier",
    "ParallelReLURegressor",
    "ReLUClassifier",
    "ReLURegressor",
    "regularization_path",
]
