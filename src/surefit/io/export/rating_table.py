"""An additive model as a workbook: a sheet that says how to use it, and one for each term."""

import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import xlsxwriter
from numpy.typing import NDArray

from surefit.certificates.record import Certificate
from surefit.core.runtime.errors import InputError
from surefit.estimators.tabular.encoding.cells import MISSING_CATEGORY, Kind, Name
from surefit.estimators.tabular.encoding.columns import Cycle
from surefit.estimators.tabular.prediction.additive import AdditivePredictor, Input
from surefit.networks.additive import Axis, Term, interpolate

_MOST_CHARACTERS, _MOST_IN_TITLE = 32_767, 31
_EPOCH = datetime(1970, 1, 1)
_EXCEL_SECONDS = -2_203_891_200, 253_402_300_800  # From March 1900 to the end of 9999.
_WIDTHS = 13, 48
_FORMATS: dict[str, dict[str, Any]] = {
    # Under "@", text stays text even when its cell is edited.
    "text": {"num_format": "@", "valign": "top"},
    "figure": {"align": "left"},
    "prose": {"text_wrap": True, "valign": "top"},
    "head": {"num_format": "@", "bold": True, "bg_color": "#E8EDF3", "valign": "top"},
    "rest": {"num_format": "@", "bold": True, "bg_color": "#E8EDF3", "italic": True},
    "knot": {"bold": True, "bg_color": "#E8EDF3"},
    "date": {"num_format": "yyyy-mm-dd hh:mm:ss", "bold": True, "bg_color": "#E8EDF3"},
    "number": {"num_format": "0.0000"},
}
_SHADES = {
    "type": "3_color_scale",
    **{"min_color": "#9DC3E6", "mid_color": "#FFFFFF", "max_color": "#F4B183"},
    "mid_type": "num",
}
_FACTORS = {"log": "Relativity", "logit": "Odds ratio"}
_CYCLES = {
    Cycle.DAY: "Hours since midnight in UTC, with whole seconds",
    Cycle.WEEK: "The weekday in UTC, from 0 for Monday to 6",
    Cycle.YEAR: "Whole days since 1970-01-01 in UTC, modulo 365.2425",
}


class _Cell(NamedTuple):
    value: str | float | datetime
    style: str


def rating_table(predictor: AdditivePredictor, certificate: Certificate) -> bytes:
    file, tables = io.BytesIO(), predictor.centred[1]
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        formats = {name: book.add_format(own) for name, own in _FORMATS.items()}
        guide, index = (_Sheet(book, formats, title) for title in ("How to use", "Terms"))
        _write_guide(guide, predictor, certificate)
        heads = _heads("Sheet", "Rows", "Read as", "Columns", "Read as", "Grids", "Read as")
        index.add_row(heads[: 7 if predictor.network.terms(3) else 5])
        for count, (term, table) in enumerate(tables.items(), 1):
            inputs = [predictor.inputs[j] for j in term]
            labels = [_named(own.label) for own in inputs]
            title = re.sub(r"[^\w ()-]+", " ", f"{count} {' x '.join(labels)}")
            title = title.encode("utf-16-le")[: 2 * _MOST_IN_TITLE].decode("utf-16-le", "ignore")
            sheet = _Sheet(book, formats, title.strip())
            about = (text for own in inputs for text in (_named(own.label), _reading(own)))
            index.add_row([title.strip(), *about])
            index.link(title.strip())
            (_write_curve if len(term) == 1 else _write_grids)(sheet, predictor, term, table)
            sheet.finish(n_frozen=int(len(term) == 1))
        index.finish(n_frozen=1)
    return file.getvalue()


class _Sheet:
    def __init__(self, book: Any, formats: dict[str, Any], title: str) -> None:
        self.own, self._formats = book.add_worksheet(title), formats
        self.n_rows = 0
        self._widths: dict[int, int] = {}

    def add_row(self, cells: Iterable[_Cell | str | float]) -> None:
        for column, cell in enumerate(cells):
            if not isinstance(cell, _Cell):
                cell = _Cell(cell, "text" if isinstance(cell, str) else "number")
            place, style = (self.n_rows, column), self._formats[cell.style]
            if isinstance(cell.value, str):
                self._write_text(place, cell.value, style)
            else:
                self.own.write(*place, cell.value, style)
            width = 0 if cell.style == "number" else len(str(cell.value)) + 3
            self._widths[column] = max(self._widths.get(column, 0), width)
        self.n_rows += 1

    def link(self, title: str) -> None:
        """Make the last row's first cell, which holds this title, lead to that sheet."""
        self.own.write_url(self.n_rows - 1, 0, f"internal:'{title}'!A1", string=title)

    def finish(self, n_frozen: int) -> None:
        for column, width in self._widths.items():
            self.own.set_column(column, column, int(np.clip(width, *_WIDTHS)))
        self.own.freeze_panes(n_frozen, 1)

    def _write_text(self, place: tuple[int, int], text: str, style: Any) -> None:
        if len(text) > _MOST_CHARACTERS or re.search("[\ud800-\udfff]", text):
            raise InputError(
                f"A workbook cannot hold {text!r:.60}: a cell has at most {_MOST_CHARACTERS:,} "
                "characters of valid Unicode. Correct that name, level or label, and fit again."
            )
        if text.startswith("<r>"):  # XlsxWriter would take it for its own markup.
            self.own.write_rich_string(*place, text[0], text[1], text[2:], style)
        else:
            self.own.write_string(*place, text, style)


