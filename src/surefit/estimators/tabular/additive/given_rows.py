"""The rows that `fit` or `verify` is given, wherever they are: checked, and encoded part by part.

The cells stay in their parts. Only the targets, weights and groups come to this process.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.core.rows import RowBlocks
from surefit.core.rows.arrays import is_dask
from surefit.core.rows.parts import EncodedPart, Parts
from surefit.core.runtime.arguments import on_host
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.validation import check_weights
from surefit.core.runtime.warning_filters import in_turn
from surefit.estimators.convex.containers import cluster_for
from surefit.estimators.tabular.encoding.cells import (
    Cells,
    Kind,
    as_frame,
    coded_levels,
    is_plain_number,
    read_cells,
)
from surefit.estimators.tabular.encoding.schema import TrainingSchema, file_types_of
from surefit.estimators.tabular.encoding.targets import ClassTarget, Target, finite_numbers
from surefit.estimators.tabular.encoding.training_data import LabelledRows, labelled_rows
from surefit.estimators.tabular.prediction.additive import Input, Response

_BESIDE = "__surefit_beside_{}"

Encoded = Callable[[int], RowBlocks]  # Fresh blocks, of at most so many rows.


class Given(NamedTuple):
    """The arguments of `fit`, with X in parts and the others on this machine."""

    parts: Parts
    y: Any
    sample_weight: Any = None
    groups: Any = None


def in_parts(X: Any, *columns: Any, label: Callable[[Any], pd.DataFrame] = as_frame) -> Given:
    """`label` gives a table, or a part of one, the labels that its columns go by."""
    if is_dask(X):
        X, *gathered = _computed(X, columns)
        columns = tuple(gathered)
    columns = tuple(each.compute() if is_dask(each) else on_host(each) for each in columns)
    if not isinstance(X, Parts):
        return Given(Parts.of_frame(label(on_host(X))), *columns)
    head = label(X.take(np.arange(min(len(X), 1)))).iloc[:0]
    if not head.columns.equals(X.columns):
        X = X.changed(partial(pd.DataFrame.set_axis, labels=head.columns, axis="columns"), head)
    return Given(X, *columns)


def _computed(X: Any, columns: Sequence[Any]) -> tuple[Any, ...]:
    """A Dask frame's partitions: on the current cluster, or else one at a time into a file."""
    import dask.dataframe as dd

    if X.ndim != 2:
        raise InputError("X has one axis, but a table has rows and columns. Pass a Dask frame.")
    X, names = X if hasattr(X, "columns") else dd.from_dask_array(X), {}
    own = list(X.columns)
    # In one graph their rows match, even if the order of their source is not repeatable.
    for at, column in enumerate(columns):
        if isinstance(column, dd.Series) and column.npartitions == X.npartitions:
            names[at] = name = _BESIDE.format(at)
            meta = X._meta.assign(**{name: column._meta})
            X = X.map_partitions(_beside, column, name, meta=meta, align_dataframes=False)
    if client := cluster_for(X):
        from surefit.core.rows.cluster.parts import ClusterParts

        parts: Parts = ClusterParts.computed(client, X.to_delayed())
    else:
        parts = Parts.spilled(part.compute(optimize_graph=False) for part in X.to_delayed())
    beside = parts.gather(list(names.values()))
    columns = [
        beside[names[at]].rename(c.name) if at in names else c for at, c in enumerate(columns)
    ]
    return parts.changed(lambda frame: frame.iloc[:, : len(own)], parts.head[own]), *columns


def _beside(frame: pd.DataFrame, column: pd.Series, name: str) -> pd.DataFrame:
    if len(column) != len(frame):
        raise InputError(
            f"A partition of X has {len(frame):,} rows, and that of {column.name!r} has "
            f"{len(column):,}. Take both from one Dask frame."
        )
    return frame.assign(**{name: column.array})


