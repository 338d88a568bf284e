"""The kinds of member, and a table binned for one of them into the codes that the solver takes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.core.kernels.growth.lookup_rows import LookupRows
from surefit.estimators.tabular.encoding.cells import Cells, Name
from surefit.estimators.tabular.encoding.columns import (
    MAX_KNOTS,
    Column,
    CurveColumn,
    Cycle,
    OneHotColumn,
    ScaledColumn,
    Shape,
    cycles_in,
    fit_curve,
)
from surefit.estimators.tabular.encoding.encoder import Encoder, max_inputs
from surefit.estimators.tabular.encoding.training_data import TrainingData
from surefit.networks.inputs import append_ones

# A column's curve has this variance from end to end, or a little for each bin if they are few.
_CURVE_VARIANCE, _BIN_VARIANCE = 12.0, 3.0
_EVEN_SHARE, _TAIL_SHARE = 0.6, 0.8  # Of that variance, for ramps by their count and their width.
_MOST_CURVE_INPUTS = 2048
_MOST_DENSE_CURVE_INPUTS = 384  # On a small table each costs as much as any other input.
_FEWEST_BINS = 4
_ROWS_PER_BIN = 6
_CYCLE_BINS = 48
_MOST_WHITENED = 512
_WHITENING_FLOOR = 0.003
_LEAST_GAIN = 0.02  # Of an input's first gain.


@dataclass(frozen=True)
class MemberConfig:
    """How one kind of member is encoded and trained. Users meet its `name` as a style.

    Each input is multiplied by a gain. Weight on an input of high gain is cheap, so the gains act
    as a prior.

    Attributes
    ----------
    rate : float
        Adam's learning rate.
    linear_gain, curve_gain : float
        The gain of a z-score, and that of all a column's bins together.
    bins, shape
        Of each numeric column's curve.
    smoothness : float
        The gain of a hat is its Brownian one to this power.
    whitened : bool
        Whether the z-scores are decorrelated.
    relevance : float
        How far each round moves the gains towards the inputs in use.
    has_hinge : bool
        Whether a classifier's loss is the squared hinge.
    width : int
        Its neurons on a table of middling size.
    converges : bool
        Whether the member is grown to convergence after its path. It then needs more penalty than
        the path suggests, and predicts as it is, without a temperature.
    """

    name: str
    rate: float
    linear_gain: float = 1.0
    curve_gain: float = 0.0
    bins: int = 0
    shape: Shape = Shape.RAMPS
    smoothness: float = 1.0
    whitened: bool = False
    relevance: float = 0.25
    has_hinge: bool = False
    width: int = 128
    converges: bool = False


_HATS = partial(MemberConfig, shape=Shape.HATS)

# The first wave has the two kinds that differ most. Each leads a wave of more like itself.
FIRST_WAVE = (
    _HATS("fine", 0.007, 0.3, 1.0, bins=128, smoothness=0.9),
    _HATS("whitened", 0.02, 1.0, 0.2, bins=8, smoothness=2.0, whitened=True, has_hinge=True),
)
LATER_WAVES = {
    "fine": (
        _HATS("rough", 0.007, 0.3, 1.0, bins=128, smoothness=0.4, relevance=0.2, width=256),
        MemberConfig("steps", 0.006, 0.2, 1.0, bins=64, has_hinge=True),
    ),
    "whitened": (
        _HATS("wide", 0.012, 0.8, 1.0, bins=24, smoothness=1.8, has_hinge=True, width=256),
        MemberConfig("gentle", 0.012, 1.0, 0.35, bins=32, relevance=0.4),
    ),
}

# For the scopes whose proofs need few inputs.
PLAIN = MemberConfig("plain", 0.025, relevance=0.0, converges=True)


def has_curves(data: TrainingData, n_rows: int) -> bool:
    """Whether there is room for them, if the whole table has so many rows."""
    return _most_bins(data, n_rows) >= _FEWEST_BINS


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """`rows` are the training rows under `encoder`, without its `gains`, for `LookupTrainer`.

    `spreads` are the inputs' standard deviations, also without. Inputs of one of the `groups` are
    thought to be about equally relevant.
    """

    encoder: Encoder
    rows: LookupRows | NDArray
    gains: NDArray
    spreads: NDArray
    groups: NDArray

    def lookup_rows(self, cells: Cells, unclipped: Cells) -> LookupRows | NDArray:
        """Other rows in the form of `rows`. Cycles go by the dates in `unclipped`."""
        return _rows(self.encoder, cells, unclipped, is_dense=isinstance(self.rows, np.ndarray))

    def relevant_gains(self, hidden: NDArray, gains: NDArray, power: float) -> NDArray:
        """Gains that favour what these hidden weights use, and keep the total variance."""
        use = np.square(hidden[:-1], dtype=np.float64).sum(axis=1)
        use += (np.bincount(self.groups, use) / np.bincount(self.groups))[self.groups]
        wanted = self.gains * (use * (gains / self.gains) ** 2) ** power
        if not (size := np.linalg.norm(wanted * self.spreads)):
            return gains
        wanted *= np.linalg.norm(self.gains * self.spreads) / size
        return np.maximum(wanted, _LEAST_GAIN * self.gains)


class _Lookup(NamedTuple):
    """A column whose inputs are looked up, with each one's gain, spread and group."""

    column: CurveColumn | OneHotColumn
    gains: NDArray
    spreads: NDArray
    groups: NDArray


