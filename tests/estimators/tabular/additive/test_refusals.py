import numpy as np
import pandas as pd
import pytest

from surefit import AdditiveClassifier, AdditiveRegressor


@pytest.mark.parametrize(
    ("settings", "column", "cell", "message"),
    [
        ({"loss": "poisson"}, "claims", -1, "'claims', holds -1 in row 7"),
        ({"loss": "tweedie"}, "claims", -1, "'claims', holds -1 in row 7"),
        ({"loss": "gamma"}, "claims", 0, "'claims', holds 0 in row 7.*above 0"),
        ({"exposure": "years"}, "years", 0, "'years' is 0 in row 7.*'claims'"),
        ({"exposure": "years"}, "years", -1, "'years' holds -1 in row 7"),
        ({"exposure": "years"}, "years", np.nan, "'years' holds nan in row 7"),
        ({"offset": "b"}, "b", np.inf, "'b' holds inf in row 7"),
    ],
)
def test_a_bad_cell_is_named_by_column_and_row(small, settings, column, cell, message):
    table = small[0].assign(years=1.0, claims=small[1])
    table.loc[7, column] = cell
    weight = np.arange(40) > 2  # Rows of no weight still count in the numbering.
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(**settings).fit(table.drop(columns="claims"), table["claims"], weight)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": {"c": 1}}, "'c', whose levels have no order: row 0"),
        ({"monotone": {"d": 1}}, "monotone names 'd', but X has the columns"),
        ({"monotone": {"a": 2}}, "1 for rising or -1"),
        ({"monotone": {"a": 1}, "offset": "a"}, "monotone names.*'a'"),
        ({"exposure": "d"}, "exposure names 'd'"),
        ({"exposure": "c"}, "'c'.*numbers"),
        ({"exposure": "a", "offset": "a"}, "both name 'a'"),
        ({"interactions": -1}, "interactions=-1"),
        ({"interactions": [("a", "a")]}, "two different columns"),
        ({"interactions": [("a", "d")]}, "interactions names 'd'"),
        ({"loss": "hinge"}, "loss='hinge'"),
        ({"loss": "tweedie", "tweedie_power": 2}, 'for 2 loss="gamma"'),
        ({"loss": "quantile", "quantile": 1}, "between 0 and 1"),
    ],
)
def test_a_bad_argument(small, settings, message):
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(**settings).fit(*small)


def test_many_classes_take_no_constraint_and_no_offset(small):
    X = small[0]
    with pytest.raises(ValueError, match="3 classes, which have no order"):
        AdditiveClassifier(monotone={"a": 1}).fit(X, X["c"])
    with pytest.raises(ValueError, match="offset"):
        AdditiveClassifier(offset="a").fit(X, X["c"])


def test_too_many_pairs_are_refused_with_the_remedy():
    with pytest.raises((ValueError, MemoryError), match=r"too many to price.*interactions=0"):
        AdditiveRegressor().fit(pd.DataFrame(np.zeros((4, 1500))), np.arange(4))


def test_new_rows_need_their_exposure_and_a_term_needs_its_columns(frequency, policies):
    X = policies[0]
    with pytest.raises(ValueError, match="'years' holds -1 in row 1"):
        frequency.predict(X[:2].assign(years=[1, -1]))
    with pytest.raises(ValueError, match="no term in 'years'"):
        frequency.term_features(X, "years")
    with pytest.raises(ValueError, match="up to three different"):
        frequency.term_features(X, ("age", "age"))
