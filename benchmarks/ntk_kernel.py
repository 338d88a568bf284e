"""Time and memory of the exact kernel, against the bare `X @ X.T` in the same run.

python -m benchmarks.ntk_kernel [--rows N] [--neural-tangents PYTHON]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.environments import ROOT
from benchmarks.memory import PeakMemory

_REPEATS = 3
_CHECKED_ROWS = 50


def timed(work: Callable[[], object]) -> tuple[float, int | None]:
    """Seconds and peak bytes. Freeing the result is not charged."""
    memory, began = PeakMemory(), perf_counter()
    _result = work()
    return perf_counter() - began, memory.growth()


def race(X: np.ndarray) -> tuple[float, float, int | None]:
    """Median seconds of the bare product and of the kernel, in turns, and the kernel's memory."""
    from surefit.ntk import kernel

    kernel(X[:1100])
    runs = [(timed(lambda: X @ X.T), timed(lambda: kernel(X))) for _ in range(_REPEATS)]
    bare, ours = (statistics.median(run[k][0] for run in runs) for k in (0, 1))
    return bare, ours, max(run[1][1] or 0 for run in runs) or None


def as_peer(folder: Path) -> None:
    """Runs under the interpreter that has neural-tangents. Compilation is not charged."""
    import jax
    from neural_tangents import stax

    jax.config.update("jax_enable_x64", True)
    X = np.load(folder / "X.npy")
    both_layers = stax.serial(stax.Dense(1), stax.Relu(), stax.Dense(1))[2]

    @jax.jit
    def hidden_layer(X):
        # Its kernel adds the output layer's term, and divides by the number of features.
        kernels = both_layers(X, None, ("ntk", "nngp"))
        return (kernels.ntk - kernels.nngp) * X.shape[1]

    first_rows = np.array(hidden_layer(X)[:_CHECKED_ROWS])
    runs = [timed(lambda: hidden_layer(X).block_until_ready()) for _ in range(3)]
    seconds, peak = statistics.median(run[0] for run in runs), max(run[1] or 0 for run in runs)
    np.savez(folder / "peer.npz", first_rows=first_rows, seconds=seconds, peak=peak)


def against_peer(python: str, X: np.ndarray, ours: float) -> str:
    from surefit.ntk import kernel

    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        command = [python, "-m", "benchmarks.ntk_kernel", "--as-peer", folder]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"neural-tangents did not run:\n{done.stderr[-2000:]}")
        peer = dict(np.load(Path(folder, "peer.npz")))
    first_rows = kernel(X[:_CHECKED_ROWS], X)
    difference = np.abs(peer["first_rows"] - first_rows).max() / first_rows.max()
    return (
        f"neural-tangents, float64: {peer['seconds']:.3f} s, {peer['seconds'] / ours:.1f} times "
        f"ours; memory {peer['peak'] / (8 * len(X) ** 2):.2f} times the result; "
        f"differs by {difference:.1g} of the largest entry"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--neural-tangents", metavar="PYTHON", help="an interpreter that has it")
    parser.add_argument("--as-peer", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        as_peer(options.as_peer)
        return
    from surefit.ntk import cones, min_eigenvalue

    n, rng = options.rows, np.random.default_rng(0)
    X = rng.standard_normal((n, 100))
    tables = {
        "100 Gaussian features": X,
        "3 Gaussian features": rng.standard_normal((n, 3)),
        "100 features, every pair nearly parallel": X + 100,
    }
    print(f"{n:,} rows, {os.cpu_count()} cores, OMP_NUM_THREADS={os.getenv('OMP_NUM_THREADS')}\n")
    print("| Rows | `X @ X.T` | `kernel` | Ratio | Peak memory over the result |")
    print("| --- | --- | --- | --- | --- |")
    seconds = []
    for name, table in tables.items():
        bare, ours, peak = race(table)
        memory = "unknown" if peak is None else f"{peak / (8 * n * n):.2f}"
        print(f"| {name} | {bare:.3f} s | {ours:.3f} s | {ours / bare:.2f} | {memory} |")
        seconds.append(ours)
    print()
    if options.neural_tangents:
        print(against_peer(options.neural_tangents, X, seconds[0]))

    began = perf_counter()
    found = min_eigenvalue(X / np.linalg.norm(X, axis=1)[:, None], random_state=0)
    print(f"min_eigenvalue of the first table's unit rows: {perf_counter() - began:.1f} s, {found}")
    began = perf_counter()
    found = cones(rng.standard_normal((500, 3)))
    print(f"cones: {perf_counter() - began:.2f} s, {found}")


if __name__ == "__main__":
    main()
