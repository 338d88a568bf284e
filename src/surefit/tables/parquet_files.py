"""Parquet files, through pyarrow."""

from typing import Any

from surefit.runtime.errors import InputError
from surefit.runtime.extras import import_extra
from surefit.tables import limits
from surefit.tables.cells import RawColumn
from surefit.tables.formats import Format
from surefit.tables.grid import Grid, Origin
from surefit.tables.naming import name_by_header
from surefit.tables.notes import Notes, excerpt
from surefit.tables.parquet_columns import is_text, to_column
from surefit.tables.schema import Schema
from surefit.tables.text import clean

_BATCH_ROWS = 2**18
_BATCH_ROWS_OF_PLAIN_TEXT = 2**10


def read_parquet(data: bytes, known: Schema, notes: Notes) -> Grid:
    pa = import_extra("pyarrow", purpose="Reading a Parquet file")
    try:
        names, columns, n_rows = _read(pa.py_buffer(data), notes)
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise _damaged(" ".join(str(error).split())) from None
    row_names, named = name_by_header(columns, (0, names), known, notes)
    return Grid(named, row_names, range(1, n_rows + 1), True, Origin(Format.PARQUET))


def _damaged(cause: str) -> InputError:
    return InputError(
        f"The Parquet file is truncated, damaged or encrypted ({excerpt(cause, 120)}). "
        "Copy or export it again."
    )


def _read(buffer: Any, notes: Notes) -> tuple[list[str], list[RawColumn], int]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(buffer)
    metadata, schema = file.metadata, file.schema_arrow
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    n_rows = sum(max(group.num_rows, 0) for group in groups)
    limits.check_shape(n_rows, metadata.num_columns)
    limits.check_bytes(sum(max(group.total_byte_size, 0) for group in groups))
    if not n_rows:
        raise InputError("The Parquet file has no rows. Export it again.")
    if len(set(schema.names)) < len(schema):
        raise InputError("The Parquet file has two columns of one name. Rename one of them.")

    flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
    # Text that is kept as codes can be measured before a long value is repeated for every row.
    coded = pq.ParquetFile(buffer, metadata=metadata, read_dictionary=flat)
    arrays, text_size = {}, 0
    for name in flat:
        try:
            arrays[name], size = _read_chunks(coded, name, _BATCH_ROWS, n_rows, text_size)
        except OSError:  # Some encodings cannot be read as codes. Damage will show again.
            arrays[name], size = _read_chunks(
                file, name, _BATCH_ROWS_OF_PLAIN_TEXT, n_rows, text_size
            )
        text_size = size

    index = [name for name in _index_names(schema) if name in arrays]
    names, columns = [], []
    # pandas stores its index last, where it would pass for the target.
    for name in dict.fromkeys([*index, *schema.names]):
        field = schema.field(name)
        column = to_column(arrays.pop(name), field, notes) if name in arrays else None
        if column is None:
            notes.on_column(name, "skipped, because its cells are lists, records or raw bytes.")
            continue
        is_unnamed = name in index and name.startswith("__index_level_")
        names.append("" if is_unnamed else clean(name, notes))
        columns.append(column)
    if not columns:
        raise InputError(
            "The Parquet file has no column of numbers, dates, booleans or text. "
            "Flatten its lists and records into columns."
        )
    return names, columns, n_rows


def _read_chunks(
    file: Any, name: str, batch_rows: int, n_rows: int, text_size: int
) -> tuple[list[Any], int]:
    """One column's arrays, and the size of all the text so far."""
    chunks, n_read = [], 0
    for batch in file.iter_batches(batch_rows, columns=[name], use_threads=False):
        chunk = batch.column(name)
        chunk.validate(full=True)
        text_size += _text_size(chunk, name)
        limits.check_bytes(text_size)
        chunks.append(chunk)
        n_read += len(chunk)
        if n_read > n_rows:
            break
    if n_read != n_rows:
        raise _damaged("its columns differ in length")
    return chunks, text_size


def _text_size(chunk: Any, name: str) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    is_coded = pa.types.is_dictionary(chunk.type)
    values = chunk.dictionary if is_coded else chunk
    if not is_text(values.type):
        return 0
    lengths = pc.binary_length(values.cast(pa.large_binary()))
    limits.check_cell_length(pc.max(lengths).as_py() or 0, f"Column {excerpt(name)}")
    return pc.sum(lengths.take(chunk.indices) if is_coded else lengths).as_py() or 0


def _index_names(schema: Any) -> list[str]:
    record = schema.pandas_metadata
    names = record.get("index_columns") if isinstance(record, dict) else None
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []
