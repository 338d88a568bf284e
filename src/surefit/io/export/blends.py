"""A tabular model's members as one layer of neurons, fed by all columns in a few steps.

Members share the z-scores and the categories. Those that also have the same knots form a *band*:
neighbouring neurons, with one table of what each knot adds to them.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.estimators.tabular.encoding.cells import MISSING_CATEGORY, Kind, Name
from surefit.estimators.tabular.encoding.columns import (
    CurveColumn,
    Cycle,
    OneHotColumn,
    ScaledColumn,
)
from surefit.estimators.tabular.prediction.predictor import Blend, FirstLayer, TabularPredictor
from surefit.io.export.additive import terms_formula
from surefit.io.export.response import responding
from surefit.io.export.table_inputs import TableInputs
from surefit.networks.formula import Formula, Tensor, Weights, as_float, at_least_one

Arrays = dict[str, NDArray]

_KNOWN, _ADDITIVE = "known_", "additive_"


@dataclass(frozen=True, eq=False)
class _Band:
    """`table` has a row for each knot of each of `curves`."""

    curves: list[CurveColumn]
    table: NDArray


def tabular_inputs(predictor: TabularPredictor) -> TableInputs:
    columns = (column for each in predictor.blends for column in each.columns)
    trends = {each.trend.name: each.trend.kind for each in predictor.blends if each.trend}
    roles = dict.fromkeys(predictor.response.columns if predictor.response else (), Kind.NUMBER)
    return TableInputs(predictor.schema.names, columns, trends | roles)


def tabular_formula(predictor: TabularPredictor, inputs: TableInputs) -> Formula:
    """Weights for known IDs have the prefix `known_`, and an additive member's `additive_`."""
    formula, *others = (_with_additive(blend, inputs) for blend in predictor.blends)
    if others and (ids := predictor.known_ids):
        is_present = np.array([[level != MISSING_CATEGORY] for level in ids.levels])
        formula = _joined(formula, others[0], _KNOWN, _by_id)
        formula.fixed["is_known_id"] = inputs.by_code(ids, is_present)
    return responding(formula, predictor.response, inputs.places, predictor.limits)


def _by_id(xp: Any, w: Weights, categories: Tensor, new: Tensor, known: Tensor) -> Tensor:
    return xp.where(xp.sum(xp.embedding(w["is_known_id"], categories), 1) > 0.5, known, new)


def _with_additive(blend: Blend, inputs: TableInputs) -> Formula:
    formula = _blend_formula(blend, inputs)
    if not (member := blend.additive):
        return formula
    plus = partial(_plus, share=member.share, is_exponentiated=member.is_exponentiated)
    return _joined(formula, terms_formula(member.predictor, inputs), _ADDITIVE, plus)


def _plus(
    xp: Any,
    w: Weights,
    _: Tensor,
    networks: Tensor,
    terms: Tensor,
    *,
    share: float,
    is_exponentiated: bool,
) -> Tensor:
    return networks + (xp.exp(terms) if is_exponentiated else terms) * share


def _joined(first: Formula, second: Formula, prefix: str, join: Any) -> Formula:
    """One formula of the two's outputs. The second's weights get the `prefix`."""
    trained = first.trained | {prefix + name: own for name, own in second.trained.items()}
    fixed = first.fixed | {prefix + name: own for name, own in second.fixed.items()}
    forward = partial(_both, first=first.forward, second=second.forward, prefix=prefix, join=join)
    return Formula(forward, first.n_outputs, trained, fixed, first.scratch + second.scratch)


def _both(
    xp: Any, w: Weights, *inputs: Tensor, first: Any, second: Any, prefix: str, join: Any
) -> Tensor:
    own = {name.removeprefix(prefix): w[name] for name in w if name.startswith(prefix)}
    return join(xp, w, inputs[1], first(xp, w, *inputs), second(xp, own, *inputs))


