"""Set SUREFIT_TEST_POSTGRES to a connection string to run these in PostgreSQL too, through psql."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import surefit
from surefit.estimators.tabular.encoding.cells import Kind, read_cells, respelled, respellings
from surefit.io.export.sql import cells, query

pytestmark = pytest.mark.filterwarnings(
    "ignore::surefit.estimators.tabular.encoding.schema.UnfamiliarWarning"
)

POSTGRES = os.environ.get("SUREFIT_TEST_POSTGRES")
TABLE = 'new "rows".x'


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_sqlite(sql, X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql(TABLE, database, index=False)
        return pd.read_sql(sql, database)


def in_duckdb(sql, X):
    with closing(duckdb.connect(config={"threads": 1})) as database:
        database.register("frame", X)
        database.execute(f"CREATE TABLE {quoted(TABLE)} AS SELECT * FROM frame")
        return database.execute(sql).df()


def in_postgres(sql, X):
    types = {"b": "boolean", "i": "bigint", "f": "double precision", "M": "timestamp"}
    columns = ", ".join(
        f"{quoted(name)} {types.get(own.kind, 'text')}{'tz' * hasattr(own, 'tz')}"
        for name, own in X.dtypes.items()
    )
    script = (
        f"CREATE TEMP TABLE {quoted(TABLE)} ({columns});\n"
        f"COPY {quoted(TABLE)} FROM STDIN (FORMAT csv, NULL '?');\n"
        f"{X.to_csv(index=False, header=False, na_rep='?')}\\.\n"
        f"SELECT json_agg(own) FROM ({sql}) AS own;"
    )
    command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", POSTGRES]
    return pd.DataFrame(json.loads(subprocess.check_output(command, input=script.encode())))


@pytest.fixture(params=[in_sqlite, in_duckdb, *[in_postgres] * bool(POSTGRES)])
def run(request):
    return request.param


def assert_matches(found, model, X):
    if not is_classifier(model):
        return np.testing.assert_allclose(
            found["prediction"], model.predict(X), rtol=1e-12, atol=1e-12
        )
    assert found["prediction"].tolist() == model.predict(X).tolist()
    shares = found[[f"proba_{label}" for label in model.classes_]]
    return np.testing.assert_allclose(shares, model.predict_proba(X), rtol=1e-11)


def read(run, reader, column, *arguments, **options):
    steps = query.Query(quoted(TABLE))
    sql = steps.select({"value": reader(steps, "x", *arguments, **options)})
    return run(sql, pd.DataFrame({"x": column}))["value"].to_numpy(float, na_value=np.nan)


def test_the_query_matches_predict(run, additive):
    model, X = additive
    sql = surefit.to_sql(model, TABLE, keep=["rooms"])
    found = run(sql, X.drop(columns=["id", "always"]))
    assert sql.startswith("SELECT") and found["rooms"].tolist() == X["rooms"].tolist()
    assert_matches(found, model, X)


def test_a_row_that_predict_refuses_is_null(run, fit):
    X = pd.DataFrame({"years": [1.0, 2.0] * 5, "start": 0.0, "x": range(10)})
    model = fit(surefit.AdditiveRegressor(1e3, exposure="years", offset="start"), X, 3 * X["years"])
    new = pd.DataFrame({"years": [-1, None, 1, 2], "start": [0, 0, None, 0]})
    found = run(surefit.to_sql(model, TABLE), new)["prediction"]
    np.testing.assert_allclose(found.to_numpy(float), [np.nan, np.nan, np.nan, 6])


@pytest.mark.parametrize("labels", [[-3, 7], [0.0, 1e20], ["a", "A\\"]])
def test_labels_keep_their_type_and_unnamed_columns_count_from_one(run, fit, labels):
    X = np.arange(20.0)[:, None]
    model = fit(surefit.AdditiveClassifier(0.01, cv=2, tol=0.1), X, np.repeat(labels, 10))
    assert_matches(run(surefit.to_sql(model, TABLE), pd.DataFrame({"column_1": X[:, 0]})), model, X)


@pytest.mark.parametrize(
    ("levels", "column"),
    [
        (["a", "A", "b c", ""], ["a", "A", " a", "B   C ", "bc", None, " ", "v1"]),
        (
            ["Łódź", "İ", "Straße", "%", "\\'"],
            ["Łódź", "ŁÓDŹ", "łódź", "İ", "STRASSE", "x", "\\'", None],
        ),
        (["01067", "0", "2.5", "-3", "100"], ["1067", "00", "2.50", ".0", "-3.0", "1", "100.", ""]),
        (["01067", "7", "-3"], pd.array([1067, 7, -3, 70, None])),
        (["20", "3.5", "-1"], [20.0, 3.5, -1.0, 2.0, None]),
        (["yes", "no"], ["TRUE", "No", "1"]),
        (["True", "False"], [False, True]),
    ],
)
def test_levels_match_in_other_spellings_and_types(run, levels, column):
    texts = read_cells(pd.Series(column), Kind.CATEGORY)
    meant = respelled(texts, respellings(texts, levels))
    expected = [levels.index(own) if own in levels else np.nan for own in meant]
    np.testing.assert_array_equal(read(run, cells.read_level, column, levels), expected)


def test_thousands_of_levels_and_terms_stay_within_the_limits(run):
    levels = [f"{'x' * (k % 9)}{k * 7919 % 10007:x}z" for k in range(1200)]
    steps = query.Query(quoted(TABLE))
    code = cells.read_level(steps, "x", levels)
    halves = [*map(str, range(1, 1200))], [query.number(k / 2) for k in range(1200)]
    total = query.chained("+", [query.piecewise(code, *halves), *[code] * 1100])
    found = run(steps.select({"total": total}), pd.DataFrame({"x": levels[::7]}))
    np.testing.assert_array_equal(found["total"], 1100.5 * np.arange(0, 1200, 7))


DATES = [
    *("2024-02-29", "1900-03-01 00:00:01", "1969-12-31T23:59:59.25", "2021-07-01 12:30", None),
    *("2021-03-28 01:59:00", "2021-03-28 03:00:00", "2021-10-31 02:30:00", "2021-10-31 03:00:00"),
    *("2000-01-31T01:02:03Z", "2000-12-31 01:02:03-03:30", "2200-01-01 00:00:00+0900", ""),
]


@pytest.mark.parametrize("zone", [None, "UTC+05:45", "Europe/Berlin"])
def test_dates_as_text(run, zone):
    expected = read_cells(pd.Series(DATES), Kind.DATE, zone)
    np.testing.assert_array_equal(read(run, cells.read_date, DATES, zone), expected)


def test_dates_with_a_zone_or_as_seconds(run):
    seconds = np.array([-86_401, 0, 1_720_000_000])
    dates = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("America/St_Johns")
    for column in dates, seconds:
        np.testing.assert_array_equal(read(run, cells.read_date, column, "Asia/Tokyo"), seconds)


def test_numbers_and_flags_as_text(run):
    found = read(run, cells.read_number, ["1.5", "", "NaN", "Yes", "false", None], is_flag=True)
    np.testing.assert_array_equal(found, [1.5, np.nan, np.nan, 1, 0, np.nan])


def test_sqlite_does_not_take_a_missing_column_for_text(additives):
    with pytest.raises(Exception, match="no such column"):
        in_sqlite(surefit.to_sql(additives["values"], TABLE), pd.DataFrame({"x": [1]}))


def test_refusals(additives, fit, monkeypatch):
    model = additives["values"]
    with pytest.raises(ValueError, match=r"ReLURegressor is not one\. Fit an additive"):
        surefit.to_sql(surefit.ReLURegressor(), "t")
    with pytest.raises(ValueError, match='Fit it with certify="additive"'):
        surefit.to_sql(surefit.TabularRegressor(1.0, cv=2).fit(np.eye(6), range(6)), "t")
    with pytest.raises(ValueError, match="not fitted"):
        surefit.to_sql(surefit.AdditiveRegressor(), "t")
    for table, message in [(pd.DataFrame(), "got a DataFrame"), ("", "empty"), ("a\0", "NUL")]:
        with pytest.raises(ValueError, match=message):
            surefit.to_sql(model, table)
    with pytest.raises(ValueError, match="'Prediction' already"):
        surefit.to_sql(model, "t", keep="Prediction")
    monkeypatch.setattr(query, "_MOST_COLUMNS", 3)
    with pytest.raises(ValueError, match="PostgreSQL allows 3"):
        surefit.to_sql(model, "t")
