"""A tabular model's blends: weighted averages of networks, as one function of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from surefit.core.losses import Huber, Loss
from surefit.core.runtime.digests import digest
from surefit.estimators.tabular.encoding.cells import Cells, Kind, Name, has_names
from surefit.estimators.tabular.encoding.columns import (
    Column,
    OneHotColumn,
    weighted_rows,
)
from surefit.estimators.tabular.encoding.encoder import Encoder
from surefit.estimators.tabular.encoding.schema import (
    TableCells,
    TrainingSchema,
)
from surefit.estimators.tabular.encoding.targets import ClassTarget, Target
from surefit.estimators.tabular.prediction.additive import AdditivePredictor, Response, input_matrix
from surefit.estimators.tabular.prediction.interface import Predictor, encoder_parts, within_limits
from surefit.estimators.tabular.prediction.intervals import ErrorModel
from surefit.networks.additive import AdditiveNetwork
from surefit.networks.relu import ReLUNetwork

_ROWS_AT_ONCE = 4096


class FirstLayer:
    """An encoder folded into a network's hidden weights, so that its many inputs are never built.

    `tables` has, for each of `columns`, what each of its nodes adds to each neuron.
    """

    def __init__(self, encoder: Encoder, network: ReLUNetwork) -> None:
        weights = encoder.unmixed(network.hidden_weights)
        self.columns, self.bias = encoder.columns, network.hidden_bias
        tables = [column.node_values(weights[own]) for column, own in encoder.spans()]
        self._stacked = np.vstack([self.bias, *tables])
        self._starts = np.cumsum([1, *map(len, tables)])[:-1]
        self.tables = np.split(self._stacked, self._starts)[1:]

    def sums(self, cells: Cells, rows: NDArray) -> NDArray:
        """What goes into each neuron's ReLU, (len(rows), neurons)."""
        factors, places = [np.ones((len(rows), 1))], [np.zeros((len(rows), 1), int)]
        for column, start in zip(self.columns, self._starts, strict=True):
            own_factors, own_places = column.entries(cells[column.name][rows])
            factors.append(own_factors)
            places.append(start + own_places)
        return weighted_rows(np.hstack(factors), np.hstack(places), self._stacked)

    def terms(self, cells: Cells, rows: NDArray) -> Iterator[tuple[Name, NDArray]]:
        """Each column's part of `sums`, of which the rest is the bias. A name may recur."""
        for column, table in zip(self.columns, self.tables, strict=True):
            yield column.name, weighted_rows(*column.entries(cells[column.name][rows]), table)


@dataclass(frozen=True, eq=False)
class BlendMember:
    """A network with its encoder. Its outputs count with the factor `share * temperature`."""

    network: ReLUNetwork
    encoder: Encoder
    style: str
    share: float
    temperature: float

    @cached_property
    def layer(self) -> FirstLayer:
        return FirstLayer(self.encoder, self.network)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "layer"}


@dataclass(frozen=True, eq=False)
class AdditiveMember:
    """It `is_exponentiated` if it has a log link, and the blend has none."""

    predictor: AdditivePredictor
    share: float
    is_exponentiated: bool
    style: ClassVar[str] = "additive"
    temperature: ClassVar[float] = 1.0

    @classmethod
    def of(cls, predictor: AdditivePredictor, share: float, link: "Link | None") -> Self:
        return cls(predictor, share, link is None and predictor.response.loss.link == "log")

    @property
    def network(self) -> AdditiveNetwork:
        return self.predictor.network

    @property
    def baseline(self) -> NDArray:
        return self._on_scale(self.predictor.centred[0])

    def outputs(self, cells: Cells, rows: NDArray) -> NDArray:
        X = input_matrix(self.predictor.inputs, self._taken(cells, rows), len(rows))
        return self._on_scale(self.network.predict(X))

    def contributions(self, cells: Cells, rows: NDArray) -> NDArray:
        parts = self.predictor.by_column(TableCells(self._taken(cells, rows), len(rows)))[0]
        if not self.is_exponentiated:
            return parts
        return parts * self.baseline * scipy.special.exprel(parts.sum(axis=1, keepdims=True))

    def _taken(self, cells: Cells, rows: NDArray) -> Cells:
        return {own.column.name: cells[own.column.name][rows] for own in self.predictor.inputs}

    def _on_scale(self, F: NDArray) -> NDArray:
        return np.exp(F) if self.is_exponentiated else F


