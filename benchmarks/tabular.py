"""The tabular estimators at their defaults, beside CatBoost and RealMLP, all on one thread.

python -m benchmarks.tabular TABLES [--case NAME ...] [--with CONTENDER ...] [--out DIR]
"""

import argparse
import json
import os
import pickle
import subprocess
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import export
from benchmarks.environments import ROOT, interpreter
from benchmarks.machine import describe
from surefit import TabularClassifier, TabularRegressor, to_onnx

_MOST_ROWS, _SMALL_ROWS, _TRAINING_SHARE = 10_000, 2_500, 0.75
_SETTINGS = {"surefit": {}, "patterns": {"certify": "patterns", "max_time": 20}}
_PEERS = ("catboost", "realmlp")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Split:
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series
    classify: bool

    def error(self, predicted: np.ndarray) -> float:
        """RMSE over the training target's spread, or the root of the Brier score."""
        truth = self.y_test.to_numpy()
        if self.classify:
            misses = predicted - (truth[:, None] == np.unique(self.y))
            return float(np.sqrt(np.square(misses).sum(axis=1).mean()))
        return float(np.sqrt(np.square(predicted.ravel() - truth).mean() / self.y.var()))


def splits(path: Path, classify: bool) -> Iterator[Split]:
    whole = pd.read_csv(path)
    for seed in range(3 if len(whole) < _SMALL_ROWS else 1):
        rows = whole.iloc[np.random.default_rng(seed).permutation(len(whole))[:_MOST_ROWS]]
        X, y, cut = rows.drop(columns="target"), rows["target"], int(_TRAINING_SHARE * len(rows))
        yield Split(X[:cut], y[:cut], X[cut:], y[cut:], classify)


def run_surefit(contender: str, split: Split, out: Path) -> dict:
    kind = TabularClassifier if split.classify else TabularRegressor
    model, start = kind(n_jobs=1, random_state=0, **_SETTINGS[contender]), time.process_time()
    model.fit(split.X, split.y)
    seconds = time.process_time() - start
    predicted = (model.predict_proba if split.classify else model.predict)(split.X_test)
    to_onnx(model, onnx := out / "surefit.onnx")
    cost = export.measure(onnx, export.column_feed(onnx, split.X_test))
    return {
        "error": split.error(predicted),
        "seconds": seconds,
        "onnx_bytes": cost.bytes,
        "row_seconds": cost.seconds,
        "members": len(model.estimators_),
        "neurons": sum(member.network_.n_neurons for member in model.estimators_),
        "gap": max(certificate.gap for certificate in model.certificates_),
        "scopes": sorted({f"{c.scope}, {c.status}" for c in model.certificates_}),
    }


def run_peer(peer: str, split: Split, out: Path) -> dict:
    task, result, onnx = (out / f"peer.{suffix}" for suffix in ("pickle", "npz", "onnx"))
    X, X_test = (frame.to_dict("list") for frame in (split.X, split.X_test))
    task.write_bytes(pickle.dumps((X, split.y.tolist(), X_test, split.classify)))
    onnx.unlink(missing_ok=True)
    command = [interpreter("tabular"), "-m", "benchmarks.contenders.tabular_peers"]
    subprocess.run(
        [*command, peer, task, result], cwd=ROOT, env=os.environ | _ONE_THREAD, check=True
    )
    with np.load(result) as found:
        run = {"error": split.error(found["predicted"]), "seconds": float(found["seconds"])}
    if onnx.exists():
        cost = export.measure(onnx, {"features": split.X_test.to_numpy(np.float32)})
        run |= {"onnx_bytes": cost.bytes, "row_seconds": cost.seconds}
    return run


def summary(runs: list[dict]) -> str:
    """Means over each table's splits, and their geometric mean over the tables."""
    means = pd.DataFrame(runs).groupby(["table", "contender"]).mean(numeric_only=True).unstack()
    parts = []
    for figure in means.columns.unique(level=0):
        table = means[figure].dropna(axis=1, how="all")
        for peer in table.columns.intersection(_PEERS) if "surefit" in table else ():
            table[f"surefit / {peer}"] = table["surefit"] / table[peer]
        table.loc["geometric mean"] = np.exp(np.log(table[table > 0]).mean())
        parts.append(f"{figure}\n{table.to_string(float_format='{:.4g}'.format)}")
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="with an index.csv of name and task")
    parser.add_argument("--case", nargs="+")
    everyone = [*_SETTINGS, *_PEERS]
    parser.add_argument("--with", dest="contenders", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "benchmarks")
    given = parser.parse_args()
    (out := given.out.resolve()).mkdir(parents=True, exist_ok=True)
    tasks = pd.read_csv(given.tables / "index.csv", index_col="name")["task"]
    record = {"machine": describe({None, "tabular"}, threads=1), "runs": []}
    warnings.simplefilter("ignore")  # Each run records its certificates' status.
    X = np.random.default_rng(0).normal(size=(300, 3))
    for settings in _SETTINGS.values():  # Compile the kernels.
        TabularRegressor(0.01, **settings).fit(X, np.abs(X[:, 0]))
    for name in given.case or tasks.index:
        for split in splits(given.tables / f"{name}.csv.gz", tasks[name] == "classification"):
            for contender in given.contenders:
                run = (run_peer if contender in _PEERS else run_surefit)(contender, split, out)
                record["runs"].append({"table": name, "contender": contender} | run)
                print(record["runs"][-1], flush=True)
        (out / "tabular.json").write_text(json.dumps(record, indent=1))
    print(summary(record["runs"]))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
