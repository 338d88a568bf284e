"""Stage one as the paper has it: one ReLU neuron on the squared loss, trained in three ways.

All three are unchanged by a rotation of the rows, so they work on the principal axes. There the
covariance S is the diagonal `variances`, whose largest entry is 1.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.descent.first_order import Recipe, minimize
from surefit.features.single_index.whitening import Whitening, unit
from surefit.runtime.deadline import Deadline

METHODS = ("spherical", "normalized", "preconditioned")


@dataclass(frozen=True, eq=False)
class Neuron:
    """Half the mean squared error of `relu(w . x)`, or of `relu(w . x / |S^(1/2) w|)`."""

    X: NDArray
    y: NDArray
    variances: NDArray
    method: str

    def step(self, w: NDArray) -> NDArray:
        """What the method subtracts from a unit w, at a rate of 1."""
        spherical = self.method == "spherical"
        size = 1.0 if spherical else np.sqrt(w @ (self.variances * w))
        z = self.X @ (w / size).astype(self.X.dtype)
        pull = (((z - self.y) * (z > 0)) @ self.X).astype(float) / (len(z) * size)
        gradient = pull - (pull @ w) * (w if spherical else self.variances * w / size**2)
        return gradient / self.variances if self.method == "preconditioned" else gradient


def train_neuron(
    white: Whitening,
    y: NDArray,
    *,
    method: str,
    init: str,
    rate: float,
    steps: int,
    rng: np.random.Generator,
    deadline: Deadline,
    steady: bool = False,
) -> tuple[NDArray, int]:
    """A unit direction in the whitened coordinates, and the steps taken.

    A spike makes the first steps long enough to forget the start. `steady` gives every step the
    length that it would have on whitened rows, which is closer to the gradient flow of the theory.
    """
    axes, sizes = white.principal_axes()
    # In float32, since a step costs what it takes to read the rows twice.
    X = np.asfortranarray(white.Z @ (axes * sizes), np.float32)
    neuron = Neuron(X, y.astype(np.float32), sizes**2, method)
    if init == "pca":
        start = np.zeros(white.rank)
        start[0] = 1.0 if y @ neuron.X[:, 0] >= 0 else -1.0
    else:
        # Uniform in the user's columns, and not once whitened: that is how a spike helps.
        start = unit(rng.standard_normal(white.rank))

    def update(w: NDArray, step: NDArray, rate: float, count: int) -> None:
        if method != "spherical":
            # The normalised loss curves as 1 / w'Sw, so along a short axis no fixed rate settles.
            # This cap tightens to the rate that would suit whitened rows.
            rate *= min(1.0, w @ (neuron.variances * w) * (1 if steady else steps / count) ** 2)
        w[:] = unit(w - min(rate, 1e100) * step)

    recipe = Recipe("sgd", rate, steps, schedule="constant")
    w, taken = minimize(
        lambda w, _: neuron.step(w), start, recipe, deadline=deadline, update=update
    )
    return unit(axes @ (sizes * w)), taken
