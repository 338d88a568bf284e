"""The two tasks: how a target is checked, given to a network, predicted and scored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.core.metrics import Scores, class_shares, classification_scores, regression_scores
from surefit.core.moments import centre_and_spread, is_finite
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.warning_filters import in_turn
from surefit.core.runtime.wording import quoted
from surefit.estimators.tabular.encoding.cells import spelled_as

MAX_CLASSES = 1_000
NO_LIMITS = -np.inf, np.inf

# A target whose extreme value is that of this share of the rows, and this many, stops there.
_PILED_SHARE, _PILED_ROWS = 0.02, 5


@dataclass(frozen=True)
class ScaledTarget:
    """A network learns `(y - centre) / scale`."""

    centre: float
    scale: float
    width: ClassVar[int] = 1
    n_outputs: ClassVar[int] = 1

    @classmethod
    def fit(cls, y: NDArray, weight: NDArray) -> Self:
        centre, spread = centre_and_spread(finite_numbers(y), weight)
        return cls(centre, spread or 1.0)

    def encode(self, y: NDArray) -> NDArray:
        return (finite_numbers(y) - self.centre) / self.scale

    def weigh(self, encoded: NDArray, weight: NDArray) -> NDArray:
        return weight

    def strata(self, encoded: NDArray) -> NDArray | None:
        """The codes that each fold should have in equal shares."""
        return None

    def can_learn(self, encoded: NDArray) -> bool:
        return len(encoded) > 0

    def expected(self, encoded: NDArray) -> NDArray:
        """What a perfect model's linked outputs would be, (n, width)."""
        return encoded[:, None]

    def link(self, raw: NDArray) -> NDArray:
        """From a network's outputs, (n, 1), to values."""
        return raw[:, 0]

    def trivial_output(self, encoded: NDArray, weight: NDArray) -> NDArray:
        """The best guess, after `link`, that ignores the columns."""
        return np.average(encoded, weights=weight)

    def scores(self, encoded: NDArray, outputs: NDArray, weight: NDArray) -> Scores:
        y, predicted = (each * self.scale + self.centre for each in (encoded, outputs))
        return regression_scores(y, predicted, weight)


@dataclass(frozen=True, eq=False)
class ClassTarget:
    """A network learns each label's position in `classes`, under one weight per class."""

    classes: NDArray
    class_weights: NDArray
    centre: ClassVar[float] = 0.0
    scale: ClassVar[float] = 1.0

    @classmethod
    def fit(cls, y: NDArray, weight: NDArray, class_weight: Any) -> Self:
        classes, codes = sorted_labels(y)
        weights = _class_weights(class_weight, classes, np.bincount(codes, weight))
        # With 24 significant bits, a repeated row's weights add up without rounding.
        fraction, exponent = np.frexp(weights)
        return cls(classes, np.ldexp(np.float32(fraction), exponent, dtype=np.float64))

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def n_outputs(self) -> int:
        """Of a network. Two classes share one."""
        return self.width if self.width > 2 else 1

    @in_turn()
    def encode(self, y: NDArray) -> NDArray:
        y = spelled_as(self.classes, y)
        codes = pd.Index(self.classes, dtype=object).get_indexer(pd.Index(y, dtype=object))
        if (codes < 0).any():
            raise InputError(
                f"y holds the labels {quoted(pd.unique(y[codes < 0]).tolist())}, which the model "
                "was not trained on. Pass the training labels."
            )
        return codes

    def weigh(self, encoded: NDArray, weight: NDArray) -> NDArray:
        return weight * self.class_weights[encoded]

    def strata(self, encoded: NDArray) -> NDArray | None:
        return encoded

    def expected(self, encoded: NDArray) -> NDArray:
        return (encoded[:, None] == np.arange(self.width)).astype(np.float64)

    def can_learn(self, encoded: NDArray) -> bool:
        return len(np.unique(encoded)) > 1

    def trivial_output(self, encoded: NDArray, weight: NDArray) -> NDArray:
        return class_shares(encoded, len(self.classes), weight)

    def link(self, raw: NDArray) -> NDArray:
        """From a network's outputs to probabilities."""
        scores = class_scores(raw)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def scores(self, encoded: NDArray, outputs: NDArray, weight: NDArray) -> Scores:
        return classification_scores(encoded, outputs, weight)


