"""Each benchmark's hot path: its share of the time, and of the BLAS rate. On one thread.

python -m benchmarks.hot_paths TABLES
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.blas_rate import blas_rate
from benchmarks.cases import CaseError
from benchmarks.hot_paths.meter import measure
from benchmarks.hot_paths.workloads import workloads


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hot_paths", description=__doc__)
    parser.add_argument("tables", type=Path)
    try:
        chosen = list(workloads(parser.parse_args().tables))
    except (CaseError, FileNotFoundError) as error:
        parser.error(str(error))
    rates = {dtype.__name__: blas_rate(dtype) for dtype in (np.float64, np.float32)}
    print("BLAS:", ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {name}" for name, rate in rates.items()))
    print("\n| Case | Seconds | Hot path | Share of the time | Share of the BLAS rate | Counted |")
    print("| --- " * 6 + "|")
    for case, work, paths in chosen:
        seconds, meters = measure(work, paths)
        for meter in meters:
            precisions = " and ".join(sorted(meter.operations))
            print(
                f"| {case} | {seconds:.2g} | {meter.path.name} | {meter.seconds / seconds:.0%} "
                f"| {meter.share_of(rates):.0%}, {precisions} | {meter.path.counted} |",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