def _blend_formula(blend: Blend, inputs: TableInputs) -> Formula:
    groups: dict[tuple, list[tuple[FirstLayer, NDArray]]] = {}
    for layer, weights in blend.parts:
        if len(weights):
            knots = tuple((c.name, c.cycle, c.knots.tobytes()) for c, _ in _own(layer, CurveColumn))
            groups.setdefault(knots, []).append((layer, weights))
    # Members without curves come last, so the bands' neurons are the leading ones.
    curveless = groups.pop((), [])
    parts = [part for group in [*groups.values(), curveless] for part in group]
    bands = [_band([layer for layer, _ in group]) for group in groups.values()]
    layers, target, n_outputs = [layer for layer, _ in parts], blend.target, len(blend.bias)

    # The trained weights are in standard deviations of the target, so one rate suits them all.
    outputs = np.vstack([np.zeros((0, n_outputs)), *(weights for _, weights in parts)])
    trained = {
        "hidden_bias": at_least_one(np.concatenate([[], *(layer.bias for layer in layers)])),
        "output_weights": at_least_one(outputs) / target.scale,
        "output_bias": (blend.bias - target.centre) / target.scale,
    }
    fixed = {"target_scale": np.array([target.scale]), "target_centre": np.array([target.centre])}
    for own_trained, own_fixed in (_z_score_arrays(layers, inputs), _curve_arrays(bands, inputs)):
        trained, fixed = trained | own_trained, fixed | own_fixed
    if trend := blend.trend:
        fixed["trend_place"] = np.array([inputs.places[trend.name]])
        fixed |= {
            f"trend_{key}": np.array([getattr(trend, key)]) for key in ("low", "high", "origin")
        }
        fixed["trend_slope"] = blend.relu_share * target.scale * trend.slope
    scratch = sum(len(band.curves) * 2 * band.table.shape[1] for band in bands)
    scratch += fixed["inner_knots"].size if bands else 0
    if effects := blend.id_effects:
        fixed["id_effects"] = inputs.by_code(effects.column, target.scale * effects.values)
    if any(_own(layer, OneHotColumn) for layer in layers):
        trained["level_table"], fixed["level_rows"] = _level_table(layers, inputs)
        scratch += len(inputs.categories) * len(outputs)
    forward = partial(_blend, band_sizes=[len(band.curves) for band in bands])
    return Formula(forward, n_outputs, trained, fixed, scratch)


def _blend(
    xp: Any, w: Weights, numbers: Tensor, categories: Tensor, *, band_sizes: list[int]
) -> Tensor:
    terms = _z_score_terms(xp, w, numbers) if "z_weights" in w else []
    if band_sizes:
        terms.append(_curve_term(xp, w, numbers, band_sizes))
    if "level_table" in w:
        rows = xp.take(w["level_rows"], categories)
        terms.append(xp.sum(xp.embedding(w["level_table"], rows), 1))
    if not terms:  # A constant, for which the inputs only count the rows.
        cells = categories if numbers is None else xp.isnan(numbers)
        terms = [xp.sum(as_float(cells, w["hidden_bias"]), 1, keepdim=True) * 0.0]
    hidden = xp.relu(sum(terms[1:], terms[0] + w["hidden_bias"]))
    bias = w["output_bias"] * w["target_scale"] + w["target_centre"]
    outputs = hidden @ (w["output_weights"] * w["target_scale"]) + bias
    if "id_effects" in w:
        outputs = outputs + xp.sum(xp.embedding(w["id_effects"], categories), 1)
    return outputs + _trend_term(xp, w, numbers) if "trend_slope" in w else outputs


def _trend_term(xp: Any, w: Weights, numbers: Tensor) -> Tensor:
    """As in `Trend.offsets`."""
    time = xp.index_select(numbers, 1, w["trend_place"])
    since = xp.where(time >= w["trend_low"], time - w["trend_origin"], 0.0)
    return xp.where(time > w["trend_high"], 0.0, since) * w["trend_slope"]


def _own(layer: FirstLayer, kind: type) -> list[tuple[Any, NDArray]]:
    pairs = zip(layer.columns, layer.tables, strict=True)
    return [(column, table) for column, table in pairs if isinstance(column, kind)]


def _level_table(layers: list[FirstLayer], inputs: TableInputs) -> tuple[NDArray, NDArray]:
    """What these layers' levels add to their neurons, and each code's row in that table."""
    columns = [column for layer in layers for column, _ in _own(layer, OneHotColumn)]
    used = np.unique([0, *(code for column in columns for code in inputs.codes(column))])
    rows = np.zeros(inputs.n_codes, np.int64)
    rows[used] = np.arange(len(used))
    tables = [np.zeros((len(used), len(layer.bias))) for layer in layers]
    for layer, table in zip(layers, tables, strict=True):
        for column, own in _own(layer, OneHotColumn):
            table[rows[inputs.codes(column)]] += own[:-1]
    return np.hstack(tables), rows


def _z_score_arrays(layers: list[FirstLayer], inputs: TableInputs) -> tuple[Arrays, Arrays]:
    columns = list(dict.fromkeys(c for layer in layers for c, _ in _own(layer, ScaledColumn)))
    if not columns:
        return {}, {}
    rows, blocks = {column: row for row, column in enumerate(columns)}, []
    for layer in layers:
        blocks.append(np.zeros((2, len(columns), len(layer.bias))))
        for column, table in _own(layer, ScaledColumn):
            blocks[-1][: len(table), rows[column]] += table
    z_weights, missing_weights = np.concatenate(blocks, axis=2)

    fields = "low", "high", "centre", "scale", "soft_limit"
    fixed = {name: np.array([getattr(column, name) for column in columns]) for name in fields}
    if (names := [column.name for column in columns]) != list(inputs.numbers):
        fixed["z_places"] = np.array([*map(inputs.places.get, names)])
    trained = {"z_weights": z_weights}
    if marked := [row for column, row in rows.items() if column.width == 2]:
        trained["missing_weights"] = missing_weights[marked]
        fixed["missing_places"] = np.array(marked)
        fixed["missing_shares"] = np.array([columns[row].missing_share for row in marked])
    return trained, fixed


