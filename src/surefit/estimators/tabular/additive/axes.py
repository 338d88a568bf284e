"""A column's knots and shapes.

The shapes L are a square root of a covariance C over the knots, so the penalty on a curve f is
`sqrt(f' C^-1 f)`. C adds a straight line, a smooth Matérn 3/2 curve and a rough Brownian one, on a
scale halfway between the rank and the z-score. Each shape is centred, and they fall in variance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.estimators.tabular.encoding.columns import choose_knots
from surefit.networks.additive import (
    FINE_KNOTS,
    FINE_SHAPES,
    PAIR_KNOTS,
    PAIR_SHAPES,
    TRIPLE_KNOTS,
    TRIPLE_SHAPES,
    Axis,
    node_sums,
)

MAX_KNOTS = 48

_SOFT_LIMIT = 4.0  # Z-scores bend towards it.
_RANK_SHARE = 0.5
_SMOOTH_LENGTH = 1.5
# The variances of the line, the smooth curve and the rough one.
_CURVE, _IN_PAIR = (4.0, 1.0, 1.0), (1.0, 1.0, 0.3)
# A year or two of rows cannot tell a trend from the seasons, so the trend is made the cheaper.
_TREND = 100.0
_NEGLIGIBLE = 1e-9
_TREND_REACH = 2.0  # In spans of the training times.


class Detail(NamedTuple):
    """Whether a column has the finer grid in pairs, and a grid for triples."""

    is_fine: bool = False
    has_triples: bool = False

    @property
    def pair_knots(self) -> int:
        return FINE_KNOTS if self.is_fine else PAIR_KNOTS

    def in_pairs(self, own: NDArray, beside: NDArray) -> NDArray:
        width = FINE_SHAPES if self.is_fine else PAIR_SHAPES
        return np.stack([_first(own, width), _first(beside, width)])


def level_axis(x: NDArray, weight: NDArray, n_levels: int, detail: Detail) -> Axis:
    """For levels without an order, the commonest first."""
    knots = np.arange(n_levels, dtype=np.float64)
    shares = _shares(knots, x, weight)
    is_lone = n_levels == 1  # Then it differs only from the levels that count as missing.

    def on_grid(count: int) -> tuple[NDArray, NDArray]:
        own = np.append(shares[:-1][:count], shares[min(count, n_levels) :].sum())
        return own, _root(np.eye(len(own)), own, is_lone)

    own, shapes = on_grid(detail.pair_knots)
    # The commonest levels, and one for the rest.
    hats = np.eye(PAIR_SHAPES)[np.arange(len(own) - 1).clip(max=PAIR_SHAPES - 2)]
    pair_shapes = detail.in_pairs(shapes, _with_missing(hats, own, is_lone))
    axis = Axis(knots, shares, None, knots[: detail.pair_knots], pair_shapes)
    if not detail.has_triples:
        return axis
    shapes = _first(on_grid(TRIPLE_KNOTS)[1], TRIPLE_SHAPES)
    return replace(axis, triple_knots=knots[:TRIPLE_KNOTS], triple_shapes=shapes)


def curve_axis(
    x: NDArray, weight: NDArray, direction: int, n_levels: int, detail: Detail, *, is_time: bool
) -> Axis:
    """For numbers, or for the positions of ordered levels."""
    knots = np.arange(n_levels, dtype=np.float64)
    if not 0 < n_levels <= MAX_KNOTS:
        knots = choose_knots(x, weight, None, MAX_KNOTS - 1, None)
    knots = knots if len(knots) else np.zeros(1)
    # A missing cell that only one row has is left to the mean, so that the model cannot recall it.
    has_missing = int(np.isnan(x).sum()) > 1
    shares = _shares(knots, x, weight)
    line, scale = _scales(knots, shares[:-1], np.inf if is_time else _SOFT_LIMIT)

    def on_grid(kept: NDArray) -> NDArray:
        own = _shares(knots[kept], x, weight)
        return _root(_covariance(line[kept], scale[kept], own, _IN_PAIR), own, has_missing)

    kept = _evenly(len(knots), detail.pair_knots)
    pair_shares = _shares(knots[kept], x, weight)
    if direction:
        shapes = _centred_ramps(direction * _ramps(scale, len(knots)), shares, has_missing)
        ramps = direction * _ramps(scale[kept], PAIR_SHAPES - 1)
        own = _centred_ramps(ramps, pair_shares, has_missing, PAIR_SHAPES - 1)
        beside = _corner_shapes(scale[kept], pair_shares, direction)
    else:
        parts = np.multiply(_CURVE, [_TREND if is_time and len(knots) > 2 else 1, 1, 1])
        shapes = _root(_covariance(line, scale, shares, parts), shares, has_missing)
        shapes *= np.sqrt(parts.sum() / sum(_CURVE))
        own = on_grid(kept)
        peaks = scale[kept][_evenly(len(kept), PAIR_SHAPES - 1)]
        hats = np.column_stack([np.interp(scale[kept], peaks, e) for e in np.eye(len(peaks))])
        beside = _with_missing(hats, pair_shares, has_missing)
    n_ramps = abs(direction) * (len(knots) - 1)
    in_pairs = knots[kept], detail.in_pairs(own, beside)
    axis = Axis(knots, shares, as_stored(shapes), *in_pairs, direction, n_ramps)
    if not detail.has_triples:
        return axis
    kept = _evenly(len(knots), TRIPLE_KNOTS)
    shapes = _first(on_grid(kept), TRIPLE_SHAPES)
    return replace(axis, triple_knots=knots[kept], triple_shapes=shapes)


def trend_slope(axis: Axis, values: NDArray, last: float, half_life: float) -> NDArray:
    """The least-squares slope of `values` (nodes, m), over the knots up to `last`.

    A knot's weight halves with each `half_life`, as a share of their span, that it lies back.
    """
    count = max(int(np.searchsorted(axis.knots, last, side="right")), 2)
    span = axis.knots[count - 1] - axis.knots[0]
    times = (axis.knots[:count] - axis.knots[count - 1]) / span
    weight = axis.shares[:count] * 2 ** (times / half_life)
    times -= weight @ times / weight.sum()
    return (weight * times) @ values[:count] / (weight @ times**2 * span)


def with_trend(axis: Axis, half_life: float) -> Axis:
    """With one more knot, far ahead, up to which the curve keeps its slope. No row changes."""
    assert axis.shapes is not None
    count, reach = len(axis.knots), _TREND_REACH * np.ptp(axis.knots)
    ahead = axis.shapes[-2] + reach * trend_slope(axis, axis.shapes, np.inf, half_life)
    return replace(
        axis,
        knots=np.append(axis.knots, axis.knots[-1] + reach),
        shares=np.insert(axis.shares, count, 0),
        shapes=np.insert(axis.shapes, count, ahead, axis=0),
    )


def _shares(knots: NDArray, x: NDArray, weight: NDArray) -> NDArray:
    """To a row's share: a finer one would give the place of a cell that is alone in its bin."""
    blank = Axis(knots, knots, knots, knots, knots)
    sums = node_sums(blank.locate(x), weight, len(knots) + 1)
    counts = np.round(sums * (len(x) / weight.sum()))
    counts[:-1] = counts[:-1].clip(0.5)
    return counts / counts.sum()


