"""xlsx workbooks, through calamine. A sheet's cells are spelled out and laid out like text."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from surefit.runtime.errors import InputError
from surefit.tables import limits
from surefit.tables.batches import Batch
from surefit.tables.cells import RawColumn
from surefit.tables.formats import Format
from surefit.tables.grid import Grid, Origin
from surefit.tables.layout import lay_out
from surefit.tables.notes import Notes, excerpt, listed
from surefit.tables.numbers import decimal_mark, parse_number, spell_number
from surefit.tables.options import ReadOptions
from surefit.tables.schema import Schema
from surefit.tables.text import clean
from surefit.tables.workbook_survey import SheetSurvey, WorkbookSurvey

_BYTES_PER_PLACE, _BYTES_PER_CELL = 64, 80
_DAMAGE = (
    *(BadZipFile, CalamineError, ParseError, zlib.error),
    *(EOFError, LookupError, OSError, OverflowError, RuntimeError, ValueError),
)


def read_workbook(data: bytes, options: ReadOptions, known: Schema, notes: Notes) -> Grid:
    with _damage_named():
        survey = WorkbookSurvey(data)
        _reserve(len(data) + survey.strings_size + _BYTES_PER_CELL * survey.n_strings)
        book = CalamineWorkbook.from_filelike(BytesIO(data))
        name, size = _choose_sheet(book, survey, options.sheet, known.sheet, notes)
        places = size.rows * size.columns
        _reserve(_BYTES_PER_PLACE * places + _BYTES_PER_CELL * size.cells + size.text_size)
        sheet = book.get_sheet_by_name(name)
    if not sheet.height:
        raise InputError(f"Sheet {excerpt(name)} is empty. Name another with --sheet.")
    if size.errors:
        notes.on_file(f"Errors such as #DIV/0! were read as empty cells ({size.errors:,}).")
    if size.uncomputed:
        notes.on_file(
            f"Formulas without a saved result were read as empty cells ({size.uncomputed:,}). "
            "To compute them, open the workbook in a spreadsheet and save it."
        )
    origin = Origin(Format.XLSX, sheet=name)
    rows = _rows(sheet, origin.with_points, notes)
    grid = lay_out(rows, sheet.height, origin, options, known, notes)
    for column_name, column in grid.columns.items():
        if column.decimal and _respell_commas(column, options.decimal):
            notes.on_column(column_name, "commas were read as decimal marks.")
    return grid


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        # A panic in Rust arrives as a BaseException, whose class cannot be imported.
        is_panic = type(error).__name__ == "PanicException"
        if not (is_panic or isinstance(error, _DAMAGE)):
            raise
        raise InputError(
            f"The xlsx file is truncated or damaged ({excerpt(str(error), 120)}). "
            "Copy it again, or open it in a spreadsheet and save it."
        ) from None


def _reserve(size: int) -> None:
    """Where memory is capped, raise a MemoryError here, before calamine would end the process."""
    np.empty(size, np.uint8)


def _choose_sheet(
    book: CalamineWorkbook,
    survey: WorkbookSurvey,
    wanted: str | int | None,
    trained_on: str | None,
    notes: Notes,
) -> tuple[str, SheetSurvey]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None or trained_on in names:
        name = _find_sheet(names, trained_on or "" if wanted is None else wanted)
        size = survey.sheet(name)
    else:
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        name, size = _first_table(visible or names, survey)
    if name != wanted and (others := [other for other in names if other != name]):
        notes.on_file(
            f"Read the sheet {excerpt(name)}, and not the {listed('sheet', others)}. "
            "Give --sheet to change that."
        )
    return name, size


def _find_sheet(names: list[str], wanted: str | int) -> str:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    if isinstance(wanted, str):
        numbered |= {name.casefold(): name for name in names}
    if name := numbered.get(str(wanted).casefold()):
        return name
    raise InputError(
        f"The workbook has no sheet {wanted!r}, only the {listed('sheet', names, most=30)}. "
        "Give --sheet one of these names, or its number, counting from 1."
    )


def _first_table(names: list[str], survey: WorkbookSurvey) -> tuple[str, SheetSurvey]:
    """A cover page of one row or one column is passed over, if there is anything better."""
    filled = []
    for name in names:
        size = survey.sheet(name)
        if min(size.rows, size.columns, size.cells // 2) > 1:
            return name, size
        if size.cells:
            filled.append((name, size))
    if not filled:
        raise InputError("The workbook is empty. Check the path, or export the table again.")
    return filled[0]


def _rows(sheet: CalamineSheet, with_points: set[int], notes: Notes) -> Iterator[Batch]:
    """Numbered as the spreadsheet shows them. Cells merged down a column all get its value."""
    left = (sheet.start or (0, 0))[1]
    with _damage_named():
        merges = defaultdict(list)
        for (top, first), (bottom, last) in sheet.merged_cell_ranges or ():
            if first == last and 0 <= first - left < sheet.width:
                merges[top].append((first - left, bottom))
        merged: dict[int, tuple[int, str]] = {}
        for row, values in enumerate(sheet.iter_rows()):
            cells = [spell_number(v) if type(v) is float else _spell(v, notes) for v in values]
            with_points.update(
                [i for i, v in enumerate(values) if type(v) is float and not v.is_integer()]
            )
            merged = {index: cell for index, cell in merged.items() if row <= cell[0]}
            for index, (_, cell) in merged.items():
                cells[index] = cell
                notes.on_line(row + 1, "a merged cell has the value of the row above.")
            merged |= {index: (bottom, cells[index]) for index, bottom in merges.get(row, ())}
            yield Batch(row + 1, cells)


def _spell(value: Any, notes: Notes) -> str:
    if isinstance(value, str):
        limits.check_cell_length(len(value), "The sheet")
        return value and clean(value, notes).lstrip(" ")
    if isinstance(value, bool):
        return str(value).upper()
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def _respell_commas(column: RawColumn, decimal: str | None) -> bool:
    """Among stored numbers, which are spelled with points, some may be typed as text like 2,5."""
    if "," not in column.joined or not column.is_mostly_numbers:
        return False
    cells = column.cells()
    typed = {cell: parse_number(cell, ",") for cell in cells if "," in cell}
    if (decimal or decimal_mark("\0".join(typed))) != ",":
        return False
    spelled = {cell: repr(value) for cell, value in typed.items() if np.isfinite(value)}
    column.joined = "\0".join([spelled.get(cell, cell) for cell in cells])
    return True