def _z_score_terms(xp: Any, w: Weights, numbers: Tensor) -> list[Tensor]:
    """As in `ScaledColumn.encode`."""
    cells = xp.index_select(numbers, 1, w["z_places"]) if "z_places" in w else numbers
    missing = xp.isnan(cells)
    limited = xp.where(missing, w["centre"], xp.clamp(cells, w["low"], w["high"]))
    bent = (limited - w["centre"]) / (w["scale"] * w["soft_limit"])
    terms = [bent / xp.sqrt(bent * bent + 1) @ (w["z_weights"] * w["soft_limit"][:, None])]
    if "missing_weights" in w:
        marks = as_float(xp.index_select(missing, 1, w["missing_places"]), cells)
        terms.append((marks - w["missing_shares"]) @ w["missing_weights"])
    return terms


def _band(layers: list[FirstLayer]) -> _Band:
    # A missing cell gets no weight on any knot, so the blank rows can go.
    tables = [np.vstack([table[:-1] for _, table in _own(each, CurveColumn)]) for each in layers]
    return _Band([column for column, _ in _own(layers[0], CurveColumn)], np.hstack(tables))


def _curve_arrays(bands: list[_Band], inputs: TableInputs) -> tuple[Arrays, Arrays]:
    curves = [curve for band in bands for curve in band.curves]
    if not curves:
        return {}, {}
    sizes = [np.array([len(curve.knots) for curve in band.curves]) for band in bands]
    first_rows, counts = np.concatenate([np.cumsum(s) - s for s in sizes]), np.concatenate(sizes)
    # No value reaches NaN, so it pads the curves that have fewer knots.
    inner = np.full((len(curves), max(counts.max() - 2, 1)), np.nan)
    for row, curve in zip(inner, curves, strict=True):
        row[: len(curve.knots) - 2] = curve.knots[1:-1]

    places = inputs.places
    cycles = list(dict.fromkeys((curve.name, curve.cycle) for curve in curves if curve.cycle))
    keys: list[tuple[Name, Cycle | None]] = [*((name, None) for name in places), *cycles]
    sources = {key: place for place, key in enumerate(keys)}
    ends = np.arange(2)[:, None]
    fixed = {
        "curve_places": np.array([sources[curve.name, curve.cycle] for curve in curves]),
        "inner_knots": inner,
        "knots": np.concatenate([curve.knots for curve in curves]),
        "first_knots": np.cumsum(counts) - counts + ends,
        "first_rows": first_rows + ends,
    }
    if cycles:
        fixed["cycle_places"] = np.array([places[name] for name, _ in cycles])
        units, periods = np.array([cycle.unit_and_period for _, cycle in cycles]).T
        fixed |= {"cycle_units": units, "cycle_periods": periods}
    return {f"knot_table_{number}": band.table for number, band in enumerate(bands)}, fixed


def _curve_term(xp: Any, w: Weights, numbers: Tensor, band_sizes: list[int]) -> Tensor:
    """As in `Cycle.of` and `CurveColumn.locate`. A value weighs on the knots on its two sides."""
    if "cycle_places" in w:
        counts = xp.floor(xp.index_select(numbers, 1, w["cycle_places"]) / w["cycle_units"])
        phases = counts - w["cycle_periods"] * xp.floor(counts / w["cycle_periods"])
        numbers = xp.cat([numbers, phases], 1)
    values = xp.index_select(numbers, 1, w["curve_places"])
    bins = xp.unsqueeze(xp.count_nonzero(xp.unsqueeze(values, 2) >= w["inner_knots"], 2), 1)
    low, high = xp.split(xp.take(w["knots"], bins + w["first_knots"]), [1, 1], 1)
    values = xp.unsqueeze(values, 1)
    fractions = xp.clamp((values - low) / (high - low), 0.0, 1.0)
    shares = xp.unsqueeze(xp.where(xp.isnan(values), 0.0, xp.cat([1 - fractions, fractions], 1)), 2)

    rows = xp.split(bins + w["first_rows"], band_sizes, 2)
    tables = [w[f"knot_table_{number}"] for number in range(len(band_sizes))]
    bands = zip(xp.split(shares, band_sizes, 3), rows, tables, strict=True)
    sums = [own_shares @ xp.embedding(table, own_rows) for own_shares, own_rows, table in bands]
    others = len(w["hidden_bias"]) - sum(table.shape[1] for table in tables)
    total = xp.sum(xp.cat(sums, 3), (1, 2))
    return xp.constant_pad_nd(total, (0, others)) if others else total
