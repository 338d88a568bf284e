"""A tabular member's encoder and target, to and from their records in a model file."""

import numpy as np

from surefit.io.fields import Record, array, bits, count, field, floats, number, require, texts
from surefit.io.value_records import labels_record, read_labels
from surefit.tabular.cells import Kind
from surefit.tabular.columns import Column, OneHotColumn, ScaledColumn
from surefit.tabular.encoder import Encoder
from surefit.tabular.preparation import Preparation
from surefit.tabular.targets import ClassTarget, ScaledTarget, Target

_SCALED_FIELDS = ("low", "high", "centre", "scale", "soft_limit", "missing_share")


def preparation_record(preparation: Preparation) -> Record:
    return {
        "columns": [_column_record(column) for column in preparation.encoder.columns],
        "target": _target_record(preparation.target),
        "n_rows": len(preparation.fitted_on),
        "fitted_on": np.packbits(preparation.fitted_on),
    }


def read_preparation(record: Record) -> Preparation:
    return Preparation(
        Encoder(tuple(_read_column(column) for column in field(record, "columns", list))),
        _read_target(record["target"]),
        bits(record, "fitted_on", (count(record, "n_rows"),)),
    )


def _column_record(column: Column) -> Record:
    record = {"name": column.name, "reads": str(column.kind)}
    if isinstance(column, OneHotColumn):
        levels, shares = list(column.levels), floats(column.shares)
        return record | {"kind": "one_hot", "levels": levels, "shares": shares}
    return record | {"kind": "scaled"} | {name: getattr(column, name) for name in _SCALED_FIELDS}


def _read_column(record: Record) -> Column:
    name, reads = field(record, "name", str, int), Kind(record["reads"])
    kind = "one_hot" if reads is Kind.CATEGORY else "scaled"
    require(record["kind"] == kind, "a column's encoding does not fit its cells")
    if kind == "one_hot":
        levels = texts(record, "levels")
        shares = array(record, "shares", (len(levels),))
        return OneHotColumn(name, tuple(levels), tuple(shares.tolist()))
    column = ScaledColumn(name, reads, **{key: number(record, key) for key in _SCALED_FIELDS})
    in_range = column.low <= column.high and column.scale > 0 and column.soft_limit > 0
    require(in_range, "a column's scaling is out of range")
    return column


def _target_record(target: Target) -> Record:
    if isinstance(target, ScaledTarget):
        return {"kind": "scaled", "centre": target.centre, "scale": target.scale}
    classes, class_weights = labels_record(target.classes), floats(target.class_weights)
    return {"kind": "classes", "classes": classes, "class_weights": class_weights}


def _read_target(record: Record) -> Target:
    if record["kind"] == "scaled":
        require(number(record, "scale") > 0, "the target's scale is not positive")
        return ScaledTarget(number(record, "centre"), number(record, "scale"))
    require(record["kind"] == "classes", "the target is of an unknown kind")
    classes = read_labels(record["classes"])
    return ClassTarget(classes, array(record, "class_weights", (len(classes),)))