def bin_table(
    config: MemberConfig,
    data: TrainingData,
    n_rows: int,
    rng: np.random.Generator,
    only_cycles_of: Name | None = None,
) -> BinnedTable:
    """The plain inputs, and curves. Of the column `only_cycles_of`, only its cycles.

    `data` may be a sample of `n_rows` rows.
    """
    plain, cells, weight = data.encoder, data.cells, data.weight
    lookups = [_levels(column) for column in plain.columns if isinstance(column, OneHotColumn)]
    lookups += [
        curve
        for curve in _curves(config, data, _most_bins(data, n_rows), rng)
        if curve.column.name != only_cycles_of or getattr(curve.column, "cycle", None)
    ]
    scaled = _scaled(plain.without([only_cycles_of]).columns)
    dense = Encoder(scaled).encode(cells, np.arange(len(weight)))
    if lookups and not scaled:
        dense = dense[:, :0]  # Only a table without any input needs the column of zeros.
    shares, mixing = weight / weight.sum(), None
    if config.whitened and 1 < dense.shape[1] <= _MOST_WHITENED:
        variances, axes = np.linalg.eigh((dense.T * shares) @ dense)
        mixing = axes / np.sqrt(variances.clip(0) + _WHITENING_FLOOR)
        dense = dense @ mixing

    gains = np.concatenate([[config.linear_gain] * dense.shape[1], *(x.gains for x in lookups)])
    spreads = np.concatenate([np.sqrt(shares @ dense**2), *(x.spreads for x in lookups)])
    groups = list(range(dense.shape[1]))
    for each in lookups:
        groups.extend(max(groups, default=-1) + 1 + each.groups)
    columns = [each.column for each in lookups]
    encoder = Encoder((*scaled, *columns), gains, mixing)
    rows = _rows(encoder, cells, cells, is_dense=data.is_small and n_rows == len(weight))
    return BinnedTable(encoder, rows, gains, spreads, np.array(groups))


def _scaled(columns: Iterable[Column]) -> tuple[ScaledColumn, ...]:
    return tuple(column for column in columns if isinstance(column, ScaledColumn))


def _most_bins(data: TrainingData, n_rows: int) -> int:
    """For each numeric column, if all their curves are to fit beside the plain inputs."""
    most = _MOST_DENSE_CURVE_INPUTS if data.is_small else _MOST_CURVE_INPUTS
    spare = min(max_inputs(n_rows) - data.encoder.width, most)
    # A column of few values leaves its bins to the others.
    counts = [len(pd.unique(data.cells[own.name])) - 1 for own in _scaled(data.encoder.columns)]
    limits = np.arange(MAX_KNOTS)
    return int(limits[np.minimum.outer(limits, counts).sum(axis=1) <= spare].max(initial=0))


