"""Arrays of any library: NumPy, SciPy's sparse ones, torch, and Dask's collections."""

import math
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device, is_torch_array
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import issparse

from surefit.core.runtime.errors import InputError, refusal, require_machine_memory

# An array of any library that follows the array API standard. X may also be sparse.
Array: TypeAlias = Any

LANE_BYTES = 64  # A cache line, and the widest SIMD vector.


def namespace(array: Array) -> Any:
    # A `LinearOperator` is known by its method, since importing it would slow every start.
    if isinstance(array, np.ndarray) or issparse(array) or hasattr(array, "matvec"):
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
    # In older NumPy, from_dlpack's own copy is read-only.
    return np.from_dlpack(value, device="cpu").copy()[()]


def check_tensor(tensor: Any, name: str) -> Array:
    """A dense matrix of real numbers, outside any graph of gradients."""
    import torch

    if tensor.ndim != 2 or not tensor.numel():
        raise InputError(
            f"{name} has shape {tuple(tensor.shape)}. Give a matrix of shape (rows, features), "
            "with at least one of each."
        )
    if tensor.layout != torch.strided or tensor.is_complex():
        raise InputError(f"{name} must be a dense tensor of real numbers. Convert it first.")
    if tensor.is_mps:
        raise InputError(f"{name} is on a device without float64. Pass {name}.cpu().")
    if tensor.dtype in (torch.uint16, torch.uint32, torch.uint64):  # They have few operations.
        return tensor.double()
    # NumPy, which rechecks the rows, lacks some of the short types.
    return tensor.detach().float() if tensor.itemsize < 4 else tensor.detach()


def require_memory_beside(array: Array, size: float, *, purpose: str, remedy: str) -> None:
    """On the array's GPU if it is on one, and otherwise on this machine."""
    if not getattr(array, "is_cuda", False):
        require_machine_memory(size, purpose=purpose, remedy=remedy)
        return
    import torch

    if size > (total := torch.cuda.mem_get_info(array.device)[1]):
        raise refusal(size, f"{array.device} has {total / 2**30:.3g} GiB", purpose, remedy)


def take_rows(matrix: Array, rows: Array) -> Array:
    if issparse(matrix):
        return matrix[rows, :]
    return namespace(matrix).take(matrix, send(rows, matrix), axis=0)


def row_lengths(X: Array) -> NDArray:
    return np.sqrt((X * X).sum(axis=1)) if issparse(X) else np.linalg.norm(X, axis=1)


def floored_exp(exponent: Array) -> Array:
    """For exponents up to 0. Subnormal numbers are slow, and the floor is far below any alpha."""
    xp = namespace(exponent)
    return xp.exp(xp.clip(exponent, -30.0 if exponent.dtype == xp.float32 else -200.0, 0.0))


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + LANE_BYTES, dtype=np.uint8)
    start = -raw.ctypes.data % LANE_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


def column_sums(matrix: Array) -> Array:
    """NumPy adds in pairs only along a contiguous axis. A running sum would unbalance a dual."""
    if isinstance(matrix, np.ndarray):
        return np.asfortranarray(matrix).sum(axis=0)
    return namespace(matrix).sum(matrix, axis=0)


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith(("dask.", "dask_expr."))


def as_dask_array(value: Any) -> Any:
    """With chunks of known size."""
    if hasattr(value, "to_dask_array"):
        return value.to_dask_array(lengths=True)
    return value.copy().compute_chunk_sizes() if np.isnan(value.shape).any() else value
