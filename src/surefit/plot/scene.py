"""What a picture of a fit shows: a checked model, its rows, a window, and the hinges in it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from surefit.core.losses import Loss
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.validation import as_column, check_rows
from surefit.estimators.convex.base import ConvexEstimator
from surefit.estimators.tabular.additive.estimators import AdditiveEstimator
from surefit.estimators.tabular.base import TabularEstimator
from surefit.networks.interface import Kinks, Network
from surefit.plot.canvas import UNKNOWN_CLASS, clip_label

_MOST_ROWS = 3000
_MARGIN = 0.05
_LONGEST_NAME = 50


class VisibleHinges(NamedTuple):
    """The hinges that cross a window.

    `ends` is (m, 1, 1), a point for each, or (m, 2, 2), the ends of a segment. `strengths` are
    shares of the penalty, relative to the largest. `signs` are those of the output weights, and 0
    where there is no one sign: for gates, for several outputs, and for a parallel network, whose
    hinges are those of its first layer only.
    """

    ends: NDArray
    strengths: NDArray
    signs: NDArray


class Scene:
    """X (n, features), and y: (n, outputs) numbers, or (n,) positions in `classes`.

    They are a sample of the `n_rows` given. `window` (features, 2) holds all of those.
    """

    def __init__(self, model: Any, X: Any, y: Any) -> None:
        _require_drawable(model)
        if y is None:
            raise InputError("y is None. Pass the targets of the rows in X.")
        rows = check_rows(model, X, reset=False)
        self.classes = list(map(str, model.classes_)) if is_classifier(model) else []
        targets = (_class_positions if self.classes else _numeric_targets)(model, y)
        if len(targets) != len(rows):
            raise InputError(
                f"X has {len(rows)} rows and y has {len(targets)}. Pass the same rows."
            )
        shown, self.window = sample(len(rows)), _window(rows)
        self.X, self.y, self.n_rows = rows[shown], targets[shown], len(rows)
        self.network: Any = model.network_
        if model.scaling_:
            self.network = _OnRawColumns(model)
        self.loss: Loss = model._loss()
        self.has_probabilities = self.loss.link == "logit"
        self.hinges = _hinges_within(self.network, self.window)
        self.feature_names = _names(X, "x", rows.shape[1], vars(model).get("feature_names_in_"))
        self.target_names = [] if self.classes else _names(y, "y", targets.shape[1])
        # In square points: the more rows, the smaller each.
        self.dot_area = float(np.clip(300 / np.sqrt(len(self.X)), 6, 24))

    def heights(self, X: NDArray) -> NDArray:
        """Predicted means, probabilities or scores, (n, outputs). Of two classes, the second's."""
        outputs = self.network.predict(X)
        return self.loss.inverse_link(outputs)[:, -outputs.shape[1] :]


class _OnRawColumns:
    """A network that takes standardised columns, as a function of the user's own."""

    def __init__(self, model: ConvexEstimator) -> None:
        assert model.scaling_
        self._network, self._scaling = model.network_, model.scaling_

    def __getattr__(self, name: str) -> Any:
        return getattr(self._network, name)

    def predict(self, X: NDArray) -> NDArray:
        return self._network.predict(self._scaling(X))

    def kinks(self) -> Kinks:
        kinks = self._network.kinks()
        normals = kinks.normals / self._scaling.scale
        return kinks._replace(normals=normals, offsets=kinks.offsets - normals @ self._scaling.mean)

    def breakpoints(self, low: float, high: float) -> NDArray:
        found = self._network.breakpoints(*self._scaling(np.array([low, high])))
        return self._scaling.mean + self._scaling.scale * found


def sample(n_rows: int) -> NDArray:
    """The rows to draw. Shuffled, so that in a sorted table the last do not cover the others."""
    return np.random.default_rng(0).permutation(n_rows)[:_MOST_ROWS]


def fitted_estimator(model: Any) -> ConvexEstimator:
    if isinstance(model, Pipeline):
        raise InputError(
            "A pipeline cannot be drawn whole. Pass its last step, pipeline[-1], and for rows "
            "pipeline[:-1].transform(X)."
        )
    if isinstance(model, AdditiveEstimator):
        raise InputError("This picture is not for additive models. Use surefit.plot.terms.")
    if not isinstance(model, ConvexEstimator):
        raise InputError(
            f"{type(model).__name__} cannot be drawn. Pass a fitted ReLU, gated or parallel "
            "regressor or classifier."
        )
    require_fitted(model, "certificate_")
    return model