def _heads(*texts: str) -> list[_Cell]:
    return [_Cell(text, "head") for text in texts]


def _named(name: Name) -> str:
    return name if isinstance(name, str) else f"column_{name + 1}"


def _reading(own: Input) -> str:
    if own.levels:
        return "A level"
    if own.cycle:
        return _CYCLES[own.cycle]
    return "A date in UTC" if own.column.kind is Kind.DATE else "A number"


def _outputs(predictor: AdditivePredictor, word: str) -> list[str]:
    if predictor.classes is None or predictor.target.n_outputs == 1:
        return [word]
    return [f"{word}: {label}" for label in predictor.classes.tolist()]


def _factor_name(predictor: AdditivePredictor) -> str | None:
    """What the exponential of an effect is called, where it means something."""
    return _FACTORS.get(predictor.response.loss.link) if predictor.target.n_outputs == 1 else None


def _write_guide(sheet: _Sheet, predictor: AdditivePredictor, certificate: Certificate) -> None:
    response, intercept, factor = predictor.response, predictor.centred[0], _factor_name(predictor)
    rows: list[tuple[str, str | float]] = [
        *zip(_outputs(predictor, "Base"), intercept, strict=True)
    ]
    if factor:
        rows.append(
            ("Base odds" if response.loss.classifies else "Base rate", np.exp(intercept[0]))
        )
    rows += [("Link", response.loss.link), ("Loss", response.loss.name)]
    roles = {"Offset column": response.offset, "Exposure column": response.exposure}
    rows += [(role, _named(name)) for role, name in roles.items() if name is not None]
    if predictor.classes is not None and len(intercept) == 1:
        labels = map(str, predictor.classes.tolist()[::-1])
        rows += zip(("Predicted class", "Other class"), labels, strict=True)
    for title, value in rows:
        sheet.add_row(
            [*_heads(title), _Cell(value, "text" if isinstance(value, str) else "figure")]
        )
    sheet.add_row([])
    for title, prose in (_instructions(predictor) | {"Certificate": str(certificate)}).items():
        sheet.add_row([*_heads(title), _Cell(prose, "prose")])
    sheet.own.set_column(0, 0, 24)
    sheet.own.set_column(1, 1, 100)


def _instructions(predictor: AdditivePredictor) -> dict[str, str]:
    response, factor = predictor.response, _factor_name(predictor)
    offset = " and the row's offset" * (response.offset is not None)
    exposure = ", times the row's exposure" * (response.exposure is not None)
    if response.loss.link == "log":
        ending = f"The prediction is EXP(score){exposure}."
    elif not response.loss.classifies:
        ending = f"The prediction is the score{exposure}."
    elif factor:
        ending = "The chance of the predicted class is 1 / (1 + EXP(-score))."
    else:
        ending = "Each class has a score. Its chance is its EXP(score), over the sum of these."
    for side, end in zip(("below", "above"), predictor.limits, strict=True):
        ending += f" If that is {side} {end:.15g}, it is {end:.15g}." * bool(np.isfinite(end))
    steps = {
        "1. Look up": "The sheet Terms lists a sheet for each column, or pair of columns, that the "
        "model uses. Find the row's effect on every one of them.",
        "2. Add": f"The score is the sum of these effects, plus the base{offset}.",
        "3. Predict": ending,
    }
    if factor:
        steps["Or multiply"] = (
            f"Each {factor.lower()} is EXP(effect), so their product with EXP(base) is EXP(score)"
            f"{', before the offset' * bool(offset)}. Interpolate the effects, not these."
        )
    if predictor.network.terms(3):
        steps["Triples"] = (
            "A sheet for three columns has a grid for each listed value of the third. Between two "
            "of these, interpolate between the effects that their two grids give."
        )
    return steps | {
        "Numbers and dates": "Between two listed values, interpolate the effect in a straight "
        "line, and for a pair along both sides in turn. Beyond the first or last value, use that "
        "one. True is 1, and false 0.",
        "Levels": "Use the level as listed. Letter case, spacing and a number's idle zeros do not "
        "matter, unless they tell two levels apart.",
        "Anything else": "The last row of a table, and the last column of a pair's, are for a "
        "missing cell or a level that is not listed. If missing cells are a level of their own, "
        "they have a line in italics among the levels.",
        "Zero": "Each effect averages about zero over the training rows. A pair's does so along "
        "either side, and holds only what its columns' own sheets do not.",
        "Band": "Low and high are the ends of a pointwise 95% band for the effect.",
    }


