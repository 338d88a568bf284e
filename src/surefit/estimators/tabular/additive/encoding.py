"""The first stage of an additive fit: the table's axes, and the arguments that name columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.core.problem import Problem
from surefit.core.response import named_column
from surefit.core.rows.blocks import MAX_BLOCK_ROWS, Rows
from surefit.core.rows.windows import Window
from surefit.core.runtime.arguments import is_count
from surefit.core.runtime.errors import InputError, TooLarge
from surefit.estimators.tabular.additive.axes import Detail, curve_axis, level_axis
from surefit.estimators.tabular.additive.sampling import Sample
from surefit.estimators.tabular.encoding.cells import Kind, Name, order_of
from surefit.estimators.tabular.encoding.columns import (
    Column,
    OneHotColumn,
    ScaledColumn,
    cycles_in,
    fit_column,
)
from surefit.estimators.tabular.encoding.encoder import CONSTANT
from surefit.estimators.tabular.encoding.schema import TrainingSchema
from surefit.estimators.tabular.encoding.training_data import TrainingData
from surefit.estimators.tabular.prediction.additive import Input, Response, input_matrix
from surefit.estimators.tabular.selection.validation import HeldOutRows, Validation
from surefit.networks.additive import Axis
from surefit.solvers.additive.coding import Coding, code_rows

MAX_LEVELS = 100_000
MAX_PAIRED_COLUMNS = 1_000
_MOST_PAIR_CELLS = 1e12  # Pairs times rows times outputs.


@dataclass(frozen=True, eq=False)
class AdditiveTable:
    """The distinct rows as the network's X, with an input and an axis for each of its columns.

    `allowed` (d, d) marks the pairs that may be used, above its diagonal. `directions` are those of
    the monotone columns.
    """

    data: TrainingData
    inputs: tuple[Input, ...]
    X: NDArray
    allowed: NDArray
    directions: Mapping[Name, int]
    is_compiled: bool
    detail: Detail = field(default_factory=Detail)

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(map(self._axis, self.inputs, self.X.T))

    def _axis(self, own: Input, x: NDArray) -> Axis:
        weight, n_levels = self.data.weight, len(own.levels)
        if not own.is_ordered:
            return level_axis(x, weight, n_levels, self.detail)
        direction = self.directions.get(own.label, 0)
        is_time = own.label == self.data.schema.time_column
        return curve_axis(x, weight, direction, n_levels, self.detail, is_time=is_time)

    @cached_property
    def coding(self) -> Coding:
        return Coding(self.axes, is_compiled=self.is_compiled)

    @property
    def time(self) -> int | None:
        """The axis of the time column, if a trend could go on along it."""
        labels, name = [each.label for each in self.inputs], self.data.schema.time_column
        at = labels.index(name) if name in labels else None
        return at if at is not None and len(self.axes[at].knots) > 1 else None

    def schema(self, response: Response) -> TrainingSchema:
        """With a field for each column that the model reads."""
        schema = self.data.schema.with_encodings(each.column for each in self.inputs)
        return schema.with_numbers(response.columns)

    def targets(self, response: Response, weight: NDArray) -> tuple[NDArray, NDArray]:
        data = self.data
        return response.targets(data.target, data.merged.y, weight, data.cells)

    def problem(self, response: Response, weight: NDArray) -> Problem:
        """On the rows that have weight, coded. Its alpha is still to be set."""
        Y, weight = self.targets(response, weight)
        used, X = np.flatnonzero(weight), Window.on(self.X, False)
        shares, c = weight[used] / weight.sum(), self.data.target.n_outputs
        rows = Rows(X[used, :], Y[used], shares, solving_block_rows(len(used)), n_outputs=c)
        rows.each(code_rows, self.coding)
        return Problem(rows, response.training_loss, 1.0, fit_intercept=True)


class Reading(NamedTuple):
    """A table that has been checked, sampled if it is long, and split."""

    sample: Sample
    data: TrainingData
    responses: list[Response]
    validations: list[Validation]
    directions: dict[Name, int]
    interactions: Any

    def plan(self, *, widen: bool) -> "Plan":
        uses_id, interactions = len(self.validations) > 1, self.interactions
        data = self.data if uses_id else self.validations[0].data
        table = encode_axes(data, self.sample, self.directions, interactions, uses_id=uses_id)
        most_pairs = None if isinstance(interactions, str | list) else int(interactions)
        may_widen = widen and interactions == "auto" and not self.directions
        return Plan(self.sample, table, self.responses, self.validations, most_pairs, may_widen)


class Plan(NamedTuple):
    """What the first stage settles. The held-out rows choose among the `responses`.

    With `may_widen` they may also choose finer pairs, and triples.
    """

    sample: Sample
    table: AdditiveTable
    responses: list[Response]
    validations: list[Validation]
    most_pairs: int | None
    may_widen: bool

    @property
    def held_outs(self) -> list[HeldOutRows]:
        return [each.held_out for each in self.validations if each.held_out]


def solving_block_rows(n_rows: int) -> int:
    """Rows that are worth threads get 4, 8, 16 or more blocks, which divide evenly among them."""
    count = -(-n_rows // MAX_BLOCK_ROWS)
    return n_rows if count == 1 else -(-n_rows // max(4, 2 ** (count - 1).bit_length()))


def _with_all_levels(
    data: TrainingData, sample: Sample, *, uses_id: bool
) -> tuple[TrainingData, dict[Name, Column | None]]:
    """With each column's encoding. A category gets every level that two of all rows have."""
    schema, merged = data.schema, data.merged
    columns: dict[Name, Column | None] = {column.name: column for column in data.encoder.columns}
    names = [
        name
        for name, own in columns.items()
        if isinstance(own, OneHotColumn) and (not sample.is_all or _is_cut(own))
    ]
    if uses_id and schema.id_column is not None and schema.id_column not in names:
        names.append(schema.id_column)
    if sample.is_all:
        copies = merged.copies if merged.is_discrete else None
        tallies = {name: (data.cells[name], data.weight, copies) for name in names}
    else:
        constants = (name for name, why in schema.ignored.items() if why == CONSTANT)
        names += [name for name in constants if merged.kinds[name] is Kind.CATEGORY]
        tallies = dict(sample.tallies(names, data.target, count_copies=merged.is_discrete))
    for name, (cells, weight, copies) in tallies.items():
        column = fit_column(name, Kind.CATEGORY, cells, weight, MAX_LEVELS, copies)
        if (
            isinstance(column, OneHotColumn)
            and not sample.is_all
            and (order := order_of(data.rows.frame[name]))
        ):
            column = column.in_order(order, cells)
        columns[name] = column
    ignored = {
        name: why
        for name, why in schema.ignored.items()
        if why != CONSTANT or not columns.get(name)
    }
    return replace(data, schema=replace(schema, ignored=ignored)), columns


