"""An additive network as one function of raw cells, and its terms as tables that can be read.

link(prediction / exposure) = intercept + offset + sum over terms
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.core.response import Response as PlainResponse
from surefit.core.runtime.digests import digest
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.wording import quoted
from surefit.estimators.tabular.encoding.cells import MISSING_CATEGORY, Cells, Kind, Name, has_names
from surefit.estimators.tabular.encoding.columns import Cycle, OneHotColumn, ScaledColumn
from surefit.estimators.tabular.encoding.encoder import Encoder
from surefit.estimators.tabular.encoding.schema import TableCells, TrainingSchema
from surefit.estimators.tabular.encoding.targets import NO_LIMITS, ClassTarget, Target
from surefit.estimators.tabular.prediction.interface import Predictor, encoder_parts, within_limits
from surefit.estimators.tabular.prediction.intervals import ErrorModel
from surefit.networks.additive import AdditiveNetwork, Term

OTHER_LEVELS = "(other)"

_DAY = 86_400.0
_CYCLE_NAMES = {Cycle.DAY: "hour", Cycle.WEEK: "weekday", Cycle.YEAR: "day of year"}
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True, eq=False)
class Input:
    """One column of the network's X: a table's column, or a cycle of its dates."""

    column: OneHotColumn | ScaledColumn
    cycle: Cycle | None = None

    @property
    def label(self) -> Name:
        name = self.column.name
        return name if self.cycle is None else f"{name} ({_CYCLE_NAMES[self.cycle]})"

    @property
    def levels(self) -> tuple[str, ...]:
        """Where some are ordered, the rest count as missing."""
        if not isinstance(column := self.column, OneHotColumn):
            return ()
        return column.levels[: column.n_ordered] if self.is_ordered else column.levels

    @property
    def is_ordered(self) -> bool:
        return not isinstance(self.column, OneHotColumn) or self.column.n_ordered > 1

    def values(self, cells: NDArray) -> NDArray:
        """A level is its position. Hours are in UTC, and Monday is 0."""
        if isinstance(self.column, OneHotColumn):
            positions = self.column.locate(cells)[0]
            return np.where(positions < len(self.levels), positions, np.nan)
        if self.cycle is None:
            return cells
        shift, *_, step = phase_of(self.cycle)
        with np.errstate(invalid="ignore", over="ignore"):
            return self.cycle.of(cells + shift) / step


def phase_of(cycle: Cycle) -> tuple[float, float, float, float]:
    """A date's value in it is `(floor((seconds + shift) / unit) mod period) / step`."""
    shift = 3 * _DAY if cycle is Cycle.WEEK else 0.0
    return shift, *cycle.unit_and_period, 3600.0 if cycle is Cycle.DAY else 1.0


def input_matrix(inputs: Sequence[Input], cells: Cells, n_rows: int) -> NDArray:
    """The network's X for the leading rows."""
    X = np.empty((n_rows, len(inputs)))
    for j, each in enumerate(inputs):
        X[:, j] = each.values(cells[each.column.name][:n_rows])
    return X


class Response(PlainResponse):
    """For a table's target, which may be classes."""

    def targets(
        self, target: Target, y: NDArray, weight: NDArray, cells: Cells
    ) -> tuple[NDArray, NDArray]:
        """Y and the weights for `training_loss`, from numbers or class codes."""
        Y = y[:, None].astype(np.float64)
        if isinstance(target, ClassTarget):
            Y = target.expected(y) if target.width > 2 else 2 * Y - 1
        return self.training_rows(Y, weight, cells)

    def explained(
        self,
        parts: NDArray,
        intercept: NDArray,
        table: TableCells,
        schema: TrainingSchema,
        limits: tuple[float, float],
    ) -> tuple[NDArray, NDArray]:
        """A network's contributions, with those of the offset and the exposure, within `limits`."""
        self.check(cells := {name: table.cells[name][: table.n_rows] for name in self.columns})
        if self.offset is not None:
            parts[:, schema.names.index(self.offset), 0] = cells[self.offset]
        with np.errstate(divide="ignore"):
            if self.exposure is not None:
                exposure, rates = cells[self.exposure], intercept[0] + parts[:, :, 0].sum(axis=1)
                own = np.log(exposure) if self.loss.link == "log" else (exposure - 1) * rates
                parts[:, schema.names.index(self.exposure), 0] = own
            if self.loss.link == "log":
                limits = tuple(np.log(np.maximum(limits, 0)).tolist())
        return within_limits(parts, intercept, limits)


