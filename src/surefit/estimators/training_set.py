"""The user's rows, and the distinct rows that the solvers see."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csc_array

from surefit.certificates import Certificate
from surefit.certificates.claims import CHECKING_BLOCK_ROWS, Claim
from surefit.certificates.prices import PatternProof
from surefit.certificates.problem import Problem
from surefit.losses import Loss
from surefit.networks.atoms import AtomFamily
from surefit.rows import Rows
from surefit.rows.distinct import distinct_rows
from surefit.search.fit import Fit


@dataclass(frozen=True)
class TrainingSet:
    """X (n, d) with its column of ones if there is a bias, coded targets Y (n, c), and weights."""

    X: NDArray
    Y: NDArray
    weight: NDArray
    loss: Loss
    alpha: float
    family: AtomFamily
    fit_intercept: bool

    def as_given(self) -> Problem:
        """The problem that certificates speak of."""
        return self._problem(Rows(self.X, self.Y, self.shares, CHECKING_BLOCK_ROWS))

    def merged(self) -> "MergedSet":
        distinct = distinct_rows(np.hstack([self.X, self.Y]), self.weight)
        first, weight = distinct.first, distinct.weight
        rows = Rows(self.X[first], self.Y[first], weight / weight.sum())
        return MergedSet(self, self._problem(rows), first, distinct.inverse)

    @property
    def shares(self) -> NDArray:
        return self.weight / self.weight.sum()

    def _problem(self, rows: Rows) -> Problem:
        return Problem(rows, self.loss, self.alpha / self.family.discount, self.fit_intercept)


@dataclass(frozen=True)
class MergedSet:
    """The same problem without repeated or weightless rows, in an order set by their content.

    A fit therefore cannot tell a weighted row from a repeated one, or one order from another.
    """

    given: TrainingSet
    problem: Problem
    first: NDArray
    inverse: NDArray

    def certify(self, fit: Fit, tol: float) -> Certificate:
        """Carry the fit's evidence back to the user's rows, and measure it there."""
        given = self.given
        residuals = self.problem.rows.gather(lambda block: block.state["dual"])
        dual = given.shares[:, None] * residuals[self.inverse]
        proof = fit.patterns and self._on_given_rows(fit.patterns)
        problem = given.as_given()
        claim = Claim(problem, fit.network, given.family, fit.scope, proof, fit.proved_price)
        return replace(claim.certify(dual, tol=tol, limit=fit.limit), basis=fit.basis)

    def _on_given_rows(self, proof: PatternProof) -> PatternProof:
        masks = proof.masks[self.inverse]
        masks[self.inverse < 0] = False
        entries, n_nodes = coo_array(proof.multipliers), self.given.family.n_nodes
        row, node = np.divmod(entries.row, n_nodes)
        places = self.first[row] * n_nodes + node, entries.col
        multipliers = csc_array((entries.data, places), (len(masks) * n_nodes, masks.shape[1]))
        return replace(proof, masks=masks, multipliers=multipliers)