def _is_cut(column: OneHotColumn) -> bool:
    return not column.n_ordered and sum(column.shares) < 0.9999999


def encode_axes(
    data: TrainingData,
    sample: Sample,
    directions: Mapping[Name, int],
    interactions: Any,
    *,
    uses_id: bool,
) -> AdditiveTable:
    """With `uses_id`, the ID column gets a term even if the plain encoder has left it out."""
    data, columns = _with_all_levels(data, sample, uses_id=uses_id)
    inputs: list[Input] = []
    for name in data.schema.names:
        column = columns.get(name)
        if directions.get(name) and isinstance(column, OneHotColumn):
            # Every declared level keeps its place, however rare, or it would escape the constraint.
            order = order_of(data.rows.frame[name])
            shares = dict.fromkeys(order, 0.0) | dict(
                zip(column.levels, column.shares, strict=True)
            )
            column = OneHotColumn(name, tuple(shares), tuple(shares.values()), len(order))
        if isinstance(column, OneHotColumn):
            inputs.append(Input(column))
        elif isinstance(column, ScaledColumn):
            cycles = [] if directions.get(name) else cycles_in(column)
            inputs += [Input(column, cycle) for cycle in (None, *cycles)]
    X = input_matrix(inputs, data.cells, len(data.y))
    # Dates without a time of day have no such cycle.
    varies = [own.cycle is None or np.nanstd(x) > 0 for own, x in zip(inputs, X.T, strict=True)]
    inputs, X = (
        [own for own, keep in zip(inputs, varies, strict=True) if keep],
        X.compress(varies, 1),
    )
    allowed = _allowed_pairs(interactions, inputs, data.schema.names)
    is_compiled = not (sample.is_all and data.is_small)
    return AdditiveTable(data, tuple(inputs), X, allowed, directions, is_compiled)


