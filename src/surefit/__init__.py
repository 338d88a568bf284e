"""ReLU networks for tables, and convex training with certificates that you can recheck.

The tabular estimators return an additive network that is proved whole, unless a blend with networks
trained by Adam predicts better. The convex estimators bound the training objective over the family
that their certificate names.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surefit import datasets, ntk, plot
    from surefit.checking.auditing import audit
    from surefit.checking.verification import verify
    from surefit.core.tables.table import read_table
    from surefit.estimators.convex.convolutional import ConvGatedClassifier, ConvGatedRegressor
    from surefit.estimators.convex.gated import GatedReLUClassifier, GatedReLURegressor
    from surefit.estimators.convex.parallel import ParallelReLUClassifier, ParallelReLURegressor
    from surefit.estimators.convex.path import regularization_path
    from surefit.estimators.convex.relu import ReLUClassifier, ReLURegressor
    from surefit.estimators.gradient.layerwise import LayerwiseRegressor
    from surefit.estimators.gradient.leaky import LeakyHingeClassifier
    from surefit.estimators.gradient.single_index import SingleIndexRegressor
    from surefit.estimators.tabular.additive.estimators import AdditiveClassifier, AdditiveRegressor
    from surefit.estimators.tabular.classifier import TabularClassifier
    from surefit.estimators.tabular.regressor import TabularRegressor
    from surefit.io.export.exporting import to_onnx, to_sql, to_torch, to_xlsx
    from surefit.io.model_file.saving import load, save

__version__ = "0.1.0"

__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "ConvGatedClassifier",
    "ConvGatedRegressor",
    "GatedReLUClassifier",
    "GatedReLURegressor",
    "LayerwiseRegressor",
    "LeakyHingeClassifier",
    "ParallelReLUClassifier",
    "ParallelReLURegressor",
    "ReLUClassifier",
    "ReLURegressor",
    "SingleIndexRegressor",
    "TabularClassifier",
    "TabularRegressor",
    "audit",
    "datasets",
    "load",
    "ntk",
    "plot",
    "read_table",
    "regularization_path",
    "save",
    "to_onnx",
    "to_sql",
    "to_torch",
    "to_xlsx",
    "verify",
]

# Names load on first use, so that `surefit --help` does not wait for the numerics.
_HOMES = {
    "AdditiveClassifier": "estimators.tabular.additive.estimators",
    "AdditiveRegressor": "estimators.tabular.additive.estimators",
    "ConvGatedClassifier": "estimators.convex.convolutional",
    "ConvGatedRegressor": "estimators.convex.convolutional",
    "GatedReLUClassifier": "estimators.convex.gated",
    "GatedReLURegressor": "estimators.convex.gated",
    "LayerwiseRegressor": "estimators.gradient.layerwise",
    "LeakyHingeClassifier": "estimators.gradient.leaky",
    "ParallelReLUClassifier": "estimators.convex.parallel",
    "ParallelReLURegressor": "estimators.convex.parallel",
    "ReLUClassifier": "estimators.convex.relu",
    "ReLURegressor": "estimators.convex.relu",
    "SingleIndexRegressor": "estimators.gradient.single_index",
    "TabularClassifier": "estimators.tabular.classifier",
    "TabularRegressor": "estimators.tabular.regressor",
    "audit": "checking.auditing",
    "load": "io.model_file.saving",
    "read_table": "core.tables.table",
    "regularization_path": "estimators.convex.path",
    "save": "io.model_file.saving",
    "to_onnx": "io.export.exporting",
    "to_sql": "io.export.exporting",
    "to_torch": "io.export.exporting",
    "to_xlsx": "io.export.exporting",
    "verify": "checking.verification",
}
_SUBMODULES = ("datasets", "ntk", "plot")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"surefit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'surefit' has no attribute {name!r}")
    return getattr(import_module(f"surefit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