@dataclass(frozen=True, eq=False)
class CheckedRows:
    """`rows` are those of `parts` that have weight, and `cells` their exposures and offsets."""

    parts: Parts
    rows: LabelledRows
    cells: Cells

    def masks(self) -> list[NDArray]:
        """For each part, which rows have weight."""
        is_used = np.zeros(self.rows.n_given, bool)
        is_used[self.rows.used] = True
        return self.parts.split(is_used)

    def map(self, function: Callable[..., Any], *by_part: Any) -> list[Any]:
        """As `Parts.map`, with `masks` as the first argument."""
        return self.parts.map(function, self.masks(), *by_part)

    def split(self, values: NDArray) -> list[NDArray]:
        """A value for each row with weight, by part."""
        return np.split(values, np.searchsorted(self.rows.used, np.cumsum(self.parts.sizes)[:-1]))

    def coded_targets(self, target: Target) -> NDArray:
        """Class codes, or numbers in their own units."""
        y = self.rows.y
        return target.encode(y) if isinstance(target, ClassTarget) else finite_numbers(y)

    def encoded(
        self, schema: TrainingSchema, inputs: Sequence[Input], target: Target, response: Response
    ) -> Encoded:
        """The rows with weight as a network's X and Y. The result gives blocks of so many rows."""
        rows, y = self.rows, self.coded_targets(target)
        Y, weight = response.targets(target, y, target.weigh(y, rows.weight), self.cells)
        by_part = self.masks(), self.split(Y), self.split(weight / weight.sum())
        encode = partial(_encoded, schema, inputs)
        return self.parts.encoded(encode, *by_part, n_outputs=target.n_outputs)


def _encoded(
    schema: TrainingSchema,
    inputs: Sequence[Input],
    frame: pd.DataFrame,
    is_used: NDArray,
    Y: NDArray,
    weight: NDArray,
) -> EncodedPart:
    is_whole, found, columns = bool(is_used.all()), file_types_of(frame), []
    for name, same_column in groupby(inputs, lambda own: own.column.name):
        with in_turn():
            given, kind = frame[name], schema.fields[name].kind
            column = used_rows(given, is_used)
            codes, cells = (
                coded_levels(column)
                if kind is Kind.CATEGORY
                else (None, schema.read_column(name, column, found))
            )
        schema.require_in_range({name: cells})
        if kind is Kind.NUMBER and is_plain_number(given):
            columns.append(given.to_numpy()[:])  # A view.
            continue
        for own in same_column:
            # The position of a level is exact in float32.
            values = own.values(cells) if codes is None else own.values(cells).astype("f4")[codes]
            columns.append(np.zeros(len(frame), values.dtype))
            columns[-1][is_used] = values
    rows = range(len(frame)) if is_whole else np.flatnonzero(is_used)
    return EncodedPart(columns, rows, Y, weight)


def used_rows(column: pd.Series, is_used: NDArray) -> pd.Series:
    return column if is_used.all() else column[is_used]


@in_turn()
def _numbers(column: pd.Series) -> NDArray:
    try:
        return read_cells(column, Kind.NUMBER)
    except InputError as error:
        remedy = str(error).replace("held numbers in training", "needs numbers")
        raise InputError(remedy.replace(", or make it missing", "")) from None


def checked_rows(response: Response, given: Given) -> CheckedRows:
    """Refuse what the loss cannot take. A row with no exposure and y = 0 gets weight 0."""
    frame = given.parts.gather(response.columns)
    rows = labelled_rows(frame, given.y, given.sample_weight)
    cells = {name: _numbers(frame[name])[rows.used] for name in response.columns}
    response.check(cells, rows.used)
    if response.loss.classifies:
        return CheckedRows(given.parts, rows, cells)
    y, labels = finite_numbers(rows.y), [getattr(given.y, "name", None)]
    response.check_targets(y[:, None], cells, labels, rows.used)
    is_empty = response.weights(np.ones(len(y)), cells) == 0
    response.require_evidence(np.array([y.any()]), labels, has_exposure=not is_empty.all())
    if is_empty.any():
        weight = check_weights(given.sample_weight, len(frame)).copy()
        weight[rows.used[is_empty]] = 0
        rows = labelled_rows(frame, given.y, weight)
        cells = {name: own[~is_empty] for name, own in cells.items()}
    return CheckedRows(given.parts, rows, cells)
