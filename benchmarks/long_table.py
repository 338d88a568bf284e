"""Long generated tables, and one measured fit on them. The peers import this too."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.memory import PeakMemory

N_COLUMNS = 50

_N_NUMBERS, _LEVELS = 42, (3, 5, 8, 12, 20, 50, 200, 2000)
_TEST_ROWS = 200_000


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    extra_bytes: float
    error: float

    def describe(self, n_rows: int) -> str:
        """The table counts as 8 bytes for each cell."""
        return (
            f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU), test RMSE {self.error:.4f}, "
            f"{self.extra_bytes / 1e6:.0f} MB more memory, "
            f"{self.extra_bytes / (8 * N_COLUMNS * n_rows):.2f} times the table's"
        )


def measured_fit(
    model: Any, n_rows: int, table: str = "raw", prepare: Callable[[Any], Any] = lambda X: X
) -> Measured:
    X, y = TABLES[table](n_rows)
    X = prepare(X)
    memory, start, cpu_start = PeakMemory(), time.perf_counter(), time.process_time()
    model.fit(X, y)
    cost = time.perf_counter() - start, time.process_time() - cpu_start, memory.growth() or np.nan
    X, y = TABLES[table](min(n_rows, _TEST_ROWS), seed=1)
    return Measured(*cost, float(np.sqrt(np.mean((model.predict(prepare(X)) - y) ** 2))))


def raw_table(n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """42 numeric columns and 8 of text, of which one in five has missing cells.

    The target has 20 curves, 5 sets of levels, 5 pairs, a triple that no additive model can fit,
    and noise of variance 1.
    """
    fixed, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    shared, y = rng.normal(size=n_rows), rng.normal(size=n_rows)
    z = [0.9 * rng.normal(size=n_rows) + 0.44 * shared for _ in range(_N_NUMBERS)]
    curves = np.tanh, np.abs, lambda t: np.sin(2 * t), lambda t: t > 0.5, lambda t: t
    y += sum(curves[j % 5](z[j]) / (1 + j / 4) for j in range(20))
    y += 0.5 * z[0] * z[1] + 0.5 * np.sin(z[2] + z[3]) + 0.4 * np.maximum(z[4], z[20])
    y += 0.3 * np.abs(z[6] - z[21]) + 0.3 * np.prod(np.tanh(z[7:10]), axis=0)
    spellings = lambda t: t, np.exp, lambda t: np.round(40 + 12 * t)
    columns = {f"x{j}": spellings[j % 3](own) for j, own in enumerate(z)}
    for j, count in enumerate(_LEVELS):
        codes = (count * rng.random(n_rows) ** 2).astype(int)
        y += 0.4 * fixed.normal(size=count)[codes] * (j % 2 or not j)
        y += 0.3 * (codes - 1) * z[10] * (not j)
        columns[f"c{j}"] = pd.Series([f"level {code}" for code in range(count)]).array[codes]
    X = pd.DataFrame(columns)
    for name in X.columns[3::5]:
        X[name] = X[name].mask(rng.random(n_rows) < 0.05)
    return X, pd.Series(y, name="y")


def numeric_table(n_rows: int, seed: int = 0, *, has_ridge: bool) -> tuple[pd.DataFrame, NDArray]:
    """Friedman's first function of 5 of 20 uniform columns, and noise of variance 1.

    `has_ridge` adds a wave along the sum of five more, and a product of three.
    """
    rng = np.random.default_rng([2, seed])
    x = rng.random((20, n_rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    y += has_ridge * (
        3 * np.sin(3 * x[5:10].sum(axis=0)) + 4 * (x[10] > 0.5) * (x[11] > 0.3) * x[12]
    )
    return pd.DataFrame(x.T).add_prefix("x"), y + rng.normal(size=n_rows)


def rotated_table(n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, NDArray]:
    """A kink, a product and a wave along random directions of 20 normal columns, and noise."""
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((20, 5)))[0]
    X = (rng := np.random.default_rng([3, seed])).standard_normal((n_rows, 20))
    a, b, c, d, e = (X @ axes).T
    y = np.abs(a) + b * c + np.sin(2 * d) + e + rng.normal(size=n_rows)
    return pd.DataFrame(X).add_prefix("x"), y


def mixed_table(n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """16 of the raw table's numeric columns, and 4 of its text. The others' effects are noise."""
    X, y = raw_table(n_rows, seed)
    return X[[*X.columns[:16], "c0", "c1", "c3", "c5"]], y


TABLES: dict[str, Callable[..., Any]] = {
    "raw": raw_table,
    "friedman": partial(numeric_table, has_ridge=False),
    "ridge": partial(numeric_table, has_ridge=True),
    "rotated": rotated_table,
    "mixed": mixed_table,
}
