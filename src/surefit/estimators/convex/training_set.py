"""The user's rows as a fit holds them, and the distinct rows that the solvers see."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from array_api_compat import is_torch_array
from numpy.typing import NDArray
from scipy.sparse import issparse

from surefit.certificates.claims import checking_block_rows
from surefit.certificates.record import Certificate
from surefit.core.losses import Loss
from surefit.core.problem import Problem
from surefit.core.rows import Array, RowBlocks, Rows
from surefit.core.rows.arrays import require_memory_beside, send, take_rows
from surefit.core.rows.blocks import MAX_BLOCK_ROWS, state_bytes
from surefit.core.rows.distinct import distinct_rows
from surefit.core.rows.windows import Window, is_mapped
from surefit.networks.inputs import append_ones
from surefit.networks.interface import AtomFamily
from surefit.solvers.certifying import certify
from surefit.solvers.stopping import Fit

# Up to these many entries X is copied, merged and ordered, and the result is the same whatever the
# container.
MOST_COPIED_ENTRIES = 2**24
MOST_COPIED_FROM_FILE = 2**22
MOST_COPIED_FROM_SPARSE = 2**20
# A copy with ones, one beside the targets, one in order, and one laid out for the kernels.
_COPIES = 4
# The matrix, a copy with ones, the blocks of the fit and of its certificate, and one by columns.
_SPARSE_COPIES = 5
_BLOCK_ENTRIES = 2**22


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


def evidence(Y: NDArray, weight: NDArray, loss: Loss) -> NDArray:
    """Whether any row has weight, and then whether each target is other than 0 in such a row."""
    events = (Y[:, : loss.n_outputs(Y)] != 0) & (weight[:, None] > 0)
    return np.append(weight.any(), events.any(axis=0))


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


@dataclass(frozen=True)
class Objective:
    """All of a problem but its rows."""

    loss: Loss
    alpha: float
    family: AtomFamily
    fit_intercept: bool

    def on(self, rows: RowBlocks) -> Problem:
        return Problem(rows, self.loss, self.alpha / self.family.discount, self.fit_intercept)


class GivenRows(Protocol):
    """The user's rows, on this machine or on a cluster, with the objective to minimise on them."""

    @property
    def objective(self) -> Objective: ...

    def as_given(self) -> Problem:
        """The problem that certificates speak of."""

    def merged(self) -> "MergedSet":
        """The problem that the solvers see."""


@dataclass(frozen=True)
class TrainingSet:
    """X (n, d) as `held` gives it, coded targets Y (n, c), and weights.

    If the user gave a `tensor`, the solvers work on its device. The certificate never does.
    """

    X: Array
    Y: NDArray
    weight: NDArray
    objective: Objective
    tensor: Array = None

    def as_given(self) -> Problem:
        block_rows = checking_block_rows(len(self.Y))
        return self.objective.on(self._rows(self.X, self.Y, self.shares, block_rows, mixed=False))

    def merged(self) -> "MergedSet":
        if not isinstance(self.X, np.ndarray):
            return self._in_place()
        distinct = distinct_rows(np.hstack([self.X, self.Y]), self.weight)
        first, weight = distinct.first, distinct.weight
        X, Y, shares = self._placed(self.X[first], self.Y[first], weight / weight.sum())
        rows = self._rows(X, Y, shares, MAX_BLOCK_ROWS, mixed=True)
        return MergedSet(self, self.objective.on(rows), distinct.inverse)

    @property
    def shares(self) -> NDArray:
        return self.weight / self.weight.sum()

    def _rows(self, X: Array, Y: Array, shares: Array, block_rows: int, *, mixed: bool) -> Rows:
        return Rows(
            X, Y, shares, block_rows, mixed=mixed, n_outputs=self.objective.loss.n_outputs(Y)
        )

    def _placed(self, *arrays: NDArray) -> list[Array]:
        return [each if self.tensor is None else send(each, self.tensor) for each in arrays]

    def _in_place(self) -> "MergedSet":
        X, Y, shares, kept = self.X, self.Y, self.shares, None
        if not self.weight.all():
            kept = np.flatnonzero(self.weight)
            X, Y, shares = X[kept, :], Y[kept], shares[kept]
        block_rows = MAX_BLOCK_ROWS if issparse(X) else dense_block_rows(X.shape[1])
        if self.tensor is not None:
            on_device = (self.tensor if kept is None else take_rows(self.tensor, kept)).double()
            X = append_ones(on_device) if X.bias else on_device
        Y, shares = self._placed(Y, shares)
        rows = self._rows(X, Y, shares, block_rows, mixed=False)
        return MergedSet(self, self.objective.on(rows), None)


def dense_block_rows(n_columns: int) -> int:
    return int(np.clip(_BLOCK_ENTRIES // n_columns, 2048, MAX_BLOCK_ROWS))


@dataclass(frozen=True)
class MergedSet:
    """The same problem without repeated or weightless rows, in an order set by their content.

    A fit therefore cannot tell a weighted row from a repeated one, or one order from another. A
    table that is used in place loses only its weightless rows, and has no `inverse`: the place of
    each given row among the distinct ones.
    """

    given: GivenRows
    problem: Problem
    inverse: NDArray | None

    def at(self, alpha: float) -> "MergedSet":
        """The same rows under another penalty."""
        given: Any = self.given
        objective = replace(given.objective, alpha=alpha)
        problem = self.problem.varied(alpha / objective.family.discount)
        return MergedSet(replace(given, objective=objective), problem, self.inverse)

    def certify(self, fit: Fit, tol: float) -> Certificate:
        """Measure the fit on the user's rows."""
        fit = replace(fit, proof=fit.proof.unmerged(self.inverse))
        return certify(self.given.as_given(), self.given.objective.family, fit, tol)