def _side(own: Input, axis: Axis, order: int) -> tuple[list[_Cell], NDArray]:
    """What a reader looks up, and the network's value for each. The last is for anything else."""
    knots = axis.knots_in(order)
    if own.levels:
        levels = own.levels[: len(knots)] if axis.has_levels else own.levels
        cells = [
            _Cell("(missing)", "rest") if level == MISSING_CATEGORY else _Cell(level, "head")
            for level in levels
        ]
        rest = "(any other)" if MISSING_CATEGORY in levels else "(any other, or missing)"
        return [*cells, _Cell(rest, "rest")], np.append(np.arange(len(levels)), np.nan)
    is_date = own.column.kind is Kind.DATE and own.cycle is None
    cells = [_date(knot) if is_date else _Cell(knot, "knot") for knot in knots.tolist()]
    return [*cells, _Cell("(missing)", "rest")], np.append(knots, np.nan)


def _date(seconds: float) -> _Cell:
    if _EXCEL_SECONDS[0] <= seconds < _EXCEL_SECONDS[1]:
        return _Cell(_EPOCH + timedelta(seconds=seconds), "date")
    return _Cell(str(np.datetime64(round(1e6 * seconds), "us")), "head")


def _write_curve(sheet: _Sheet, predictor: AdditivePredictor, term: Term, table: NDArray) -> None:
    own, axis = predictor.inputs[term[0]], predictor.network.family.axes[term[0]]
    keys, x = _side(own, axis, 1)
    effects = interpolate(table, axis.locate(x))
    blocks = {"Effect": effects}
    if factor := _factor_name(predictor):
        blocks[factor] = np.exp(effects)
    if term in predictor.bands:
        half = interpolate(predictor.bands[term], axis.locate(x))
        blocks |= {"Low effect": effects - half, "High effect": effects + half}
    titles = (title for word in blocks for title in _outputs(predictor, word))
    sheet.add_row(_heads(_named(own.label), *titles))
    _write_rows(sheet, keys, np.hstack(list(blocks.values())), effects.shape[1], 0)


def _write_grids(sheet: _Sheet, predictor: AdditivePredictor, term: Term, table: NDArray) -> None:
    """A grid for each output, one below the other, and then any for the factors.

    A triple has these for each value of its third column.
    """
    sides = []
    for at, j in enumerate(term):
        axis = predictor.network.family.axes[j]
        keys, x = _side(predictor.inputs[j], axis, len(term))
        shares = interpolate(np.eye(table.shape[at]), axis.locate(x, len(term)))
        table = np.moveaxis(np.tensordot(shares, table, (1, at)), 0, at)
        sides.append(keys)
    blocks = [*zip(_outputs(predictor, "Effect"), np.moveaxis(table, -1, 0), strict=True)]
    if factor := _factor_name(predictor):
        blocks.append((factor, np.exp(table[..., 0])))
    down, across, *third = (_named(predictor.inputs[j].label) for j in term)
    notes = [[*_heads(f"At {third[0]}:"), key] for key in sides[2]] if third else [[]]
    for title, block in blocks:
        for note, grid in zip(notes, np.moveaxis(np.atleast_3d(block), 2, 0), strict=True):
            sheet.add_row([*_heads(title, f"Across: {across}"), *note])
            sheet.add_row([*_heads(f"Down: {down}"), *sides[1]])
            _write_rows(sheet, sides[0], grid, grid.shape[1], int(title == factor))
            sheet.add_row([])


def _write_rows(
    sheet: _Sheet, keys: Sequence[_Cell], values: NDArray, n_shaded: int, neutral: int
) -> None:
    first = sheet.n_rows
    for key, row in zip(keys, values.tolist(), strict=True):
        sheet.add_row([key, *row])
    shades = _SHADES | {"mid_value": neutral}
    sheet.own.conditional_format(first, 1, sheet.n_rows - 1, n_shaded, shades)