def require_fitted(model: Any, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise InputError(f"This {type(model).__name__} is not fitted. Call its fit method first.")


def _require_drawable(model: Any) -> None:
    if isinstance(model, TabularEstimator):
        raise InputError(
            f"{type(model).__name__} encodes and bends its columns, so its hinges are not straight "
            "in them. Fit a ReLURegressor or ReLUClassifier on one or two standardised columns, "
            "and pass that."
        )
    network = fitted_estimator(model).network_
    if model._response().columns:
        raise InputError(
            "The model has an exposure or an offset, so its predictions are no function of its "
            "features alone. Fit one without, and pass that."
        )
    if network.n_features > 2:
        raise InputError(
            f"The model has {network.n_features} features, and only one or two can be drawn. "
            "Fit a model on one or two columns, and pass that."
        )
    if network.n_features == 2 and len(network.output_bias) > 1 and not hasattr(model, "classes_"):
        raise InputError(
            f"The model has {len(network.output_bias)} targets, and over two features only one "
            "can be drawn. Fit a model on one target, and pass that."
        )


def _numeric_targets(model: ConvexEstimator, y: Any) -> NDArray:
    targets, _ = model._targets(y, np.ones(1), reset=False)
    if targets.shape[1] != (n_outputs := len(model.network_.output_bias)):
        raise InputError(
            f"y has {targets.shape[1]} columns, but the model predicts {n_outputs}. Pass the "
            "targets that it was fitted to."
        )
    return targets


def _class_positions(model: Any, y: Any) -> NDArray:
    position = {label: index for index, label in enumerate(model.classes_.tolist())}
    positions = np.array([position.get(label, UNKNOWN_CLASS) for label in as_column(y).tolist()])
    if np.all(positions == UNKNOWN_CLASS):
        raise InputError(
            f"No label in y is one of the model's classes, such as {next(iter(position))!r}. Pass "
            "the labels as they were given to fit."
        )
    return positions


def _window(rows: NDArray) -> NDArray:
    low, high = rows.min(axis=0), rows.max(axis=0)
    size = np.maximum(abs(low), abs(high))
    is_constant = high - low <= 1e-12 * size
    margin = np.where(is_constant, np.maximum(_MARGIN * size, 0.5), _MARGIN * (high - low))
    return np.column_stack([low - margin, high + margin])


def _names(table: Any, letter: str, count: int, known: NDArray | None = None) -> list[str]:
    """The table's own names if it has any, else x, or x0, x1 and so on."""
    given = getattr(table, "columns", [getattr(table, "name", None)]) if known is None else known
    names = list(given)
    if len(names) != count or not all(isinstance(name, str) and name for name in names):
        return [letter] if count == 1 else [f"{letter}{index}" for index in range(count)]
    return [clip_label(name, _LONGEST_NAME) for name in names]


def _hinges_within(network: Network, window: NDArray) -> VisibleHinges:
    normals, offsets, strengths, signs = network.kinks()
    # Some corners of the window must lie on each side.
    middle = normals @ window.mean(axis=1) + offsets
    reach = abs(normals) @ (window[:, 1] - window[:, 0]) / 2
    kept = np.flatnonzero((abs(middle) < reach) & (strengths > 0))
    kept = kept[np.argsort(strengths[kept], kind="stable")]
    if len(window) == 1:
        ends = (-offsets[kept] / normals[kept, 0]).reshape(-1, 1, 1)
    else:
        ends = np.reshape([_segment(normals[j], offsets[j], window) for j in kept], (-1, 2, 2))
    relative = strengths[kept] / strengths[kept].max(initial=0)
    return VisibleHinges(ends, relative, signs[kept])


def _segment(normal: NDArray, offset: float, window: NDArray) -> NDArray:
    """Where a line that crosses the window meets its edges."""
    corners = np.column_stack([window[0, [0, 1, 1, 0, 0]], window[1, [0, 0, 1, 1, 0]]])
    inputs = corners @ normal + offset
    edges = np.flatnonzero((inputs[:-1] > 0) != (inputs[1:] > 0))
    if len(edges) != 2:  # It only grazes a corner.
        return corners[[np.argmin(abs(inputs))] * 2]
    shares = inputs[edges] / (inputs[edges] - inputs[edges + 1])
    return corners[edges] + shares[:, None] * (corners[edges + 1] - corners[edges])
