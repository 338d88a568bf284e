"""A straight line in time, which goes on where the networks would hold their last value."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefit.core.runtime.warning_filters import in_turn
from surefit.estimators.tabular.encoding.cells import Kind
from surefit.estimators.tabular.encoding.columns import Cycle, SortedValues, two_digits_of
from surefit.estimators.tabular.encoding.roles import is_plausible
from surefit.estimators.tabular.encoding.targets import ClassTarget, Target
from surefit.estimators.tabular.encoding.training_data import TrainingData
from surefit.estimators.tabular.prediction.predictor import Trend

_REACH = 10  # In spans of the training times. Further off, as 9999-12-31, a date means none.
_MOST_INPUTS = 512
_HARMONICS = 3
_HALF_LIFE = 0.15  # Of a row's weight in a recent slope, in spans.
# Other columns are clipped in the future, so where one grows with time, time should get the slope.
_RIDGE_ON_COLUMNS, _RIDGE_ON_TIME = 0.05, 1e-6


class TimeModel(NamedTuple):
    """How a model treats time: whether it has a trend, and its networks see more than cycles."""

    has_trend: bool = False
    sees_time: bool = True


def time_models(target: Target) -> list[TimeModel]:
    """Those that are worth a try, the simplest first."""
    models = [TimeModel(), TimeModel(sees_time=False), TimeModel(has_trend=True)]
    return models if isinstance(target, ClassTarget) else [*models, TimeModel(True, False)]


def fit_trend(data: TrainingData, time_model: TimeModel, weight: NDArray) -> Trend | None:
    """Time's slope in a linear model of the rows with `weight`, with seasons and other columns."""
    if (name := data.schema.time_column) is None or not time_model.has_trend:
        return None
    target, kind = data.target, data.merged.kinds[name]
    rows = np.flatnonzero((weight > 0) & is_plausible(data.cells[name]))
    time, y, shares = data.cells[name][rows], data.y[rows], weight[rows] / weight[rows].sum()
    if len(np.unique(time)) < 2 or not target.can_learn(y):
        return Trend(name, kind, 0.0, 0.0, 0.0, np.zeros(target.n_outputs))
    span = float(np.ptp(time))
    origin = two_digits_of(span, float(time.min()) + span / 2)
    position = (time - origin) / span
    if time_model.sees_time:  # The networks hold the last level, so the recent slope goes on.
        shares = shares * 2 ** (position / _HALF_LIFE)
        shares /= shares.sum()
    inputs = data.encoder.without([name]).leading(_MOST_INPUTS).encode(data.cells, rows)
    own = np.column_stack([position, *(_waves(time, span) if kind is Kind.DATE else [])])
    low, high = (two_digits_of(span, origin + side * _REACH * span) for side in (-1, 1))
    if isinstance(target, ClassTarget):
        slope = _logistic_slope(own, inputs, y, shares, target.width)
        low = origin = SortedValues(time).ends()[1]
    else:
        slope = _least_squares_slope(own, inputs, y, shares)
    return Trend(name, kind, low, max(low, high), origin, slope / span)


def _least_squares_slope(own: NDArray, inputs: NDArray, y: NDArray, shares: NDArray) -> NDArray:
    design = np.hstack([own, inputs])
    design -= shares @ design
    ridge = np.repeat([_RIDGE_ON_TIME, _RIDGE_ON_COLUMNS], [own.shape[1], inputs.shape[1]])
    weighted = design.T * shares
    return np.linalg.solve(weighted @ design + np.diag(ridge), weighted @ y)[:1]


@in_turn()
def _logistic_slope(
    own: NDArray, inputs: NDArray, y: NDArray, shares: NDArray, n_classes: int
) -> NDArray:
    from sklearn.linear_model import LogisticRegression  # Late: few tables need it.

    gain = 30  # A column of a larger scale is penalised less.
    model = LogisticRegression(C=4 / _RIDGE_ON_COLUMNS, solver="newton-cg")
    model.fit(np.hstack([gain * own, inputs]), y, shares)
    slopes = np.zeros(n_classes)
    slopes[model.classes_[-len(model.coef_) :]] = gain * model.coef_[:, 0]
    return slopes[1:] if n_classes == 2 else slopes


def _waves(seconds: NDArray, span: float) -> list[NDArray]:
    """A season that the fit ignored would tilt the line."""
    waves = []
    for cycle in Cycle:
        unit, period = cycle.unit_and_period
        if span >= 0.9 * unit * period:
            angle = 2 * np.pi * cycle.of(seconds) / period
            waves += [f(k * angle) for k in range(1, _HARMONICS + 1) for f in (np.sin, np.cos)]
    return waves
