"""`save` and `load`, and each kind of estimator to and from its record in a model file."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

import surefit
from surefit.core.fields import (
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    Field,
    Fields,
    Record,
    array,
    count,
    field,
    nested,
    number,
    optional,
    read_fields,
    require,
    tensor,
    tensor_of_either,
    texts,
    write_fields,
)
from surefit.core.losses import Loss
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.validation import MIN_ALPHA
from surefit.estimators.convex.base import ConvexEstimator, history_steps, history_table
from surefit.estimators.convex.choosing import AlphaStep
from surefit.estimators.convex.scaling import SCALING
from surefit.estimators.gradient.base import GradientEstimator
from surefit.estimators.gradient.layerwise_network import ACTIVATIONS, FrozenLayer, LayerwiseNetwork
from surefit.estimators.gradient.leaky_network import LeakyNetwork
from surefit.estimators.gradient.link import Link
from surefit.estimators.gradient.whitening import ShrunkWhitening
from surefit.estimators.tabular.additive.choosing import SearchStep
from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
from surefit.estimators.tabular.base import TabularEstimator
from surefit.estimators.tabular.blending.paths import MemberEstimator, PathStep
from surefit.estimators.tabular.contest import Comparison
from surefit.estimators.tabular.selection.validation import lists_rows
from surefit.estimators.tabular.table_model import TableModel
from surefit.io.atomic import StrPath, write_atomically
from surefit.io.model_file.additive import additive_predictor_record, read_additive_predictor
from surefit.io.model_file.certificate import certificate_record, read_certificate
from surefit.io.model_file.container import pack, reporting_damage, unpack
from surefit.io.model_file.predictor import in_current_format, predictor_record, read_predictor
from surefit.io.model_file.values import LABELS, parameters_record, read_parameters
from surefit.networks.patches import PATCHES
from surefit.solvers.low_rank import LowRank

_Class = TypeVar("_Class", bound=type[ConvexEstimator])

_LOW_RANK = optional(nested(LowRank, rank=COUNT, residual=NUMBER, delta=optional(NUMBER)))
_REGISTERED: dict[str, type] = {}


def save(model: Any, path: StrPath, *, proof: bool = True) -> None:
    """Write a fitted estimator to one file. If that fails, an existing file stays whole.

    Parameters
    ----------
    model : fitted surefit estimator
        Of any kind.
    path : str or path
        By custom it ends in .surefit.
    proof : bool, default=True
        The proof is a second set of weights, and holds nothing for any one row. Without it the
        model predicts the same and keeps its certificate's figures, but its lower bound cannot be
        verified.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import surefit
    >>> model = surefit.GatedReLURegressor(gates=2, random_state=0).fit([[0.0], [1.0]], [0.0, 1.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     surefit.save(model, pathlib.Path(folder, "line.surefit"))
    ...     loaded = surefit.load(pathlib.Path(folder, "line.surefit"))
    >>> loaded.certificate_.objective == model.certificate_.objective
    True
    """
    source, weights = getattr(model, "_source", (None, None))
    write_model(model, path, proof=proof, source=source if weights is _weights(model) else None)


def load(path: StrPath) -> Any:
    """Read the estimator that `save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path
        A file from this release or any earlier one.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        With the cause, for a truncated, damaged, foreign or newer file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import surefit
    >>> model = surefit.GatedReLURegressor(gates=2, random_state=0).fit([[0.0], [1.0]], [0.0, 1.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     surefit.save(model, path := pathlib.Path(folder, "line.surefit"))
    ...     surefit.load(path)
    GatedReLURegressor(gates=2, random_state=0)
    """
    model, source = read_model(path)
    if source is not None:
        model._source = source, _weights(model)
    return model


def _weights(model: Any) -> Any:
    """A refit replaces them, and the record of the training file then no longer holds."""
    return getattr(model, "estimators_", None) or getattr(model, "network_", None)


def write_model(model: Any, path: StrPath, *, proof: bool, source: Record | None) -> None:
    """`save`, with a JSON record of how the training file was read."""
    if type(model) is not _estimator_class(type(model).__name__):
        raise InputError(
            f"A model file cannot hold a {type(model).__name__}. "
            "Call save(model, path) with one of surefit's own estimators."
        )
    write, _ = _codec(type(model).__name__)
    write_atomically(path, pack(write(model, proof=proof), source))


def read_model(path: StrPath) -> tuple[Any, Record | None]:
    """`load`, with the record that `write_model` was given."""
    with reporting_damage(path):
        record, source = unpack(path)
        _, read = _codec(record["estimator"])
        return read(record), source


def _codec(name: str) -> tuple[Any, Any]:
    """What writes the estimator of this name, and what reads it."""
    if (estimator := _estimator_class(name)) is None:
        raise KeyError(name)
    if issubclass(estimator, ConvexEstimator):
        return _convex_record, _read_convex
    if issubclass(estimator, TabularEstimator):
        return _tabular_record, _read_tabular
    if issubclass(estimator, AdditiveEstimator):
        return _additive_record, _read_additive
    return _gradient_record, _read_gradient


def register(estimator: _Class) -> _Class:
    """Let model files hold a convex estimator that is defined outside the package."""
    _REGISTERED[estimator.__name__] = estimator
    return estimator


def _estimator_class(name: str) -> type | None:
    """Only public and registered estimators have a name, so a file cannot name code to run."""
    if name in surefit.__all__ and name.endswith(("Classifier", "Regressor")):
        return getattr(surefit, name)
    return _REGISTERED.get(name)


def _read_attributes(model: Any, fields: Fields, record: Record) -> dict[str, Any]:
    """The values by key, with d for the number of features. Plain attributes are also set."""
    values = read_fields(fields, record, {"d": model.n_features_in_})
    for key, each in fields.items():
        if "." not in each.attribute:
            setattr(model, each.attribute, values[key])
    return values


def _common_record(model: BaseEstimator) -> Record:
    check_is_fitted(model)
    if isinstance(loss := getattr(model, "loss", None), Loss):
        raise InputError(
            f"A model file cannot hold the {type(loss).__name__} given as loss, since "
            "loading runs no code. Pickle the model, or fit it with a loss that is given by name."
        )
    names, parameters = getattr(model, "feature_names_in_", None), model.get_params(deep=False)
    if isinstance(model, TableModel) and lists_rows(model.cv):
        parameters["cv"] = None
    return {
        "estimator": type(model).__name__,
        "parameters": parameters_record(parameters),
        "n_features": int(model.n_features_in_),
        "feature_names": None if names is None else [str(name) for name in names],
    }


def _read_common(record: Record, base: type) -> Any:
    """The estimator that the record names, with its arguments. It must be a subclass of `base`."""
    estimator = _estimator_class(record["estimator"])
    if estimator is None or not issubclass(estimator, base):
        raise KeyError(record["estimator"])
    model: Any = estimator(**read_parameters(record["parameters"]))
    model.n_features_in_ = count(record, "n_features")
    if record["feature_names"] is not None:
        names = texts(record, "feature_names")
        require(len(names) == model.n_features_in_, "the feature names do not fit their number")
        model.feature_names_in_ = np.array(names, dtype=object)
    return model


# Convex estimators.


def _convex_record(model: Any, *, proof: bool) -> Record:
    record = _common_record(model) | {
        "network": model.network_.to_record(),
        "certificate": certificate_record(model, proof=proof),
        "history": history_table(model.history_, model.certificate_.scope),
        "n_iter": int(model.n_iter_),
    }
    if model.scaling_:
        record["scaling"] = SCALING.write(model.scaling_)
    if isinstance(model.alpha, str):
        steps = np.array(model.alpha_path_, dtype=np.float64).reshape(-1, 3)
        record |= {"alpha": model.alpha_, "alpha_path": steps[np.isfinite(steps).all(axis=1)]}
    if model.network_.widths:
        record["low_rank"] = _LOW_RANK.write(model.low_rank_)
    if is_classifier(model):
        return record | {"classes": LABELS.write(model.classes_)}
    return record | {"target_ndim": int(model.target_ndim_)}


def _read_convex(record: Record) -> Any:
    model = _read_common(record, ConvexEstimator)
    network = model.network_ = model._network_type.from_record(record["network"])
    n_features = model.n_features_in_ - len(model._response().columns)
    require(network.n_features == n_features, "the network does not fit the features")
    n_outputs = len(network.output_bias)
    model.certificate_ = read_certificate(record["certificate"], model)
    model.history_ = history_steps(array(record, "history", (None, 3)))
    model.n_iter_, model.alpha_path_, model._scaling = count(record, "n_iter"), [], None
    require(("scaling" in record) == model.standardize, "the scaling does not fit the arguments")
    if "scaling" in record:
        model._scaling = SCALING.read(record, "scaling", {"features": n_features})
        require((model._scaling.scale > 0).all(), "a column's scale is not positive")
    if isinstance(model.alpha, str):
        model._chosen_alpha, steps = number(record, "alpha"), array(record, "alpha_path", (None, 3))
        require(model._chosen_alpha >= MIN_ALPHA, "alpha is too small")
        model.alpha_path_ = [AlphaStep(a, loss, int(width)) for a, loss, width in steps.tolist()]
    if network.widths:
        model.low_rank_ = low = _LOW_RANK.read(record, "low_rank", {})
        if low is not None:
            require(0 < low.rank <= network.n_features, "the rank does not fit the features")
            require(min(low.residual, low.delta or 0) >= 0, "the rank's guarantee is negative")
    if is_classifier(model):
        model.classes_ = LABELS.read(record, "classes", {})
        fits = n_outputs == (1 if len(model.classes_) == 2 else len(model.classes_))
    else:
        model.target_ndim_ = field(record, "target_ndim", int)
        fits = model.target_ndim_ == 2 or model.target_ndim_ == n_outputs == 1
    require(fits, "the network's outputs do not fit the target")
    return model


# Gradient-trained estimators. A function checks their fields, and builds the network from them.

_OFFSETS = Field(
    lambda value: value if np.ndim(value) else float(value),
    lambda record, key, sizes: (tensor("learned") if "learned" in sizes else NUMBER).read(
        record, key, sizes
    ),
)
_LAYERWISE = {
    "whitening": nested(
        ShrunkWhitening,
        centre=tensor("d"),
        scale=tensor("d"),
        axes=tensor("d", "k"),
        stretch=tensor("k"),
    ).at("network_.whitening"),
    "units": tensor("units", "inputs", dtype=np.float32).at("network_.first_layer.units"),
    "infinite": FLAG.at("network_.first_layer.infinite"),
    "patches": optional(PATCHES).at("network_.first_layer.patches"),
    "activation": TEXT.at("activation_"),
    "feature_weights": tensor_of_either(("m",), ("m", "learned")).at("network_.feature_weights"),
    "feature_offset": _OFFSETS.at("network_.feature_offset"),
    "link": nested(
        lambda signs, biases, weights, intercept: Link(
            np.atleast_2d(signs), biases, weights, intercept
        ),
        signs=tensor_of_either(("hinges",), ("learned", "hinges")),
        biases=tensor("hinges").at("hidden_bias"),
        weights=tensor("hinges").at("output_weights"),
        intercept=NUMBER,
    ).at("network_.link"),
    "alpha": NUMBER.at("alpha_"),
    "validation_score": NUMBER.at("validation_score_"),
    "n_steps": COUNT.at("n_steps_"),
}
_LEAKY = {
    "hidden_weights": tensor("c", "d", "m").at("network_.hidden_weights"),
    "hidden_bias": tensor("c", "m").at("network_.hidden_bias"),
    "slope": NUMBER.at("network_.slope"),
    "classes": LABELS.at("classes_"),
    "n_iter": COUNT.at("n_iter_"),
    "converged": FLAG.at("converged_"),
    "loss": NUMBER.at("loss_"),
    "margin_ratio": optional(NUMBER).at("margin_ratio_"),
}
_SINGLE_INDEX = {
    "direction": tensor_of_either(("d",), ("k", "d")).at("direction_"),
    "mean": tensor("d").at("mean_"),
    "scale": tensor("k").at("scale_"),
    "link_weights": tensor("k", "m").at("link_.hidden_weights"),
    "link_bias": tensor("m").at("link_.hidden_bias"),
    "link_coef": tensor("m").at("link_.output_weights"),
    "intercept": NUMBER.at("link_.intercept"),
    "n_iter": COUNT.at("n_iter_"),
}


def _build_layerwise(model: Any, v: dict[str, Any]) -> None:
    require(len(v["units"]), "the first layer is empty")
    require(v["activation"] in ACTIVATIONS, "the activation is unknown")
    layer, patches = FrozenLayer(v["units"], v["infinite"], v["patches"]), v["patches"]
    d, learned = model.n_features_in_, v["feature_weights"].shape[1:]
    require(not patches or (patches.n_features == d and not layer.infinite), "no image fits")
    require(layer.units.shape[1] == (patches.n_pixels if patches else d), "units has a wrong shape")
    require(len(v["feature_weights"]) == layer.n_outputs, "feature_weights has a wrong shape")
    require(learned == v["link"].signs.shape[:-1] != (0,), "the link does not fit the features")
    model.network_ = LayerwiseNetwork(
        v["whitening"], layer, v["activation"], v["feature_weights"], v["feature_offset"], v["link"]
    )


def _build_leaky(model: Any, v: dict[str, Any]) -> None:
    (c, width), n_classes = v["hidden_bias"].shape, len(v["classes"])
    require(c == (1 if n_classes == 2 else n_classes), "the outputs do not fit the classes")
    require(width > 0 and width % 2 == 0, "the neurons do not come in pairs")
    require(0 < v["slope"] <= 1, "slope is out of range")
    model.network_ = LeakyNetwork(v["hidden_weights"], v["hidden_bias"], v["slope"])


def _build_single_index(model: Any, v: dict[str, Any]) -> None:
    k, m = v["link_weights"].shape
    require(0 < k <= model.n_features_in_ and m > 0, "the link's size is out of range")
    require((v["direction"].ndim == 1) == (k == 1), "direction does not fit the link")
    require((v["scale"] > 0).all(), "scale is not positive")
    model.link_ = Link(v["link_weights"], v["link_bias"], v["link_coef"], v["intercept"])


_RECORDS: dict[str, tuple[Fields, Callable[[Any, dict[str, Any]], None]]] = {
    "LayerwiseRegressor": (_LAYERWISE, _build_layerwise),
    "LeakyHingeClassifier": (_LEAKY, _build_leaky),
    "SingleIndexRegressor": (_SINGLE_INDEX, _build_single_index),
}


def _gradient_record(model: Any, *, proof: bool) -> Record:
    """These models have no proof to leave out."""
    record = _common_record(model)
    fields, _ = _RECORDS[record["estimator"]]
    if fields is _LAYERWISE:
        model.network_.first_layer.require_no_rows()
    return record | write_fields(fields, model)


def _read_gradient(record: Record) -> Any:
    model, (fields, build) = _read_common(record, GradientEstimator), _RECORDS[record["estimator"]]
    if fields is _LAYERWISE:
        record = {"patches": None, "n_steps": model.n_steps} | record
    build(model, _read_attributes(model, fields, record))
    return model


# Tabular estimators: an additive one, or a predictor with its members, or both.

_STEP = {"style": TEXT, "alpha": NUMBER, "error": NUMBER, "n_neurons": COUNT}
_SCORES = Field(dict, lambda record, key, _: {n: number(record[key], n) for n in record[key]})
_TABULAR = {
    "alpha": NUMBER.at("alpha_"),
    "validation_split": TEXT.at("validation_split_"),
    "known_id_split": TEXT.at("known_id_split_"),
    "validation_scores": _SCORES.at("validation_scores_"),
    "baseline_scores": _SCORES.at("baseline_scores_"),
    "known_id_scores": _SCORES.at("known_id_scores_"),
    "importances": optional(tensor("d")).at("importances_"),
}


_COMPARISON = optional(nested(Comparison, excess=NUMBER, gave_up=FLAG))


def _tabular_record(model: TabularEstimator, *, proof: bool) -> Record:
    record = _common_record(model) | {
        "alpha_path": [step._asdict() for step in model.alpha_path_],
        "comparison": _COMPARISON.write(model._comparison),
    }
    if additive := model._additive_member:
        record["additive"] = _additive_record(additive, proof=proof)
    if model.additive_:
        return record
    record |= predictor_record(model.predictor_) | write_fields(_TABULAR, model)
    for member, estimator in zip(record["members"], model._relu_members, strict=True):
        member["model"] = _convex_record(estimator, proof=proof)
    return record | {"digest": model.digest_}


def _read_tabular(record: Record) -> TabularEstimator:
    model = _read_common(record, TabularEstimator)
    additive = _read_additive(record["additive"]) if "additive" in record else None
    is_task = additive is None or is_classifier(additive) == is_classifier(model)
    require(is_task, "it mixes regression with classification")
    if additive and "members" not in record:
        model._keep_additive(additive)
    else:
        is_old, record = "adjustments" not in record, in_current_format(record)
        _read_blends(model, record, additive)
        model.digest_ = model.predictor_.digest() if is_old else field(record, "digest", str)
    steps = field(record, "alpha_path", list)
    model.alpha_path_ = [PathStep(**read_fields(_STEP, step)) for step in steps]
    require(all(step.alpha > 0 for step in model.alpha_path_), "an alpha is not positive")
    model._comparison = _COMPARISON.read({"comparison": None} | record, "comparison", {})
    return model


def _read_blends(
    model: TabularEstimator, record: Record, additive: AdditiveEstimator | None
) -> None:
    members = [_read_convex(each["model"]) for each in field(record, "members", list)]
    for member in members:
        is_plain = isinstance(member, MemberEstimator) and not member.standardize
        require(is_plain, "a network is of the wrong kind")
    predictor = read_predictor(
        record, [member.network_ for member in members], additive.predictor_ if additive else None
    )
    for member in members:
        is_task = is_classifier(member) == is_classifier(model)
        require(is_task, "it mixes regression with classification")
        if is_classifier(member):
            fits = np.array_equal(member.classes_, range(predictor.target.width))
        else:
            fits = member.target_ndim_ == 1
        require(fits, "a network does not fit the target")
    model._keep_blends(predictor, members, additive)
    _read_attributes(model, _TABULAR, record)


# Additive estimators: a predictor, its one certificate, and the same scores.

_SEARCH_STEP = {"stage": TEXT, "loss": TEXT, "alpha": NUMBER, "error": NUMBER, "n_pairs": COUNT}


def _additive_record(model: AdditiveEstimator, *, proof: bool) -> Record:
    record = _common_record(model) | additive_predictor_record(model.predictor_)
    steps = (step for step in model.alpha_path_ if np.isfinite(step.error))
    return (
        record
        | write_fields(_TABULAR, model)
        | {
            "alpha_path": [write_fields(_SEARCH_STEP, step) for step in steps],
            "certificate": certificate_record(model, proof=proof),
            "history": history_table(model.history_, model.certificate_.scope),
        }
    )


def _read_additive(record: Record) -> AdditiveEstimator:
    model = _read_common(record, AdditiveEstimator)
    model._set_predictor(read_additive_predictor(record))
    _read_attributes(model, _TABULAR, record)
    steps = field(record, "alpha_path", list)
    model.alpha_path_ = [SearchStep(**read_fields(_SEARCH_STEP, step)) for step in steps]
    require(
        all(own > 0 for own in (model.alpha_, *(step.alpha for step in model.alpha_path_))),
        "an alpha is not positive",
    )
    require("dual" not in record["certificate"], "the certificate is of another format")
    model.certificate_ = read_certificate(record["certificate"], model)
    model.history_ = history_steps(array(record, "history", (None, 3)))
    return model
