"""Files of every format version must keep opening. Never rewrite those in `version_*`.

They were fitted to `table()`, and `predictions.json` records what they predicted when written.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from surefit import load, verify
from surefit.io.feature_records import FEATURE_ESTIMATORS

FILES = sorted(Path(__file__).parent.glob("version_*/*.surefit"))


def table(name):
    k = np.arange(24)
    X = pd.DataFrame({"a": (k * 7 % 24 - 12) / 8, "b": (k * 5 % 11 - 5) / 4})
    y = X["a"].abs() + X["b"]
    if name.startswith("tabular"):
        X["b"] = X["b"].where(k % 9 > 0)
        X["town"] = ["Łódź", "Oslo", None] * 8
        X["day"] = pd.date_range("2024-01-01", periods=24)
        X["unit"] = "kg"
    return X, np.where(y > 1, "high", "low") if name.endswith("classifier") else y


def test_the_files_are_there():
    assert len(FILES) >= 5


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_an_old_file_predicts_as_it_did_and_verifies(file):
    model, (X, y) = load(file), table(file.stem)
    expected = json.loads(file.with_name("predictions.json").read_text())[file.stem]
    assert model.predict(X).tolist() == pytest.approx(expected)
    assert type(model).__name__ in FEATURE_ESTIMATORS or verify(model, X, y).ok
