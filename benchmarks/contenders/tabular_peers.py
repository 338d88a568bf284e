"""Default CatBoost and RealMLP on one thread, in the peers' environment.

python -m benchmarks.contenders.tabular_peers PEER TASK_FILE RESULT_FILE
"""

import pickle
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def catboost(X, X_test, classify):
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = [name for name in X if X[name].dtype.kind not in "biuf"]
    X, X_test = (frame.fillna(dict.fromkeys(text, "")) for frame in (X, X_test))
    model = (CatBoostClassifier if classify else CatBoostRegressor)(
        thread_count=1, verbose=0, random_seed=0, cat_features=text, allow_writing_files=False
    )
    return model, X, X_test


def realmlp(X, X_test, classify):
    import torch
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    torch.set_num_threads(1)
    fills = X.median(numeric_only=True)  # It takes no missing numbers.
    text = {name: "category" for name in X if name not in fills}
    X, X_test = (frame.fillna(fills).astype(text) for frame in (X, X_test))
    kind = RealMLP_TD_Classifier if classify else RealMLP_TD_Regressor
    return kind(device="cpu", n_threads=1, random_state=0, verbosity=0), X, X_test


def main(peer: str, task_file: str, result_file: str) -> None:
    """Frames travel as dicts of lists, since the two environments' pandas may differ."""
    X, y, X_test, classify = pickle.loads(Path(task_file).read_bytes())
    make = {"catboost": catboost, "realmlp": realmlp}[peer]
    model, X, X_test = make(pd.DataFrame(X), pd.DataFrame(X_test), classify)
    start = time.process_time()
    model.fit(X, np.array(y))
    seconds = time.process_time() - start
    predicted = model.predict_proba(X_test) if classify else model.predict(X_test)
    np.savez(result_file, predicted=predicted, seconds=seconds)
    if peer == "catboost" and not model.get_cat_feature_indices():  # It cannot export categories.
        model.save_model(str(Path(result_file).with_suffix(".onnx")), format="onnx")


if __name__ == "__main__":
    main(*sys.argv[1:])
