"""Moving all weights at once, on the weight-decay objective with rounded kinks."""

import numpy as np
from numpy.typing import NDArray

from surefit.descent.lbfgs import lbfgs
from surefit.networks.atoms import Atoms
from surefit.runtime.deadline import Deadline
from surefit.search.rounded import RoundedProblem


def slide(
    rounded: RoundedProblem,
    atoms: Atoms,
    alpha: float,
    *,
    band: float,
    steps: int,
    deadline: Deadline,
) -> Atoms:
    (m, size), fit_intercept = atoms.hidden.shape, rounded.problem.fit_intercept
    n_weights = m * (size + rounded.rows.n_outputs)

    def unpack(x: NDArray) -> Atoms:
        hidden, output = x[: m * size].reshape(m, size), x[m * size : n_weights].reshape(m, -1)
        return Atoms(hidden, output, x[n_weights:])

    def evaluate(x: NDArray) -> tuple[float, NDArray]:
        loss, pull = rounded.loss_and_pull(unpack(x), band)
        gradient, weights = -_pack(pull), x[:n_weights]
        gradient[:n_weights] += alpha * weights
        gradient[n_weights:] *= fit_intercept
        return loss + alpha / 2 * float(weights @ weights), gradient

    return unpack(lbfgs(evaluate, _pack(atoms), lambda g: g, steps=steps, deadline=deadline)[0])


def _pack(atoms: Atoms) -> NDArray:
    return np.concatenate([atoms.hidden.ravel(), atoms.output.ravel(), atoms.intercept])
