"""Which reader an object or a file needs, and the readers for scikit-learn's estimators and ours.

Files are told apart by their content. Nothing is ever unpickled.
"""

import os
import sys
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline

from surefit.core.runtime.errors import InputError, import_extra
from surefit.estimators.convex.parallel import ParallelReLUClassifier, ParallelReLURegressor
from surefit.estimators.convex.relu import ReLUClassifier, ReLURegressor
from surefit.io.atomic import StrPath
from surefit.io.foreign.network import (
    ForeignNetwork,
    Layer,
    Original,
    first_line,
    from_arrays,
    from_layers,
    not_supported,
    read_arrays,
)
from surefit.io.model_file.container import is_model_file
from surefit.io.model_file.saving import load
from surefit.networks.relu import ReLUNetwork

_PICKLE_SUFFIXES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib")
_LINKS = {"identity": None, "logistic": "sigmoid", "softmax": "softmax"}
_AUTO_BATCH_SIZE = 200


def read_network(source: Any, rows: NDArray) -> ForeignNetwork:
    """`rows` are the training rows: a torch module shows its layers only by running."""
    if isinstance(source, ForeignNetwork):
        return source
    if isinstance(source, str | os.PathLike):
        return read_network_file(source)
    if isinstance(source, MLPRegressor | MLPClassifier):
        return _read_mlp(source, len(rows))
    if isinstance(source, BaseEstimator):
        return _read_relu_estimator(source)
    if isinstance(source, ReLUNetwork):
        return from_arrays(**vars(source))
    if isinstance(source, Mapping | tuple | list):
        return read_arrays(source)
    # Whoever holds one of these objects has imported its library already.
    if (torch := sys.modules.get("torch")) and isinstance(source, torch.nn.Module):
        from surefit.io.foreign.torch_modules import read_module

        return read_module(source, rows)
    if (onnx := sys.modules.get("onnx")) and isinstance(source, onnx.ModelProto):
        from surefit.io.foreign.onnx_graphs import read_graph

        return read_graph(source)
    raise InputError(
        f"A {type(source).__name__} cannot be audited. Pass a scikit-learn MLP, a torch module, "
        "an ONNX model or its path, or (hidden_weights, hidden_bias, output_weights, output_bias)."
    )


def read_network_file(file: StrPath) -> ForeignNetwork:
    path = Path(file)
    with path.open("rb") as stream:
        start = stream.read(64)
    if is_model_file(path) or path.suffix == ".surefit":
        return _read_relu_estimator(load(path))
    if start[8:10] == b'{"':
        return read_arrays(_read_safetensors(path))
    if start.startswith(b"\x80") or path.suffix in _PICKLE_SUFFIXES:
        raise InputError(
            f"{path} looks like a pickle, which could run code and so is never opened. Export the "
            "network to ONNX, or load it yourself in Python and pass it to surefit.audit."
        )
    if start.startswith(b"PK"):
        return read_arrays(_read_npz(path))
    # A serialised ONNX model opens with its first field, the version of the format.
    if start.startswith(b"\x08") or path.suffix == ".onnx":
        import_extra("onnx", purpose="Reading an ONNX file")
        from surefit.io.foreign.onnx_graphs import read_onnx_file

        return read_onnx_file(path)
    raise InputError(
        f"{path} holds no network. Give an ONNX file, an .npz or .safetensors file of its arrays, "
        "or a surefit model."
    )


def _read_safetensors(path: Path) -> dict[str, NDArray]:
    try:
        return safetensors.numpy.load_file(path)
    except (AttributeError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} cannot be read ({first_line(error)}). Save it again, in float32 or float64."
        ) from error


def _read_npz(path: Path) -> dict[str, NDArray]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except (EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged, or holds objects other than arrays of numbers. Save it again "
            "with numpy.savez, and leave out a bias that the network lacks."
        ) from error


def _read_relu_estimator(model: Any) -> ForeignNetwork:
    # A subclass may have another family, whose weights only look like a ReLU network's.
    is_relu = isinstance(model, ReLURegressor | ReLUClassifier)
    if not (is_relu and model._network_type is ReLUNetwork):
        raise InputError(f"A {type(model).__name__} cannot be audited. {_remedy(model)}")
    _check_fitted(model, "network_")
    if not isinstance(model.loss, str):
        raise InputError(
            "audit takes only the losses that have names, and this model has a "
            f"{type(model.loss).__name__}. Use verify to recheck it."
        )
    network, scaling = model.network_, model.scaling_
    foreign = from_arrays(**vars(scaling.folded_into(network) if scaling else network))
    return replace(
        foreign,
        # The arguments may have been changed since the fit, and the family must hold the network.
        bias=bool(model.bias or foreign.network.hidden_bias.any()),
        fit_intercept=bool(model.fit_intercept or foreign.network.output_bias.any()),
        loss=model.loss,
        huber_delta=getattr(model, "huber_delta", None),
        alpha=model.alpha_,
        standardize=bool(scaling),
        classes=getattr(model, "classes_", None),
        feature_names=_feature_names(model),
    )


def _read_mlp(mlp: Any, n_rows: int) -> ForeignNetwork:
    """`n_rows` is needed to put scikit-learn's alpha in our units."""
    _check_fitted(mlp, "coefs_")
    if mlp.activation != "relu":
        raise not_supported(f"has the activation {mlp.activation!r}")
    if mlp.out_activation_ not in _LINKS:
        raise not_supported(f"ends in {mlp.out_activation_!r}, for the loss {mlp.loss!r}")
    names = _feature_names(mlp)

    def run(rows: NDArray) -> NDArray:
        predict = mlp.predict_proba if is_classifier(mlp) else mlp.predict
        named = rows if names is None else pd.DataFrame(rows, columns=names)
        return predict(named).reshape(len(rows), -1)

    batch_size = _AUTO_BATCH_SIZE if mlp.batch_size == "auto" else mlp.batch_size
    return replace(
        from_layers(list(map(Layer, mlp.coefs_, mlp.intercepts_))),
        sums_weights=True,
        link=_LINKS[mlp.out_activation_],
        loss="log_loss" if is_classifier(mlp) else "squared_error",
        alpha=mlp.alpha / (n_rows if mlp.solver == "lbfgs" else min(batch_size, n_rows)),
        classes=getattr(mlp, "classes_", None),
        feature_names=names,
        original=Original(run, float(np.finfo(mlp.coefs_[0].dtype).eps)),
    )


def _feature_names(model: BaseEstimator) -> list[str] | None:
    return list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None


def _check_fitted(model: BaseEstimator, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise InputError(f"This {type(model).__name__} is not fitted yet. Call its fit first.")


def _remedy(model: BaseEstimator) -> str:
    if isinstance(model, Pipeline):
        return (
            "Pass its last step and the rows that this step sees: "
            "audit(pipeline[-1], pipeline[:-1].transform(X), y, ...)."
        )
    if hasattr(model, "best_estimator_"):
        return "Pass its best_estimator_."
    if hasattr(model, "regressor_"):
        return "Pass its regressor_, with y as its transformer_ gives it."
    if isinstance(model, ParallelReLURegressor | ParallelReLUClassifier):
        return "It has a path penalty, and an audit is for weight decay. Use verify to recheck it."
    if hasattr(model, "certificate_") or hasattr(model, "certificates_"):
        return "It is no plain ReLU network on the columns as they are. Use verify to recheck it."
    return "Pass an MLPRegressor, an MLPClassifier, a ReLURegressor or a ReLUClassifier."
