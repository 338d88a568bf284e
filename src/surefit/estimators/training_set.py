"""The user's rows, and the distinct rows that the solvers see."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csc_array, issparse

from surefit.certificates import Certificate
from surefit.certificates.claims import Claim, checking_block_rows
from surefit.certificates.prices import PatternProof
from surefit.certificates.problem import Problem
from surefit.losses import Loss
from surefit.networks.atoms import AtomFamily
from surefit.networks.inputs import append_ones
from surefit.rows import Array, RowBlocks, Rows
from surefit.rows.arrays import send, take_rows
from surefit.rows.blocks import MAX_BLOCK_ROWS
from surefit.rows.distinct import distinct_rows
from surefit.search.fit import Fit

_BLOCK_ENTRIES = 2**22


@dataclass(frozen=True)
class Objective:
    """All of a problem but its rows."""

    loss: Loss
    alpha: float
    family: AtomFamily
    fit_intercept: bool

    def on(self, rows: RowBlocks) -> Problem:
        return Problem(rows, self.loss, self.alpha / self.family.discount, self.fit_intercept)


@dataclass(frozen=True)
class TrainingSet:
    """X (n, d) as `storage.held` gives it, coded targets Y (n, c), and weights.

    If the user gave a `tensor`, the solvers work on its device. The certificate never does.
    """

    X: Array
    Y: NDArray
    weight: NDArray
    objective: Objective
    tensor: Array = None

    def as_given(self) -> Problem:
        """The problem that certificates speak of."""
        block_rows = checking_block_rows(len(self.Y))
        return self.objective.on(Rows(self.X, self.Y, self.shares, block_rows, mixed=False))

    def merged(self) -> "MergedSet":
        if not isinstance(self.X, np.ndarray):
            return self._in_place()
        distinct = distinct_rows(np.hstack([self.X, self.Y]), self.weight)
        first, weight = distinct.first, distinct.weight
        X, Y, shares = self._placed(self.X[first], self.Y[first], weight / weight.sum())
        rows = Rows(X, Y, shares)
        return MergedSet(self, self.objective.on(rows), first, distinct.inverse)

    @property
    def shares(self) -> NDArray:
        return self.weight / self.weight.sum()

    def _placed(self, *arrays: NDArray) -> list[Array]:
        return [each if self.tensor is None else send(each, self.tensor) for each in arrays]

    def _in_place(self) -> "MergedSet":
        X, Y, shares, kept, inverse = self.X, self.Y, self.shares, None, None
        if not self.weight.all():
            kept, inverse = np.flatnonzero(self.weight), np.cumsum(self.weight > 0) - 1
            X, Y, shares = X[kept, :], Y[kept], shares[kept]
        block_rows = MAX_BLOCK_ROWS if issparse(X) else dense_block_rows(X.shape[1])
        if self.tensor is not None:
            on_device = (self.tensor if kept is None else take_rows(self.tensor, kept)).double()
            X = append_ones(on_device) if X.bias else on_device
        Y, shares = self._placed(Y, shares)
        rows = Rows(X, Y, shares, block_rows, mixed=False)
        return MergedSet(self, self.objective.on(rows), kept, inverse)


def dense_block_rows(n_columns: int) -> int:
    return int(np.clip(_BLOCK_ENTRIES // n_columns, 2048, MAX_BLOCK_ROWS))


@dataclass(frozen=True)
class MergedSet:
    """The same problem without repeated or weightless rows, in an order set by their content.

    A fit therefore cannot tell a weighted row from a repeated one, or one order from another. A
    table that is used in place loses only its weightless rows; if it has none, there are no maps.
    """

    given: TrainingSet
    problem: Problem
    first: NDArray | None
    inverse: NDArray | None

    def certify(self, fit: Fit, tol: float) -> Certificate:
        """Carry the fit's evidence back to the user's rows, and measure it there."""
        given = self.given
        residuals = self.problem.rows.gather(lambda block: block.state["dual"])
        dual = given.shares[:, None] * (
            residuals if self.inverse is None else residuals[self.inverse]
        )
        proof = fit.patterns and self._on_given_rows(fit.patterns)
        problem, family = given.as_given(), given.objective.family
        claim = Claim(problem, fit.network, family, fit.scope, proof, fit.proved_price)
        return replace(claim.certify(dual, tol=tol, limit=fit.limit), basis=fit.basis)

    def _on_given_rows(self, proof: PatternProof) -> PatternProof:
        assert self.first is not None and self.inverse is not None
        masks = proof.masks[self.inverse]
        masks[self.inverse < 0] = False
        entries, n_nodes = coo_array(proof.multipliers), self.given.objective.family.n_nodes
        row, node = np.divmod(entries.row, n_nodes)
        places = self.first[row] * n_nodes + node, entries.col
        multipliers = csc_array((entries.data, places), (len(masks) * n_nodes, masks.shape[1]))
        return replace(proof, masks=masks, multipliers=multipliers)
