"""The first stage of a fit: from the arguments of `fit` to what every model learns from."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from surefit.core.rows.distinct import DistinctRows, distinct_rows
from surefit.core.runtime.errors import InputError, require_memory
from surefit.core.runtime.validation import check_weights, warn_of_wild_targets
from surefit.core.runtime.warning_filters import in_turn
from surefit.core.runtime.wording import quoted
from surefit.estimators.tabular.encoding.cells import (
    MAX_COLUMNS,
    Cells,
    Kind,
    Name,
    case_variants,
    chosen_columns,
    kind_of,
    order_of,
    read_cells,
    respelled,
    zone_of,
)
from surefit.estimators.tabular.encoding.columns import MAX_LEVELS, ScaledColumn
from surefit.estimators.tabular.encoding.encoder import (
    FEW_VALUES,
    ID_LIKE,
    Encoder,
    fit_encoder,
    max_levels,
)
from surefit.estimators.tabular.encoding.roles import named_time, time_and_id
from surefit.estimators.tabular.encoding.schema import (
    ColumnRange,
    TrainingSchema,
    special_file_types,
)
from surefit.estimators.tabular.encoding.targets import (
    NO_LIMITS,
    ClassTarget,
    ScaledTarget,
    Target,
    finite_numbers,
    natural_limits,
    residuals,
    sorted_labels,
)

# Reading, merging, splitting and the solver each hold the table once.
_COPIES = 4

_SMALL_ROWS, _SMALL_CELLS = 2000, 200_000


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The rows of positive weight. `used` holds their positions among the `n_given` rows.

    Weights are rescaled so that their sums cannot overflow.
    """

    frame: pd.DataFrame
    y: NDArray
    weight: NDArray
    used: NDArray
    n_given: int


@dataclass(frozen=True, eq=False)
class MergedRows:
    """The distinct rows, in canonical order.

    The solver amplifies a difference in the last bit, so every statistic is taken over these.
    Then shuffled, repeated and weighted rows all give the same model. `y` is their target as
    numbers or class codes.
    """

    distinct: DistinctRows
    kinds: dict[Name, Kind]
    cells: Cells
    y: NDArray
    zones: dict[Name, str]

    @cached_property
    def is_discrete(self) -> bool:
        """Whether all columns and the target have so few values that rows repeat by nature."""
        return all(len(pd.unique(each)) <= FEW_VALUES for each in (self.y, *self.cells.values()))

    @property
    def copies(self) -> NDArray:
        """How often each was given, whatever its weight."""
        return np.bincount(self.distinct.inverse)

    def feature_hashes(self) -> NDArray:
        """Equal for rows that differ in their target alone."""
        content = np.column_stack([comparable(values) for values in self.cells.values()])
        alike = distinct_rows(content, np.ones(len(content)))
        return alike.hashes[alike.inverse]


@dataclass(frozen=True)
class WholeTable:
    """What a sample cannot show of its table.

    These are the columns that are categories, whether each possible time column has a schedule, the
    weights of the classes, and the number of rows.
    """

    categorical: Collection[Name] = ()
    schedules: Mapping[Name, bool] = field(default_factory=dict)
    target: ClassTarget | None = None
    n_rows: int = 0


@in_turn()
def labelled_rows(frame: pd.DataFrame, y: Any, sample_weight: Any) -> LabelledRows:
    """Rows of weight zero go first of all, so that they cannot even decide a column's type."""
    y = _read_target(y, len(frame))
    weight = check_weights(sample_weight, len(frame))
    used = np.flatnonzero(weight)
    if len(missing := used[pd.isna(y[used])]):
        raise InputError(
            f"y is missing (NaN) in {len(missing)} row(s), the first being row {missing[0]} "
            "(counting from 0). Drop the rows that have no target."
        )
    own = frame if len(used) == len(frame) else frame.iloc[used]
    return LabelledRows(own, y[used], weight[used], used, len(frame))


