"""The tabular and additive estimators at their defaults, beside their peers, on one thread.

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
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance
from threadpoolctl import threadpool_limits

import surefit
from benchmarks import export
from benchmarks.environments import ROOT, interpreter
from benchmarks.long_table import numeric_table
from benchmarks.machine import describe

_MOST_ROWS, _SMALL_ROWS, _TRAINING_SHARE = 10_000, 2_500, 0.75
# Counts and amounts, by their Tweedie power. Their signals are weak, so they keep all their rows.
_POWERS = {"poisson": 1.0, "tweedie": 1.5}
_SETTINGS = {
    "surefit": {},
    "patterns": {"certify": "patterns", "max_time": 20},
    "additive": {},
    "proved": {"certify": "additive"},
}
_PEERS = {"catboost": "tabular", "ebm": "tabular", "glum": "tabular", "realmlp": "realmlp"}
_TASKS = {"glum": set(_POWERS)} | {
    name: {"regression", "classification"} for name in ("patterns", "realmlp")
}
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Split:
    X: pd.DataFrame
    y: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series
    task: str

    @property
    def classify(self) -> bool:
        return self.task == "classification"

    def error(self, predicted: np.ndarray) -> float:
        """The root of the Brier score, or of the squared error or deviance over a constant's."""
        truth = self.y_test.to_numpy()
        if power := _POWERS.get(self.task):
            seen, ahead = (f.get("exposure", np.ones(len(f))) for f in (self.X, self.X_test))
            ours, constant = (
                mean_tweedie_deviance(truth / ahead, rate, sample_weight=ahead, power=power)
                for rate in (predicted / ahead, np.full(len(truth), self.y.sum() / seen.sum()))
            )
            return float(np.sqrt(ours / constant))
        if self.classify:
            misses = predicted - (truth[:, None] == np.unique(self.y))
            return float(np.sqrt(np.square(misses).sum(axis=1).mean()))
        return float(np.sqrt(np.square(predicted.ravel() - truth).mean() / self.y.var()))


def splits(path: Path, task: str) -> Iterator[Split]:
    whole = pd.read_csv(path)
    for seed in range(3 if len(whole) < _SMALL_ROWS else 1):
        order = np.random.default_rng(seed).permutation(len(whole))
        rows = whole.iloc[order if task in _POWERS else order[:_MOST_ROWS]]
        X, y, cut = rows.drop(columns="target"), rows["target"], int(_TRAINING_SHARE * len(rows))
        yield Split(X[:cut], y[:cut], X[cut:], y[cut:], task)


def run_surefit(contender: str, split: Split, out: Path) -> dict:
    family, settings = "Additive" if contender == "additive" else "Tabular", _SETTINGS[contender]
    kind = getattr(surefit, family + ("Classifier" if split.classify else "Regressor"))
    if split.task in _POWERS:
        exposure = "exposure" if "exposure" in split.X else None
        settings = settings | {"loss": split.task, "exposure": exposure}
    model, start = kind(n_jobs=1, random_state=0, **settings), time.process_time()
    model.fit(split.X, split.y)
    seconds = time.process_time() - start
    predicted = (model.predict_proba if split.classify else model.predict)(split.X_test)
    surefit.to_onnx(model, onnx := out / "surefit.onnx")
    cost = export.measure(onnx, export.column_feed(onnx, split.X_test))
    run = {
        "error": split.error(predicted),
        "seconds": seconds,
        "onnx_bytes": cost.bytes,
        "row_seconds": cost.seconds,
        "gap": max(certificate.gap for certificate in model.certificates_),
        "scopes": sorted({f"{c.scope}, {c.status}" for c in model.certificates_}),
    }
    if contender == "additive":
        return run | {"pairs": sum(len(columns) == 2 for columns in model.terms_)}
    neurons = sum(member.network_.n_neurons for member in model.estimators_)
    run |= {"members": len(model.estimators_), "neurons": neurons, "proof_cost": model.proof_cost_}
    return run | {"is_proved_whole": model.additive_ is not None}


def run_peer(peer: str, split: Split, out: Path) -> dict:
    task, result, onnx = (out / f"peer.{suffix}" for suffix in ("pickle", "npz", "onnx"))
    X, X_test = (frame.to_dict("list") for frame in (split.X, split.X_test))
    task.write_bytes(pickle.dumps((X, split.y.tolist(), X_test, split.task)))
    onnx.unlink(missing_ok=True)
    command = [interpreter(_PEERS[peer]), "-m", "benchmarks.contenders.tabular_peers"]
    subprocess.run(
        [*command, peer, task, result], cwd=ROOT, env=os.environ | _ONE_THREAD, check=True
    )
    with np.load(result) as found:
        run = {"error": split.error(found["predicted"]), "seconds": float(found["seconds"])}
    if onnx.exists():
        features = split.X_test.drop(columns="exposure", errors="ignore")
        cost = export.measure(onnx, {"features": features.to_numpy(np.float32)})
        run |= {"onnx_bytes": cost.bytes, "row_seconds": cost.seconds}
    return run


def summary(runs: list[dict]) -> str:
    """Means over each table's splits, and their geometric mean over the tables."""
    means = pd.DataFrame(runs).groupby(["table", "contender"]).mean(numeric_only=True).unstack()
    parts = []
    for figure in means.columns.unique(level=0):
        table = means[figure].dropna(axis=1, how="all")
        ours = table.columns.intersection(["surefit", "additive", "proved"])
        for own, peer in product(ours, table.columns.intersection(list(_PEERS))):
            table[f"{own} / {peer}"] = table[own] / table[peer]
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
    record = {
        "machine": describe({None, *map(_PEERS.get, given.contenders)}, threads=1),
        "runs": [],
    }
    warnings.simplefilter("ignore")  # Each run records its certificates' status.
    for contender in _SETTINGS.keys() & given.contenders:  # Compile the kernels.
        kind = surefit.AdditiveRegressor if contender == "additive" else surefit.TabularRegressor
        kind(**_SETTINGS[contender]).fit(*numeric_table(2500, has_ridge=True))
    for name in given.case or tasks.index:
        for split in splits(given.tables / f"{name}.csv.gz", tasks[name]):
            for contender in given.contenders:
                if split.task not in _TASKS.get(contender, {split.task}):
                    continue
                run = (run_peer if contender in _PEERS else run_surefit)(contender, split, out)
                record["runs"].append({"table": name, "contender": contender} | run)
                print(record["runs"][-1], flush=True)
        (out / "tabular.json").write_text(json.dumps(record, indent=1))
    print(summary(record["runs"]))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
