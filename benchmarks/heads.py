"""Heads on frozen embeddings: python -m benchmarks.heads FILE.npz ... See README.md here."""

import sys
import time
import warnings
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import surefit

_WIDTH, _BATCH, _MOST_EPOCHS, _PATIENCE = 256, 256, 100, 8
_RATES, _DECAYS = (1e-3, 3e-3, 1e-2), (1e-2, 1e-1, 1.0)


def logistic(X: NDArray, y: NDArray) -> Any:
    """C rises along a warm path, and is chosen by accuracy on the last fifth of the rows."""
    kept, scale = 4 * len(X) // 5, X.var(axis=0).sum()
    model, scores = LogisticRegression(warm_start=True, max_iter=300), {}
    for C in np.geomspace(0.3, 300, 7) / scale:
        scores[C] = model.set_params(C=C).fit(X[:kept], y[:kept]).score(X[kept:], y[kept:])
    return model.set_params(C=max(scores, key=scores.get)).fit(X, y).predict


def mlp(X: NDArray, y: NDArray) -> Any:
    """AdamW on standardised columns. Each setting stops early, and the best is trained again."""
    mean, spread, kept = X.mean(axis=0), X.std(axis=0) + 1e-12, 4 * len(X) // 5
    rows, labels = torch.tensor((X - mean) / spread).float(), torch.tensor(y).long()

    def train(n: int, rate: float, decay: float, epochs: int) -> tuple[float, int, Any]:
        torch.manual_seed(0)
        sizes = (X.shape[1], _WIDTH), (_WIDTH, int(y.max()) + 1)
        net = torch.nn.Sequential(
            torch.nn.Linear(*sizes[0]), torch.nn.ReLU(), torch.nn.Linear(*sizes[1])
        )
        optimiser = torch.optim.AdamW(net.parameters(), rate, weight_decay=decay, fused=True)
        best = 0.0, 0, net
        for epoch in range(1, epochs + 1):
            for batch in torch.randperm(n).split(_BATCH):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(net(rows[batch]), labels[batch]).backward()
                optimiser.step()
            if n == len(X):
                continue
            if (score := (net(rows[n:]).argmax(1) == labels[n:]).float().mean().item()) > best[0]:
                best = score, epoch, deepcopy(net)
            elif epoch >= best[1] + _PATIENCE:
                break
        return best

    trials = {own: train(kept, *own, _MOST_EPOCHS) for own in product(_RATES, _DECAYS)}
    chosen = max(trials, key=lambda own: trials[own][0])
    net = train(len(X), *chosen, trials[chosen][1])[2]
    return lambda new: net(torch.tensor((new - mean) / spread).float()).argmax(1).numpy()


def certified(X: NDArray, y: NDArray) -> Any:
    model = surefit.ReLUClassifier("auto", random_state=0).fit(X, y)
    if model.certificate_.status != "converged":
        raise SystemExit("The head's certificate did not converge.")
    return model.predict


def main(files: list[str]) -> None:
    print("| Embeddings | surefit | Logistic regression | MLP | The MLP's time over surefit's |")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for index, file in enumerate(files):
        with np.load(file) as arrays:
            X, y = arrays["X"].astype(float), arrays["y"]
        kept, cells, seconds = 3 * len(X) // 4, [], []
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            if not index:
                certified(X[:4000], y[:4000] % 3)  # Compiles the kernels.
            for head in certified, logistic, mlp:
                start = time.perf_counter()
                predict = head(X[:kept], y[:kept])
                seconds.append(time.perf_counter() - start)
                cells.append(f"{np.mean(predict(X[kept:]) == y[kept:]):.2%}, {seconds[-1]:.2g} s")
        ratio = seconds[2] / seconds[0]
        print(f"| {Path(file).stem} | {' | '.join(cells)} | {ratio:.2g} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
