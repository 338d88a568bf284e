"""An additive model's terms, laid out for `plot.terms` and the report to draw.

Under a log link, effects are relativities: factors on the prediction. Otherwise they are added.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefit.estimators.tabular.encoding.cells import MISSING_CATEGORY, Kind
from surefit.estimators.tabular.encoding.columns import Cycle
from surefit.estimators.tabular.prediction.additive import AdditivePredictor
from surefit.networks.additive import Term, interpolate
from surefit.plot.scales import Axis, bent_axis, date_axis, linear_axis, ratio_axis, short_name
from surefit.plot.segments import MISSING, Outcomes, Segments, Totals, ranges_of, value_names

MOST_LEVELS = 12
MOST_CLASSES = 4
WEEKDAYS = "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"

_RARE = "(rare or new)"
_LEAST_SPAN = 0.12  # Of the widest curve's, so that a faint one looks faint.
_BAND_ROOM = 0.35  # Of a curve's span. A wider band is cut off by the frame.
_LONG_TAILS = 5.0  # The range, over that of the middle 80% of the rows.
_FEW_KNOTS, _BINS, _POINTS = 24, 32, 60
_MOST_MARKS = 60
_SLICES = 0.1, 0.5, 0.9  # Of the rows, along the third column of a triple.
_LARGEST_LOG, _ROUNDING = 300.0, 1e-12
_MONTH_STARTS = {0.0: "Jan", 90.0: "Apr", 181.0: "Jul", 273.0: "Oct"}


class Effects(NamedTuple):
    """Each is (points, series). `low` and `high` bound the band, and equal `values` without one."""

    values: NDArray
    low: NDArray
    high: NDArray


@dataclass(frozen=True, eq=False)
class View:
    """`series` are the outputs that are drawn: 0 alone, or positions among many classes."""

    title: str
    detail: str
    series: list[int]


@dataclass(frozen=True, eq=False)
class CurveView(View):
    """A column of numbers or dates. Missing cells stand apart, at the end of the axis `x`.

    Attributes
    ----------
    bars : ndarray of shape (bars, 3)
        The training rows' density: each bar's ends, and its height as a share of the highest.
    missing : (float, Effects), optional
        Its place, and its effects.
    groups, totals : optional
        Of the given rows, under a log link. The groups' `middles` are places on `x`.
    """

    x: Axis
    y: Axis
    points: NDArray
    effects: Effects
    bars: NDArray
    missing: tuple[float, Effects] | None
    groups: Segments | None
    totals: Totals | None


@dataclass(frozen=True, eq=False)
class LevelView(View):
    """A category: `effects`, training `shares` and any `totals` for each of `names`.

    If some levels are not listed, the last name stands for them all. Its effects are NaN, and
    `rest`, (marks, series), has even quantiles of theirs.
    """

    y: Axis
    names: list[str]
    effects: Effects
    shares: NDArray
    rest: NDArray | None
    totals: Totals | None

    @property
    def bars(self) -> NDArray:
        """The shares, over the largest of a single level, and at most 1."""
        return (self.shares / self.shares[: None if self.rest is None else -1].max()).clip(max=1)


@dataclass(frozen=True, eq=False)
class PairView(View):
    """A pair at its knots or levels. Each array is (down, across).

    `shades` run from -1 to 1, for the `ends` of the colour scale. `is_empty` marks the cells that
    no given row is near.
    """

    titles: tuple[str, str]
    names: tuple[list[str], list[str]]
    values: NDArray
    shades: NDArray
    ends: tuple[float, float]
    is_empty: NDArray


class TermViews:
    """The terms of a predictor. `X` is its encoding of some rows, and `outcomes` are theirs."""

    def __init__(
        self,
        predictor: AdditivePredictor,
        X: NDArray | None = None,
        outcomes: Outcomes | None = None,
        series: Sequence[int] = (),
    ) -> None:
        self._predictor, self._X, self._chosen = predictor, X, list(series)
        self._family, self._tables = predictor.network.family, predictor.centred[1]
        self.is_relative = predictor.response.loss.link == "log"
        self.neutral = float(self.is_relative)
        self.outcomes = outcomes if self.is_relative else None

    @cached_property
    def sizes(self) -> dict[Term, float]:
        """Each term's mean absolute effect, the largest first."""
        sizes = {term: float(self._sizes(term).sum()) for term in self._tables}
        return dict(sorted(sizes.items(), key=lambda item: -item[1]))

    @property
    def curves(self) -> list[Term]:
        return [term for term in self.sizes if len(term) == 1]

    @property
    def pairs(self) -> list[Term]:
        return [term for term in self.sizes if len(term) == 2]

    @property
    def triples(self) -> list[Term]:
        return [term for term in self.sizes if len(term) == 3]

    def extremes(self, term: Term) -> tuple[float, float]:
        """Its least and greatest effect, at the knots and levels that training met."""
        values = self._shown(self._table(term)[self._mass(term) > 0])
        return float(values.min()), float(values.max())

    def panels(self, terms: Sequence[Term]) -> list[CurveView | LevelView | PairView]:
        """One for each curve or pair, and a few for each triple."""
        return [
            view
            for term in terms
            for view in (self._heat_maps(term) if len(term) > 1 else [self._column(term)])
        ]

    def _column(self, term: Term) -> CurveView | LevelView:
        (j,), axis = term, self._family.axes[term[0]]
        is_listed = axis.has_levels or 0 < len(self._predictor.inputs[j].levels) <= MOST_LEVELS
        return (
            self._levels(j)
            if is_listed or np.count_nonzero(axis.shares[:-1]) < 3
            else self._curve(j)
        )

    def _curve(self, j: int) -> CurveView:
        axis, series = self._family.axes[j], self._series((j,))
        is_met = axis.shares[:-1] > 0  # A trend has a last knot far ahead.
        knots, shares, gaps = axis.knots[is_met], axis.shares[:-1][is_met], axis.shares[-1]
        x = self._across(j, knots, shares)
        # A straight piece is no longer straight on a bent or a logarithmic scale.
        first, last = x.place(knots[[0, -1]])
        points = np.union1d(knots, x.value_at(np.linspace(first, last, _POINTS)))
        notes = ["long tails are squeezed"] * bool(x.bend) + ["the trend goes on"] * (
            not is_met.all()
        )
        bars, missing, groups, totals = _density(x, knots, shares), None, None, None
        if gaps:
            left, place, right, end = x.value_at([112, 115, 118, 128]).tolist()
            kept = {tick: text for tick, text in x.labels.items() if x.place(tick) < 88}
            if x.bend or len(kept) > 4:  # They have less room now.
                kept = dict(list(kept.items())[:: 1 + (max(map(len, kept.values())) > 4)])
            x, bars = (
                replace(x, high=end, labels=kept | {place: "missing"}),
                np.vstack([bars, [left, right, gaps]]),
            )
            missing = place, self._effects(j, np.array([np.nan]), series)
        bars[:, 2] /= bars[:, 2].max()
        if self.outcomes and self._X is not None:
            groups = self._groups(j, self._X[:, j])
            totals = self.outcomes.by(groups.codes, len(groups.names))
            middles = groups.middles.clip(knots[0], knots[-1])
            groups = groups._replace(
                middles=np.nan_to_num(middles, nan=missing[0] if missing else np.nan)
            )
        y = self._upward(j, np.append(knots, [np.nan] * bool(gaps)), series)
        effects = self._effects(j, points, series)
        return CurveView(
            self._title(j),
            self._detail(j, notes),
            series,
            x,
            y,
            points,
            effects,
            bars,
            missing,
            groups,
            totals,
        )

    def _levels(self, j: int) -> LevelView:
        axis, series = self._family.axes[j], self._series((j,))
        x, table = np.append(axis.knots, np.nan), self._table((j,))
        met = np.flatnonzero(axis.shares)
        shown = np.sort(met[np.argsort(-axis.shares[met], kind="stable")[: MOST_LEVELS + 1]])
        if len(met) > len(shown):
            shown = np.delete(shown, axis.shares[shown].argmin())
        if axis.has_levels:
            shown = shown[np.argsort(-table[shown, series[0]], kind="stable")]
        others, rest, notes = np.setdiff1d(met, shown), None, []
        names, shares = self._names(j, x[shown]), axis.shares[shown]
        effects = self._effects(j, x[shown], series)
        if len(others):
            places = np.linspace(0, 1, min(len(others), _MOST_MARKS))
            rest = self._shown(np.quantile(table[others][:, series], places, 0, method="nearest"))
            names, shares = (
                [*names, f"{len(others):,} more"],
                np.append(shares, axis.shares[others].sum()),
            )
            effects = Effects(
                *(np.pad(own, ((0, 1), (0, 0)), constant_values=np.nan) for own in effects)
            )
            notes = [f"the {len(shown)} commonest of {len(met):,}"]
        totals = None
        if self.outcomes and self._X is not None:
            codes = np.full(len(x), len(shown) if len(others) else -1)
            codes[shown] = np.arange(len(shown))
            totals = self.outcomes.by(codes[self._nearest(j, 1)], len(names))
        y = self._upward(j, x[met], series)
        return LevelView(
            self._title(j), self._detail(j, notes), series, y, names, effects, shares, rest, totals
        )

    def _heat_maps(self, term: Term) -> list[PairView]:
        """A triple gets one at a few values of its column with the fewest, all on one scale."""
        output, order = (self._chosen or [int(self._sizes(term).argmax())])[0], len(term)
        kept, names = [], []
        for j in term:
            axis = self._family.axes[j]
            nodes, knots = np.flatnonzero(axis.shares @ axis.to_nodes(order)), axis.knots_in(order)
            if axis.has_levels:  # By their own effects, as a number's knots would be.
                nodes = nodes[np.lexsort([self._table((j,))[nodes, output], nodes == len(knots)])]
            kept.append(nodes)
            names.append(self._names(j, np.append(knots, np.nan)[nodes], "(others)"))
        table, mass = self._table(term)[np.ix_(*kept)][..., output], self._mass(term)[np.ix_(*kept)]
        # Far from the rows a surface is at its wildest, and would leave the rest no colour.
        reach = np.abs(table[mass > 0]).max(initial=0) or np.abs(table).max() or 1.0
        low, high = self._shown(np.array([-reach, reach])).tolist()
        titles, slices = [self._title(j) for j in term], [("", table, mass)]
        if order == 3:
            at = int(np.argmin(table.shape))
            title, values = titles.pop(at), names.pop(at)
            table, mass = np.moveaxis(table, at, 0), np.moveaxis(mass, at, 0)
            places = np.searchsorted(np.cumsum(mass.sum(axis=(1, 2))) / mass.sum(), _SLICES)
            places = np.unique(places if len(values) > len(_SLICES) else range(len(values)))
            slices = [(f"at {title} = {values[k]}", table[k], mass[k]) for k in places]
        return [
            PairView(
                " and ".join(titles),
                detail,
                [output],
                (titles[0], titles[1]),
                (names[0], names[1]),
                self._shown(own),
                (own / reach).clip(-1, 1),
                (low, high),
                shares == 0,
            )
            for detail, own, shares in slices
        ]

    # Effects.

    def _table(self, term: Term) -> NDArray:
        shape = *self._family.node_counts(term), self._predictor.target.n_outputs
        return self._tables[term] if term in self._tables else np.zeros(shape)

    def _shown(self, effects: NDArray) -> NDArray:
        return np.exp(effects.clip(-_LARGEST_LOG, _LARGEST_LOG)) if self.is_relative else effects

    def _raw(self, j: int, x: NDArray, series: list[int]) -> tuple[NDArray, NDArray]:
        """The curve at x, on the link's scale, and the half-width of its band."""
        table, place = self._table((j,)), self._family.axes[j].locate(x)
        band = self._predictor.bands.get((j,), np.zeros_like(table))
        values = interpolate(table[:, series], place)
        values[np.abs(values) < _ROUNDING * np.abs(table).max()] = 0
        return values, interpolate(band[:, series], place)

    def _effects(self, j: int, x: NDArray, series: list[int]) -> Effects:
        values, band = self._raw(j, x, series)
        return Effects(*map(self._shown, (values, values - band, values + band)))

    def _mass(self, term: Term) -> NDArray:
        """The rows' shares at its nodes. Without rows, they are guessed from its columns'."""
        axes = [self._family.axes[j] for j in term]
        if len(term) == 1:
            return axes[0].shares
        if self._X is None:
            return reduce(np.multiply.outer, [a.shares @ a.to_nodes(len(term)) for a in axes])
        shape = self._family.node_counts(term)
        cells = np.ravel_multi_index([self._nearest(j, len(term)) for j in term], shape)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape) / len(cells)

    def _nearest(self, j: int, order: int) -> NDArray:
        assert self._X is not None
        nodes, fractions = self._family.axes[j].locate(self._X[:, j], order)
        return nodes + (fractions > 0.5)

    def _sizes(self, term: Term) -> NDArray:
        """For each output."""
        return np.tensordot(self._mass(term), np.abs(self._table(term)), len(term))

    def _series(self, term: Term) -> list[int]:
        leading = np.argsort(-self._sizes(term), kind="stable")[:MOST_CLASSES]
        return self._chosen or sorted(leading.tolist())

    # Axes and names.

    @cached_property
    def _widest(self) -> float:
        spans = (np.ptp(self._table(term)[self._mass(term) > 0]) for term in self.curves)
        return float(max(spans, default=0.0))

    def _upward(self, j: int, x: NDArray, series: list[int]) -> Axis:
        values, band = self._raw(j, x, series)
        low, high = min(values.min(), 0), max(values.max(), 0)
        span = max(high - low, _LEAST_SPAN * self._widest)
        spare, room = (span - (high - low)) / 2, _BAND_ROOM * span
        ends = np.array(
            [
                min(low - spare, max((values - band).min(), low - room)),
                max(high + spare, min((values + band).max(), high + room)),
            ]
        )
        return (ratio_axis if self.is_relative else linear_axis)("", self._shown(ends))

    def _across(self, j: int, knots: NDArray, shares: NDArray) -> Axis:
        own, axis = self._predictor.inputs[j], linear_axis("", knots)
        if own.levels or own.cycle is Cycle.WEEK:
            ticks = knots[
                np.linspace(0, len(knots) - 1, 3 if own.levels else 4).round().astype(int)
            ]
            names = (name[:9] for name in self._names(j, ticks))
            return replace(axis, labels=dict(zip(ticks.tolist(), names, strict=True)))
        if own.cycle is Cycle.DAY:
            return Axis("", -1, 25, {float(hour): f"{hour}:00" for hour in range(0, 25, 6)})
        if own.cycle is Cycle.YEAR:
            return Axis("", -12, 378, _MONTH_STARTS)
        if self._is_date(j):
            return date_axis("", knots)
        low, middle, high = knots[
            np.searchsorted(np.cumsum(shares) / shares.sum(), [0.1, 0.5, 0.9])
        ]
        bulk = high - low or np.median(np.abs(knots - middle))
        if len(knots) > _FEW_KNOTS / 2 and np.ptp(knots) > _LONG_TAILS * bulk:
            return bent_axis("", knots[0], knots[-1], (middle, bulk / 2))
        if (knots % 1).any():
            return axis
        return replace(axis, labels={t: text for t, text in axis.labels.items() if t.is_integer()})

    def _is_date(self, j: int) -> bool:
        own = self._predictor.inputs[j]
        return own.column.kind is Kind.DATE and own.cycle is None

    def _title(self, j: int) -> str:
        label = self._predictor.inputs[j].label
        return short_name(label) if isinstance(label, str) else f"column_{label + 1}"

    def _detail(self, j: int, notes: list[str]) -> str:
        own, schema = self._predictor.inputs[j], self._predictor.schema
        direction = {1: ["may only rise"], -1: ["may only fall"]}.get(
            self._family.axes[j].direction, []
        )
        in_utc = own.cycle in (Cycle.DAY, Cycle.WEEK) and own.column.name in schema.zones
        return ", ".join(direction + notes + ["in UTC"] * in_utc)

    def _names(self, j: int, x: NDArray, unlisted: str = _RARE) -> list[str]:
        """Of values of the network's X. `unlisted` is for the levels that count as NaN there."""
        own, known = self._predictor.inputs[j], x[~np.isnan(x)]
        if levels := own.levels or (WEEKDAYS if own.cycle is Cycle.WEEK else ()):
            texts = [levels[round(place)] for place in known.tolist()]
            texts = [MISSING if text == MISSING_CATEGORY else short_name(text) for text in texts]
        elif len(self._family.axes[j].knots) == 1:
            texts = ["(filled in)"] * len(known)
        else:
            texts = value_names(known, is_date=self._is_date(j))
        found, blank = iter(texts), MISSING if own.is_ordered else unlisted
        return [blank if np.isnan(value) else next(found) for value in x]

    def _groups(self, j: int, x: NDArray) -> Segments:
        own, groups = self._predictor.inputs[j], ranges_of(x, is_date=self._is_date(j))
        if not (own.levels or own.cycle is Cycle.WEEK):
            return groups
        members = (x[groups.codes == code] for code in range(len(groups.names)))
        ends = (self._names(j, np.array([each.min(), each.max()])) for each in members)
        return groups._replace(names=[" to ".join(dict.fromkeys(both)) for both in ends])


