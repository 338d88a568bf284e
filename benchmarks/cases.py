"""The standard cases, and how a table becomes a problem."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import nnls

from benchmarks.problem import Problem

# For each table: the number of gates, and of rows (None is all).
_GIVEN_GATES = {
    "gated": {
        "concrete": (200, None),
        "kin8nm": (100, None),
        "spambase": (100, 3000),
        "california_housing": (100, None),
        "pendigits": (100, 3000),
        "words": (20, 4000),
    },
    "cones": {"concrete": (50, None), "kin8nm": (50, 4000)},
}
_MANY_CLASSES = {"pendigits"}  # Under the squared error, which all the peers have.
_VOCABULARY, _WORDS_A_ROW = 5000, 30
_ALPHA_FRACTIONS = (1e-2, 1e-3)
_GROWN_LOSSES = {
    "power_plant": "squared_error",
    "cpu_act": "squared_error",
    "bike_sharing": "squared_error",
    "spambase": "log_loss",
    "letter": "log_loss",
}
_GROWN_ALPHA = 1e-3


class CaseError(ValueError):
    """A table that cannot be raced on."""


def cases(folder: Path, suite: str, chosen: list[str] | None) -> Iterator[tuple[str, Problem]]:
    """The suite's titled problems. `chosen` holds table names, each with an optional ":loss"."""
    if suite == "grown":
        for choice in chosen or _GROWN_LOSSES:
            name, _, loss = choice.partition(":")
            yield name, _grown(_read(folder, name), loss or _GROWN_LOSSES.get(name))
        return
    for name, (gates, rows) in _GIVEN_GATES[suite].items():
        if chosen is None or name in chosen:
            problem = _with_gates(suite, folder, name, gates, rows)
            for fraction in _ALPHA_FRACTIONS:
                title = f"{name}, {gates} gates, alpha {fraction:g} of max"
                yield title, replace(problem, alpha=fraction * problem.alpha)


def largest_alpha(problem: Problem) -> float:
    """The smallest alpha at which the zero network is optimal."""
    X, masks, correlations = problem.X, problem.masks, problem.correlations()
    if problem.suite == "gated":
        return float(np.linalg.norm(correlations, axis=1).max())
    # The residual of this least-squares problem is the correlation's projection on the cone.
    return max(
        float(nnls(X.T * (2.0 * mask - 1), sign * correlation)[1])
        for mask, correlation in zip(masks.T, correlations, strict=True)
        for sign in (1, -1)
    )


def _words(rows: int, rng: np.random.Generator) -> tuple[sparse.csr_array, NDArray]:
    """Generated counts of words under Zipf's law, and a target that is not linear in them."""
    chances = 1 / np.arange(10, _VOCABULARY + 10)
    words = rng.choice(_VOCABULARY, rows * _WORDS_A_ROW, p=chances / chances.sum())
    places = np.int32([np.repeat(np.arange(rows), _WORDS_A_ROW), words])
    X = sparse.csr_array((np.full(len(words), _WORDS_A_ROW**-0.5), places), (rows, _VOCABULARY))
    first, second = (X @ rng.standard_normal((_VOCABULARY, 2))).T
    y = first + np.abs(second) + 0.3 * rng.standard_normal(rows)
    return sparse.hstack([X, np.ones((rows, 1))], format="csr"), _standardised(y)


def _with_gates(suite: str, folder: Path, name: str, gates: int, rows: int | None) -> Problem:
    """The problem at its largest alpha."""
    rng = np.random.default_rng(0)
    if name == "words":
        X, y = _words(rows, rng)
    else:
        table = _read(folder, name)
        table = table if rows is None else table.iloc[rng.permutation(len(table))[:rows]]
        y = pd.get_dummies(table["target"]) if name in _MANY_CLASSES else table["target"]
        X, y = _features(table), np.ascontiguousarray(_standardised(y.to_numpy(float)))
    problem = Problem(suite, X, y, np.nan, rng.standard_normal((X.shape[1], gates)))
    return replace(problem, alpha=largest_alpha(problem))


def _grown(table: pd.DataFrame, loss: str | None) -> Problem:
    target = table["target"]
    numeric = pd.api.types.is_numeric_dtype(target)
    loss = loss or ("squared_error" if numeric and target.nunique() > 2 else "log_loss")
    if loss == "log_loss":
        y = np.unique(target.to_numpy(), return_inverse=True)[1]
    elif loss == "squared_error" and numeric:
        y = _standardised(target.to_numpy(float))
    else:
        raise CaseError(f"Cannot use the loss {loss!r}. Use log_loss, or squared_error on numbers.")
    return Problem("grown", _features(table), y, _GROWN_ALPHA, loss=loss)


def _read(folder: Path, name: str) -> pd.DataFrame:
    path = folder / f"{name}.csv.gz"
    if not path.is_file():
        raise CaseError(f"{path} is missing. Add it, or choose other tables with --case.")
    table = pd.read_csv(path)
    if "target" not in table:
        raise CaseError(f"{path} has no column named target. Rename the one to predict.")
    if table.isna().any(axis=None) or set(table.select_dtypes(exclude="number")) - {"target"}:
        raise CaseError(f"{path} has text features or missing values. Choose a numeric table.")
    return table


def _features(table: pd.DataFrame) -> NDArray:
    X = _standardised(table.drop(columns="target").to_numpy(float))
    return np.ascontiguousarray(np.column_stack([X, np.ones(len(X))]))


def _standardised(values: NDArray) -> NDArray:
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
