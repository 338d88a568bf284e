"""From the network's inputs to its terms, their sum, and the query's outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.core.runtime.errors import InputError
from surefit.estimators.tabular.encoding.cells import Kind
from surefit.estimators.tabular.encoding.columns import OneHotColumn
from surefit.estimators.tabular.prediction.additive import AdditivePredictor, Input, phase_of
from surefit.io.export.sql.cells import read_date, read_level, read_number
from surefit.io.export.sql.query import Query, case, chained, number, piecewise, real, text
from surefit.io.export.table_inputs import input_names
from surefit.networks.additive import AdditiveNetwork, Axis, Term

_LEAST_LOG = -700  # PostgreSQL raises an error where exp underflows.


def sql_query(predictor: AdditivePredictor, table: str, keep: Sequence[str]) -> str:
    """`table` is quoted already."""
    query, network, response = Query(table), predictor.network, predictor.response
    names, axes = input_names(predictor.schema.names), network.family.axes
    used = sorted({j for term in network.tables for j in term})
    x = {j: _input(query, predictor, j, names[predictor.inputs[j].column.name]) for j in used}
    paired = sorted({j for pair in network.terms(2) for j in pair})
    places = {j: _place_in_pairs(query, x[j], axes[j]) for j in paired}

    scores = []
    for output, intercept in enumerate(network.output_bias):
        parts = [real(number(intercept))]
        for term, values in network.tables.items():
            if len(term) == 1:
                parts.append(_curve(x[term[0]], axes[term[0]], values[:, output]))
            elif len(term) == 2:
                parts.append(_surface(places[term[0]], places[term[1]], values[..., output]))
            else:
                parts.append(_triple(query, [x[j] for j in term], network, term, output))
        if response.offset is not None:
            parts.append(read_number(query, names[response.offset]))
        scores.append(query.let(chained("+", parts, "\n      ")))

    if predictor.classes is not None:
        outputs = _class_outputs(query, scores, predictor.classes.tolist())
    else:
        mean = _exp(scores[0]) if response.loss.link == "log" else scores[0]
        if response.exposure is not None:
            exposure = read_number(query, names[response.exposure])
            mean = case([(f"{exposure} >= 0", f"{exposure} * {mean}")])
        if np.isfinite(predictor.limits).any():
            mean, ends = query.let(mean), zip("<>", predictor.limits, strict=True)
            cuts = [
                (f"{mean} {s} {number(end)}", number(end)) for s, end in ends if np.isfinite(end)
            ]
            mean = real(case(cuts, mean))
        outputs = {"prediction": mean}
    for name in keep:
        if name.lower() in map(str.lower, outputs):
            raise InputError(f"The query has a column {name!r} already. Do not keep that one.")
        outputs[name] = query.let(query.column(name))
    return query.select(outputs)


def _input(query: Query, predictor: AdditivePredictor, j: int, name: str) -> str:
    """As in `Input.values`."""
    own: Input = predictor.inputs[j]
    if isinstance(own.column, OneHotColumn):
        x, count = read_level(query, name, own.column.levels), len(own.levels)
        return x if count == own.column.width else query.let(case([(f"{x} < {count}", x)]))
    if own.column.kind is not Kind.DATE:
        return read_number(query, name, is_flag={own.column.low, own.column.high} <= {0, 1})
    seconds = read_date(query, name, predictor.schema.zones.get(own.column.name))
    if own.cycle is None:
        return seconds
    shift, unit, period, step = map(number, phase_of(own.cycle))
    ticks = f"floor(({seconds} + {shift}) / {unit})"
    return query.let(f"({ticks} - {period} * floor({ticks} / {period})) / {step}")


def _curve(x: str, axis: Axis, values: NDArray, order: int = 1) -> str:
    knots = axis.knots_in(order)
    if axis.has_levels:  # Later levels count as missing.
        count = min(len(axis.knots), len(values))
        cuts, pieces = [*map(str, range(1, count))], [*map(number, values[:count])]
    else:
        cuts, pieces = _lines(x, knots, values[:-1])
    return real(case([(f"{x} IS NULL", number(values[-1]))], piecewise(x, cuts, pieces)))


def _lines(x: str, knots: NDArray, values: NDArray) -> tuple[list[str], list[str]]:
    """The cuts and pieces of a curve that is flat outside its knots."""
    bins = zip(values, knots, np.diff(values) / np.diff(knots), strict=False)
    lines = [_plus(number(start), f"({x} - {number(knot)})", slope) for start, knot, slope in bins]
    return [*map(number, knots)], [number(values[0]), *lines, number(values[-1])]


def _plus(start: str, x: str, factor: float) -> str:
    return f"{start} + {x} * {number(factor)}" if factor else start


def _place_in_pairs(query: Query, x: str, axis: Axis) -> tuple[str, str | None]:
    """The node, and for a number how far it is towards the next."""
    knots, count = axis.pair_knots, len(axis.pair_knots)
    if axis.has_levels:
        return query.let(case([(f"{x} < {count}", x)], str(count))), None
    along = piecewise(x, *_lines(x, knots, np.arange(count, dtype=np.float64)))
    place = query.let(real(case([(f"{x} IS NULL", str(count))], along)))
    return place, query.let(f"{place} - floor({place})")


def _surface(first: tuple[str, str | None], second: tuple[str, str | None], values: NDArray) -> str:
    def slopes(table: NDArray, axis: int, fraction: str | None) -> NDArray:
        """Towards the next node. The last knot and the missing node have none."""
        steps = np.zeros_like(table)
        if fraction:
            np.moveaxis(steps, axis, 0)[:-2] = np.diff(np.moveaxis(table, axis, 0)[:-1], axis=0)
        return steps

    def by_node(node: str, pieces: list[str]) -> str:
        return piecewise(node, [*map(str, range(1, len(pieces)))], pieces)

    (row, s), (column, t) = first, second
    down, across = slopes(values, 0, s), slopes(values, 1, t)
    twist = slopes(down, 1, t)

    def cell(*at: int) -> str:
        start = _plus(number(values[at]), f"{s}", down[at])
        if not (across[at] or twist[at]):
            return start
        return f"{start} + {t} * ({_plus(number(across[at]), f'{s}', twist[at])})"

    rows = ([cell(a, b) for b in range(values.shape[1])] for a in range(len(values)))
    return real(by_node(row, [by_node(column, own) for own in rows]))


def _triple(
    query: Query, inputs: list[str], network: AdditiveNetwork, term: Term, output: int
) -> str:
    """As a sum of products of shapes, which is far shorter than its table."""
    family = network.family
    shapes, signs = family.factors(term)
    weights = np.zeros(signs.shape)
    weights[signs != 0] = family.gain(term) * network.weights[term][:, output]

    def total(at: int, own: NDArray) -> str:
        if at == len(term):
            return number(float(own))
        x, axis, parts = inputs[at], family.axes[term[at]], []
        for shape, rest in zip(shapes[at].T, own, strict=True):
            if rest.any():
                parts.append(f"{query.let(_curve(x, axis, shape, 3))} * {total(at + 1, rest)}")
        return chained("+", parts or ["0"])

    return total(0, weights)


def _exp(x: str) -> str:
    return case([(f"{x} < {_LEAST_LOG}", "0")], f"exp({x})")


def _class_outputs(query: Query, scores: list[str], labels: list[Any]) -> dict[str, str]:
    """The likeliest label, or the first of those, and each class's probability."""
    scores = [query.let(real("0")), *scores] if len(scores) == 1 else scores
    leads = (
        (chained("AND", [f"{own} >= {later}" for later in scores[at + 1 :]]), own)
        for at, own in enumerate(scores[:-1])
    )
    top = query.let(case(leads, scores[-1]))
    odds = [query.let(_exp(f"{own} - {top}")) for own in scores]
    label = query.let(case(zip(scores, _literals(labels), strict=True), of=top))
    total = query.let(chained("+", odds))
    shares = {f"proba_{name}": f"{own} / {total}" for name, own in zip(labels, odds, strict=True)}
    return {"prediction": label} | shares


def _literals(labels: list[Any]) -> list[str]:
    """All of one type, as the branches of a CASE must be."""
    if all(isinstance(label, bool | np.bool_) for label in labels):
        return [str(label).upper() for label in labels]
    if all(isinstance(label, int | np.integer) for label in labels):
        return [str(int(label)) for label in labels]
    if all(isinstance(label, int | float | np.number) for label in labels):
        return [real(number(label)) for label in labels]
    return [text(str(label)) for label in labels]
