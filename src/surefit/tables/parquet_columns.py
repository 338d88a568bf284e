"""From Arrow's many types to the reader's few."""

from typing import Any

import numpy as np
import pandas as pd

from surefit.tables.cells import RawColumn
from surefit.tables.notes import Notes
from surefit.tables.schema import Kind
from surefit.tables.stored import StoredColumn
from surefit.tables.text import clean


def is_text(arrow_type: Any) -> bool:
    """Older writers store text as bytes, without saying that it is UTF-8."""
    return any(word in str(arrow_type).partition("[")[0] for word in ("string", "binary"))


def to_column(chunks: list[Any], field: Any, notes: Notes) -> RawColumn | None:
    """None if the cells are nothing that a table can hold."""
    import pyarrow as pa

    types, arrow_type = pa.types, field.type
    is_category = types.is_dictionary(arrow_type)
    arrow_type = arrow_type.value_type if is_category else arrow_type
    if isinstance(arrow_type, pa.BaseExtensionType):
        return None
    if is_text(arrow_type) or types.is_time(arrow_type) or types.is_null(arrow_type):
        return _text_column(chunks, notes, is_category=is_category)

    values = pa.chunked_array(chunks).cast(arrow_type)
    if types.is_boolean(arrow_type):
        truths = pd.Series(values.to_numpy(), dtype="boolean" if values.null_count else bool)
        return StoredColumn(truths, Kind.BOOLEAN)
    if types.is_timestamp(arrow_type) or types.is_date(arrow_type):
        # Arrow holds a time with a zone as UTC already.
        times = values.cast(pa.timestamp("us"), safe=False).to_numpy()
        if ((times < np.datetime64("0001")) | (times >= np.datetime64("10000"))).any():
            raise OverflowError(f"{field.name} has a date outside the years 1 to 9999")
        return StoredColumn(pd.Series(times, copy=True), Kind.DATE)
    if types.is_duration(arrow_type):
        notes.on_column(field.name, "durations were read as seconds.")
        numbers = values.to_numpy() / np.timedelta64(1, "s")
    elif types.is_decimal(arrow_type):
        numbers = values.cast(pa.string()).cast(pa.float64()).to_numpy()  # Correctly rounded.
    else:
        numbers = values.to_numpy()
    is_whole = numbers.dtype.kind in "iu" and numbers.max() < 2**63
    with np.errstate(invalid="ignore"):
        numbers = numbers.astype(np.int64 if is_whole else np.float64)
    return StoredColumn(pd.Series(numbers, copy=False), Kind.NUMBER)


def _text_column(chunks: list[Any], notes: Notes, *, is_category: bool) -> RawColumn | None:
    import pyarrow as pa

    blocks = []
    for chunk in filter(len, chunks):
        is_coded = pa.types.is_dictionary(chunk.type)
        try:
            values = (chunk.dictionary if is_coded else chunk).cast(pa.large_string())
        except pa.ArrowInvalid:
            return None
        cells = [clean(cell or "", notes).strip() for cell in values.to_pylist()]
        if is_coded:
            codes = chunk.indices.cast(pa.int64()).fill_null(len(cells)).to_numpy()
            cells = np.array([*cells, ""], dtype=object)[codes].tolist()
        blocks.append("\0".join(cells))
    column = RawColumn("\0".join(blocks))
    column.declared, column.is_string = Kind.TEXT if is_category else None, not is_category
    return column
