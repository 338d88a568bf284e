"""Default CatBoost on a long table of `benchmarks.scale`, in the peers' environment.

python -m benchmarks.contenders.catboost_long TABLE ROWS THREADS
"""

import sys

from catboost import CatBoostRegressor

from benchmarks.long_table import TABLES, measured_fit


def as_catboost_needs(X):
    """It takes no missing level. Categories are its quickest form of text."""
    text = [name for name in X if X[name].dtype.kind != "f"]
    return X.assign(**{name: X[name].fillna("").astype("category") for name in text})


if __name__ == "__main__":
    n_rows, threads = map(int, sys.argv[2:])
    levels = [name for name in TABLES[sys.argv[1]](1)[0] if name.startswith("c")]
    model = CatBoostRegressor(
        thread_count=threads, cat_features=levels, verbose=0, allow_writing_files=False
    )
    print(*measured_fit(model, n_rows, sys.argv[1], as_catboost_needs))
