"""The margin of any kernel matrix K, such as a module's empirical one.

    gamma = max over a' K a <= 1 of  min_i y_i (K a)_i  =  min over q in the simplex of |q y|_K

It is the margin of one gate that is always open, on features whose inner products are K. The solver
sees those features, and both bounds are then recomputed from K itself.
"""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from surefit.certificates.record import Status
from surefit.core.runtime.arguments import check_max_time
from surefit.core.runtime.deadline import Deadline, interruptible
from surefit.core.runtime.errors import require_memory
from surefit.core.runtime.threads import one_blas_thread
from surefit.core.runtime.wording import rounded_down, rounded_up
from surefit.ntk.inputs import check_fraction, check_kernel, check_two_classes, not_a_kernel
from surefit.ntk.margins.problem import EPSILON, Bracket, MarginProblem, hard_rows
from surefit.ntk.margins.solvers import solve_dual


@dataclass(frozen=True, eq=False)
class KernelMargin:
    """The kernel's margin lies between `lower` and `upper`, whatever `status`.

    Attributes
    ----------
    lower, upper : float
        The bounds.
    status : Status
        Why the search stopped.
    coefficients : ndarray of shape (n,)
        The proof of `lower`. A row's kernel values times these are positive for `classes[1]`.
    q : ndarray of shape (n,)
        The proof of `upper`.
    hard_rows : ndarray
        The numbers of the rows that hold the margin down, by falling q.
    classes : ndarray
        The two labels.

    Examples
    --------
    >>> from surefit import ntk
    >>> print(ntk.kernel_margin([[1, 0], [0, 1]], ["a", "b"]))
    The kernel's margin is proved to lie between 0.7071067 and 0.7071068.
    """

    lower: float
    upper: float
    status: Status
    coefficients: NDArray = field(repr=False)
    q: NDArray = field(repr=False)
    hard_rows: NDArray = field(repr=False)
    classes: NDArray = field(repr=False)

    def __str__(self) -> str:
        ends = f"{rounded_down(self.lower, 7):.7g} and {rounded_up(self.upper, 7):.7g}"
        return f"The kernel's margin is proved to lie between {ends}."


def kernel_margin(
    K: ArrayLike, y: ArrayLike, tol: float = 1e-6, max_time: float | None = None
) -> KernelMargin:
    """Bounds on the hard margin of a kernel machine without an intercept.

    Parameters
    ----------
    K : array of shape (n, n)
        Symmetric and positive semidefinite, as from `empirical_kernel` or `kernel`. If rounding
        has left it slightly indefinite, its diagonal is first raised until it is not.
    y : array of shape (n,)
        Any two labels, of which the one that sorts last is +1.
    tol : float
        Stop when `upper - lower <= tol * upper`.
    max_time : float or None
        Seconds. A stop by this limit or by Ctrl-C warns, and the bounds still hold.

    Returns
    -------
    KernelMargin
        `lower` and `upper`, with their proofs.

    Examples
    --------
    >>> from surefit import ntk
    >>> round(ntk.kernel_margin([[4, 0], [0, 4]], [1, -1]).lower, 6)
    1.414214
    """
    matrix, tol = check_kernel(K), check_fraction("tol", tol)
    (signs, classes), n = check_two_classes(y, len(matrix)), len(matrix)
    require_memory(48 * n * n, purpose=f"The margin of {n:,} rows", remedy="Use fewer rows.")
    deadline, size = Deadline(check_max_time(max_time)), float(matrix.diagonal().max()) or 1.0
    values, axes = np.linalg.eigh(matrix / size)
    if values[0] < -1e-6 * values[-1]:
        raise not_a_kernel(values[0] * size)
    # Rounding, as in float32, can leave K indefinite. The least shift that mends that is added.
    values = values + (shift := max(-float(values[0]), 0.0))
    matrix.flat[:: n + 1] += shift * size
    kept = values >= min(n * EPSILON * values[-1], values[-1])
    roots, axes = np.sqrt(np.maximum(values[kept], 1e-300)), axes[:, kept]
    problem = MarginProblem(axes * roots * signs[:, None], np.ones((n, 1), bool), np.ones(1))
    with interruptible(), one_blas_thread():
        bracket = Bracket(problem, tol / 2, deadline)
        status = solve_dual(bracket)
        status = Status.TIME_LIMIT if deadline.expired else status

    def norm(a: NDArray) -> float:
        return float(np.sqrt(max(a @ matrix @ a + abs(a) @ rounding(a), 0)))

    def rounding(a: NDArray) -> NDArray:
        return (2 * n + 8) * EPSILON * (abs(matrix) @ abs(a))

    q, a = np.maximum(bracket.q, 0), axes @ (bracket.W[0] / roots)
    q, a = q / q.sum(), a / (norm(a) or 1.0)
    upper = norm(q * signs) * (1 + (n + 8) * EPSILON)
    lower = max(float(np.min(signs * (matrix @ a) - rounding(a))), 0.0)
    # Under the root of the rounding, a margin cannot be told from 0.
    if 0 <= upper - lower <= tol * upper or upper**2 < 4 * (2 * n + 8) * EPSILON * size:
        status = Status.CONVERGED
    elif status == Status.CONVERGED:
        status = Status.STALLED
    hard = hard_rows(problem, q, bracket.upper)
    result = KernelMargin(lower, upper, status, a, q, hard, classes)
    if status != Status.CONVERGED:
        remedy = "max_time" if status == Status.TIME_LIMIT else "tol"
        message = f"{result} That is short of the tolerance: raise {remedy}."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result
