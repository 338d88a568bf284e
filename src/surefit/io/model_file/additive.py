"""The part of an additive model's record that predicts. It needs neither scikit-learn nor numba.

A tensor costs more header than a short curve has numbers. So the arrays of all axes, or of all
terms, are joined end to end, and a table of sizes says where to cut.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from surefit.core.fields import Record, array, field, floats, member_of, number, optional, require
from surefit.core.losses import LOSSES, Softmax
from surefit.estimators.tabular.encoding.cells import Kind
from surefit.estimators.tabular.encoding.columns import CurveColumn, Cycle
from surefit.estimators.tabular.encoding.targets import NO_LIMITS, ClassTarget, Target
from surefit.estimators.tabular.prediction.additive import AdditivePredictor, Input, Response
from surefit.io.model_file.table_parts import (
    NAME,
    column_record,
    limits_record,
    read_column,
    read_error_model,
    read_limits,
    read_schema,
    read_target,
    require_same_columns,
    table_record,
    target_record,
)
from surefit.networks.additive import (
    FINE_KNOTS,
    FINE_SHAPES,
    MAX_IN_TRIPLES,
    PAIR_SHAPES,
    TRIPLE_KNOTS,
    TRIPLE_SHAPES,
    AdditiveNetwork,
    Axis,
    Term,
    TermFamily,
)

_CYCLE = optional(member_of(Cycle))


def additive_predictor_record(predictor: AdditivePredictor) -> Record:
    """Without the columns' names, which the estimator's record has."""
    network, optional_parts = predictor.network, {}
    if network.family.in_triples is not None:
        optional_parts["triples"] = _triples_record(network.family)
    if predictor.limits != NO_LIMITS:
        optional_parts["limits"] = limits_record(predictor.limits)
    return (
        table_record(predictor)
        | response_record(predictor.response)
        | optional_parts
        | {
            "target": target_record(predictor.target),
            "inputs": [
                column_record(own.column) | {"cycle": own.cycle} for own in predictor.inputs
            ],
            "axes": _axes_record(network.family.axes),
            "gains": _gains_record(network.family.gains),
            "intercept": floats(network.output_bias),
            "weights": _by_term_record(network.weights),
            "bands": _by_term_record(predictor.bands),
        }
    )


def read_additive_predictor(record: Record) -> AdditivePredictor:
    target = read_target(record, record["estimator"])
    inputs = tuple(map(_read_input, field(record, "inputs", list)))
    require(len({own.label for own in inputs}) == len(inputs), "a column has two curves")
    axes = _read_axes(record["axes"], inputs)
    family, c = TermFamily(axes, _read_gains(record["gains"], len(axes))), target.n_outputs
    is_plain = c == 1 and "triples" not in record and "pair_width" not in record["axes"]
    is_monotone = any(axis.direction for axis in axes)
    require(is_plain or not is_monotone, "many classes, finer pairs or triples are monotone")
    if "triples" in record:
        family = _with_triples(family, record["triples"])

    terms = _read_terms(record["weights"], len(axes))
    require(all(len(term) < 3 for term in terms) or "triples" in record, "a triple has no knots")
    shapes = [(len(family.bounded(term)), c) for term in terms]
    weights = dict(zip(terms, _cut(record["weights"], "values", shapes), strict=True))
    network = AdditiveNetwork(family, weights, array(record, "intercept", (c,)))

    terms, used = _read_terms(record["bands"], len(axes)), {j for term in terms for j in term}
    require(all(len(term) == 1 and term[0] in used for term in terms), "a band has no curve")
    nodes = [(*family.node_counts(term), c) for term in terms]
    bands = dict(zip(terms, _cut(record["bands"], "values", nodes), strict=True))

    response, columns = read_response(record, target), [own.column for own in inputs]
    schema = read_schema(record).with_encodings(columns)
    is_apart = set(response.columns) <= set(schema.names) - {column.name for column in columns}
    require(is_apart, "the exposure or offset is not a column of its own")
    schema = schema.with_numbers(response.columns)
    errors = [read_error_model(each) for each in field(record, "error_models", list)]
    ends = read_limits(record["target_range"])
    limits = read_limits(record["limits"]) if "limits" in record else NO_LIMITS
    require(limits == NO_LIMITS or not response.loss.classifies, "classes have limits")
    fitted = target, response, inputs, network, ends, errors, bands, limits
    predictor = AdditivePredictor(schema, *fitted)
    require_same_columns(predictor, columns)
    return predictor


def _read_input(record: Record) -> Input:
    column, cycle = read_column(record), _CYCLE.read(record, "cycle", {})
    if isinstance(column, CurveColumn):
        raise ValueError("an input is of an unknown kind")
    require(cycle is None or column.kind is Kind.DATE, "a cycle is of no date")
    return Input(column, cycle)


def response_record(response: Response) -> Record:
    arguments = {key: None if own == np.inf else own for key, own in vars(response.loss).items()}
    loss = {"name": response.loss.name, "arguments": arguments}
    return {"loss": loss, "exposure": response.exposure, "offset": response.offset}


def read_response(record: Record, target: Target) -> Response:
    given, has_classes = record["loss"]["arguments"], isinstance(target, ClassTarget)
    # Huber's delta is infinite if no held-out row could set it.
    arguments = {key: np.inf if given[key] is None else number(given, key) for key in given}
    loss = LOSSES[record["loss"]["name"]](**arguments)
    named = {"huber_delta": "delta", "tweedie_power": "power", "quantile": "quantile"}
    own = {name: min(arguments[key], 1e300) for name, key in named.items() if key in arguments}
    require(not arguments.get("width"), "the loss is smoothed")
    loss.from_arguments(SimpleNamespace(**own))  # It refuses what is out of range.
    require(loss.classifies == has_classes, "the loss does not fit the target")
    exposure, offset = (optional(NAME).read(record, key, {}) for key in ("exposure", "offset"))
    require(exposure is None or not has_classes, "classes have an exposure")
    return Response(Softmax() if target.n_outputs > 1 else loss, exposure, offset)


# The axes. One of unordered levels stores neither knots nor shapes.


def _axes_record(axes: Sequence[Axis]) -> Record:
    widths = (0 if axis.shapes is None else axis.shapes.shape[1] for axis in axes)
    sizes = [
        (len(axis.knots), width, len(axis.pair_knots), axis.direction, axis.n_ramps)
        for axis, width in zip(axes, widths, strict=True)
    ]
    is_fine = any(axis.pair_shapes.shape[2] == FINE_SHAPES for axis in axes)
    return ({"pair_width": FINE_SHAPES} if is_fine else {}) | {
        "sizes": np.array(sizes, np.int64).reshape(-1, 5),
        "knots": _joined(axis.knots for axis in axes if not axis.has_levels),
        "shares": _joined(axis.shares for axis in axes),
        "shapes": _joined(axis.shapes for axis in axes if axis.shapes is not None),
        "pair_knots": _joined(axis.pair_knots for axis in axes),
        "pair_shapes": _joined(axis.pair_shapes for axis in axes),
    }


def _read_axes(record: Record, inputs: Sequence[Input]) -> tuple[Axis, ...]:
    sizes = array(record, "sizes", (len(inputs), 5), np.int64).tolist()
    for own, (n_knots, n_shapes, in_pairs, direction, n_ramps) in zip(inputs, sizes, strict=True):
        fits = 0 < in_pairs <= min(n_knots, FINE_KNOTS) and 0 <= n_ramps <= n_shapes
        fits &= abs(direction) <= own.is_ordered
        fits &= own.is_ordered or (n_knots, n_shapes) == (len(own.levels), 0)
        require(fits, "an axis does not fit its column")
    curves = [own[:2] for own, each in zip(sizes, inputs, strict=True) if each.is_ordered]
    knots = iter(_cut(record, "knots", [(count,) for count, _ in curves]))
    shapes = iter(_cut(record, "shapes", [(count + 1, width) for count, width in curves]))
    shares = _cut(record, "shares", [(own[0] + 1,) for own in sizes])
    pair_knots = _cut(record, "pair_knots", [(own[2],) for own in sizes])
    width = record.get("pair_width", PAIR_SHAPES)
    require(width in (PAIR_SHAPES, FINE_SHAPES), "the pairs have an unknown number of shapes")
    pair_shapes = _cut(record, "pair_shapes", [(2, own[2] + 1, width) for own in sizes])
    axes = tuple(
        Axis(
            next(knots) if own.is_ordered else np.arange(sizes[j][0], dtype=np.float64),
            shares[j],
            next(shapes) if own.is_ordered else None,
            pair_knots[j],
            pair_shapes[j],
            *sizes[j][3:],
        )
        for j, own in enumerate(inputs)
    )
    for axis in axes:
        rises = all((own[:-1] < own[1:]).all() for own in (axis.knots, axis.pair_knots))
        require(rises, "a column's knots are out of order")
        require(axis.shares.min() >= 0 and axis.shares[:-1].any(), "a share is out of range")
    return axes


def _triples_record(family: TermFamily) -> Record:
    return {
        "gains": family.in_triples,
        "sizes": np.array([len(axis.triple_knots) for axis in family.axes], np.int64),
        "knots": _joined(axis.triple_knots for axis in family.axes),
        "shapes": _joined(axis.triple_shapes for axis in family.axes),
    }


def _with_triples(family: TermFamily, record: Record) -> TermFamily:
    gains = array(record, "gains", (len(family.axes),))
    require(
        gains.min() >= 0 and np.count_nonzero(gains) <= MAX_IN_TRIPLES, "a gain is out of range"
    )
    sizes = array(record, "sizes", gains.shape, np.int64).tolist()
    require(all(0 < size <= TRIPLE_KNOTS for size in sizes), "an axis does not fit its column")
    knots = _cut(record, "knots", [(size,) for size in sizes])
    require(all((own[:-1] < own[1:]).all() for own in knots), "a column's knots are out of order")
    shapes = _cut(record, "shapes", [(size + 1, TRIPLE_SHAPES) for size in sizes])
    axes = (
        replace(axis, triple_knots=own, triple_shapes=values)
        for axis, own, values in zip(family.axes, knots, shapes, strict=True)
    )
    return TermFamily(tuple(axes), family.gains, gains)


def _gains_record(gains: NDArray) -> Record:
    """Row after row: where each run of gains above 0 starts and stops, and their values."""
    flat = gains.ravel()
    runs = np.flatnonzero(np.diff(flat != 0, prepend=False, append=False)).reshape(-1, 2)
    return {"runs": runs.astype(np.int64), "values": _joined([flat[flat != 0]])}


def _read_gains(record: Record, d: int) -> NDArray:
    runs, gains = array(record, "runs", (None, 2), np.int64).tolist(), np.zeros((d, d))
    values = _cut(record, "values", [(stop - start,) for start, stop in runs])
    for (start, _), own in zip(runs, values, strict=True):
        row, first = divmod(start, d)
        fits = 0 <= row <= first < first + len(own) <= d and (own > 0).all()
        require(fits, "a gain is out of place or range")
        gains[row, first : first + len(own)] = own
    return gains


# Arrays by term.


def _by_term_record(by_term: dict[Term, NDArray]) -> Record:
    """A term repeats its last column, to be as long as a pair or as any triple."""
    most = max([2, *map(len, by_term)])
    terms = np.array([(*term, *term[-1:] * 2)[:most] for term in by_term], np.int64).reshape(
        -1, most
    )
    return {"terms": terms, "values": _joined(by_term.values())}


def _read_terms(record: Record, d: int) -> list[Term]:
    ends = array(record, "terms", (None, None), np.int64).tolist()
    fits = (
        len(own) in (2, 3) and own == sorted(own) and 0 <= own[0] <= own[-1] < d for own in ends
    )
    require(all(fits), "a term has no column")
    terms = [tuple(dict.fromkeys(own)) for own in ends]
    require(len(set(terms)) == len(terms), "a term comes twice")
    return terms


def _joined(arrays: Iterable[NDArray]) -> NDArray:
    """In float32, if that loses nothing."""
    values = np.concatenate([np.zeros(0), *(own.ravel() for own in arrays)])
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values


def _cut(record: Record, key: str, shapes: Sequence[tuple[int, ...]]) -> list[NDArray]:
    sizes = [math.prod(shape) for shape in shapes]
    dtype = np.float32 if field(record, key, np.ndarray).dtype == np.float32 else np.float64
    parts = np.split(floats(array(record, key, (sum(sizes),), dtype)), np.cumsum(sizes, dtype=int))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