@dataclass(frozen=True, eq=False)
class Link:
    """A regression's loss, exposure or offset. A blend is then on the link's scale.

    Its networks learn in the `unit`, and under a log link their targets are divided by `size`.
    """

    response: Response
    target: Target
    unit: Target
    size: float = 1.0

    @property
    def unit_loss(self) -> Loss:
        loss = self.response.loss
        return Huber(loss.delta / self.unit.scale) if isinstance(loss, Huber) else loss

    @property
    def is_consistent(self) -> bool:
        """Whether `plain` undoes what a `Lesson` does to the targets."""
        if self.response.loss.link != "log":
            return True
        is_centred = abs(self.unit.centre - np.log(self.size)) < 1e-9
        return self.unit.scale == 1 and (is_centred or self.response.offset is not None)

    def plain(self, outputs: NDArray, cells: Cells, rows: NDArray) -> NDArray:
        """From outputs in the unit, to scaled predictions."""
        predicted = self.response.outputs(self.unit.centre + self.unit.scale * outputs, cells, rows)
        return (predicted - self.target.centre) / self.target.scale


@dataclass(frozen=True, eq=False)
class Trend:
    """Adds `slope * (time - origin)` to the networks' outputs, for a time from `low` to `high`.

    A regressor's networks learn what the line leaves. A classifier's learn the labels themselves,
    so its line starts where the training times end.
    """

    name: Name
    kind: Kind
    low: float
    high: float
    origin: float
    slope: NDArray

    def offsets(self, time: NDArray) -> NDArray:
        is_dated = (self.low <= time) & (time <= self.high)
        return np.where(is_dated, time - self.origin, 0)[:, None] * self.slope


@dataclass(frozen=True, eq=False)
class IdEffects:
    """`values` (levels, c) are added to the outputs of the rows that have those of `column`."""

    column: OneHotColumn
    values: NDArray

    def offsets(self, ids: NDArray) -> NDArray:
        return np.pad(self.values, ((0, 1), (0, 0)))[self.column.locate(ids)[0]]


@dataclass(frozen=True, eq=False)
class Blend:
    """The raw outputs: in the target's units, or the link's, or as log-odds or class scores.

    Attributes
    ----------
    target : Target
        The members and all that is added to them are in its scaled units.
    members : list of BlendMember
        Their shares sum to 1, with that of any `additive` member.
    shift : ndarray of shape (c,)
        Added so that the totals on the training rows agree.
    trend, id_effects : optional
        Further terms, in the time column and the ID column. The trend has the share of `members`.
    training_error : float, optional
        The mean squared error of the scaled target, or the Brier score. Files of formats 1 and 2
        lack it.
    error_model : ErrorModel, optional
        The sizes of a regressor's held-out errors.
    """

    target: Target
    members: list[BlendMember]
    shift: NDArray
    trend: Trend | None = None
    id_effects: IdEffects | None = None
    training_error: float | None = None
    error_model: ErrorModel | None = None
    additive: AdditiveMember | None = None

    @property
    def networks(self) -> list[BlendMember | AdditiveMember]:
        return [*self.members, self.additive] if self.additive else [*self.members]

    @property
    def relu_share(self) -> float:
        return 1 - self.additive.share if self.additive else 1.0

    @property
    def parts(self) -> list[tuple[FirstLayer, NDArray]]:
        """Each member's hidden layer, with its output weights in the blend's units."""
        return [(m.layer, self._factor(m) * m.network.output_weights) for m in self.members]

    @property
    def bias(self) -> NDArray:
        own = self.shift * self.target.scale + self.relu_share * self.target.centre
        return sum((self._factor(m) * m.network.output_bias for m in self.members), own)

    @property
    def baseline(self) -> NDArray:
        """The outputs for the average row, whose inputs are all zero."""
        own = sum(np.maximum(layer.bias, 0) @ weights for layer, weights in self.parts)
        return (
            self.bias + own + (self.additive.share * self.additive.baseline if self.additive else 0)
        )

    @property
    def columns(self) -> list[Column]:
        """All encodings. One column of the table may have many."""
        own = [column for member in self.members for column in member.encoder.columns]
        own += [self.id_effects.column] if self.id_effects else []
        return (
            own + [each.column for each in self.additive.predictor.inputs] if self.additive else own
        )

    def outputs(self, cells: Cells, rows: NDArray) -> NDArray:
        """(len(rows), c), for the rows with these indices."""
        outputs = np.tile(self.bias, (len(rows), 1))
        for block, (layer, weights) in product(_blocks(len(rows)), self.parts):
            outputs[block] += np.maximum(layer.sums(cells, rows[block]), 0) @ weights
        if self.additive:
            outputs += self.additive.share * self.additive.outputs(cells, rows)
        return outputs + sum(self._offsets(cells, rows).values())

    def contributions(self, cells: Cells, rows: NDArray, names: Sequence[Name]) -> NDArray:
        """Integrated gradients from the average row, (rows, names, outputs).

        Along a straight line a neuron is on for a known share of the way, so the integral is exact.
        """
        places = {name: place for place, name in enumerate(names)}
        contributions = np.zeros((len(rows), len(names), len(self.shift)))
        for block, (layer, weights) in product(_blocks(len(rows)), self.parts):
            sums = layer.sums(cells, rows[block])
            on = np.maximum(sums, 0) + np.maximum(layer.bias, 0)
            share_on = on / (np.abs(sums) + np.abs(layer.bias) + 1e-300)
            for name, term in layer.terms(cells, rows[block]):
                contributions[block, places[name]] += (term * share_on) @ weights
        for name, offsets in self._offsets(cells, rows).items():
            contributions[:, places[name]] += offsets
        if self.additive:
            contributions += self.additive.share * self.additive.contributions(cells, rows)
        return contributions

    def _factor(self, member: BlendMember) -> float:
        return member.share * member.temperature * self.target.scale

    def _offsets(self, cells: Cells, rows: NDArray) -> dict[Name, NDArray]:
        offsets, scale = {}, self.target.scale
        if trend := self.trend:
            offsets[trend.name] = self.relu_share * scale * trend.offsets(cells[trend.name][rows])
        if effects := self.id_effects:
            offsets[effects.column.name] = scale * effects.offsets(cells[effects.column.name][rows])
        return offsets


