"""The data sets that the experiments share."""

import math

import numpy as np
from numpy.typing import NDArray

from surefit.datasets import make_alternating_circle, make_cube


def _two_points(angle: float) -> tuple[NDArray, NDArray]:
    return np.array([[1, 0], [math.cos(angle), math.sin(angle)]]), np.array([1, -1])


# Rows, labels, and the margin: in closed form, or to six places.
KNOWN: dict[str, tuple[NDArray, NDArray, float]] = {
    "two points": (*_two_points(1.0), (1 + (math.pi - 1) * math.sin(0.5)) / (2 * math.pi)),
    "circle of 6": (*make_alternating_circle(6), 0.0),
    "circle of 8": (*make_alternating_circle(8), 1 / (8 * math.cos(math.pi / 8))),
    "circle of 16": (*make_alternating_circle(16), 1 / (16 * math.cos(math.pi / 16))),
    "three axes": (np.eye(3), np.array([1, -1, 1]), 0.373945),
    "cube, majority": (*make_cube(labels="majority"), 1 / 6),
    "cube, product": (*make_cube(labels="product"), 0.212648),
    "cube, parity": (*make_cube(labels="parity"), 0.0),
}
ROUNDING = 5e-7


def on_sphere(n_rows: int, n_features: int, rng: np.random.Generator) -> NDArray:
    X = rng.standard_normal((n_rows, n_features))
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def randomly_labelled(n_rows: int, n_features: int, seed: int) -> tuple[NDArray, NDArray]:
    """Unit rows, half of each label. Gates drawn from the same seed are independent of them."""
    X = on_sphere(n_rows, n_features, np.random.default_rng([seed, 1]))
    return X, np.resize([1, -1], n_rows)
