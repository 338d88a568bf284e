"""One or two cases of each benchmark, as the benchmark itself poses them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import ntk_margin, proofs, tabular
from benchmarks.cases import cases
from benchmarks.contenders.surefit_estimators import solve
from benchmarks.hot_paths import paths
from benchmarks.hot_paths.meter import HotPath
from benchmarks.stopwatch import Stopwatch
from surefit import TabularClassifier, ntk

_KERNEL_ROWS = 5000


def workloads(folder: Path) -> Iterator[tuple[str, Callable[[], object], list[HotPath]]]:
    watch = Stopwatch(np.inf, 0.0, lambda *_: False)
    for suite, name, hot in (
        ("cones", "concrete", [paths.PROJECTIONS, paths.HESSIAN]),
        ("gated", "concrete", [paths.KERNEL_FACTOR]),
        ("gated", "spambase", [paths.KERNEL_FACTOR]),
    ):
        *_, (title, problem) = cases(folder, suite, [name])
        yield f"{suite}: {title}", partial(solve, problem, watch), hot

    split = next(tabular.splits(folder / "magic.csv.gz", classify=True))
    model = TabularClassifier(n_jobs=1, random_state=0)
    yield "tables: magic", partial(model.fit, split.X, split.y), [paths.LOOKUPS]

    prove = partial(proofs.prove, *proofs.table(folder, "concrete", None, 6), threads=1, alpha=0.01)
    yield "proofs: concrete, 6 features, alpha 0.01", prove, [paths.BOXES]

    margin = partial(ntk.margin, *ntk_margin.make_case(10_000, 20, 1000, "xor"))
    yield "margin: 10,000 rows, 1,000 gates, sign(x1 x2)", margin, [paths.PACKED_PRODUCTS]
    X, shape = np.random.default_rng(0).standard_normal((_KERNEL_ROWS, 100)), f"{_KERNEL_ROWS:,}"
    yield f"min_eigenvalue: {shape} by 100", partial(ntk.min_eigenvalue, X), [paths.CHOLESKY]
    yield f"kernel: {shape} by 100, nearly parallel", partial(ntk.kernel, X + 100), [paths.CHORDS]