def _levels(column: OneHotColumn) -> _Lookup:
    means, gains, n = column.means, np.ones(column.width), column.n_ordered
    gains[:n] = min(1, np.sqrt(_CURVE_VARIANCE / max(n, 1)))
    spreads = np.sqrt((means * (1 - means)).clip(0))
    return _Lookup(column, gains, spreads, np.zeros(column.width, np.int64))


def _curves(
    config: MemberConfig, data: TrainingData, most_bins: int, rng: np.random.Generator
) -> Iterator[_Lookup]:
    if not config.bins:
        return
    cells, weight = data.cells, data.weight
    n_bins = min(config.bins, max(len(weight) // _ROWS_PER_BIN, _FEWEST_BINS), most_bins)
    for column in _scaled(data.encoder.columns):
        # A z-score cannot stand in for a cycle, so those always get a high gain.
        wanted: list[tuple[Cycle | None, int, float]] = [
            (cycle, _CYCLE_BINS, max(config.curve_gain, 0.7)) for cycle in cycles_in(column)
        ]
        if n_bins >= _FEWEST_BINS:
            wanted.append((None, n_bins, config.curve_gain))
        for cycle, count, gain in wanted:
            fitted = fit_curve(column, cells[column.name], weight, config.shape, cycle, count, rng)
            if fitted:
                yield _curve(*fitted, gain, config.smoothness)


def _curve(column: CurveColumn, spreads: NDArray, gain: float, smoothness: float) -> _Lookup:
    levels = column.basis.levels  # All 0 for ramps.
    variances = column.basis.variances * 0.5 ** ((smoothness - 1) * (levels - 1).clip(0))
    if column.shape is Shape.RAMPS and not column.cycle:
        # A long tail is one wide bin, across which a curve must be free to turn.
        widths = np.diff(column.knots)
        variances = _EVEN_SHARE * variances + _TAIL_SHARE * widths / widths.sum()
    total = min(_CURVE_VARIANCE, _BIN_VARIANCE * column.width)
    return _Lookup(column, gain * np.sqrt(total * variances), spreads, levels)


def _rows(
    encoder: Encoder, cells: Cells, unclipped: Cells, *, is_dense: bool
) -> LookupRows | NDArray:
    scaled, rows = _scaled(encoder.columns), np.arange(len(next(iter(cells.values()))))
    columns = [column for column in encoder.columns if not isinstance(column, ScaledColumn)]
    dense = Encoder(scaled, mixing=encoder.mixing).encode(cells, rows)
    dense = dense[:, :0] if columns and not scaled else dense
    own = [(unclipped if getattr(each, "cycle", None) else cells)[each.name] for each in columns]
    if not is_dense:
        return _lookup_rows(dense, columns, own)
    parts = (column.encode(values) for column, values in zip(columns, own, strict=True))
    return np.hstack([dense, *parts, np.ones((len(rows), 1))], dtype=np.float32)


def _lookup_rows(
    dense: NDArray, columns: list[CurveColumn | OneHotColumn], cells: list[NDArray]
) -> LookupRows:
    nodes = np.zeros((len(dense), len(columns)), np.int32)
    fractions = np.zeros(nodes.shape, np.float32)
    links, shares = [np.zeros((0, 3), np.int64)], [np.zeros((0, 2))]
    first, blanks = dense.shape[1] + 1, []
    for place, column in enumerate(columns):
        own, fractions[:, place] = column.locate(cells[place])
        nodes[:, place] = first + own
        if isinstance(column, CurveColumn):
            links.append(first + column.basis.links)
            shares.append(column.basis.shares)
            blanks.append(first + len(column.knots))
        else:
            own = np.arange(column.width)
            links.append(first + np.column_stack([own, (own - 1).clip(0), own]))
            shares.append(np.column_stack([(own > 0) & (own < column.n_ordered), 0 * own]))
            blanks.append(first + column.width)
        first = blanks[-1] + 1
    return LookupRows(
        append_ones(dense).astype(np.float32),
        nodes,
        fractions,
        np.concatenate(links),
        np.concatenate(shares, dtype=np.float32),
        np.concatenate([[], *(column.means for column in columns)], dtype=np.float32),
        np.cumsum([column.width for column in columns], dtype=np.int64),
        np.array(blanks, np.int64),
    )
