"""The kernel of the infinitely wide network, or of given gates."""

import math
from functools import cache
from typing import Any

import numpy as np
from array_api_compat import is_torch_array
from numpy.typing import ArrayLike, NDArray

from surefit.ntk.inputs import check_features, check_gates, check_rows
from surefit.ntk.on_device import kernel_on_device
from surefit.ntk.tiles import ExactTiles, GatedTiles, matrix, require_room


def kernel(X: ArrayLike, Y: ArrayLike | None = None, gates: ArrayLike | None = None) -> Any:
    """The neural tangent kernel `H(x, y) = (x . y) (pi - angle) / (2 pi)` of the hidden layer.

    It can be passed as `kernel=` to scikit-learn's `SVC` and `KernelRidge`.

    Parameters
    ----------
    X : array of shape (n, d), or (d,)
        Rows of any length. A zero row gives zeros.
    Y : array of shape (k, d), or (d,), optional
        By default X, and then the result is exactly symmetric.
    gates : array of shape (d, m), optional
        Gives the kernel of these gates instead: `x . y` times the share of them that both rows
        open. For Gaussian gates its mean is H.

    Returns
    -------
    array of shape (n, k), or a float if X and Y are both single rows of shape (d,)
        If X or Y is a torch tensor, so is the array, on the same device.
    """
    if not (type(X) is type(Y) is np.ndarray) and (is_torch_array(X) or is_torch_array(Y)):
        return kernel_on_device(X, Y, gates)
    x, y = _single_row(X), _single_row(Y)
    if x is None or y is None:
        return kernel_matrix(X, Y, gates)
    # KernelRidge calls once for every pair, so this path leaves the checks to compiled code.
    if gates is None and len(x) == len(y) > 0 and not math.isnan(entry := _one_entry()(x, y)):
        return entry
    return float(kernel_matrix(x[None], y[None], gates)[0, 0])


def kernel_matrix(X: Any, Y: Any, gates: Any, masses: NDArray | None = None) -> NDArray:
    """The checked kernel matrix, where gates may have unequal masses."""
    rows = check_rows(X)
    n, d = rows.shape
    # SVC passes its training rows twice.
    others = None if Y is None or Y is X else check_features(check_rows(Y, "Y"), d, "Y", "X")
    require_room(n, n if others is None else len(others))
    if gates is None:
        return matrix(ExactTiles(rows, others))
    return matrix(GatedTiles(rows, others, check_gates(gates, d), masses))


def _single_row(values: Any) -> NDArray | None:
    """The values in float64 if they are one row of numbers. All else is left to `check_rows`."""
    if not isinstance(values, np.ndarray):
        if len(getattr(values, "shape", ())) > 1:
            return None
        try:
            values = np.asarray(values)
        except (TypeError, ValueError):
            return None
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        return None
    # A copy has the one layout that is compiled.
    return np.array(values, dtype=np.float64)


@cache
def _one_entry() -> Any:
    from surefit.ntk.entries import one_entry

    return one_entry