def _blocks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, n_rows, _ROWS_AT_ONCE))


class Lesson(NamedTuple):
    """What a blend's ReLU networks learn on some rows, and the factor on those rows' weights."""

    y: NDArray
    exposure: NDArray
    offset: NDArray | None = None

    @classmethod
    def of(
        cls, y: NDArray, cells: Cells, target: Target, trend: Trend | None, link: Link | None
    ) -> Self:
        """From the target's own numbers, or from class codes."""
        exposure = np.ones(len(y))
        if isinstance(target, ClassTarget):
            return cls(y, exposure)
        if link is None:
            line = trend.offsets(cells[trend.name])[:, 0] if trend else 0.0
            return cls((y - target.centre) / target.scale - line, exposure)
        exposure, unit = link.response.weights(exposure, cells), link.unit
        offset = None if link.response.offset is None else cells[link.response.offset]
        if link.response.loss.link != "log":
            rest = y / exposure - unit.centre - (0 if offset is None else offset)
            return cls(rest / unit.scale, exposure)
        offset = None if offset is None else offset + unit.centre - np.log(link.size)
        return cls(y / exposure / link.size, exposure, offset)

    def arguments(self, inputs: NDArray, weight: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Those of a member's `fit`. Any offset is the last column."""
        X = inputs if self.offset is None else np.column_stack([inputs, self.offset])
        return X, self.y, weight * self.exposure


@dataclass(frozen=True, eq=False)
class TabularPredictor(Predictor):
    """All that a tabular estimator predicts with.

    Attributes
    ----------
    schema : TrainingSchema
        How to read a table.
    blends : list of Blend
        One; or one for new IDs, and a second for those that it knows.
    target_range, limits : (float, float)
        A regressor's intervals are cut to the first, and its predictions to the second.
    link : Link, optional
        What turns the blends' outputs into predictions.
    """

    schema: TrainingSchema
    blends: list[Blend]
    target_range: tuple[float, float]
    limits: tuple[float, float]
    link: Link | None = None

    @classmethod
    def of(
        cls,
        schema: TrainingSchema,
        blends: list[Blend],
        target_range: tuple[float, float],
        limits: tuple[float, float],
        link: Link | None,
    ) -> Self:
        """With the schema's fields filled in from the blends' encodings."""
        schema = schema.with_encodings(column for blend in blends for column in blend.columns)
        schema = schema.with_numbers(link.response.columns if link else ())
        return cls(schema, blends, target_range, limits, link)

    @property
    def target(self) -> Target:
        return self.link.target if self.link else self.blends[0].target

    @property
    def response(self) -> Response | None:
        return self.link.response if self.link else None

    @property
    def members(self) -> list[BlendMember]:
        return [member for blend in self.blends for member in blend.members]

    @property
    def networks(self) -> list[BlendMember | AdditiveMember]:
        return [network for blend in self.blends for network in blend.networks]

    @property
    def error_models(self) -> list[ErrorModel]:
        """One for each blend, or none. Intervals need them."""
        found = [blend.error_model for blend in self.blends if blend.error_model]
        return found if len(found) == len(self.blends) else []

    @property
    def known_ids(self) -> OneHotColumn | None:
        columns = self.blends[1].columns if len(self.blends) > 1 else ()
        name = self.schema.id_column
        return next((c for c in columns if c.name == name and isinstance(c, OneHotColumn)), None)

    def outputs(self, table: TableCells) -> NDArray:
        """(rows, c): the mean, the log-odds of the second class, or a score for each class."""
        outputs = np.empty((table.n_rows, self.target.n_outputs))
        for blend, rows in self._routes(table):
            outputs[rows] = blend.outputs(table.cells, rows)
        return self.finished(outputs, table.cells)

    def finished(self, outputs: NDArray, cells: Cells) -> NDArray:
        """From a blend's outputs on the leading rows, to `outputs`."""
        if self.response:
            self.response.check(cells)
            outputs = self.response.outputs(outputs, cells, slice(len(outputs)))
        return outputs.clip(*self.limits)

    def digest(self) -> str:
        """One hash of everything that the predictions and intervals depend on."""
        return digest(_digested(self))

    def _routes(self, table: TableCells) -> list[tuple[Blend, NDArray]]:
        """Each blend with the rows that it predicts."""
        is_known = self._is_known(table)
        return list(zip(self.blends, map(np.flatnonzero, (~is_known, is_known)), strict=False))

    def contributions(self, table: TableCells) -> tuple[NDArray, NDArray]:
        """(rows, columns, c), and the baseline (c,). They add up to the link of `outputs`."""
        names, ids, start = self.schema.names, self.schema.id_column, self.blends[0].baseline
        contributions = np.empty((table.n_rows, len(names), len(start)))
        for blend, rows in self._routes(table):
            contributions[rows] = blend.contributions(table.cells, rows, names)
            if blend is not self.blends[0] and ids is not None:
                contributions[rows, names.index(ids)] += blend.baseline - start
        if self.response:
            return self.response.explained(contributions, start, table, self.schema, self.limits)
        return within_limits(contributions, start, self.limits)


def _digested(predictor: TabularPredictor) -> Iterator[Any]:
    """Files hold the hash, so the order of these parts must never change."""
    schema = predictor.schema
    yield from schema.names if has_names(schema.names) else [len(schema.names)]
    yield from (schema.time_column, schema.id_column, predictor.limits, predictor.target_range)
    for place, blend in enumerate(predictor.blends):
        for member in blend.members:
            network, target = member.network, blend.target
            yield from (network.hidden_weights, network.hidden_bias)
            yield from (network.output_weights, network.output_bias)
            yield [member.share, member.temperature, place, target.centre, target.scale]
            if isinstance(target, ClassTarget):
                yield from map(str, target.classes.tolist())
            yield from encoder_parts(member.encoder)
    for blend in predictor.blends:
        yield blend.shift
        if trend := blend.trend:
            yield from (trend.name, trend.kind, [trend.low, trend.high, trend.origin], trend.slope)
        if effects := blend.id_effects:
            yield from (effects.column.name, *effects.column.levels, effects.values)
    yield from predictor._digested_rest()
    for place, blend in enumerate(predictor.blends):
        if own := blend.additive:
            yield from (own.predictor.digest(), [place, own.share, own.is_exponentiated])
    if link := predictor.link:
        response = link.response
        yield from (response.exposure, response.offset, response.loss.name)
        yield [*vars(response.loss).values(), link.target.centre, link.target.scale, link.size]
