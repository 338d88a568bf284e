"""Gaussian rows with a few long axes, and a target that depends on as many directions."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import orth

from surefit.core.runtime.arguments import check_count, check_number
from surefit.core.runtime.errors import InputError
from surefit.datasets.synthetic import apply_link, as_random_state


@dataclass(frozen=True, eq=False)
class SpikedTruth:
    """What lies behind the data of `make_spiked`.

    Attributes
    ----------
    direction, spike_direction : ndarray
        The unit vectors u and theta, or a row for each of several.
    spike : float
        The spike's size.
    feature : ndarray
        What the link was given for each row.

    Examples
    --------
    >>> truth = make_spiked(alignment=0.6, random_state=0)[2]
    >>> round(float(truth.direction @ truth.spike_direction), 6)
    0.6
    >>> round(truth.overlap(-2 * truth.direction), 6)
    1.0
    """

    direction: NDArray[np.float64]
    spike_direction: NDArray[np.float64]
    spike: float
    feature: NDArray[np.float64]

    @property
    def covariance(self) -> NDArray[np.float64]:
        """The rows' covariance, S."""
        theta = np.atleast_2d(self.spike_direction)
        return (np.eye(theta.shape[1]) + self.spike * theta.T @ theta) / (1 + self.spike)

    def overlap(self, direction: ArrayLike) -> float:
        """The whitened overlap: the absolute correlation of `direction . x` with the feature.

        For several directions, as rows, it is that of the mix of features which they fit worst.
        """
        theta, stretch = np.atleast_2d(self.spike_direction), math.sqrt(1 + self.spike) - 1
        found, true = (
            orth((rows + stretch * rows @ theta.T @ theta).T)
            for rows in (np.atleast_2d(direction), np.atleast_2d(self.direction))
        )
        if found.shape[1] < true.shape[1]:
            return 0.0
        return float(np.linalg.svd(found.T @ true, compute_uv=False).min())


def make_spiked(
    n_samples: int = 1000,
    *,
    n_features: int = 32,
    n_directions: int = 1,
    spike: float = 8.0,
    alignment: float = 1.0,
    link: str | Callable[[NDArray], ArrayLike] = "-hermite4",
    noise: float = 0.0,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64], SpikedTruth]:
    """Return rows X (n_samples, n_features), targets y, and the truth behind them.

    The rows are `x ~ N(0, S)` with `S = (I + spike theta theta') / (1 + spike)`, and the targets
    are `y = link(u . x / |S^(1/2) u|)`.

    Parameters
    ----------
    n_samples : int
        The number of rows.
    n_features : int
        The number of columns.
    n_directions : int
        With k of them, there are k orthogonal pairs of u and theta, and y is the sum of the link of
        each, over `sqrt(k)`.
    spike : float
        The extra variance along theta.
    alignment : float
        `u . theta`.
    link : str or function
        A name is a Hermite polynomial of unit variance: "hermite1" to "hermite9", with "-" before
        it for the negative.
    noise : float
        The standard deviation of Gaussian noise added to y.
    random_state : int or RandomState, optional
        A seed gives the same u and theta whatever `n_samples` is.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
    truth : SpikedTruth

    Examples
    --------
    >>> X, y, truth = make_spiked(200, n_features=8, link="hermite1", random_state=0)
    >>> X.shape, np.allclose(y, truth.feature)
    ((200, 8), True)
    """
    check_count("n_samples", n_samples)
    k = check_count("n_directions", n_directions)
    check_count("n_features", n_features, 2 * k)
    check_number("spike", spike)
    check_number("noise", noise)
    check_number("alignment", alignment, -1, 1)
    function = link if callable(link) else _hermite(link)
    random = as_random_state(random_state)
    axes, triangle = np.linalg.qr(random.standard_normal((n_features, 2 * k)))
    theta, across = np.split((axes * np.sign(np.diag(triangle))).T, 2)
    u = alignment * theta + math.sqrt(1 - alignment**2) * across

    X = random.standard_normal((n_samples, n_features))
    shrink = 1 / math.sqrt(1 + spike)
    X = shrink * X + (1 - shrink) * (X @ theta.T) @ theta
    features = X @ u.T / (shrink * math.sqrt(1 + spike * alignment**2))
    y = sum(apply_link(function, each) for each in features.T) / math.sqrt(k)
    y += noise * random.standard_normal(n_samples)
    own = 0 if k == 1 else slice(None)
    return X, np.asarray(y), SpikedTruth(u[own], theta[own], float(spike), features[:, own])


def _hermite(name: str) -> Callable[[NDArray], NDArray]:
    match = re.fullmatch(r"(-?)hermite([1-9])", str(name))
    if match is None:
        raise InputError(
            f'link={name!r}. Give a function, or "hermite1" to "hermite9", with or without a "-".'
        )
    degree = int(match[2])
    size = (-1 if match[1] else 1) / math.sqrt(math.factorial(degree))
    return lambda z: size * np.polynomial.hermite_e.hermeval(z, np.eye(degree + 1)[degree])