def _allowed_pairs(interactions: Any, inputs: list[Input], names: list[Name]) -> NDArray:
    allowed = np.full((len(inputs),) * 2, isinstance(interactions, str) or is_count(interactions))
    if isinstance(interactions, list):
        owners = np.array([names.index(own.column.name) for own in inputs], int)
        for first, second in interactions:
            allowed |= np.outer(owners == names.index(first), owners == names.index(second))
    return np.triu(allowed | allowed.T, 1)


# The arguments that name columns.


def checked_interactions(given: Any, names: list[Name], n_cells: int) -> Any:
    """ "auto", a count, or a list of pairs of names. `n_cells` is the rows times the outputs."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        pairs = [each if isinstance(each, list | tuple | np.ndarray) else () for each in given]
        given = [
            tuple(named_column("interactions", name, names) for name in each) for each in pairs
        ]
        if not all(len(set(pair)) == len(pair) == 2 for pair in given):
            raise InputError(
                "Each entry of interactions must be two different columns, such as "
                '[("age", "income")].'
            )
        n_columns = len({name for pair in given for name in pair})
    elif given == "auto" or is_count(given) or (given == 0 and given is not False):
        n_columns = len(names) * (given != 0)
    else:
        raise InputError(
            f'interactions={given!r:.60}. Give "auto", the most pairs to use, or a list of pairs.'
        )
    if not can_price_pairs(n_columns, n_cells):
        raise TooLarge(
            f"{n_columns:,} columns make {comb(n_columns, 2):,} pairs, too many to price: the "
            f"limits are {MAX_PAIRED_COLUMNS:,} columns, and {_MOST_PAIR_CELLS:.0e} pairs times "
            "rows. Pass interactions=0, or a list of the pairs to allow."
        )
    return given


def can_price_pairs(n_columns: int, n_cells: int) -> bool:
    return n_columns <= MAX_PAIRED_COLUMNS and comb(n_columns, 2) * n_cells <= _MOST_PAIR_CELLS


def checked_directions(monotone: Any, names: list[Name]) -> dict[Name, int]:
    given = {} if monotone is None else monotone
    if not isinstance(given, Mapping) or not all(sign in (1, 0, -1) for sign in given.values()):
        raise InputError(
            f"monotone={monotone!r:.80}. Give a dict from column to 1 for rising or -1 for "
            'falling, such as {"age": 1}.'
        )
    return {
        named_column("monotone", name, names): int(given[name]) for name in given if given[name]
    }


def require_order(directions: Mapping[Name, int], data: TrainingData) -> None:
    if directions and data.target.n_outputs > 1:
        raise InputError(
            f"monotone needs a number or two classes as the target, and y has {data.target.width} "
            "classes, which have no order. Leave monotone out, or join the classes into two."
        )
    for name in directions:
        column = data.rows.frame[name]
        is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
        if data.merged.kinds[name] is Kind.CATEGORY and not is_ordered:
            at = int(column.notna().to_numpy().argmax())
            raise InputError(
                f"monotone names the column {name!r}, whose levels have no order: row "
                f"{data.rows.used[at]} (counting from 0) holds {str(column.iloc[at])!r:.60}. "
                "Convert it to numbers or to an ordered categorical, or leave it out of monotone."
            )


def require_features(response: Response, directions: Mapping[Name, int], interactions: Any) -> None:
    paired = (
        [name for pair in interactions for name in pair] if isinstance(interactions, list) else []
    )
    for argument, names in (("monotone", directions), ("interactions", paired)):
        for role, name in (("exposure", response.exposure), ("offset", response.offset)):
            if name in names:
                raise InputError(
                    f"{argument} names {name!r}, which is the {role} and so no feature. "
                    f"Leave it out of {argument}."
                )
