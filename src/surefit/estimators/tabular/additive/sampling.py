"""The rows on which a long table's knots, alpha and gains are chosen. A short one gives all.

Each row has a key, uniform in [0, 1), that follows its content and not its position. The sample is
the rows whose key is below their *chance*, weighted by one over it. To keep validation honest, the
few rows of one ID or group share a key. The most extreme rows are added, so that the ranges and the
checks of the target hold for all rows. Levels and classes are counted over all rows.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.core.moments import is_finite
from surefit.core.rows.distinct import row_hashes
from surefit.core.runtime.warning_filters import in_turn
from surefit.estimators.tabular.additive.given_rows import CheckedRows, used_rows
from surefit.estimators.tabular.encoding.cells import (
    Cells,
    Kind,
    Name,
    coded_levels,
    kind_of,
    read_cells,
    zone_of,
)
from surefit.estimators.tabular.encoding.roles import is_named_id, is_schedule, possible_times
from surefit.estimators.tabular.encoding.targets import (
    ClassTarget,
    Target,
    finite_numbers,
    sorted_labels,
)
from surefit.estimators.tabular.encoding.training_data import (
    LabelledRows,
    WholeTable,
    comparable,
)
from surefit.estimators.tabular.selection.validation import group_hashes

LONG_ROWS = 100_000  # A table with more is sampled.
SAMPLE_ROWS = 80_000

_CLASS_SHARE = 1 / 40  # Of the sample, what a rare class gets if it has the rows.
_EXTREMES = 3  # For each end of each column.
_ROWS_KEPT_TOGETHER = 80  # A value with more rows recurs in a sample of single rows too.
_RECURRING = 0.2  # The least share of the rows, among which an ID recurs.

Kinds = Mapping[Name, Kind]
Tally = tuple[NDArray, NDArray, NDArray]  # A column's levels, with their weights and their rows.


@dataclass(frozen=True, eq=False)
class Sample:
    """`rows` stand for all of `table`, and `whole` has what they cannot show.

    `noise` is the price of noise on all rows, over that on these. `is_first` marks one copy of
    each of the table's distinct rows.
    """

    table: CheckedRows
    rows: LabelledRows
    whole: WholeTable = field(default_factory=WholeTable)
    noise: float = 1.0
    is_first: NDArray | None = None

    @property
    def is_all(self) -> bool:
        return self.is_first is None

    def tallies(
        self, names: list[Name], target: Target, *, count_copies: bool
    ) -> dict[Name, Tally]:
        """Over all rows. Without `count_copies`, equal rows count as one."""
        table = self.table
        assert self.is_first is not None
        by_row = (
            target.weigh(table.coded_targets(target), table.rows.weight),
            self.is_first | count_copies,
        )
        found = table.map(partial(_tallies, names), *map(table.split, by_row))
        totals = {}
        for name, parts in zip(names, zip(*found, strict=True), strict=True):
            levels, weights, counts = map(np.concatenate, zip(*parts, strict=True))
            codes, levels = pd.factorize(levels)
            totals[name] = levels, np.bincount(codes, weights), np.bincount(codes, counts)
        return totals


def draw_sample(
    table: CheckedRows,
    groups: Any,
    categorical: Collection[Name],
    *,
    has_classes: bool,
    class_weight: Any,
    effort: float = 1.0,
) -> Sample:
    """The columns in `categorical` are categories. `effort` scales both limits on the rows."""
    rows, parts, size = table.rows, table.parts, effort * SAMPLE_ROWS
    if len(rows.used) <= effort * LONG_ROWS:
        return Sample(table, replace(rows, frame=parts.take(rows.used)))
    y = sorted_labels(rows.y)[1] if has_classes else finite_numbers(rows.y)
    kinds = _common_kinds(table) | dict.fromkeys(categorical, Kind.CATEGORY)
    content = row_hashes([y], np.concatenate(table.map(partial(_content, kinds))))
    keys = _keys(row_hashes([rows.weight], content))
    chance = _chances(y, size) if has_classes else np.full(len(y), size / len(y))

    cells, zones = _read(table, keys < chance, kinds)
    units = (
        _repeated_id(table, cells, kinds, size) if groups is None else group_hashes(groups, rows)
    )
    if units is not None:
        keys = np.where(_sizes(units) <= _ROWS_KEPT_TOGETHER, _uniform(units), keys)
        cells, zones = _read(table, keys < chance, kinds)
    is_drawn = keys < chance
    for extra in _extremes(table, cells, kinds, zones, content, y, is_drawn):
        is_drawn[extra], chance[extra] = True, 1.0

    whole = WholeTable(
        {name for name, kind in kinds.items() if kind is Kind.CATEGORY},
        {name: _has_schedule(table, name, kinds) for name in possible_times(cells, kinds)},
        ClassTarget.fit(rows.y, rows.weight, class_weight) if has_classes else None,
        len(y),
    )
    used, chance, weight = rows.used[is_drawn], chance[is_drawn], rows.weight[is_drawn]
    drawn = LabelledRows(parts.take(used), rows.y[is_drawn], weight / chance, used, rows.n_given)
    if whole.target:  # A rare class has the large residuals, and so most of the noise.
        shares = np.bincount(y, whole.target.weigh(y, rows.weight))
        weight = whole.target.weigh(y[is_drawn], weight) * (1 - shares / shares.sum())[y[is_drawn]]
    noise = np.sqrt(np.sum(weight**2 / chance) / np.sum((weight / chance) ** 2))
    return Sample(table, drawn, whole, float(noise), ~pd.Series(content).duplicated().to_numpy())


def _common_kinds(table: CheckedRows) -> dict[Name, Kind]:
    """A column that the parts read differently is a category."""
    found = (set(own) - {None} for own in zip(*table.map(_kinds), strict=True))
    kinds = [own.pop() if len(own) == 1 else Kind.CATEGORY for own in found]
    return dict(zip(table.parts.columns, kinds, strict=True))


def _keys(hashes: NDArray) -> NDArray:
    """Each copy of a row gets a key of its own, so that a common row keeps its share."""
    order = np.argsort(hashes)
    ordered, keys = hashes[order], np.empty(len(hashes))
    copies = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    keys[order] = _uniform(row_hashes([copies], ordered))
    return keys


def _uniform(hashes: NDArray) -> NDArray:
    return (row_hashes([np.ones(len(hashes))], hashes) >> np.uint64(11)) * 2.0**-53


def _chances(classes: NDArray, size: float) -> NDArray:
    counts = np.bincount(classes)
    least = size * min(_CLASS_SHARE, 1 / (2 * len(counts)))
    return (least / counts).clip(size / len(classes), 1)[classes]


def _read(table: CheckedRows, is_drawn: NDArray, kinds: Kinds) -> tuple[Cells, dict[Name, Any]]:
    """These rows' cells, and the zones of their dates."""
    frame = table.parts.take(table.rows.used[is_drawn])
    with in_turn():
        zones = {name: zone_of(frame[name]) for name in kinds if kinds[name] is Kind.DATE}
        return {
            name: read_cells(frame[name], kinds[name], zones.get(name)) for name in kinds
        }, zones