def _scales(knots: NDArray, shares: NDArray, limit: float) -> tuple[NDArray, NDArray]:
    """The knots' softened z-scores, and their places on the scale of smoothness."""
    shares = shares / shares.sum()

    def standard(values: NDArray) -> NDArray:
        values = (values - values[0]) / (np.ptp(values) or 1)
        values = values - shares @ values
        return values / (np.sqrt(shares @ values**2) or 1)

    z = standard(knots)
    line = standard(z / np.hypot(1, z / limit))
    ranks = standard(np.cumsum(shares) - shares / 2)
    return line, _RANK_SHARE * ranks + (1 - _RANK_SHARE) * line


def _covariance(line: NDArray, scale: NDArray, shares: NDArray, sizes: ArrayLike) -> NDArray:
    """Over the nodes. The missing one is independent of the knots."""
    covariance, count = np.eye(len(shares)), len(line)
    if count > 2:
        shares = shares[:-1] / shares[:-1].sum()
        distances = np.abs(scale[:, None] - scale)
        r = np.sqrt(3) * distances / _SMOOTH_LENGTH
        centring = np.eye(count) - shares
        parts = centring @ [np.outer(line, line), (1 + r) * np.exp(-r), -distances] @ centring.T
        variances = np.einsum("pii,i->p", parts, shares)
        covariance[:-1, :-1] = np.tensordot(np.divide(sizes, variances), parts, 1)
    return covariance


