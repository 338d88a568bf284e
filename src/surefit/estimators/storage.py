"""How a fit holds X: as its own copy, or where the user keeps it."""

import math

from array_api_compat import is_torch_array
from scipy.sparse import issparse

from surefit.networks.inputs import append_ones
from surefit.rows import Array
from surefit.rows.arrays import require_memory_beside
from surefit.rows.blocks import state_bytes
from surefit.rows.windows import Window, is_mapped

# Up to these many entries X is copied, merged and ordered, and the result is the same whatever the
# container.
MOST_COPIED_ENTRIES = 2**24
MOST_COPIED_FROM_FILE = 2**22
MOST_COPIED_FROM_SPARSE = 2**20
# A copy with ones, one beside the targets, one in order, and one laid out for the kernels.
_COPIES = 4
# The matrix, a copy with ones, the blocks of the fit and of its certificate, and one by columns.
_SPARSE_COPIES = 5


def is_copied(X: Array) -> bool:
    if issparse(X):
        return math.prod(X.shape) <= MOST_COPIED_FROM_SPARSE
    return math.prod(X.shape) <= (MOST_COPIED_FROM_FILE if is_mapped(X) else MOST_COPIED_ENTRIES)


def held(X: Array, *, bias: bool, copied: bool) -> Array:
    """X with its column of ones if there is a bias: an array, a sparse matrix or a window."""
    if issparse(X) and not copied:
        return append_ones(X) if bias else X
    window = Window.on(X.toarray() if issparse(X) else X, bias)
    return window.read() if copied else window


def require_room_for_rows(X: Array, n_outputs: int, *, copied: bool) -> None:
    (n, d), remedy = X.shape, "Use a sample of the rows, or a Dask array on a cluster."
    purpose, state = f"A fit on {n:,} rows by {d:,} features", n * state_bytes(n_outputs)
    if copied:
        rows = 8 * _COPIES * n * d
        remedy = (
            "These arguments need all rows in one dense array. Use fewer rows, or grow the "
            'patterns with certify="neurons", or use a gated network without a rank.'
        )
    elif issparse(X):
        rows = _SPARSE_COPIES * (X.data.nbytes + X.indices.nbytes)
    elif is_mapped(X):
        rows = 0
    elif is_torch_array(X):
        # The tensor itself, in float64, and that with its ones.
        rows = n * d * (X.itemsize + 8 * (X.itemsize < 8) + 8)
    else:
        # Rows that the kernels read in place are copied only in float32, or only in part.
        rows = n * d * (X.itemsize + (8 if Window.on(X, False).plain() is None else 4))
        remedy = f'Open X from a file, with np.load(path, mmap_mode="r"). Or u{remedy[1:]}'
    require_memory_beside(None if copied else X, rows + state, purpose=purpose, remedy=remedy)