def _sizes(units: NDArray) -> NDArray:
    """For each row, how many have its value."""
    codes = pd.factorize(units)[0]
    return np.bincount(codes)[codes]


def _repeated_id(table: CheckedRows, cells: Cells, kinds: Kinds, size: float) -> NDArray | None:
    """The hashes of the column that is likeliest to be an ID with few rows for each value.

    Single rows would hide such an ID. If it is none, to draw by its values does no harm.
    """
    best, found = None, None
    for name, own in cells.items():
        is_text = kinds[name] is Kind.CATEGORY
        is_code = is_text or (
            kinds[name] is Kind.NUMBER and not (np.abs(own - own.round()) > 0).any()
        )
        if not is_code or len(pd.unique(own)) < size / _ROWS_KEPT_TOGETHER:
            continue
        hashes = np.concatenate(table.map(partial(_content, {name: kinds[name]})))
        sizes = _sizes(hashes)
        if np.mean((sizes > 1) & (sizes <= _ROWS_KEPT_TOGETHER)) >= _RECURRING:
            spread = np.sum(sizes) * np.sum(1 / np.sort(sizes))  # Least for equal sizes.
            rank = is_named_id(name), is_text, -spread
            best, found = (rank, hashes) if best is None or rank > best else (best, found)
    return found