def _root(covariance: NDArray, shares: NDArray, has_missing: bool) -> NDArray:
    """Centred shapes of total variance 1. Without `has_missing`, that node is zero in all."""
    count = len(shares) - (not has_missing)
    shares = shares[:count] / shares[:count].sum()
    centring, roots = np.eye(count) - shares, np.sqrt(shares)[:, None]
    covariance = centring @ covariance[:count, :count] @ centring.T
    variances, vectors = np.linalg.eigh(roots * covariance * roots.T)
    kept = np.flatnonzero(variances > _NEGLIGIBLE * max(variances[-1], 1e-6))[::-1]
    variances, vectors = variances[kept], vectors[:, kept]
    shapes = covariance @ (roots * vectors) / np.sqrt(variances * variances.sum())
    return np.pad(shapes, ((0, int(not has_missing)), (0, 0)))


def _evenly(count: int, most: int) -> NDArray:
    """Up to `most` of so many places, with both ends."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _ramps(scale: NDArray, most: int) -> NDArray:
    """(knots, ramps). Each rises over a stretch of its own, by the root of its length."""
    ends = scale[_evenly(len(scale), most + 1)]
    return (scale[:, None].clip(ends[:-1], ends[1:]) - ends[:-1]) / np.sqrt(np.diff(ends))


def _centred_ramps(ramps: NDArray, shares: NDArray, has_missing: bool, width: int = 0) -> NDArray:
    """Of total variance 1, padded to `width`, and then any shape for the missing node."""
    ramps = ramps - shares[:-1] @ ramps / shares[:-1].sum()
    shapes = np.pad(ramps, ((0, 1), (0, max(width - ramps.shape[1], 0) + has_missing)))
    if has_missing:
        shapes[:, -1] = (np.arange(len(shares)) == len(ramps)) - shares[-1]
    return shapes / np.sqrt(shares @ np.vecdot(shapes, shapes) or 1)


def _corner_shapes(scale: NDArray, shares: NDArray, direction: int) -> NDArray:
    """Ramps that rise from 0 to 1 in the column's direction, and then their complements."""
    half, ramps = PAIR_SHAPES // 2, _ramps(direction * scale[::direction], PAIR_SHAPES // 2)
    ramps = (ramps / ramps[-1])[::direction]
    ramps = _with_missing(ramps, shares, False)[:, :half]
    return np.hstack([ramps, (1 - ramps) * ramps.any(axis=0)])


def _with_missing(values: NDArray, shares: NDArray, has_missing: bool) -> NDArray:
    """Values at the knots, and a last node: with a shape of its own, or else their mean."""
    shapes = np.pad(values, ((0, 1), (0, PAIR_SHAPES - values.shape[1])))
    if has_missing:
        shapes[-1, -1] = 1
    else:
        shapes[-1] = shares[:-1] @ shapes[:-1] / shares[:-1].sum()
    return shapes


def _first(shapes: NDArray, count: int) -> NDArray:
    """Padded with zeros, if they are fewer."""
    return as_stored(np.pad(shapes[:, :count], ((0, 0), (0, max(count - shapes.shape[1], 0)))))


def as_stored(values: NDArray) -> NDArray:
    """Rounded to float32, in which a file then stores them."""
    return values.astype(np.float32).astype(np.float64)
