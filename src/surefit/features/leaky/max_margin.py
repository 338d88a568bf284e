"""The linear classifier of least norm with margin 1."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lstsq
from scipy.optimize import nnls

_SLACK = 1e-6


def max_margin(X: NDArray, signs: NDArray) -> NDArray | None:
    """The least w with `signs * (X @ w) >= 1`, or None if no plane through 0 separates the rows.

    An active-set method finds the support rows, so the answer is exact to rounding.
    """
    size = np.abs(X).max()
    if size == 0:
        return None
    signed = X * (signs / size)[:, None]
    # Only the rows' inner products matter, and n columns can hold those.
    narrow = np.linalg.qr(signed.T, mode="r") if X.shape[1] > len(X) else signed.T
    system = np.vstack([narrow, np.ones(len(X))])
    target = np.zeros(len(system))
    target[-1] = 1
    support = signed[nnls(system, target, maxiter=30 * len(X))[0] > 0]
    # The residual also gives w, but loses twice the digits when the margin is thin.
    w = lstsq(support, np.ones(len(support)), lapack_driver="gelsy")[0]
    return w / size if (signed @ w).min() >= 1 - _SLACK else None