def merge_rows(rows: LabelledRows, y: NDArray, categorical: set[Name]) -> MergedRows:
    """`y` is the target as numbers or class codes."""
    kinds = {
        name: Kind.CATEGORY if name in categorical else kind_of(column)
        for name, column in rows.frame.items()
    }
    dates = (name for name, kind in kinds.items() if kind is Kind.DATE)
    zones = {name: zone for name in dates if (zone := zone_of(rows.frame[name]))}
    cells = {
        name: read_cells(rows.frame[name], kind, zones.get(name)) for name, kind in kinds.items()
    }
    content = np.array([comparable(values) for values in (*cells.values(), y)]).T
    distinct = distinct_rows(content, rows.weight)
    cells = {name: values[distinct.first] for name, values in cells.items()}
    return MergedRows(distinct, kinds, cells, y[distinct.first], zones)


def require_few_columns(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"X has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Drop some, or check that the table is not transposed."
        )


def require_table_memory(n_rows: int, n_columns: int) -> None:
    require_memory(
        8.0 * _COPIES * n_rows * n_columns,
        purpose=f"A table of {n_rows:,} rows and {n_columns:,} numbers a row",
        remedy="Fit a sample of the rows, or drop some columns.",
    )


def _read_target(y: Any, n_rows: int) -> NDArray:
    """One value per row, of the type that was given."""
    if y is None:
        raise InputError("A fit requires y to be passed, but the target y is None. Pass it.")
    values = np.asarray(y)
    if values.dtype.kind == "U" and pd.isna(cells := np.asarray(y, dtype=object)).any():
        values = cells  # NumPy would spell a NaN among words as the label "nan".
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"y has shape {values.shape}, but X has {n_rows} rows. Pass one target per row."
        )
    return column_or_1d(values, warn=True)


def comparable(values: NDArray) -> NDArray:
    """Text stands in by its hash, of which 53 bits fit a float64."""
    if values.dtype == object:
        values = pd.util.hash_array(values) >> np.uint64(11)
    return values.astype(np.float64, copy=False)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A training table, read, checked and encoded.

    Attributes
    ----------
    rows : LabelledRows
        The rows of positive weight, as they were given.
    merged : MergedRows
        The n distinct ones, with their cells.
    schema : TrainingSchema
        What was found out about the columns.
    encoder : Encoder
        The plain one: each useful column once, as a z-score or as levels.
    target : Target
        How y is encoded.
    y, weight : ndarray of shape (n,)
        The encoded target, and weights that include the class weights.
    target_range, limits : (float, float)
        In the target's own units, its natural range, and the one that predictions are cut to.
    needs_events : bool
        The model has a log link, so it can learn nothing from targets that are all 0.
    """

    rows: LabelledRows
    merged: MergedRows
    schema: TrainingSchema
    encoder: Encoder
    target: Target
    y: NDArray
    weight: NDArray
    target_range: tuple[float, float]
    limits: tuple[float, float]
    needs_events: bool = False

    @property
    def cells(self) -> Cells:
        return self.merged.cells

    @property
    def is_small(self) -> bool:
        """Whether NumPy would be done before the kernels were compiled."""
        return len(self.y) <= min(_SMALL_ROWS, _SMALL_CELLS // len(self.schema.names))

    def can_learn(self, rows: NDArray) -> bool:
        """From these distinct rows alone."""
        lacks_events = self.needs_events and not self.merged.y[rows].any()
        return self.target.can_learn(self.y[rows]) and not lacks_events

    @in_turn()
    def with_rows(self, rows: LabelledRows) -> "TrainingData":
        """The same encodings, on all the rows that these are a sample of."""
        target, kinds = self.target, self.merged.kinds
        numbers = (
            target.encode(rows.y) if isinstance(target, ClassTarget) else finite_numbers(rows.y)
        )
        merged = merge_rows(rows, numbers, {name for name in kinds if kinds[name] is Kind.CATEGORY})
        y = target.encode(rows.y[merged.distinct.first])
        weight = target.weigh(y, merged.distinct.weight)
        return replace(self, rows=rows, merged=merged, y=y, weight=weight)

    def clip(self, outputs: NDArray) -> NDArray:
        """A network's outputs, cut to the `limits`."""
        low, high = ((end - self.target.centre) / self.target.scale for end in self.limits)
        return outputs.clip(low, high)

    def residuals(self, outputs: NDArray, rows: NDArray | slice = slice(None)) -> NDArray:
        """Of a network's outputs on these distinct rows, (rows, target width)."""
        return residuals(self.target, self.y[rows], self.clip(outputs))


