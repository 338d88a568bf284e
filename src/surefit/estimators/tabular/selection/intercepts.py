"""Intercepts on top of a fitted model: one that makes the totals agree, and one for each ID.

`fitted` are always its outputs on the distinct training rows, (n, c), in the target's scaled units.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from surefit.estimators.tabular.encoding.cells import Kind
from surefit.estimators.tabular.encoding.columns import OneHotColumn, fit_column
from surefit.estimators.tabular.encoding.targets import ClassTarget
from surefit.estimators.tabular.encoding.training_data import TrainingData
from surefit.estimators.tabular.prediction.predictor import IdEffects, Lesson, Link
from surefit.estimators.tabular.selection.validation import HeldOutRows

_SCALING_STEPS, _NEWTON_STEPS = 30, 12
_SURE = 3.0  # Standard errors.
_MOST_IDS = 200_000
# In rows that say nothing of an ID.
_PRIORS = 100.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.02


def balancing_shift(
    data: TrainingData,
    fitted: NDArray,
    rows: NDArray | slice = slice(None),
    surplus: NDArray | float = 0.0,
) -> NDArray:
    """What to add, (c,), for the weighted totals on `rows` to be the true ones less `surplus`."""
    target, outputs, weight = data.target, fitted[rows], data.weight[rows]
    total = (weight[:, None] * target.expected(data.y[rows])).sum(axis=0)
    wanted, shares = (total - surplus) / weight.sum(), weight / weight.sum()
    if isinstance(target, ClassTarget):
        # One row's worth of each class keeps a perfect fit from asking for a large shift.
        prior, shift = 1 / len(outputs), np.zeros(target.width)
        for _ in range(_SCALING_STEPS):
            reached = shares @ target.link(outputs + _as_outputs(shift))
            shift += np.log((wanted.clip(0) + prior) / (reached + prior)) - prior * shift
        return _as_outputs(shift)

    def excess(shift: float) -> float:
        return float((shares * (data.clip(outputs[:, 0] + shift) - wanted)).sum())

    reach = np.abs(outputs - wanted).max() + 1
    if not excess(0.0) or excess(-reach) * excess(reach) > 0:
        return np.zeros(1)
    return np.array([brentq(excess, -reach, reach, xtol=1e-14)])


def linked_shift(data: TrainingData, fitted: NDArray, link: Link) -> NDArray:
    """As `balancing_shift`, for outputs in the link's unit. Only a model of the mean has one."""
    loss = link.response.loss
    if not (loss.quadratic or loss.link == "log"):
        return np.zeros(fitted.shape[1])
    lesson = Lesson.of(data.merged.y, data.cells, data.target, None, link)
    F = fitted[:, 0] if lesson.offset is None else fitted[:, 0] + lesson.offset
    true, predicted = np.average([lesson.y, loss.inverse_link(F)], 1, data.weight * lesson.exposure)
    return np.array([np.log(true / predicted) if loss.link == "log" else true - predicted])


def is_biased(data: TrainingData, fitted: NDArray, rows: NDArray) -> bool:
    """Whether the mean residual on these rows is surely not zero."""
    terms = data.weight[rows, None] * data.residuals(fitted[rows], rows)
    return bool(np.any(np.abs(terms.sum(axis=0)) > _SURE * np.linalg.norm(terms, axis=0)))


def fit_id_effects(data: TrainingData, fitted: NDArray, weight: NDArray, prior: float) -> IdEffects:
    """Shrunken intercepts for the IDs, from the rows that have `weight`."""
    name = data.schema.id_column
    assert name is not None
    column = fit_column(name, Kind.CATEGORY, data.cells[name], data.weight, _MOST_IDS)
    assert isinstance(column, OneHotColumn)
    codes, weight = column.locate(data.cells[name])[0], weight / data.weight.mean()
    return IdEffects(column, _intercepts(data, fitted, codes, weight, prior)[: column.width])


def choose_id_prior(
    fitted: NDArray, held_out: HeldOutRows, outputs: NDArray
) -> tuple[float, NDArray]:
    """The best shrinkage, and the held-out `outputs` with the effects of their own splits."""

    def with_effects(prior: float) -> NDArray:
        offsets = []
        for split, at in zip(held_out.splits, held_out.places, strict=True):
            effects = fit_id_effects(held_out.data, fitted, split.train, prior)
            offsets.append(effects.offsets(held_out.cells[effects.column.name][at]))
        return outputs + np.vstack(offsets)

    tried = {prior: with_effects(prior) for prior in _PRIORS}
    return min(tried.items(), key=lambda each: held_out.error(each[1]))


def _intercepts(
    data: TrainingData, fitted: NDArray, codes: NDArray, weight: NDArray, prior: float
) -> NDArray:
    """They minimise the loss plus `prior / 2` times their squares."""

    def by_id(values: NDArray) -> NDArray:
        return np.column_stack([np.bincount(codes, weight * each) for each in values.T])

    target, c = data.target, fitted.shape[1]
    wanted = target.expected(data.y)[:, -c:]
    if not isinstance(target, ClassTarget):
        return by_id(wanted - fitted) / (by_id(np.ones_like(fitted)) + prior)
    values = np.zeros((codes.max() + 1, c))
    for _ in range(_NEWTON_STEPS):
        chances = target.link(fitted + values[codes])[:, -c:]
        step = (by_id(wanted - chances) - prior * values) / (by_id(chances * (1 - chances)) + prior)
        values += step.clip(-1, 1) / min(c, 2)  # Classes move against each other.
    return values


def _as_outputs(by_class: NDArray) -> NDArray:
    return np.diff(by_class) if len(by_class) == 2 else by_class