def _density(x: Axis, knots: NDArray, shares: NDArray) -> NDArray:
    """A bar at each knot if they are few, or else bars of equal width."""
    places = x.place(knots)
    steps = np.diff(knots)
    if len(knots) <= _FEW_KNOTS or np.ptp(steps) == 0:
        half = np.clip(0.45 * np.diff(places).min(), 0.5, 3)
        return np.column_stack([x.value_at(places - half), x.value_at(places + half), shares])
    # Each knot's share is spread from halfway to the last one to halfway to the next.
    borders = np.concatenate([places[:1], (places[1:] + places[:-1]) / 2, places[-1:]])
    edges = np.linspace(places[0], places[-1], _BINS + 1)
    heights = np.diff(np.interp(edges, borders, np.append(0, np.cumsum(shares))))
    return np.column_stack([x.value_at(edges[:-1]), x.value_at(edges[1:]), heights])


def ratio_range(totals: Totals) -> Axis:
    """For observed over expected. It is centred on 1, and a stray ratio stays at its end."""
    reach = np.abs(totals.ratios - 1) + totals.margins
    reach = reach[np.isfinite(reach)]
    half = float(np.clip(np.quantile(reach, 0.8) if len(reach) else 1, 0.01, 1))
    step = next(each for each in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1) if 1.4 * each >= half)
    labels = {1 + sign * step: f"{1 + sign * step:g}" for sign in (-1, 0, 1)}
    return Axis("", 1 - 1.5 * step, 1 + 1.5 * step, labels)
