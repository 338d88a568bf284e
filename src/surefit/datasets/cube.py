"""Labelled corners of the cube, scaled to unit length."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.runtime.errors import InputError

_MAX_LISTED_FEATURES = 20
_LABELINGS = ("majority", "product", "parity")


def make_cube(
    n_features: int = 3, *, labels: str | ArrayLike = "majority"
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return all 2**n_features corners X of the cube as unit rows, and their labels y, +1 or -1.

    The rows count in binary from all signs negative to all positive, the last sign fastest.

    Parameters
    ----------
    n_features : int
        The number of columns.
    labels : {"majority", "product", "parity"} or array-like
        The commoner sign, the product of the first two signs, the product of all, or one label for
        each row.
    """
    _check_count("n_features", n_features)
    signs = _all_corners(n_features)
    y = _by_rule(signs, labels) if isinstance(labels, str) else _as_given(labels, len(signs))
    return signs / np.sqrt(n_features), y


def make_parity(
    n_samples: int | None = 100,
    *,
    n_features: int = 10,
    n_informative: int = 2,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return corners X of the cube as unit rows, and the product y of their first few signs.

    Parameters
    ----------
    n_samples : int or None
        Corners are drawn independently, so they can repeat. None gives each one once, in the order
        of `make_cube`.
    n_features : int
        The number of columns.
    n_informative : int
        How many signs decide the label. The rest are noise.
    random_state : int or RandomState, optional
        Seeds the choice of corners.
    """
    from sklearn.utils import check_random_state  # Late: it is slow, and no reader needs it.

    _check_count("n_features", n_features)
    _check_count("n_informative", n_informative)
    if n_informative > n_features:
        raise InputError(
            f"n_informative={n_informative} is more than n_features={n_features}. Lower it."
        )
    if n_samples is None:
        signs = _all_corners(n_features)
    else:
        _check_count("n_samples", n_samples)
        bits = check_random_state(random_state).randint(2, size=(n_samples, n_features))
        signs = 2 * bits.astype(np.int64) - 1
    return signs / np.sqrt(n_features), signs[:, :n_informative].prod(axis=1)


def _all_corners(n_features: int) -> NDArray:
    if n_features > _MAX_LISTED_FEATURES:
        raise InputError(
            f"n_features={n_features} has too many corners to list. Give at most "
            f"{_MAX_LISTED_FEATURES}, or draw n_samples of them with make_parity."
        )
    numbers = np.arange(2 ** int(n_features), dtype=np.int64)
    return 2 * (numbers[:, None] >> np.arange(n_features)[::-1] & 1) - 1


def _by_rule(signs: NDArray, rule: str) -> NDArray:
    n_features = signs.shape[1]
    if rule not in _LABELINGS:
        raise InputError(f"labels={rule!r} is unknown. Use one of {_LABELINGS}, or an array.")
    if rule == "majority":
        if n_features % 2 == 0:
            raise InputError(
                f"labels='majority' has ties with n_features={n_features}. Give an odd number."
            )
        return np.sign(signs.sum(axis=1))
    if rule == "product" and n_features < 2:
        raise InputError("labels='product' multiplies two signs. Give n_features >= 2.")
    return signs[:, : 2 if rule == "product" else None].prod(axis=1)


def _as_given(labels: ArrayLike, n_rows: int) -> NDArray:
    y = np.asarray(labels)
    if y.shape != (n_rows,) or y.dtype.kind not in "iuf" or not np.isin(y, (-1, 1)).all():
        raise InputError(
            f"labels={labels!r:.60} does not label the cube. Give +1 or -1 for each of its "
            f"{n_rows:,} corners, or one of {_LABELINGS}."
        )
    return y.astype(np.int64)


def _check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name}={value!r} is not a count. Give an integer >= 1.")
