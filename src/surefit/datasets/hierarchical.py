"""Targets that are a function of one hidden polynomial feature."""

import math
from collections.abc import Callable
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.errors import InputError
from surefit.runtime.memory import require_memory

_LINKS: dict[str, Callable[[NDArray], NDArray]] = {
    "tanh": lambda z: np.tanh(3 * z),
    "relu": lambda z: np.maximum(z, 0),
    "identity": lambda z: z,
}


def make_hierarchical(
    n_samples: int = 1000,
    *,
    n_features: int = 16,
    degree: int = 2,
    link: str | Callable[[NDArray], NDArray] = "tanh",
    distribution: str = "sphere",
    noise: float = 0.0,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """Return rows X, targets `y = link(z) + noise`, and the hidden feature z (n_samples,).

    Parameters
    ----------
    n_samples : int
        The number of rows.
    n_features : int
        The number of columns.
    degree : {1, 2, 3}
        z has mean 0 and variance 1, and no part of a lower degree: it is `w . x` for 1, `x' A x`
        with A symmetric and traceless for 2, and for 3 a sum of products of three orthogonal
        directions, each used once.
    link : {"tanh", "relu", "identity"} or function
        "tanh" is `tanh(3 z)`.
    distribution : {"sphere", "gaussian"}
        Of the rows. The sphere's radius is `sqrt(n_features)`.
    noise : float
        The standard deviation of the noise in y.
    random_state : int or RandomState, optional
        The seed alone picks w, A or the directions, whatever `n_samples`.
    """
    # Late: they are slow, and no reader needs them.
    from sklearn.utils import check_random_state

    from surefit.runtime.validation import check_choice, is_count

    if not is_count(n_samples):
        raise InputError(f"n_samples={n_samples!r} is not a count. Give an integer >= 1.")
    if not (is_count(degree) and degree <= 3):
        raise InputError(f"degree={degree!r} is not available. Give 1, 2 or 3.")
    if not (isinstance(n_features, Integral) and n_features >= degree):
        raise InputError(f"n_features={n_features!r}. Give an integer >= the degree, {degree}.")
    if not (isinstance(noise, Real) and 0 <= noise < math.inf):
        raise InputError(f"noise={noise!r} is not a standard deviation. Give a number >= 0.")
    check_choice("distribution", distribution, ("sphere", "gaussian"))
    if not callable(link):
        check_choice("link", link, _LINKS)
        link = _LINKS[link]
    n, d = int(n_samples), int(n_features)
    require_memory(
        24 * d * (n + (d if degree > 1 else 1)),
        purpose=f"{n:,} rows of {d:,} features",
        remedy="Ask for fewer.",
    )
    random = check_random_state(random_state)
    feature = _polynomial(d, degree, random)
    X = random.standard_normal((n, d))
    variance = 1.0
    if distribution == "sphere":
        X *= math.sqrt(d) / np.linalg.norm(X, axis=1, keepdims=True)
        # A Gaussian row is a row of the sphere times an independent length.
        variance = math.prod(d / (d + 2 * k) for k in range(degree))
    z = feature(X) / math.sqrt(variance)
    y = np.asarray(link(z.copy()), dtype=np.float64)
    if y.shape != z.shape:
        raise InputError(f"link returned shape {y.shape}. It must give one number for each z.")
    return X, y + noise * random.standard_normal(n), z


def _polynomial(d: int, degree: int, random: np.random.RandomState) -> Callable[[NDArray], NDArray]:
    """A random harmonic polynomial, of variance 1 on Gaussian rows."""
    if degree == 1:
        w = random.standard_normal(d)
        return lambda X: X @ w / np.linalg.norm(w)
    G = random.standard_normal((d, d))
    if degree == 2:
        A = G + G.T - 2 * np.trace(G) / d * np.eye(d)
        return lambda X: np.vecdot(X @ A, X) / (math.sqrt(2) * np.linalg.norm(A))
    terms = d // 3
    directions = np.linalg.qr(G)[0][:, : 3 * terms]
    return lambda X: (X @ directions).reshape(-1, terms, 3).prod(axis=2).sum(axis=1) / terms**0.5
