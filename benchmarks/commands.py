"""Whole commands on small tables, in turns with the scripts that they replace, on one thread.

python -m benchmarks.commands FILE ... [--turns N]

Each FILE is a CSV with the column `target`. Its first 1,500 rows are used.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

_ROWS = 1500
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_COPYING = "import pandas; pandas.read_csv('table.csv').to_csv('copy.csv')"
_BOOSTING = """
import pandas
from sklearn.ensemble import HistGradientBoostingRegressor
X = pandas.read_csv("table.csv")
X = X.astype({name: "category" for name in X if X[name].dtype.kind not in "biuf"})
y = X.pop("target")
HistGradientBoostingRegressor().fit(X, y)
"""


def seconds(arguments: list[str], folder: str, *, has_cache: bool = True) -> float:
    """Without the cache, no compiled kernel is to be found."""
    with tempfile.TemporaryDirectory() as empty:
        places = {} if has_cache else dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "TMPDIR"), empty)
        environment = os.environ | _ONE_THREAD | places | {"PYTHONDONTWRITEBYTECODE": ""}
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    given = parser.parse_args()
    fit = ["-m", "surefit", "fit", "table.csv", "--target", "target"]
    predict = ["-m", "surefit", "predict", "table.surefit", "table.csv", "-o", "copy.csv"]
    for file in given.files:
        with tempfile.TemporaryDirectory() as folder:
            table = pd.read_csv(file, nrows=_ROWS)
            table.to_csv(Path(folder, "table.csv"), index=False)
            turns = [
                (
                    seconds(fit, folder),
                    seconds(fit, folder, has_cache=False),
                    seconds(["-c", _BOOSTING], folder),
                    seconds(predict, folder),
                    seconds(["-c", _COPYING], folder),
                )
                for _ in range(given.turns)
            ]
        warm, cold, boosting, predicting, copying = np.median(turns, axis=0)
        print(
            f"{file.name}, {table.shape}: fit {warm:.1f} s, {warm / boosting:.1f} times the script "
            f"and {cold / boosting:.1f} without a cache; predict {predicting:.2f} s, "
            f"{predicting / copying:.1f} times"
        )


if __name__ == "__main__":
    main()
