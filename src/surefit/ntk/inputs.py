"""Checks of what the kernel toolkit is given."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_random_state

from surefit.core.runtime.arguments import on_host
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.validation import check_finite

_FILL = "Remove or fill such cells."
_UNIT_TOLERANCE = 1e-6  # Rows that were normalised in float32 pass, unless they are long.


def check_matrix(X: Any, name: str = "X") -> NDArray:
    """X as a finite, C-ordered float64 matrix that is not empty. It may share X's memory."""
    rows = _numbers(X, name)
    if rows.ndim != 2 or not rows.size:
        hint = f" For one row, use np.reshape({name}, (1, -1))." if rows.ndim == 1 else ""
        raise InputError(
            f"{name} has shape {rows.shape}. Pass a matrix of shape (rows, features), with at "
            f"least one of each.{hint}"
        )
    check_finite(rows, name, _FILL)
    return rows


def check_kernel(K: Any) -> NDArray:
    """A symmetric copy of a matrix that is symmetric but for rounding."""
    matrix = _numbers(K, "K")
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise InputError(
            f"K has shape {matrix.shape}. Pass the kernel of the rows with themselves."
        )
    check_finite(matrix, "K", _FILL)
    if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        raise InputError("K is not symmetric. Pass the kernel of the rows with themselves.")
    if (least := matrix.diagonal().min()) < 0 or np.abs(matrix[matrix.diagonal() == 0]).any():
        raise not_a_kernel(least)
    return (matrix + matrix.T) / 2


def not_a_kernel(eigenvalue: float) -> InputError:
    return InputError(
        f"K has an eigenvalue of {eigenvalue:.3g} or less, so it is no kernel. Pass a positive "
        "semidefinite matrix."
    )


def check_gate_matrix(gates: Any, n_features: int) -> NDArray:
    """A gate matrix, which has one column for each gate."""
    matrix = _numbers(gates, "gates")
    if matrix.ndim != 2 or len(matrix) != n_features or not matrix.size:
        given = f" has shape {matrix.shape}" if matrix.ndim else f"={gates!r}"
        raise InputError(
            f"gates{given}. Pass a matrix of shape ({n_features}, number of gates): a row for "
            "each feature."
        )
    check_finite(matrix, "gates", _FILL)
    return matrix


def check_features(rows: NDArray, n_features: int, name: str, other: str) -> NDArray:
    if rows.shape[1] != n_features:
        raise InputError(
            f"{name} has {rows.shape[1]} features, but {other} has {n_features}. "
            "Pass the same columns to both."
        )
    return rows


def check_unit_rows(X: Any) -> NDArray:
    rows = check_matrix(X)
    sizes = np.sqrt(np.vecdot(rows, rows))
    if not (filled := rows.any(axis=1)).all():
        raise InputError(
            f"Row {filled.argmin()} of X (counting from 0) is zero, and a network without biases "
            "can only give it 0. Drop it, or append a column of ones and scale each row to unit "
            "length."
        )
    if (wrong := np.abs(sizes - 1) > _UNIT_TOLERANCE).any():
        raise InputError(
            f"Row {wrong.argmax()} of X (counting from 0) has length {sizes[wrong.argmax()]:.8g}, "
            "but the margin is for rows of unit length. Convert to float64 first, as float32 can "
            "be too coarse, and then normalise: X = np.asarray(X, dtype=float); "
            "X = X / np.linalg.norm(X, axis=1, keepdims=True)."
        )
    return rows


def check_two_classes(y: Any, n_rows: int) -> tuple[NDArray, NDArray]:
    """Each row's sign, and the labels that stand for -1 and +1."""
    labels = np.asarray(on_host(y))
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"y has shape {labels.shape}, but X has {n_rows} rows. Give one label for each row."
        )
    try:
        classes, places = np.unique(labels.ravel(), return_inverse=True)
        # Among strings, NumPy has turned NaN into the text "nan".
        given = np.asarray(y, dtype=object).ravel() if labels.dtype.kind in "SU" else classes
        missing = any(label is None or label != label for label in given)
    except TypeError:
        missing = True
    if missing:
        raise InputError(
            "y has missing labels, or labels of mixed types. Drop those rows, or label them."
        )
    if len(classes) > 2:
        raise InputError(
            f"y has {len(classes)} classes, but a margin separates two. Keep two of them, or take "
            "one against the rest: y == label."
        )
    if len(classes) == 2:
        return 2.0 * places - 1, classes
    # Without a bias, putting every row on one side is a real problem, but the side must be named.
    if labels.dtype.kind in "if" and abs(classes[0]) == 1:
        return labels.ravel().astype(np.float64), np.array([-1, 1])
    raise InputError(
        f"y has one class, {classes.tolist()[0]!r}. Give two classes, or label every row +1 to "
        "put them all on one side."
    )


def check_fraction(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name}={value!r}. Set {name} to a number strictly between 0 and 1.")
    return float(value)


def as_generator(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a Generator or a RandomState."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        # As in scikit-learn, None follows NumPy's global seed.
        random_state = check_random_state(random_state).randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state={random_state!r}. Give None, a whole number from 0, or a NumPy "
            "random generator."
        ) from error


def _numbers(values: Any, name: str) -> NDArray:
    if issparse(values):
        raise InputError(f"{name} is sparse. Pass a dense array, such as {name}.toarray().")
    try:
        array = np.asarray(on_host(values))
        # NumPy would turn dates into counts, and drop imaginary parts.
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must hold only real numbers, in rows of one length "
            f"({str(error).split('. ')[0]}). Encode text and dates, and fill missing cells."
        ) from error
