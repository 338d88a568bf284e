"""The workbook is read with openpyxl, and used as its first sheet says."""

import re
from datetime import datetime
from itertools import groupby

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.base import is_classifier

import surefit

pytestmark = pytest.mark.filterwarnings(
    "ignore::surefit.estimators.tabular.encoding.schema.UnfamiliarWarning"
)


def workbook(model, tmp_path):
    surefit.to_xlsx(model, tmp_path / "rates.xlsx")
    return openpyxl.load_workbook(tmp_path / "rates.xlsx")


def seconds(date):
    return (date - datetime(1970, 1, 1)).total_seconds()


def shares(keys, label, reading, X):
    """(rows, keys): how much of each listed line a row takes."""
    column = X[label] if label in X else X[label.rpartition(" (")[0]]
    if reading == "A level":
        listed = ["" if key.font.i else key.value.lower() for key in keys[:-1]]
        spell = "{:g}".format if column.dtype.kind == "f" else str.lower
        texts = ["" if pd.isna(cell) else spell(cell) for cell in column]
        return np.eye(len(keys))[[listed.index(own) if own in listed else -1 for own in texts]]
    knots = [seconds(key.value) if key.is_date else key.value for key in keys[:-1]]
    if reading == "A number":
        x = column.to_numpy(float, na_value=np.nan)
    else:
        since = (column - pd.Timestamp(0)).dt
        x = {
            "A": since.total_seconds(),
            "Hours": since.seconds / 3600,
            "The": column.dt.day_of_week,
            "Whole": since.days % 365.2425,
        }[reading.split()[0]].to_numpy(float)
    hats = np.column_stack([np.interp(x, knots, own) for own in np.eye(len(knots))])
    return np.column_stack([np.where(np.isnan(x)[:, None], 0, hats), np.isnan(x)])


def blocks(sheet):
    """The runs of rows between empty ones."""
    runs = groupby(sheet.iter_rows(), lambda row: row[0].value is not None)
    return [list(rows) for is_filled, rows in runs if is_filled]


def values(rows):
    return np.array([[cell.value for cell in row[1:]] for row in rows], float)


def by_hand(book, X):
    guide = {title: value for title, value in book["How to use"].values if title}
    scores = np.tile([guide[key] for key in guide if key.split(":")[0] == "Base"], (len(X), 1))
    for title, *about in list(book["Terms"].values)[1:]:
        tables = blocks(book[title])
        if about[2] is None:
            head, *rows = tables[0]
            effects = values(rows)[:, [cell.value.startswith("Effect") for cell in head[1:]]]
            scores += shares([row[0] for row in rows], *about[:2], X) @ effects
            continue
        grids = [own[1:] for own in tables if own[0][0].value.startswith("Effect")]
        third = np.ones((len(X), 1))
        if any(about[4:]):
            third = shares([own[0][3] for own in tables[: len(grids)]], *about[4:], X)
        for at, (head, *rows) in enumerate(grids):
            output, place = divmod(at, third.shape[1])
            width = sum(cell.value is not None for cell in head)
            down = shares([row[0] for row in rows], *about[:2], X) @ values(rows)[:, : width - 1]
            across = shares(head[1:width], *about[2:4], X)
            scores[:, output] += third[:, place] * np.vecdot(down, across)
    if "Offset column" in guide:
        scores += X[[guide["Offset column"]]].to_numpy()
    if guide["Link"] == "logit":
        return softmax(scores, axis=1) if scores.shape[1] > 1 else expit(scores * [-1, 1])
    means = np.exp(scores[:, 0]) if guide["Link"] == "log" else scores[:, 0]
    for end in re.findall(r"below (\S+),", guide["3. Predict"]):
        means = means.clip(float(end))
    return means * X[guide["Exposure column"]] if "Exposure column" in guide else means


def test_the_workbook_alone_gives_predict_and_holds_no_formula(additive, tmp_path):
    model, X = additive
    book = workbook(model, tmp_path)
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    np.testing.assert_allclose(by_hand(book, X), expected, rtol=1e-9)
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} <= set("snd")
    assert {"=1+1", "<r>none</r>", "=colour's\\"} <= {cell.value for cell in cells}


def test_relativities_and_bands_go_with_the_effects(additives, tmp_path):
    model = additives["counts"]
    book = workbook(model, tmp_path)
    assert dict(book["How to use"].values)["Base rate"] == pytest.approx(np.exp(model.intercept_))
    for (title, first, _, second, _), term in zip(
        list(book["Terms"].values)[1:], model.terms_, strict=True
    ):
        assert term == (first, second)[: len(term)]
        tables = blocks(book[title])
        if second:
            effects, factors = (values(own[2:]) for own in tables)
        else:
            effects, factors, low, high = values(tables[0][1:]).T
            band = model.bands_[term].to_numpy()
            np.testing.assert_allclose((high - low)[: len(band)], 2 * band)
        np.testing.assert_allclose(factors, np.exp(effects))


def test_long_names_and_old_dates(fit, tmp_path):
    k, name = np.arange(30), "[a]:*?/'\N{CJK UNIFIED IDEOGRAPH-20BB7}" * 9
    X = pd.DataFrame({name: pd.Timestamp("1850-01-01") + pd.to_timedelta(k % 3, "s")})
    book = workbook(fit(surefit.AdditiveRegressor(0.01, cv=2), X, k % 3), tmp_path)
    head, first, *_ = book.worksheets[2].values
    assert head[0] == name and pd.Timestamp(first[0]).round("s") == X[name][0]


def test_a_refusal_keeps_the_old_file(fit, tmp_path):
    path, X = tmp_path / "rates.xlsx", pd.DataFrame({"a": ["x" * 40_000, "y"] * 5})
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match="at most 32,767 characters"):
        surefit.to_xlsx(fit(surefit.AdditiveRegressor(0.01, cv=2), X, [0, 1] * 5), path)
    with pytest.raises(ValueError, match="ReLURegressor is not one"):
        surefit.to_xlsx(surefit.ReLURegressor(), path)
    assert path.read_bytes() == b"old"
