"""Proved bounds on the smallest eigenvalue of the infinite-width kernel H.

    lambda = min over v of  v' H v / v' v  =  max of s such that H - s I is positive semidefinite

So the Rayleigh quotient of any v is an upper bound, and a Cholesky factorisation of `H - s I`
proves the lower bound s. Both allow for all rounding. Lanczos's method finds v, and no bound
depends on its accuracy.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import eigh, eigh_tridiagonal
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from surefit.core.rows.distinct import distinct_rows
from surefit.core.runtime.arguments import check_max_time
from surefit.core.runtime.deadline import Deadline, interruptible
from surefit.core.runtime.threads import blas_threads_for, one_blas_thread
from surefit.ntk.inputs import as_generator, check_kernel, check_matrix, not_a_kernel
from surefit.ntk.tangent_kernel import ExactTiles, GatedTiles, dense_kernel, kernel_matvec

EPSILON = float(np.finfo(float).eps)
MAX_STORED_ROWS = 10_000

_DEFAULT_SECONDS = 30.0
# Above this squared length, underflow is far below the allowances for rounding.
_SHORTEST = 1e-200
_MAX_STEPS, _MATRIX_FREE_STEPS = 500, 100
_GROUP_ROWS, _SKETCH_COLUMNS, _GROWTH = 256, 16, 4
_BY_UPPER = attrgetter("upper")


@dataclass(frozen=True)
class Eigenvalue:
    """`lower <= smallest eigenvalue <= upper`, for the exact kernel of the rows as given.

    Attributes
    ----------
    value : float
        The best estimate. Past 10,000 rows it is an estimate from above.
    lower, upper : float
        Bounds that allow for all rounding. Past 10,000 rows `lower` is 0.

    Examples
    --------
    >>> from surefit import ntk
    >>> ntk.min_eigenvalue([[1, 2], [1, 2]])
    Eigenvalue(value=0.0, lower=0.0, upper=0.0)
    """

    value: float
    lower: float
    upper: float


def min_eigenvalue(
    X: ArrayLike,
    *,
    precomputed: bool = False,
    max_time: float | None = None,
    random_state: Any = None,
) -> Eigenvalue:
    """The smallest eigenvalue of `kernel(X)`, with bounds that allow for all rounding.

    A zero row or a repeated row gives 0 for all three numbers.

    Parameters
    ----------
    X : array of shape (n, d)
        Rows of any length.
    precomputed : bool, default=False
        X is itself a kernel matrix, as from `empirical_kernel`. The bounds are then for its
        entries as they are given, at any size, and take it to be positive semidefinite.
    max_time : float, optional
        Past 10,000 rows the kernel is never stored, and the upper bound is improved for up to this
        many seconds (by default 30), or until Ctrl-C. Smaller tables always get both bounds.
    random_state : int, NumPy generator or None
        For that search only.

    Returns
    -------
    Eigenvalue
        `value`, `lower` and `upper`.

    Examples
    --------
    >>> from surefit import ntk
    >>> smallest = ntk.min_eigenvalue([[1, 0], [0, 2]])
    >>> round(smallest.value, 12), smallest.lower <= 0.5 <= smallest.upper
    (0.5, True)
    """
    deadline = Deadline(check_max_time(max_time) or _DEFAULT_SECONDS)
    if precomputed:
        return _of_matrix(check_kernel(X))
    rows, rng = check_matrix(X), as_generator(random_state)
    n, d = rows.shape
    if not rows.any(axis=1).all() or _has_repeats(rows):
        return Eigenvalue(0.0, 0.0, 0.0)
    diagonal = np.vecdot(rows, rows) / 2
    shortest = float(diagonal.min())
    # A unit vector picks out one entry of the diagonal.
    best = Eigenvalue(shortest, 0.0, max(shortest * (1 + entry_error(d)), _SHORTEST))
    if shortest < _SHORTEST:
        return best
    with one_blas_thread():
        if n <= MAX_STORED_ROWS:
            quotient = partial(rayleigh_quotient, rows, deadline=Deadline())
            return _both_bounds(ExactTiles(rows), entry_error(d), quotient, diagonal, best)
        with interruptible():
            return min([best, *_matrix_free_bounds(rows, deadline, rng)], key=_BY_UPPER)


def _of_matrix(K: NDArray) -> Eigenvalue:
    diagonal = K.diagonal()
    best = Eigenvalue(float(diagonal.min()), 0.0, float(diagonal.min()))

    def quotient(vector: NDArray) -> Eigenvalue:
        value, size = float(vector @ K @ vector), float(abs(vector) @ abs(K) @ abs(vector))
        if value < -1e-6 * size:
            raise not_a_kernel(value)
        upper = max(value, 0.0) + (4 * len(K) + 16) * EPSILON * size
        return Eigenvalue(value if value > EPSILON * size else 0.0, 0.0, upper)

    return best if best.value < _SHORTEST else _both_bounds(K, EPSILON, quotient, diagonal, best)


def _has_repeats(X: NDArray) -> bool:
    # Equal rows agree in any few columns, and hashing those alone usually settles it.
    few = X[:, :: -(-X.shape[1] // 4)]
    groups = distinct_rows(few, np.ones(len(X)))
    suspects = X[groups.weight[groups.inverse] > 1]
    count = len(suspects)
    return count > 0 and len(distinct_rows(suspects, np.ones(count)).first) < count


def _both_bounds(
    tiles: ExactTiles | NDArray,
    error: float,
    quotient: Callable[[NDArray], Eigenvalue | None],
    diagonal: NDArray,
    best: Eigenvalue,
) -> Eigenvalue:
    """Inverse iteration gives the upper bound, and factoring `H - lower I` proves the lower.

    If Cholesky's method gets through A in floating point, then A + E is positive semidefinite for
    some E with `|E_ij| <= (n + 1) u sqrt(A_ii A_jj)`, to first order in u, which is half EPSILON.
    The errors of the entries have the same form. Any symmetric matrix with
    `|E_ij| <= e sqrt(H_ii H_jj)` is below `n e diag(H)`, so that much comes off the diagonal first.
    """
    n = len(diagonal)
    rounding = n * (2 * error + (n + 8) * EPSILON)
    vector, residual = _lowest_vector(tiles, diagonal, rounding)
    best = min(best, quotient(vector) or best, key=_BY_UPPER)
    slack = 1.5 * rounding * float(vector**2 @ diagonal) + min(residual, 1e-3) * best.value
    while (lower := best.value - slack) > 0:
        if shifted_cholesky(tiles, -(lower + rounding * diagonal)) is not None:
            return Eigenvalue(best.value, lower, best.upper)
        # Half the value is worth one try, before settling for 0.
        slack = min(30 * slack, best.value / 2) if slack < best.value / 2 else np.inf
    return best


def _lowest_vector(
    tiles: ExactTiles | NDArray, diagonal: NDArray, rounding: float
) -> tuple[NDArray, float]:
    """Nearly the lowest eigenvector, by Lanczos on the inverse, and its relative residual."""
    # The least shift that lets a singular kernel be factored moves the eigenvector least.
    shift = 4 * len(diagonal) * EPSILON
    while (factor := shifted_cholesky(tiles, shift * diagonal)) is None:
        shift *= 100
    scale = diagonal.min()

    def solve(vector: NDArray) -> NDArray:
        return dtrsv(factor, dtrsv(factor, scale * vector, lower=1), lower=1, trans=1)

    start = np.random.default_rng(0).standard_normal(len(diagonal))
    vector, residual = top_eigenvector(solve, start, tol=rounding, max_steps=_MAX_STEPS)
    # One more step damps what is left on long rows, which would weigh most in the quotient.
    vector = solve(vector)
    return vector / np.linalg.norm(vector), residual


def shifted_cholesky(
    tiles: ExactTiles | GatedTiles | NDArray, added: NDArray | float
) -> NDArray | None:
    """The lower factor of the kernel with this added to its diagonal, or None if it has none."""
    # Making the kernel again is much quicker than factoring it, and saves holding a copy.
    shifted = tiles.copy() if isinstance(tiles, np.ndarray) else dense_kernel(tiles)
    n = len(shifted)
    shifted.flat[:: n + 1] += added
    with blas_threads_for(n**3 / 3):
        factor, failed = dpotrf(shifted.T, lower=1, clean=0, overwrite_a=1)
    # Some libraries let a NaN pivot pass.
    return None if failed or not np.isfinite(factor.diagonal()).all() else factor


def entry_error(n_features: int) -> float:
    """No computed entry is farther from H(x, y) than this times |x| |y|.

    In units of half EPSILON, with d features: the dot product is off by d and the cosine by
    2 d + 6. Where the polynomial is used, the angle's share magnifies that by at most 1.6, and the
    polynomial adds under 30. That is 3.7 d + 40; the path for nearly opposite rows has less.
    So has the chord between nearly parallel rows, which is off by under 2 d + 7 and is divided by
    about 2 pi. This is twice as much.
    """
    return (4 * n_features + 64) * EPSILON


def rayleigh_quotient(X: NDArray, vector: NDArray, deadline: Deadline) -> Eigenvalue | None:
    """The upper bound `v' H v / v' v` for the kernel of X, or None if the time ran out.

    It also bounds the smallest eigenvalue of any table that has X among its rows.
    """
    image = kernel_matvec(ExactTiles(X), vector, deadline)
    if image is None:
        return None
    n, d = X.shape
    squares = vector @ vector
    value = float(vector @ image / squares)
    # Twice a bound on |v|' |H| |v|, to which the errors of the entries and of the sums are tied.
    size = float((np.abs(vector) @ np.linalg.norm(X, axis=1)) ** 2 / squares)
    upper = value + (entry_error(d) + (2 * n + 8) * EPSILON) * size
    return Eigenvalue(value if value > EPSILON * size else 0.0, 0.0, upper)


def _matrix_free_bounds(
    X: NDArray, deadline: Deadline, rng: np.random.Generator
) -> Iterator[Eigenvalue]:
    """Upper bounds for a kernel too large to store, until all rows are used or the time is up.

    Nearly parallel rows are what makes the eigenvalue small. So the search begins in small groups
    of close rows, and then takes in more and more rows around the best group.
    """
    lengths = np.sqrt(np.vecdot(X, X))
    chosen, vector = _best_group(X, lengths, deadline.share(0.5), rng)
    if quotient := rayleigh_quotient(X[chosen], vector, Deadline()):
        yield quotient
    if deadline.expired:
        return
    closeness = X @ X[chosen[np.abs(vector).argmax()]] / lengths
    closeness[chosen] = np.inf
    order = np.concatenate([chosen, np.argsort(-closeness)[len(chosen) :]])
    while len(vector) < len(X) and not deadline.expired:
        rows = X[order[: _GROWTH * len(vector)]]
        vector = _refine_vector(rows, np.pad(vector, (0, len(rows) - len(vector))), deadline, rng)
        if quotient := rayleigh_quotient(rows, vector, deadline):
            yield quotient


def _best_group(
    X: NDArray, lengths: NDArray, deadline: Deadline, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Halve the rows along random directions. Returns the best group and its eigenvector."""
    sketch = X @ rng.standard_normal((X.shape[1], _SKETCH_COLUMNS)) / lengths[:, None]
    pending, least = [np.arange(len(X))], np.inf
    best = np.array([lengths.argmin()]), np.ones(1)
    # One group is always tried, however short the time.
    while pending and not (deadline.expired and least < np.inf):
        group = pending.pop()
        if len(group) > _GROUP_ROWS:
            projections = sketch[group] @ rng.standard_normal(_SKETCH_COLUMNS)
            pending += np.array_split(group[np.argpartition(projections, len(group) // 2)], 2)
            continue
        values, vectors = eigh(dense_kernel(ExactTiles(X[group])), subset_by_index=(0, 0))
        if values[0] < least:
            least, best = values[0], (group, vectors[:, 0])
    return best


def _refine_vector(
    X: NDArray, start: NDArray, deadline: Deadline, rng: np.random.Generator
) -> NDArray:
    tiles, scale, slowest = ExactTiles(X), -1 / np.vecdot(X, X).max(), 0.0

    def apply(vector: NDArray) -> NDArray | None:
        nonlocal slowest
        # Leave time for the product that proves the bound.
        if deadline.remaining <= 2.5 * slowest:
            return None
        began = deadline.elapsed
        image = kernel_matvec(tiles, vector, deadline)
        slowest = max(slowest, deadline.elapsed - began)
        return None if image is None else scale * image

    # The noise reaches eigenvectors that the start is orthogonal to.
    noise = 1e-6 * rng.standard_normal(len(X)) / np.sqrt(len(X))
    return top_eigenvector(apply, start + noise, tol=1e-6, max_steps=_MATRIX_FREE_STEPS)[0]


def top_eigenvector(
    apply: Callable[[NDArray], NDArray | None], start: NDArray, *, tol: float, max_steps: int
) -> tuple[NDArray, float]:
    """A unit vector and its residual, relative to the eigenvalue, by Lanczos's method.

    `apply` may return None to stop early. ARPACK would then have no vector to give.
    """
    basis = np.empty((min(max_steps, len(start)) + 1, len(start)))
    basis[0] = start / np.linalg.norm(start)
    diagonal, off_diagonal = np.zeros((2, len(basis)))
    coefficients, residual = np.ones(1), np.inf
    for k in range(len(basis) - 1):
        image = apply(basis[k])
        if image is None:
            break
        known = basis[: k + 1]
        # Once is not enough to keep the basis orthogonal.
        for _ in range(2):
            projection = known @ image
            image = image - projection @ known
            diagonal[k] += projection[k]
        off_diagonal[k] = np.linalg.norm(image)
        values, vectors = eigh_tridiagonal(
            diagonal[: k + 1], off_diagonal[:k], select="i", select_range=(k, k)
        )
        coefficients = vectors[:, 0]
        residual = off_diagonal[k] * abs(coefficients[-1]) / max(abs(values[0]), 1e-200)
        if residual <= tol:
            break
        basis[k + 1] = image / off_diagonal[k]
    return coefficients @ basis[: len(coefficients)], float(residual)
