"""Time and memory against the rows, the cores and the columns."""

import time
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap
from scipy import sparse
from threadpoolctl import threadpool_limits

import surefit
from benchmarks.memory import OwnMemory, PeakMemory
from benchmarks.scale.setting import (
    N_FEATURES,
    TURNS,
    gated,
    grown,
    in_fresh_process,
    outcome,
    table,
    timed_fit,
)

_ROWS_AT_ONCE = 100_000


def equal_work(kind: str) -> Any:
    """A grown fit takes one round from one small fit, so that the width is alike at every size."""
    if kind == "gated":
        return gated()
    timed_fit(start := grown(alpha=3e-3, tol=1e-2), *table(10_000, seed=1))
    return start.set_params(warm_start=True, max_iter=1, tol=1e-4)


def growth(n_rows: int) -> Iterator[str]:
    for kind in ("gated", "grown"):
        model = equal_work(kind)
        small, large = (
            in_fresh_process(_step_and_memory, model, n) for n in (n_rows // 10, n_rows)
        )
        for n, (seconds, size, words) in ((n_rows // 10, small), (n_rows, large)):
            yield f"{kind}, {n:,} rows: {seconds:.3f} s a step, {size / 1e6:.0f} MB with X; {words}"
        yield f"{kind}: time x {large[0] / small[0]:.1f}, memory x {large[1] / small[1]:.1f}"


def _step_and_memory(model: Any, n_rows: int) -> tuple[float, int, str]:
    X, y = table(n_rows)
    memory = PeakMemory()
    seconds = timed_fit(model, X, y)
    return seconds / model.n_iter_, memory.growth() + X.nbytes, outcome(model)


def cores(n_rows: int) -> Iterator[str]:
    X, y = table(n_rows)
    for kind in ("gated", "grown"):
        model, seconds = equal_work(kind), []
        timed_fit(deepcopy(model), X[:3000], y[:3000])
        for threads in (1, 2) * TURNS:
            with threadpool_limits(threads):
                seconds.append(timed_fit(deepcopy(model), X, y))
        one, two = np.median(seconds[::2]), np.median(seconds[1::2])
        yield f"{kind}: {one:.2f} s on one thread, {two:.2f} s on two, {one / two:.2f} times"


def disk(n_rows: int, folder: Path) -> Iterator[str]:
    n_rows, paths = 10 * n_rows, (folder / "X.npy", folder / "y.npy")
    folder.mkdir(parents=True, exist_ok=True)
    X = open_memmap(paths[0], "w+", shape=(n_rows, N_FEATURES))
    y = open_memmap(paths[1], "w+", shape=(n_rows,))
    try:
        for start in range(0, n_rows, _ROWS_AT_ONCE):
            own = slice(start, start + _ROWS_AT_ONCE)
            X[own], y[own] = table(len(y[own]), seed=start)
        X.flush()
        for kind, model in (("gated", gated()), ("grown", grown(max_time=n_rows * 4e-6))):
            yield f"{kind}, {n_rows:,} rows: {in_fresh_process(_from_disk, model, paths)}"
    finally:
        for path in paths:
            path.unlink()


def _from_disk(model: Any, paths: tuple[Path, Path]) -> str:
    X, y = (np.load(path, mmap_mode="r") for path in paths)
    with OwnMemory() as memory:
        seconds, start = timed_fit(model, X, y), time.perf_counter()
        verdict = surefit.verify(model, X, y).verdict
    return (
        f"{seconds:.1f} s, {memory.peak / 1e6:.0f} MB of its own; {outcome(model)}; {verdict} in "
        f"{time.perf_counter() - start:.1f} s"
    )


def wide(n_rows: int) -> Iterator[str]:
    for kind in ("dense", "sparse", "words"):
        yield in_fresh_process(_wide, kind, n_rows // 25)


def _wide(kind: str, n_rows: int) -> str:
    if kind == "dense":
        X, y = table(n_rows, n_features=400)
        model = surefit.ParallelReLURegressor(0.01, gated=True, patterns=40, random_state=0)
    elif kind == "words":
        X, y = _bag_of_words(n_rows)
        model = surefit.GatedReLUClassifier(gates=20, random_state=0)
    else:
        rng = np.random.default_rng(0)
        X = sparse.random_array((n_rows, 20_000), density=1e-3, rng=rng, format="csr")
        y, model = np.abs(X @ rng.standard_normal(X.shape[1])), gated(gates=20)
    memory = PeakMemory()
    seconds = timed_fit(model, X, y)
    return f"{kind}, {X.shape}: {seconds:.1f} s, {memory.growth() / 1e6:.0f} MB; {outcome(model)}"


def _bag_of_words(n_rows: int) -> tuple[Any, Any]:
    """Counts of 50 words to a row, drawn by Zipf's law from 20,000, and two classes."""
    rng, chances = np.random.default_rng(0), 1 / np.arange(3.0, 20_003)
    words = rng.choice(len(chances), 50 * n_rows, p=chances / chances.sum())
    places = np.arange(len(words)) // 50, words
    X = sparse.csr_array((np.ones(len(words)), places), shape=(n_rows, len(chances)))
    score = X @ rng.standard_normal(len(chances))
    distance = np.abs(score - score.mean())
    return X, distance > np.median(distance)
