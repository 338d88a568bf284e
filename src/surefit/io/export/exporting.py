"""The public exports, and the formula that each kind of estimator gives to ONNX and torch."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from surefit.core.runtime.errors import InputError, import_extra
from surefit.estimators.convex.base import ConvexEstimator
from surefit.estimators.gradient.base import GradientEstimator
from surefit.estimators.gradient.single_index import SingleIndexRegressor
from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
from surefit.estimators.tabular.base import TabularEstimator, proved_whole
from surefit.estimators.tabular.prediction.additive import AdditivePredictor
from surefit.io.atomic import StrPath, write_atomically
from surefit.io.export.additive import additive_formula, additive_inputs
from surefit.io.export.blends import tabular_formula, tabular_inputs
from surefit.io.export.response import with_response
from surefit.io.export.sql.query import identifier
from surefit.io.export.sql.terms import sql_query
from surefit.io.export.table_inputs import TableInputs
from surefit.networks.formula import Formula, Tensor, Weights
from surefit.networks.relu import two_layers


def to_onnx(model: Any, path: StrPath | None = None) -> Any:
    """A fitted estimator as an `onnx.ModelProto`, which is also written to `path` if given.

    An additive or tabular model, or one that was fitted on named columns, has an input (rows, 1)
    for each column that it uses: strings for categories, with "" for missing, and otherwise
    float64, with NaN for missing and dates as seconds since 1970. Any other has one float64 input,
    `X` (rows, features).

    The first output is `predict`. A classifier's second is `predict_proba`, or `decision_function`
    if it has no probabilities. If writing fails, an existing file stays whole.

    Parameters
    ----------
    model : fitted surefit estimator
        Of any kind.
    path : str or path, optional
        Where to write the file.

    Returns
    -------
    onnx.ModelProto
        It needs no surefit to run.

    Examples
    --------
    >>> import surefit
    >>> model = surefit.GatedReLURegressor(gates=2, random_state=0).fit([[0.0], [1.0]], [0.0, 1.0])
    >>> graph = surefit.to_onnx(model).graph
    >>> graph.input[0].name, graph.output[0].name
    ('X', 'prediction')
    """
    import_extra("onnx", purpose="Export to ONNX")
    from surefit.io.export.onnx_models import onnx_model

    proto = onnx_model(model, *_formula(model))
    if path is not None:
        write_atomically(path, proto.SerializeToString())
    return proto


def to_torch(model: Any) -> Any:
    """A fitted estimator as a float64 `torch.nn.Module`, with its own copy of the weights.

    It gives the raw outputs, (rows, outputs): a regressor's `predict`, or a classifier's
    `decision_function`. An additive or tabular model's module is called as
    `module(*module.encode(X))`, and any other on a tensor (rows, features).

    Parameters
    ----------
    model : fitted surefit estimator
        Of any kind.

    Returns
    -------
    torch.nn.Module
        What the fit trained are its parameters, so it can be trained further.

    Examples
    --------
    >>> import surefit, torch
    >>> model = surefit.GatedReLURegressor(gates=2, random_state=0).fit([[0.0], [1.0]], [0.0, 1.0])
    >>> surefit.to_torch(model)(torch.zeros(5, 1, dtype=torch.float64)).shape
    torch.Size([5, 1])
    """
    import_extra("torch", purpose="Export to torch")
    from surefit.io.export.torch_modules import torch_module

    return torch_module(model, *_formula(model))


def to_sql(
    model: Any, table: str, *, schema: str | None = None, keep: str | Sequence[str] = ()
) -> str:
    """A fitted additive model as one SELECT, the same for SQLite, DuckDB and PostgreSQL.

    It gives a row for each of the table's, with the column `prediction`. For a classifier that is
    the label, and a column `proba_<label>` follows for each class.

    Parameters
    ----------
    model : fitted additive estimator, or a tabular one that is no blend
        No other model is a sum of look-ups.
    table : str
        The name of a table or view that has the model's columns, under their training names.
        It is quoted as one name, dots included.
    schema : str, optional
        The schema that holds the table.
    keep : str or list of str, optional
        Further columns of the table to return, such as its key.

    Returns
    -------
    str
        Without a final semicolon, so that it can be part of a larger statement.

    Examples
    --------
    >>> import sqlite3
    >>> import pandas as pd, surefit
    >>> X = pd.DataFrame({"town": ["Ayr", "Ely", "Rye"] * 20})
    >>> model = surefit.AdditiveRegressor(1e-6).fit(X, 100 + 90 * (X["town"] == "Ely"))
    >>> database = sqlite3.connect(":memory:")
    >>> _ = X[:2].to_sql("flats", database)
    >>> rows = database.execute(surefit.to_sql(model, "flats", keep="town"))
    >>> [(round(rent), town) for rent, town in rows]
    [(100, 'Ayr'), (190, 'Ely')]
    >>> database.close()
    """
    predictor = _additive_predictor(model, "SQL")
    parts = [table] if schema is None else [schema, table]
    kept = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    if others := [name for name in (*parts, *kept) if not isinstance(name, str)]:
        raise InputError(
            f"table, schema and keep take names in the database, and got a "
            f'{type(others[0]).__name__}. Pass text, as in to_sql(model, "policies").'
        )
    return sql_query(predictor, ".".join(map(identifier, parts)), list(dict.fromkeys(kept)))


def to_xlsx(model: Any, path: StrPath) -> None:
    """Write a fitted additive model as a rating table, from which `predict` can be done by hand.

    The first sheet has the base and says how to use the rest. Each curve and pair has a sheet of
    effects, and under a log link of relativities. If writing fails, an existing file stays whole.

    Parameters
    ----------
    model : fitted additive estimator, or a tabular one that is no blend
        No other model is a sum of look-ups.
    path : str or path
        By custom it ends in .xlsx.

    Examples
    --------
    >>> import pandas as pd, surefit
    >>> X = pd.DataFrame({"town": ["Ayr", "Ely", "Rye"] * 20})
    >>> model = surefit.AdditiveRegressor(1e-6).fit(X, 100 + 90 * (X["town"] == "Ely"))
    >>> surefit.to_xlsx(model, "rents.xlsx")
    >>> pd.read_excel("rents.xlsx", "1 town", engine="calamine")["Effect"].round().tolist()[:3]
    [-30.0, 60.0, -30.0]
    """
    from surefit.io.export.rating_table import rating_table

    predictor = _additive_predictor(model, "A rating table")
    write_atomically(path, rating_table(predictor, model.certificates_[0]))


def _additive_predictor(model: Any, form: str) -> AdditivePredictor:
    _require_own(model)
    if isinstance(model, TabularEstimator):
        check_is_fitted(model)
        if (model := model.additive_) is None:
            raise InputError(
                f"{form} holds a sum of curves and pairs, and this model is a blend of networks. "
                'Fit it with certify="additive", or export it to ONNX.'
            )
    if not isinstance(model, AdditiveEstimator):
        raise InputError(
            f"{form} holds a sum of curves and pairs, and a {type(model).__name__} is not one. Fit "
            "an additive model (AdditiveRegressor, AdditiveClassifier or --model additive), or "
            "export this one to ONNX."
        )
    return model._fitted_predictor()


def _require_own(model: Any) -> None:
    if not isinstance(
        model, AdditiveEstimator | ConvexEstimator | GradientEstimator | TabularEstimator
    ):
        raise InputError(
            f"A {type(model).__name__} cannot be exported. Pass one of surefit's own fitted "
            "estimators: load(path) for a file, best_estimator_ for a search, or a pipeline's last "
            "step."
        )


def _formula(model: Any) -> tuple[Formula, TableInputs | None]:
    """Without the inputs of a table, the formula takes one matrix of numbers."""
    _require_own(model)
    if isinstance(model := proved_whole(model), AdditiveEstimator):
        inputs = additive_inputs(model._fitted_predictor())
        return additive_formula(model.predictor_, inputs), inputs
    if isinstance(model, TabularEstimator):
        inputs = tabular_inputs(model._fitted_predictor())
        return tabular_formula(model.predictor_, inputs), inputs
    if isinstance(model, SingleIndexRegressor):
        check_is_fitted(model, "direction_")
        return _single_index_formula(model), None
    check_is_fitted(model, "network_")
    if isinstance(model, ConvexEstimator):
        formula = model.network_.formula()
        formula = model.scaling_.before(formula) if model.scaling_ else formula
        return with_response(formula, model._response(), model._column_names()), None
    return model.network_.formula(), None


def _single_index_formula(model: SingleIndexRegressor) -> Formula:
    link = model.link_
    trained = {
        "directions": np.atleast_2d(model.direction_).T,
        "hidden_weights": link.hidden_weights,
        "hidden_bias": link.hidden_bias,
        "output_weights": link.output_weights[:, None],
        "output_bias": np.array([link.intercept]),
    }
    return Formula(_single_index, 1, trained, {"mean": model.mean_, "scale": model.scale_})


def _single_index(xp: Any, w: Weights, X: Tensor) -> Tensor:
    return two_layers(xp, w, (X - w["mean"]) @ (w["directions"] / w["scale"]))