Target = ClassTarget | ScaledTarget


def residuals(target: Target, encoded: NDArray, outputs: NDArray) -> NDArray:
    """The predicted less the true scaled target, or each class's probability, (n, width)."""
    return target.link(outputs).reshape(-1, target.width) - target.expected(encoded)


def squared_error(target: Target, encoded: NDArray, outputs: NDArray, weight: NDArray) -> float:
    """Of the scaled target, or the Brier score summed over the classes."""
    by_row = np.square(residuals(target, encoded, outputs)).sum(axis=1)
    return float(np.average(by_row, weights=weight))


def class_scores(raw: NDArray) -> NDArray:
    """One score for each class. A single output is the log-odds of the second."""
    return np.hstack([np.zeros_like(raw), raw]) if raw.shape[1] == 1 else raw


def finite_numbers(y: NDArray) -> NDArray:
    if y.dtype.kind in "mM":
        raise InputError("y holds dates or durations. Convert them to numbers, such as days.")
    numbers = np.asarray(pd.to_numeric(y, errors="coerce"), dtype=np.float64)
    if (bad := ~is_finite(numbers)).any():
        raise InputError(
            f"y holds {quoted(pd.unique(y[bad]).tolist())}, but a regression target needs finite "
            "numbers. Correct or drop those rows, or use TabularClassifier for labels."
        )
    return numbers


def sorted_labels(y: NDArray) -> tuple[NDArray, NDArray]:
    """The classes, and each row's position among them."""
    content = pd.api.types.infer_dtype(y)
    if content in ("floating", "mixed-integer-float"):
        numbers = y.astype(np.float64)
        if not is_finite(numbers).all() or (numbers != numbers.round()).any():
            raise InputError(
                "y is continuous, and a classifier needs labels. "
                "Use TabularRegressor, or convert the labels to text."
            )
    elif content not in ("boolean", "integer", "string"):
        raise InputError(
            f"Unknown label type: y is {content}. "
            "Pass labels that are all text, all whole numbers or all booleans."
        )
    codes, distinct = pd.factorize(y) if y.dtype == object else (slice(None), y)  # Sorts less.
    classes, places = np.unique(distinct, return_inverse=True)
    codes = places[codes]
    if len(classes) == 1:
        raise InputError(
            f"y has one class, {quoted(classes.tolist())}, among the rows of positive weight. "
            "A classifier needs rows of two or more."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that it is the right column, or use TabularRegressor."
        )
    return classes, codes


def _class_weights(class_weight: Any, classes: NDArray, totals: NDArray) -> NDArray:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / (len(totals) * totals)
    given = {} if class_weight is None else class_weight
    if not isinstance(given, Mapping):
        raise InputError(
            f"class_weight={class_weight!r} cannot be used. "
            'Pass None, "balanced" or a dict from label to weight.'
        )
    labels = classes.tolist()
    # A fold may lack a class, so a spare key is a mistake only if some label has no weight.
    if (unknown := [key for key in given if key not in labels]) and set(labels) - set(given):
        raise InputError(
            f"class_weight names {quoted(unknown)}, but the labels are {quoted(labels)}. "
            "Use the labels as its keys."
        )
    weights = pd.to_numeric([given.get(label, 1) for label in labels], errors="coerce")
    if not (is_finite(weights) & (weights > 0)).all():
        raise InputError(
            "Each class weight must be a positive number. To leave a class out, drop its rows."
        )
    return weights.astype(np.float64)


def natural_limits(y: NDArray, *, may_drift: bool) -> tuple[float, float]:
    """What a target cannot pass: 0, 1 or 100, or an extreme that many rows share.

    A target that moves with time is not held to its past extremes.
    """
    low, high = float(y.min()), float(y.max())
    limits = [0.0 if low >= 0 else -np.inf, 0.0 if high <= 0 else np.inf]
    if low >= 0 and (0 < high <= 1 or (95 < high <= 100 and not may_drift)):
        limits[1] = 1.0 if high <= 1 else 100.0
    for side, extreme in enumerate((low, high)):
        is_piled = np.count_nonzero(y == extreme) >= max(_PILED_ROWS, _PILED_SHARE * len(y))
        if is_piled and not may_drift:
            limits[side] = extreme
    return limits[0], limits[1]
