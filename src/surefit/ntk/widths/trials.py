"""One random draw of gates, judged three ways."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_lapack_funcs

from surefit.ntk.kernels import kernel
from surefit.ntk.margins.bracket import Bracket
from surefit.ntk.margins.fastest import solve
from surefit.ntk.margins.problem import MarginProblem
from surefit.ntk.widths.search import Trial
from surefit.runtime.deadline import Deadline

_TOL = 1e-6
_MOST_ENTRIES = 2**28  # Of one draw's masks.


def widest_draw(X: NDArray) -> int:
    n, d = X.shape
    return max(min(_MOST_ENTRIES // (n + 64 * d), 2**20), 1)


def fixed_weights(wide: Bracket, target: float) -> Trial:
    """Each gate takes the wide network's weights for its cone, so only the cones' counts matter."""
    problem = wide.problem
    masses = problem.masses / problem.masses.sum()

    def trial(seed: int, width: int, deadline: Deadline) -> bool:
        shares = np.random.default_rng(seed).multinomial(width, masses) / width
        scale = np.divide(shares, masses, out=np.zeros_like(shares), where=shares > 0)
        return bool(problem.margins(wide.W * scale[:, None]).min() > target + problem.rounding)

    return trial


def refitted_weights(X: NDArray, signs: NDArray, target: float, start: NDArray) -> Trial:
    def trial(seed: int, width: int, deadline: Deadline) -> bool:
        problem = MarginProblem.of_gates(X, signs, _gates(seed, width, X))
        bracket = Bracket(problem, _TOL, deadline, target)
        solve(bracket, start)
        return bracket.lower > target

    return trial


def smallest_eigenvalue(X: NDArray, target: float) -> Trial:
    def trial(seed: int, width: int, deadline: Deadline) -> bool:
        if width * X.shape[1] < len(X):  # The kernel's rank is too low.
            return False
        K = np.asarray(kernel(X, gates=_gates(seed, width, X)))
        np.einsum("ii->i", K)[:] -= target
        return not get_lapack_funcs("potrf", (K,))(K.T, overwrite_a=True, clean=False)[1]

    return trial


def _gates(seed: int, width: int, X: NDArray) -> NDArray:
    return np.random.default_rng(seed).standard_normal((width, X.shape[1])).T
