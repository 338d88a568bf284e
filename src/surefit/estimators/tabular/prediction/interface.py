"""A fitted model as plain weights and encoders: the one path from a table to outputs."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefit.core.runtime.errors import InputError, require_memory
from surefit.estimators.tabular.encoding.cells import MISSING_CATEGORY, Cells
from surefit.estimators.tabular.encoding.columns import (
    OneHotColumn,
    ScaledColumn,
)
from surefit.estimators.tabular.encoding.encoder import Encoder
from surefit.estimators.tabular.encoding.schema import (
    TableCells,
    TrainingSchema,
    UnfamiliarCounts,
    UnfamiliarWarning,
)
from surefit.estimators.tabular.encoding.targets import ClassTarget, Target, class_scores
from surefit.estimators.tabular.prediction.intervals import ErrorModel, NewRows

_SAMPLE_ROWS, _SAMPLE_CELLS = 1024, 2**23


class Explanation(NamedTuple):
    """`contributions.sum(axis=1) + baseline` is the raw output.

    For more than two classes, both have a last axis of classes.

    Attributes
    ----------
    contributions : ndarray of shape (rows, columns)
        In the order of the training columns.
    baseline : float
        The part of the output that no column accounts for.
    """

    contributions: NDArray
    baseline: NDArray | float


class Predictor(ABC):
    """Read a table once with `read`, or silently with `schema.read`, and take its `outputs`.

    Those give `predictions`, `probabilities` and `intervals`, whose ends are cut to `target_range`.
    """

    schema: TrainingSchema
    target_range: tuple[float, float]

    @property
    @abstractmethod
    def target(self) -> Target: ...

    @property
    @abstractmethod
    def error_models(self) -> list[ErrorModel]:
        """For new rows, and then any for rows with `known_ids`. Without them, no intervals."""

    @property
    @abstractmethod
    def known_ids(self) -> OneHotColumn | None:
        """Those that training met, if they were validated apart."""

    @abstractmethod
    def outputs(self, table: TableCells) -> NDArray:
        """(rows, c): the prediction, the log-odds of the second class, or each class's score."""

    @abstractmethod
    def contributions(self, table: TableCells) -> tuple[NDArray, NDArray]:
        """(rows, columns, c), and the baseline (c,) that they add to."""

    @abstractmethod
    def digest(self) -> str:
        """One hash of everything that the predictions and intervals depend on."""

    @property
    def classes(self) -> NDArray | None:
        return self.target.classes if isinstance(self.target, ClassTarget) else None

    def read(self, X: Any) -> TableCells:
        """The cells of X, with a warning to the caller's caller if they are unlike training's."""
        table = self.schema.read(X)
        if warning := UnfamiliarCounts(self.schema).add(table).warning():
            warnings.warn(warning, UnfamiliarWarning, stacklevel=3)
        return table

    def predictions(self, outputs: NDArray) -> NDArray:
        """Each row's mean, or its likeliest label."""
        if self.classes is None:
            return outputs[:, 0]
        return self.classes[class_scores(outputs).argmax(axis=1)]

    def probabilities(self, outputs: NDArray) -> NDArray:
        """A classifier's, (rows, classes)."""
        return self.target.link(outputs)

    def intervals(self, table: TableCells, outputs: NDArray, coverage: float) -> NDArray:
        """A regressor's lower and upper ends, (rows, 2)."""
        if not self.error_models:
            raise InputError(
                "This model has no held-out errors to make intervals from: its table was too "
                "small, or its file predates them. Fit it again, on more rows if need be."
            )
        scaled = (outputs[:, 0] - self.target.centre) / self.target.scale
        rows = NewRows.of(table.cells, scaled, self.schema)
        widths = []
        for each in self.error_models:  # A comprehension would move the warning's stack level.
            widths.append(each.size(coverage) * each.scales(rows))
        half, known = widths[0], self._is_known(table)
        if np.isfinite(widths[-1]).all():  # A new ID is never easier than a known one.
            half = np.maximum(half, widths[-1])
        half[known] = widths[-1][known]
        ends = outputs + self.target.scale * half[:, None] * np.array([-1, 1])
        return ends.clip(*self.target_range)

    def explain(self, table: TableCells) -> Explanation:
        require_memory(
            8.0 * table.n_rows * len(self.schema.names) * self.target.n_outputs,
            purpose=f"Explaining {table.n_rows:,} rows",
            remedy="Explain a part of them at a time.",
        )
        contributions, baseline = self.contributions(table)
        if len(baseline) == 1:
            return Explanation(contributions[:, :, 0], float(baseline[0]))
        return Explanation(contributions, baseline)

    def importances(self, cells: Cells, weight: NDArray) -> NDArray:
        """Each column's share of the mean size of the contributions, on a sample of these rows."""
        n_rows = sample_size(len(weight), len(self.schema.names), self.target.n_outputs)
        contributions, baseline = self.contributions(TableCells(cells, n_rows))
        if len(baseline) > 1:  # Softmax ignores what all classes share.
            contributions -= contributions.mean(axis=2, keepdims=True)
        sizes = np.average(np.abs(contributions).sum(axis=2), axis=0, weights=weight[:n_rows])
        return sizes / (sizes.sum() or 1)

    def _is_known(self, table: TableCells) -> NDArray:
        if (ids := self.known_ids) is None:
            return np.zeros(table.n_rows, bool)
        own = table.cells[ids.name][: table.n_rows]
        return ~ids.is_unknown(own) & (own != MISSING_CATEGORY)

    def _digested_rest(self) -> Iterator[Any]:
        """The intervals and the reading. Files hold the hash, so the order must never change."""
        schema = self.schema
        for errors in self.error_models:
            yield from (
                errors.coverages,
                errors.sizes,
                errors.weights,
                *encoder_parts(errors.encoder),
            )
            yield from (*errors.rates, list(errors.rates.values()))
        yield from (*schema.zones, *schema.zones.values())
        for name, written in schema.file_types.items():
            yield from (name, written.unit, written.decimal, written.dayfirst, written.zone)
        for name, own in schema.ranges.items():
            yield from (name, own.kind, [own.low, own.high, own.margin])


def within_limits(
    contributions: NDArray, start: NDArray, limits: tuple[float, float]
) -> tuple[NDArray, NDArray]:
    """What a limit cuts off the outputs, each column loses in proportion. With the baseline."""
    total, baseline = contributions.sum(axis=1), start.clip(*limits)
    with np.errstate(invalid="ignore"):  # The logarithm of an exposure may be infinite.
        lost = start + total - (start + total).clip(*limits) - (start - baseline)
    lost[~np.isfinite(total)] = 0
    kept = 1 - np.divide(lost, total, out=np.zeros_like(total), where=total != 0)
    return contributions * kept[:, None], baseline


def sample_size(n_rows: int, n_columns: int, n_outputs: int) -> int:
    """How many leading rows to explain. In their canonical order, they are a fair sample."""
    return min(n_rows, _SAMPLE_ROWS, _SAMPLE_CELLS // n_columns // n_outputs + 1)


def encoder_parts(encoder: Encoder) -> Iterator[Any]:
    for c in encoder.columns:
        yield from (c.name, c.kind)
        if isinstance(c, OneHotColumn):
            yield from (*c.levels, c.shares, c.n_ordered)
        elif isinstance(c, ScaledColumn):
            yield [c.low, c.high, c.centre, c.scale, c.soft_limit, c.missing_share]
        else:
            yield from (c.shape, c.cycle, c.knots, c.means)
    yield from (encoder.gains, encoder.mixing)
