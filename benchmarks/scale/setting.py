"""The generated table and the models that all these measurements share."""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import surefit

N_FEATURES, N_GATES = 20, 60
TURNS = 3  # Fits that are compared take turns, and their median times count.


def table(n_rows: int, seed: int = 0, n_features: int = N_FEATURES) -> tuple[NDArray, NDArray]:
    """Gaussian rows. The target has a ridge, a product, a wave and noise, and is near standard."""
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((n_features, 5)))[0]
    rng = np.random.default_rng([1, seed])
    X = rng.standard_normal((n_rows, n_features))
    a, b, c, d, e = (X @ axes).T
    return X, (np.abs(a) - 0.8 + b * c + np.sin(2 * d) + e + 0.5 * rng.normal(size=n_rows)) / 1.76


def gated(**changes: Any) -> Any:
    return surefit.GatedReLURegressor(gates=N_GATES, random_state=0).set_params(**changes)


def grown(**changes: Any) -> Any:
    return surefit.ReLURegressor(certify="neurons", random_state=0).set_params(**changes)


def timed_fit(model: Any, X: Any, y: Any) -> float:
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    return time.perf_counter() - start


def warm_up(*_: Any) -> None:
    """Loads the compiled kernels."""
    for model in (gated(gates=8), grown(max_iter=1)):
        timed_fit(model, *table(3000))


def in_fresh_process(function: Callable[..., Any], *arguments: Any, threads: int = 2) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_warmed_up, function, arguments, threads).result()


def _warmed_up(function: Callable[..., Any], arguments: tuple[Any, ...], threads: int) -> Any:
    warm_up()
    with threadpool_limits(threads):
        return function(*arguments)


def outcome(model: Any) -> str:
    certificate = model.certificate_
    return (
        f"{model.n_iter_} steps, {model.network_.n_neurons} neurons, objective "
        f"{certificate.objective:.7g}, gap {certificate.gap:.1e}, {certificate.status}"
    )