@dataclass(frozen=True, eq=False)
class AdditivePredictor(Predictor):
    """All that an additive estimator predicts with.

    Attributes
    ----------
    inputs : tuple of Input
        One for each of the network's axes.
    held_out_errors : list of ErrorModel
        See `error_models`.
    bands : dict
        For each curve's term, the half-width of its band at each node, (nodes, c).
    limits : (float, float)
        Predictions are cut to them. They hold every training target, so that raises no row's loss.
    """

    schema: TrainingSchema
    fitted_target: Target
    response: Response
    inputs: tuple[Input, ...]
    network: AdditiveNetwork
    target_range: tuple[float, float]
    held_out_errors: list[ErrorModel] = field(default_factory=list)
    bands: dict[Term, NDArray] = field(default_factory=dict)
    limits: tuple[float, float] = NO_LIMITS

    @property
    def target(self) -> Target:
        return self.fitted_target

    @property
    def error_models(self) -> list[ErrorModel]:
        return self.held_out_errors

    @property
    def known_ids(self) -> OneHotColumn | None:
        ids = (each.column for each in self.inputs if each.column.name == self.schema.id_column)
        return next((column for column in ids if isinstance(column, OneHotColumn)), None)

    def encode(self, table: TableCells) -> NDArray:
        """The network's X."""
        return input_matrix(self.inputs, table.cells, table.n_rows)

    def outputs(self, table: TableCells) -> NDArray:
        self.response.check(table.cells)
        F = self.network.predict(self.encode(table))
        return self.response.outputs(F, table.cells, slice(table.n_rows)).clip(*self.limits)

    def contributions(self, table: TableCells) -> tuple[NDArray, NDArray]:
        """They add up to the link of the outputs."""
        return self.response.explained(*self.by_column(table), table, self.schema, self.limits)

    def by_column(self, table: TableCells) -> tuple[NDArray, NDArray]:
        """The terms' contributions and the intercept. A term's columns have equal shares of it."""
        intercept, tables = self.centred
        places = {name: place for place, name in enumerate(self.schema.names)}
        parts = np.zeros((table.n_rows, len(places), len(intercept)))
        for term, values in self.network.look_up(tables, self.encode(table)):
            for j in term:
                parts[:, places[self.inputs[j].column.name]] += values / len(term)
        return parts, intercept

    def digest(self) -> str:
        return digest(self._digested())

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("centred", "_size")
        }

    # The terms, for people.

    @cached_property
    def centred(self) -> tuple[NDArray, dict[Term, NDArray]]:
        shift, tables = self.network.family.centred(self.network.tables)
        return self.network.output_bias + shift, tables

    def term_named(self, columns: Any) -> Term:
        """The term of one label, or of a tuple of up to three."""
        given = tuple(columns) if isinstance(columns, list | tuple) else (columns,)
        places = {str(each.label): j for j, each in enumerate(self.inputs)}
        if unknown := [name for name in given if str(name) not in places]:
            raise InputError(
                f"The model has no term in {quoted(unknown)}. Its features are "
                f"{quoted([each.label for each in self.inputs])}."
            )
        term = tuple(sorted({places[str(name)] for name in given}))
        if not 0 < len(term) == len(given) <= 3:
            raise InputError(f"columns={columns!r:.80}. Name up to three different columns.")
        return term

    def labels(self, term: Term) -> tuple[Name, ...]:
        return tuple(self.inputs[j].label for j in term)

    def readable(self, term: Term, table: NDArray, like: NDArray | None = None) -> Any:
        """A table at the term's nodes as a pandas object, over knots or levels.

        The missing node is listed only where it matters in `like`, or in the table itself.
        """
        indexes, like = [], table if like is None else like
        for at, j in enumerate(term):
            at_missing = np.abs(like.take(-1, axis=at)).max()
            has_missing = at_missing > _NEGLIGIBLE * max(np.abs(like).max(), self._size)
            index, x = self._index(j, len(term), bool(has_missing))
            nodes, fractions = self.network.family.axes[j].locate(x, len(term))
            low, high = (table.take(own, axis=at) for own in (nodes, nodes + (fractions > 0)))
            table = low + fractions.reshape(-1, *[1] * (len(term) - at)) * (high - low)
            indexes.append(index)
        if len(term) == 3:
            indexes[:2], table = [pd.MultiIndex.from_product(indexes[:2])], np.concatenate(table)
        if table.shape[-1] > 1:
            classes = pd.Index(self.classes, name="class")
            columns = (
                pd.MultiIndex.from_product([classes, *indexes[1:]]) if indexes[1:] else classes
            )
            return pd.DataFrame(
                np.moveaxis(table, -1, 1).reshape(len(table), -1), indexes[0], columns
            )
        if len(term) > 1:
            return pd.DataFrame(table[..., 0], *indexes)
        return pd.Series(table[:, 0], indexes[0])

    @cached_property
    def _size(self) -> float:
        return max(float(np.abs(table).max()) for table in self.centred[1].values())

    def _index(self, j: int, order: int, has_missing: bool) -> tuple[pd.Index, NDArray]:
        """What a reader looks up, and the network's value for each."""
        own, axis = self.inputs[j], self.network.family.axes[j]
        x = np.arange(len(own.levels)) if own.levels else axis.knots_in(order)
        x = np.append(x, [np.nan] * has_missing)
        if own.levels:
            labels = [np.nan if level == MISSING_CATEGORY else level for level in own.levels]
            labels += [np.nan if own.is_ordered else OTHER_LEVELS] * has_missing
            return pd.Index(labels, dtype=object, name=own.label), x
        if own.column.kind is not Kind.DATE or own.cycle is not None:
            return pd.Index(x, name=own.label), x
        dates = pd.DatetimeIndex(np.round(1e6 * x).astype("M8[us]"), name=own.label)
        zone = self.schema.zones.get(own.column.name)
        return dates.tz_localize("UTC").tz_convert(zone) if zone else dates, x

    def _digested(self) -> Iterator[Any]:
        """Files hold the hash, so the order of these parts must never change."""
        schema, response, network, target = self.schema, self.response, self.network, self.target
        yield from schema.names if has_names(schema.names) else [len(schema.names)]
        yield from (schema.time_column, schema.id_column, self.target_range)
        yield from (response.exposure, response.offset, response.loss.name)
        yield from (list(vars(response.loss).values()), [target.centre, target.scale])
        if isinstance(target, ClassTarget):
            yield from (*map(str, target.classes.tolist()), target.class_weights)
        yield from encoder_parts(Encoder(tuple(each.column for each in self.inputs)))
        for each, axis in zip(self.inputs, network.family.axes, strict=True):
            yield from (each.cycle, axis.knots, axis.shares, axis.shapes, axis.pair_knots)
            yield from (axis.pair_shapes, [axis.direction, axis.n_ramps])
        yield from (network.family.gains, network.output_bias)
        for by_term in (network.weights, self.bands):
            yield from (part for item in sorted(by_term.items()) for part in item)
        yield from self._digested_rest()
        if (in_triples := network.family.in_triples) is not None:
            yield in_triples
            for axis in network.family.axes:
                yield from (axis.triple_knots, axis.triple_shapes)
        if self.limits != NO_LIMITS:
            yield self.limits