@in_turn()
def encode_rows(
    rows: LabelledRows,
    *,
    has_classes: bool,
    stacklevel: int,
    class_weight: Any = None,
    categorical_features: Any = None,
    time_column: Any = "auto",
    find_roles: bool = True,
    is_minimal: bool = False,
    set_aside: Collection[Name] = (),
    whole: WholeTable | None = None,
) -> TrainingData:
    """Merge equal rows, and fit the plain encoder and the target's.

    With `find_roles`, look for a time column and an ID column. The proof of a wide scope needs few
    inputs, and speaks of the network alone. So with `is_minimal`, rare levels and the ID get no
    inputs, and predictions are not cut. The columns in `set_aside` are read, and are no features.
    """
    frame, whole, stacklevel = rows.frame, whole or WholeTable(), stacklevel + 2
    require_table_memory(*frame.shape)
    chosen = chosen_columns(categorical_features, list(frame.columns))
    categorical = chosen.union(whole.categorical)
    numbers = sorted_labels(rows.y)[1] if has_classes else finite_numbers(rows.y)
    merged = merge_rows(rows, numbers, categorical)
    kinds = {name: kind for name, kind in merged.kinds.items() if name not in set_aside}
    time, ids = named_time(time_column, merged.cells, kinds), None
    if find_roles:
        order = merged.distinct.first
        time, ids = time_and_id(merged.cells, kinds, merged.y, order, time_column, whole.schedules)
    if ids is not None and merged.kinds[ids] is not Kind.CATEGORY:
        merged, kinds[ids] = merge_rows(rows, numbers, categorical | {ids}), Kind.CATEGORY

    first, weight, cells = merged.distinct.first, merged.distinct.weight, merged.cells
    y = rows.y[first]
    target = whole.target or (
        ClassTarget.fit(y, weight, class_weight) if has_classes else ScaledTarget.fit(y, weight)
    )
    most_levels = MAX_LEVELS if is_minimal else max_levels(cells, kinds, whole.n_rows or len(y))
    copies = merged.copies if merged.is_discrete else None
    keep = chosen if time is None else chosen | {time}
    orders = {name: order_of(column) for name, column in frame.items()}
    encoder, ignored = fit_encoder(cells, kinds, weight, keep, most_levels, copies, orders)
    if is_minimal and ids is not None:
        encoder, ignored = encoder.without([ids]), ignored | {ids: ID_LIKE}
    require_table_memory(len(rows.used), encoder.width + target.width)
    if identifiers := [name for name in ignored if ignored[name] == ID_LIKE and name != ids]:
        warnings.warn(
            f"The columns {quoted(identifiers)} look like identifiers, with a different value in "
            "nearly every distinct row, and are left out. To use one, convert it to numbers under "
            "another name, or to categories that several rows share.",
            stacklevel=stacklevel,
        )
    target_range = NO_LIMITS
    if not has_classes:
        warn_of_wild_targets(merged.y, rows.used[first], stacklevel=stacklevel)
        target_range = natural_limits(merged.y, may_drift=time is not None)

    scaled = {c.name: c for c in encoder.columns if isinstance(c, ScaledColumn)}
    ranges = {
        name: ColumnRange.of(column, cells[name], is_time=name == time)
        for name, column in scaled.items()
        if column.low < column.high
    }
    types = {name: own for name, own in special_file_types(frame).items() if name in scaled}
    schema = TrainingSchema(list(frame.columns), ignored, ranges, merged.zones, types, time, ids)
    y, limits = target.encode(y), NO_LIMITS if is_minimal else target_range
    weight = target.weigh(y, weight)
    return TrainingData(rows, merged, schema, encoder, target, y, weight, target_range, limits)


def without_case_variants(rows: LabelledRows, *, stacklevel: int) -> LabelledRows:
    """With one spelling for each label."""
    with in_turn():
        meant = pd.api.types.infer_dtype(rows.y) == "string" and case_variants(rows.y)
    if not meant:
        return rows
    warnings.warn(
        f"The labels {quoted(list(meant))} differ from {quoted(list(meant.values()))} only in "
        "letter case or spacing, and count as those. To keep them apart, rename them.",
        stacklevel=stacklevel + 1,
    )
    return replace(rows, y=respelled(rows.y, meant))
