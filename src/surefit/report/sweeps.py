"""The values that an effect curve gives to a column."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.report.axes import Axis, date_axis, linear_axis
from surefit.tabular.cells import Kind, read_cells
from surefit.tabular.moments import is_finite

MOST_POINTS = 48

_MOST_LEVELS = 10
_TAIL = 0.01
_HOUR, _DAY, _WEEK = 3600, 86_400, 604_800
_FEWEST_PERIODS = 8
_FIRST_MONDAY = 4 * _DAY
_WEEKDAYS = "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"


@dataclass(frozen=True, eq=False)
class Sweep:
    """`cells` has, for each of `points` in turn, a cell for each row.

    `values` are the file's own, on the scale of `axis`. Categories have no axis.
    """

    points: NDArray
    cells: Any
    values: NDArray
    axis: Axis | None
    detail: str = ""


def sweeps(kind: Kind, column: pd.Series, rows: pd.Series) -> Iterator[Sweep]:
    """None for a column of one value. `rows` are the cells that will be replaced."""
    values = read_cells(column, kind)
    if kind is not Kind.CATEGORY:
        values = values[is_finite(values)]
    if len(pd.unique(values)) < 2:
        return
    if kind is Kind.CATEGORY:
        yield _levels(values, len(rows))
    elif kind is Kind.NUMBER:
        points = _grid(values)
        axis = linear_axis("", points)
        if not (values % 1).any():
            axis = replace(axis, labels={t: s for t, s in axis.labels.items() if t.is_integer()})
        yield Sweep(points, points.repeat(len(rows)), values, axis)
    else:
        own = read_cells(rows, kind)
        yield from _dates(values, np.where(np.isnan(own), values[0], own))


def _levels(values: NDArray, n_rows: int) -> Sweep:
    counts = pd.Series(values).value_counts()
    points = counts.index[:_MOST_LEVELS].to_numpy(object)
    detail = f"the {len(points)} commonest of {len(counts):,}" if len(counts) > len(points) else ""
    return Sweep(points, points.repeat(n_rows), values, None, detail)


def _grid(values: NDArray) -> NDArray:
    """Half are evenly spaced, and half lie where the rows do. Outliers are left out."""
    if len(distinct := np.unique(values)) <= MOST_POINTS // 2:
        return distinct
    quantiles = np.quantile(
        values, np.linspace(_TAIL, 1 - _TAIL, MOST_POINTS // 2), method="nearest"
    )
    low, high = quantiles[[0, -1]] if quantiles[0] < quantiles[-1] else distinct[[0, -1]]
    even = np.linspace(low, high, MOST_POINTS // 2)
    return np.unique([*quantiles, *(even if (distinct % 1).any() else even.round())])


def _dates(values: NDArray, own: NDArray) -> Iterator[Sweep]:
    """Rows keep their weekday and hour along the trend, which a coarse grid would else jumble."""
    start, span = values.min(), np.ptp(values)
    period = next((each for each in (_WEEK, _DAY) if span >= _FEWEST_PERIODS * each), None)
    if period is None:
        points = _grid(values)
        yield Sweep(points, _as_dates(points.repeat(len(own))), values, date_axis("", points))
    else:
        starts = start + period * np.unique(np.linspace(0, span // period - 1, MOST_POINTS).round())
        cells = _as_dates(starts[:, None] + (own - start) % period)
        yield Sweep(starts + period / 2, cells, values, date_axis("", values))
    if span >= 2 * _WEEK:
        labels = dict(zip(np.arange(7.0).tolist(), _WEEKDAYS, strict=True))
        yield from _cycle(values, own, _DAY, Axis("", -0.5, 6.5, labels), "by weekday")
    if span >= 2 * _DAY:
        labels = {float(hour): f"{hour}:00" for hour in range(0, 24, 6)}
        yield from _cycle(values, own, _HOUR, Axis("", -0.5, 23.5, labels), "by hour")


def _cycle(values: NDArray, own: NDArray, unit: int, axis: Axis, detail: str) -> Iterator[Sweep]:
    def phase(seconds: NDArray) -> NDArray:
        return (seconds - _FIRST_MONDAY) // unit % (axis.high - axis.low)

    if len(points := np.unique(phase(values))) > 2:
        cells = _as_dates(own + unit * (points[:, None] - phase(own)))
        yield Sweep(points, cells, phase(values), axis, detail)


def _as_dates(seconds: NDArray) -> NDArray:
    return (1e3 * seconds.ravel()).round().astype(np.int64).astype("datetime64[ms]")
