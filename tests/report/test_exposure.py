from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surefit
from surefit.report import Origin, Subject
from surefit.report.exposure import exposure
from surefit.report.residual_matching import match_residuals

N = 90
X = pd.DataFrame(np.random.default_rng(0).normal(size=(2 * N, 3)))
VALUES = (X[0] * X[1] + X[2]).to_numpy()
CLASSES = np.digitize(VALUES, [-0.5, 0.5])
TRAINING, UNSEEN = np.arange(N), np.arange(N, 2 * N)


def fitted(model, y=VALUES, **arguments):
    model.set_params(random_state=0).fit(X[:N], y[:N], **arguments)
    return Subject(model, Origin("model", "file", ["a", "b", "c"]), X, y)


def verdict(subject, rows):
    return exposure(subject.take(rows)).rows


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (surefit.TabularRegressor(0.01, cv=2), VALUES),
        (surefit.TabularClassifier(0.02, cv=2), CLASSES),
        (surefit.GatedReLURegressor(0.01, gates=10, loss="huber"), VALUES),
        (surefit.GatedReLUClassifier(0.01, gates=10), VALUES > 0),
        (surefit.GatedReLUClassifier(0.01, gates=10), CLASSES),
        (surefit.GatedReLUClassifier(0.01, gates=10, loss="squared_hinge"), CLASSES),
    ],
)
def test_rows_are_known_by_their_content(model, y):
    subject = fitted(model, y)
    assert verdict(subject, TRAINING[::-1]) == "training"
    assert verdict(subject, TRAINING[::2]) == "training"
    assert verdict(subject, UNSEEN) == "unseen"
    assert verdict(subject, np.arange(N // 2, 3 * N // 2)) == "mixed"
    assert verdict(subject, UNSEEN[:4]) == "unknown"


def test_the_overlap_is_counted_exactly():
    subject = fitted(surefit.GatedReLURegressor(0.01, gates=10))
    assert exposure(subject.take(np.arange(N - 37, 2 * N))).evidence.startswith("37 of the 127 ")


def test_a_training_file_with_rounded_cells_is_not_called_unseen():
    subject = fitted(surefit.GatedReLURegressor(0.01, gates=10))
    assert verdict(replace(subject, X=X.round(4)), TRAINING) == "training"


def test_weights_hide_rows_and_the_verdict_says_so():
    weight = np.random.default_rng(1).uniform(0.2, 2, 2 * N)
    subject = fitted(surefit.GatedReLURegressor(0.01, gates=10), sample_weight=weight[:N])
    assert verdict(subject, TRAINING) == "unknown"
    assert "assumes a fit without row weights" in exposure(subject.take(UNSEEN)).evidence
    told = replace(subject, weight=weight, origin=replace(subject.origin, weight="w"))
    assert (verdict(told, TRAINING), verdict(told, TRAINING[::2])) == ("training", "unknown")


def test_an_inexact_proof_never_calls_training_rows_unseen():
    subject = fitted(surefit.ReLURegressor(0.05, certify="patterns"))
    assert verdict(subject, TRAINING) == "training"
    assert verdict(subject, TRAINING[::2]) != "unseen"


def test_a_constant_model_cannot_recognise_rows_by_their_labels():
    subject = fitted(surefit.GatedReLUClassifier(100, gates=3), np.arange(2 * N) % 2)
    assert verdict(subject, UNSEEN) == "unknown"


@settings(max_examples=25)
@given(st.integers(0, 99), st.integers(100, 20_000), st.sampled_from([0, 40]), st.floats(0, 1e-3))
def test_planted_residuals_are_found_and_no_others(seed, n_stored, n_planted, shrinkage):
    rng = np.random.default_rng(seed)
    stored = np.abs(rng.normal(size=(n_stored, 1)))
    residuals = np.vstack([stored[:n_planted], np.abs(rng.normal(size=(100, 1)))])
    matches = match_residuals(residuals, (1 - shrinkage) * stored, 2e-3)
    assert matches.checked.all()
    assert matches.found[:n_planted].all()
    assert matches.found[n_planted:].sum() <= (n_planted > 0)
