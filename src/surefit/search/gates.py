"""Random gates."""

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.problem import Problem
from surefit.rows import Array, Block


def draw_gates(problem: Problem, count: int, bias: bool, rng: np.random.Generator) -> NDArray:
    """Gaussian gates (d, count) for the standardised columns, mapped back to the columns as given.

    On raw columns, Gaussian gates would be almost all on or all off.
    """
    rows, sizes = problem.rows, problem.column_sizes
    means = np.zeros(rows.n_columns)
    if bias:
        means[:-1] = rows.sum(lambda block: block.weight[:, 0] @ block.X)[:-1]
    spread = np.sqrt(rows.sum(_squares_about, means))
    # What is left of a constant column is the rounding error of its mean.
    spread[spread <= 1e-12 * sizes] = np.inf
    gates = rng.standard_normal((count, rows.n_columns)).T / spread[:, None]
    gates[-1] -= means @ gates
    return np.ascontiguousarray(gates)


def _squares_about(block: Block, means: Array) -> Array:
    return block.weight[:, 0] @ (block.X - means) ** 2
