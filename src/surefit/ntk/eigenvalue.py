"""The kernel's smallest eigenvalue, between proved bounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from surefit.ntk.close_rows import small_quotients
from surefit.ntk.inputs import check_max_time, check_random_state, check_rows
from surefit.ntk.lanczos import top_eigenvector
from surefit.ntk.rayleigh import EPSILON, Quotient, entry_error, rayleigh_quotient
from surefit.ntk.tiles import ExactTiles, matrix
from surefit.rows.distinct import distinct_rows
from surefit.runtime.deadline import Deadline, interruptible
from surefit.runtime.threads import blas_threads_for, one_blas_thread

MAX_STORED_ROWS = 10_000

_DEFAULT_SECONDS = 30.0
# Above this squared length, underflow is far below the allowances for rounding.
_SHORTEST = 1e-200
_MAX_STEPS = 500


@dataclass(frozen=True)
class Eigenvalue:
    """`lower <= smallest eigenvalue <= upper`, for the exact kernel of the rows as given.

    Attributes
    ----------
    value : float
        The best estimate. Past 10,000 rows it is an estimate from above.
    lower, upper : float
        Bounds that allow for all rounding. Past 10,000 rows `lower` is 0.
    """

    value: float
    lower: float
    upper: float


def min_eigenvalue(
    X: ArrayLike, *, max_time: float | None = None, random_state: Any = None
) -> Eigenvalue:
    """The smallest eigenvalue of `kernel(X)`, with bounds that allow for all rounding.

    A zero row or a repeated row gives 0 for all three numbers.

    Parameters
    ----------
    X : array of shape (n, d)
        Rows of any length.
    max_time : float, optional
        Past 10,000 rows the kernel is never stored, and the upper bound is improved for up to this
        many seconds (by default 30), or until Ctrl-C. Smaller tables always get both bounds.
    random_state : int, NumPy generator or None
        For that search only.

    Returns
    -------
    Eigenvalue
        `value`, `lower` and `upper`.
    """
    deadline = Deadline(check_max_time(max_time) or _DEFAULT_SECONDS)
    rows, rng = check_rows(X), check_random_state(random_state)
    n, d = rows.shape
    if not rows.any(axis=1).all() or _has_repeats(rows):
        return Eigenvalue(0.0, 0.0, 0.0)
    diagonal = np.vecdot(rows, rows) / 2
    shortest = float(diagonal.min())
    # A unit vector picks out one entry of the diagonal.
    best = Quotient(max(shortest * (1 + entry_error(d)), _SHORTEST), shortest)
    if shortest < _SHORTEST:
        return Eigenvalue(shortest, 0.0, best.upper)
    with one_blas_thread():
        if n <= MAX_STORED_ROWS:
            return _bracket(rows, diagonal, best)
        with interruptible():
            best = min([best, *small_quotients(rows, deadline, rng)])
    return Eigenvalue(best.value, 0.0, best.upper)


def _has_repeats(X: NDArray) -> bool:
    # Equal rows agree in any few columns, and hashing those alone usually settles it.
    few = X[:, :: -(-X.shape[1] // 4)]
    groups = distinct_rows(few, np.ones(len(X)))
    suspects = X[groups.weight[groups.inverse] > 1]
    count = len(suspects)
    return count > 0 and len(distinct_rows(suspects, np.ones(count)).first) < count


def _bracket(X: NDArray, diagonal: NDArray, best: Quotient) -> Eigenvalue:
    """Inverse iteration gives the upper bound, and factoring `H - lower I` proves the lower.

    If Cholesky's method gets through A in floating point, then A + E is positive semidefinite for
    some E with `|E_ij| <= (n + 1) u sqrt(A_ii A_jj)`, to first order in u, which is half EPSILON.
    The errors of the entries have the same form. Any symmetric matrix with
    `|E_ij| <= e sqrt(H_ii H_jj)` is below `n e diag(H)`, so that much comes off the diagonal first.
    """
    n, d = X.shape
    tiles = ExactTiles(X)
    share = n * (2 * entry_error(d) + (n + 8) * EPSILON)
    vector, residual = _lowest_vector(tiles, diagonal, share)
    best = min(best, rayleigh_quotient(X, vector, Deadline()) or best)
    slack = 1.5 * share * float(vector**2 @ diagonal) + min(residual, 1e-3) * best.value
    while (lower := best.value - slack) > 0:
        if _cholesky(tiles, -(lower + share * diagonal)) is not None:
            return Eigenvalue(best.value, lower, best.upper)
        # Half the value is worth one try, before settling for 0.
        slack = min(30 * slack, best.value / 2) if slack < best.value / 2 else np.inf
    return Eigenvalue(best.value, 0.0, best.upper)


def _lowest_vector(tiles: ExactTiles, diagonal: NDArray, share: float) -> tuple[NDArray, float]:
    # The least lift that lets a singular kernel be factored moves the eigenvector least.
    lift = 4 * len(diagonal) * EPSILON
    while (factor := _cholesky(tiles, lift * diagonal)) is None:
        lift *= 100
    scale = diagonal.min()

    def solve(vector: NDArray) -> NDArray:
        return dtrsv(factor, dtrsv(factor, scale * vector, lower=1), lower=1, trans=1)

    start = np.random.default_rng(0).standard_normal(len(diagonal))
    vector, residual = top_eigenvector(solve, start, tol=share, max_steps=_MAX_STEPS)
    # One more step damps what is left on long rows, which would weigh most in the quotient.
    vector = solve(vector)
    return vector / np.linalg.norm(vector), residual


def _cholesky(tiles: ExactTiles, added: NDArray) -> NDArray | None:
    """The lower factor of the kernel with this added to its diagonal, or None if it has none."""
    # Making the kernel again is much quicker than factoring it, and saves holding a copy.
    shifted, n = matrix(tiles), len(added)
    shifted.flat[:: n + 1] += added
    with blas_threads_for(n**3 / 3):
        factor, failed = dpotrf(shifted.T, lower=1, clean=0, overwrite_a=1)
    # Some libraries let a NaN pivot pass.
    return None if failed or not np.isfinite(factor.diagonal()).all() else factor
