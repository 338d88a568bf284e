"""Attack global certificates on seeded random problems.

python -m benchmarks.soundness [COUNT] [--enumerate]

The attack shares no code with the library. It looks for a neuron whose price against the
certificate's dual point is above alpha, which would make the certificate wrong. Each model is then
saved, loaded and verified on its rows in another order. With --enumerate the tables have few rows,
some are wide or have several outputs, and the highest price is found exactly.
"""

import argparse
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space

import surefit

LOSSES = ("squared_error", "huber", "log_loss", "squared_hinge")
KINDS = ("plain", "ties", "duplicates", "parallel rows", "low rank", "wild columns", "wild rows")


@dataclass(frozen=True)
class Outcome:
    kind: str
    price_over_alpha: float
    status: str
    verdict: str


def random_rows(kind: str, rng: np.random.Generator, few: bool) -> NDArray:
    n, d = rng.integers(3, 80), rng.choice([1, 2, 2, 3, 3, 4, 5, 12])
    if few:
        n, d = (11, 30) if rng.random() < 0.3 else (rng.integers(4, 10), d)
    X = rng.standard_normal((n, d))
    if kind == "ties":
        return np.round(X)
    if kind in ("duplicates", "parallel rows"):
        factors = rng.integers(-2, 3, (n, 1)) if kind == "parallel rows" else 1
        return factors * X[rng.integers(max(n // 3, 2), size=n)]
    if kind == "low rank":
        return X[:, :2] @ rng.standard_normal((min(d, 2), d + 2))
    if kind == "wild columns":
        return (X + rng.integers(0, 2, d) * 30) * 10 ** rng.uniform(-6, 4, d)
    return X * 10 ** rng.uniform(-4, 3, (n, 1)) if kind == "wild rows" else X


def random_fit(seed: int, seconds: float, few: bool) -> tuple[Any, NDArray, NDArray, NDArray]:
    rng, loss = np.random.default_rng(seed), LOSSES[seed % len(LOSSES)]
    X = random_rows(KINDS[seed % len(KINDS)], rng, few)
    standard = X / (np.abs(X).max(axis=0) + 1e-300)
    y = np.sin(3 * standard @ rng.standard_normal(X.shape[1])) + 0.3 * rng.standard_normal(len(X))
    weight = rng.integers(0, 4, len(X)) * rng.uniform(0.5, 1) if seed % 3 == 0 else np.ones(len(X))
    weight[:2] = 1
    regression = loss in LOSSES[:2]
    count = rng.integers(1, 4) if few else 1
    if regression and count > 1:
        y = np.column_stack([y, rng.standard_normal((len(X), count - 1))])
    elif count > 1:
        y = np.argsort(np.argsort(y)) * (count + 1) // len(y)
        y[:2] = 0, 1
    elif not regression:
        y = y > np.median(y)
        y[:2] = False, True
    model = (surefit.ReLURegressor if regression else surefit.ReLUClassifier)(
        alpha=10 ** rng.uniform(-3.5, -0.7),
        loss=loss,
        certify="global",
        patterns="all" if count == 1 and X.shape[1] <= 3 and rng.random() < 0.25 else "grow",
        tol=10 ** rng.uniform(-7, -2),
        bias=bool(rng.random() < 0.7),
        fit_intercept=bool(rng.random() < 0.7),
        max_time=seconds * rng.choice([0.05, 1, 1, 1]),  # Some fits are to be cut short.
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y, weight), X, y, weight


def highest_price(X: NDArray, z: NDArray, neurons: NDArray, rng: np.random.Generator) -> float:
    """Random search, then random ascent from the best points and from the network's neurons."""

    def prices(U: NDArray, dtype: type = np.float64) -> NDArray:
        U = U.astype(dtype)
        return np.abs(np.maximum(U @ X.T, 0) @ z) / np.sqrt(np.sum(U * U, axis=-1))

    sizes = np.sqrt(np.mean(X * X, axis=0))
    metrics = np.array([np.ones(len(sizes)), 1 / np.where(sizes > 0, sizes, 1)])
    drawn = rng.standard_normal((4000, len(sizes))) * metrics[rng.integers(2, size=4000)]
    U = np.vstack([neurons[:60], drawn[np.argsort(-prices(drawn))[:40]]])
    for radius in np.geomspace(0.3, 1e-7, 150):
        metric = metrics[rng.integers(2)]
        lengths = np.linalg.norm(U / metric, axis=1)[:, None, None]
        steps = radius * lengths * metric * rng.standard_normal((len(U), 8, len(sizes)))
        steps[:, 0] = 0
        trials = U[:, None] + steps
        U = trials[np.arange(len(U)), prices(trials).argmax(axis=1)]
    return float(prices(U, np.longdouble).max())


def exact_price(X: NDArray, Z: NDArray) -> float:
    """The largest `|Z' relu(X u)|` on the unit sphere, for a few rows.

    Where it is reached, some rows lie on their kinks and some are active. Among the u that keep the
    first on their kinks, it is then a top singular vector. So every such choice is tried.
    """
    best, unit = 0.0, X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-300)
    span = np.linalg.qr(unit.T)[0]
    for kinked in map(np.array, product([False, True], repeat=len(X))):
        free = span @ null_space(unit[kinked] @ span, rcond=1e-13) if kinked.any() else span
        if kinked.all() or not free.size:
            continue
        rows, count = X[~kinked] @ free, np.count_nonzero(~kinked)
        active = np.arange(2**count)[:, None] >> np.arange(count) & 1
        sums = rows.T @ (active[:, :, None] * Z[~kinked])
        U = (sums @ np.linalg.eigh(sums.mT @ sums)[1][:, :, -1:])[:, :, 0] @ free.T
        U /= np.maximum(np.abs(U).max(axis=1, keepdims=True), 1e-300)  # Squares may underflow.
        U /= np.maximum(np.linalg.norm(U, axis=1, keepdims=True), 1e-300)
        activations = np.maximum(np.vstack([U, -U]) @ X.T, 0)
        best = max(best, np.linalg.norm(activations @ Z, axis=1).max())
    return float(best)


def attack(seed: int, seconds: float = 2.0, *, few: bool = False) -> Outcome:
    model, X, y, weight = random_fit(seed, seconds, few)
    network, certificate = model.network_, model.certificate_
    rows = np.c_[X, np.ones(len(X))] if model.bias else X
    neurons = np.c_[network.hidden_weights.T, network.hidden_bias][:, : rows.shape[1]]
    if few:
        price = exact_price(rows, certificate.dual)
    else:
        price = highest_price(rows, certificate.dual[:, 0], neurons, np.random.default_rng(seed))
    order = np.random.default_rng(seed).permutation(len(X))
    with TemporaryDirectory() as folder:
        surefit.save(model, f"{folder}/model.surefit")
        loaded = surefit.load(f"{folder}/model.surefit")
    verdict = surefit.verify(loaded, X[order], y[order], weight[order], 15 * seconds).verdict
    return Outcome(KINDS[seed % len(KINDS)], price / model.alpha, certificate.status, verdict)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soundness", description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=600)
    parser.add_argument("--enumerate", action="store_true")
    options = parser.parse_args()
    count = options.count
    outcomes = [attack(seed, few=options.enumerate) for seed in range(count)]
    ratios = np.array([outcome.price_over_alpha for outcome in outcomes])
    print(f"{count} problems. The highest price found is {ratios.max():.12f} times alpha.")
    print(f"The attack came within 1% of alpha on {np.count_nonzero(ratios > 0.99)}.")
    for name in ("status", "verdict"):
        print(dict(Counter(str(getattr(outcome, name)) for outcome in outcomes)))
    if not ratios.max() <= 1 or any(outcome.verdict == "refuted" for outcome in outcomes):
        raise SystemExit("A certificate is wrong.")


if __name__ == "__main__":
    main()
