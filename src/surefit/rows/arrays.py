"""The few operations that differ between NumPy's arrays, SciPy's sparse ones and the rest."""

from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device, is_torch_array
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator

# An array of any library that follows the array API standard. X may also be sparse.
Array: TypeAlias = Any


def namespace(array: Array) -> Any:
    if isinstance(array, np.ndarray | LinearOperator) or issparse(array):
        return np
    return array_namespace(array)


def send(value: Any, like: Array) -> Any:
    """A NumPy array goes to the library and device of `like`. Anything else stays as it is."""
    if not isinstance(value, np.ndarray) or (xp := namespace(like)) is np:
        return value
    # torch takes neither negative strides nor arrays that are read-only.
    return xp.asarray(np.array(value, order="C"), device=device(like))


def receive(value: Any) -> Any:
    """The reverse of `send`, for tuples too."""
    if isinstance(value, tuple):
        return tuple(receive(part) for part in value)
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return value
    if is_torch_array(value):
        return value.numpy(force=True)[()]
    return np.from_dlpack(value, device="cpu", copy=True)[()]


def take_rows(matrix: Array, rows: Array) -> Array:
    if issparse(matrix):
        return matrix[rows, :]
    return namespace(matrix).take(matrix, send(rows, matrix), axis=0)


def row_lengths(X: Array) -> NDArray:
    return np.sqrt((X * X).sum(axis=1)) if issparse(X) else np.linalg.norm(X, axis=1)
