"""The three gradient-trained models at their defaults, on real tables, beside two plain peers.

python -m benchmarks.feature_tables TABLES [NAME ...]
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from surefit import LayerwiseRegressor, LeakyHingeClassifier, SingleIndexRegressor

_MOST_ROWS = 10_000


def models(task: str) -> dict[str, Any]:
    if task == "regression":
        return {
            "Layer-wise": LayerwiseRegressor(random_state=0),
            "With one step": LayerwiseRegressor(n_steps=1, random_state=0),
            "With 3 features": LayerwiseRegressor(n_components=3, random_state=0),
            "Single index": SingleIndexRegressor(random_state=0),
            "With 3 directions": SingleIndexRegressor(n_directions=3, random_state=0),
            "Linear": make_pipeline(StandardScaler(), LinearRegression()),
            "Boosted trees": HistGradientBoostingRegressor(random_state=0),
        }
    return {
        "Leaky hinge": LeakyHingeClassifier(random_state=0),
        "Linear": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "Boosted trees": HistGradientBoostingClassifier(random_state=0),
    }


def cells(path: Path, task: str) -> list[str]:
    """Each model's test score and CPU time. A star marks a fit that warned."""
    table = pd.read_csv(path).sample(frac=1, random_state=0)[:_MOST_ROWS]
    y = table.pop("target")
    X, X_test, y, y_test = train_test_split(table, y, shuffle=False)
    text = make_column_selector(dtype_exclude="number")
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((one_hot, text), remainder=SimpleImputer())
    X, X_test, found = encoder.fit_transform(X), encoder.transform(X_test), []
    for model in models(task).values():
        with warnings.catch_warnings(record=True) as caught, threadpool_limits(1):
            warnings.simplefilter("always", ConvergenceWarning)
            began = time.process_time()
            model.fit(X, y)
            seconds = time.process_time() - began
        found.append(f"{model.score(X_test, y_test):.3f}{'*' * bool(caught)}, {seconds:.1f} s")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="NAME.csv.gz files, and index.csv: name, task")
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    index = pd.read_csv(arguments.tables / "index.csv", index_col="name")
    for task, group in index.loc[arguments.names or index.index].groupby("task"):
        headings = ["R²" if task == "regression" else "Accuracy", *models(task)]
        print(f"\n| {' | '.join(headings)} |\n{'| --- ' * len(headings)}|")
        for name in group.index:
            row = cells(arguments.tables / f"{name}.csv.gz", task)
            print(f"| {name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
