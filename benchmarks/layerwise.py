"""LayerwiseRegressor's time and memory, against its bare matrix products in the same run.

python -m benchmarks.layerwise [--rows N] [--columns D ...]
"""

import argparse
import statistics
from functools import partial

import numpy as np

from benchmarks.ntk_kernel import timed
from surefit import LayerwiseRegressor
from surefit.datasets import make_hierarchical

_FEATURES, _REPEATS = 16384, 3
_TILES = ((192, 512), (256, 1024), (64, 4096), (1024, _FEATURES))


def bare_products(X: np.ndarray, V: np.ndarray, shape: tuple[int, int]) -> None:
    """The least that a fit multiplies: `X V'` and that times one vector, with no activation."""
    space, vector = np.empty(shape, np.float32), np.ones(shape[1], np.float32)
    for first in range(0, len(V), shape[1]):
        right = V[first : first + shape[1]].T.copy()
        for start in range(0, len(X), shape[0]):
            left = X[start : start + shape[0]]
            np.matmul(left, right, out=space[: len(left)]) @ vector


def race(n_rows: int, n_columns: int) -> str:
    X, y, _ = make_hierarchical(n_rows, n_features=n_columns, random_state=0)
    rows = X.astype(np.float32)
    V = np.random.default_rng(0).standard_normal((_FEATURES, n_columns), dtype=np.float32)
    # The products get whichever tile suits them best.
    tile = min(_TILES, key=lambda shape: timed(partial(bare_products, rows[:8192], V, shape))[0])
    fit = LayerwiseRegressor(n_steps=1, n_random_features=_FEATURES, random_state=0).fit
    quarter = n_rows // 4
    works = (
        partial(bare_products, rows, V, tile),
        partial(fit, X, y),
        partial(fit, X[:quarter], y[:quarter]),
    )
    runs = [[timed(work) for work in works] for _ in range(_REPEATS)]
    bare, whole, part = (statistics.median(run[k][0] for run in runs) for k in range(3))
    peak = max(run[1][1] or np.nan for run in runs)
    return (
        f"| {n_columns} | {whole:.2f} s | {bare:.2f} s | {bare / whole:.2f} | {whole / part:.1f} "
        f"| {peak / 1e6:.0f} MB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--columns", type=int, nargs="+", default=[16, 64])
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} rows, {_FEATURES:,} random features, medians of {_REPEATS} runs\n")
    print("| Columns | Fit | Bare products | Share of their rate | Over 1/4 of the rows | Memory |")
    print("| --- " * 6 + "|")
    for n_columns in arguments.columns:
        print(race(arguments.rows, n_columns), flush=True)


if __name__ == "__main__":
    main()