def _extremes(
    table: CheckedRows,
    cells: Cells,
    kinds: Kinds,
    zones: Mapping[Name, Any],
    content: NDArray,
    y: NDArray,
    is_drawn: NDArray,
) -> list[NDArray]:
    """The rows that lie farthest outside the sample's ranges, or have a class that it lacks."""
    ends = {name: _ends(own) for name, own in cells.items() if kinds[name] is not Kind.CATEGORY}
    found = table.map(partial(_outside, kinds, zones, ends), table.split(np.arange(len(y))))
    sides = [tuple(map(np.concatenate, zip(*own, strict=True))) for own in zip(*found, strict=True)]
    if y.dtype.kind == "f":
        sides += _beyond(y, _ends(y[is_drawn]), np.arange(len(y)))
    else:
        absent = (
            np.flatnonzero(y == code) for code in np.setdiff1d(np.arange(y.max() + 1), y[is_drawn])
        )
        sides += [(rows, np.zeros(len(rows))) for rows in absent]
    return [rows[np.lexsort([content[rows], far])[-_EXTREMES:]] for rows, far in sides]


def _ends(cells: NDArray) -> tuple[float, float]:
    finite = cells[is_finite(cells)]
    return finite.min(initial=np.inf), finite.max(initial=-np.inf)


def _beyond(
    cells: NDArray, ends: tuple[float, float], rows: NDArray
) -> Iterator[tuple[NDArray, NDArray]]:
    """For each end, the rows past it, with numbers that grow outwards."""
    for sign, is_past in ((-1, cells < ends[0]), (1, cells > ends[1])):
        at = np.flatnonzero(is_past)
        at = at[is_finite(cells[at])]
        yield rows[at], sign * cells[at]


def _has_schedule(table: CheckedRows, name: Name, kinds: Kinds) -> bool:
    times = np.concatenate(table.map(partial(_cells, name, kinds[name], None)))
    return is_schedule(times[is_finite(times)])


# Part functions. `is_used` marks the rows that have weight.


def _kinds(frame: pd.DataFrame, is_used: NDArray) -> list[Kind | None]:
    """None where the part has no cell to tell by."""
    with in_turn():
        columns = (used_rows(column, is_used) for _, column in frame.items())
        return [kind_of(own) if _has_cell(own) else None for own in columns]


def _has_cell(column: pd.Series) -> bool:
    return bool((column.notna() & (column.dtype.kind != "O" or column != "")).any())


def _cells(name: Name, kind: Kind, zone: Any, frame: pd.DataFrame, is_used: NDArray) -> NDArray:
    """As numbers. A level stands in by its hash."""
    with in_turn():
        column = used_rows(frame[name], is_used)
        if kind is not Kind.CATEGORY:
            return read_cells(column, kind, zone)
        codes, levels = coded_levels(column)
        return comparable(levels)[codes]


def _content(kinds: Kinds, frame: pd.DataFrame, is_used: NDArray) -> NDArray:
    return row_hashes(_cells(name, kind, None, frame, is_used) for name, kind in kinds.items())


def _outside(
    kinds: Kinds,
    zones: Mapping[Name, Any],
    ends: Mapping[Name, tuple[float, float]],
    frame: pd.DataFrame,
    is_used: NDArray,
    rows: NDArray,
) -> list[tuple[NDArray, NDArray]]:
    cells = (_cells(name, kinds[name], zones.get(name), frame, is_used) for name in ends)
    return [
        side
        for own, name in zip(cells, ends, strict=True)
        for side in _beyond(own, ends[name], rows)
    ]


def _tallies(
    names: list[Name], frame: pd.DataFrame, is_used: NDArray, weight: NDArray, counts: NDArray
) -> list[Tally]:
    tallies = []
    for name in names:
        with in_turn():
            codes, levels = coded_levels(used_rows(frame[name], is_used))
        weights, n_rows = (np.bincount(codes, own, len(levels)) for own in (weight, counts))
        tallies.append((levels[weights > 0], weights[weights > 0], n_rows[weights > 0]))
    return tallies
