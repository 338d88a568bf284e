"""From a fit to its certificate, by way of the witness that a saved model keeps.

The bound that a fit states is the one that its witness gives on the user's rows, so `verify` finds
it again.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from surefit.certificates import dual_point
from surefit.certificates.claims import MAX_IMBALANCE, NetworkClaim
from surefit.certificates.dual_point import Witness
from surefit.certificates.record import Certificate, Status
from surefit.certificates.scopes import GlobalProof
from surefit.core.problem import Problem
from surefit.core.rows import Block
from surefit.networks.interface import ConeConstraints, Network
from surefit.solvers.cones.projection import Projector
from surefit.solvers.stopping import Fit


def certify(problem: Problem, family: Any, fit: Fit, tol: float) -> Certificate:
    """Shrink the witness's dual point until it proves a bound on the user's own rows."""
    claim = NetworkClaim(problem, fit.network, family)
    proof, witness = fit.proof.covering(claim, fit.witness)
    proof.rebuild_dual(claim, witness)
    price_noise, value_noise = dual_point.rebuilding_noise(problem, family, witness)
    proof = proof.on_rows(claim, witness, _multipliers)
    objective, price = claim.objective(), proof.price(claim)
    # More than the allowance, so that a recheck whose sums round the other way still passes.
    shrink = dual_point.shrinkage(problem.alpha, price.value + 3 * price.rounding + price_noise)
    problem.rows.each(dual_point.scale_dual, shrink)
    bound = dual_point.dual_value(problem) - shrink * value_noise
    balanced = dual_point.imbalance(problem) <= MAX_IMBALANCE / 2
    if not (balanced and bound > 0 and dual_point.rows_outside_domain(problem) == 0):
        # The zero dual point proves that no objective is negative.
        problem.rows.each(_use_zero)
        witness = replace(witness, weights=np.zeros_like(witness.weights))
        shrink = bound = 0.0
    bound = float(min(bound, objective))
    gap = float(claim.gap(objective, bound))
    return Certificate(
        objective=float(objective),
        lower_bound=bound,
        gap=gap,
        scope=proof.scope,
        status=fit.limit or (Status.CONVERGED if gap <= tol else Status.STALLED),
        proof=proof.scaled(shrink),
        dual=dual_point.weighted_dual(problem),
        widths=family.widths,
        bias=family.bias,
        fit_intercept=problem.fit_intercept,
        witness=replace(witness, shrink=float(shrink * witness.shrink)),
    )


def rebuild_proof(certificate: Certificate, claim: NetworkClaim, witness: Witness) -> Certificate:
    """The certificate with the dual point and the proof that the witness gives on these rows."""
    problem = claim.problem
    # As in the fit, the proof is completed first and shrunk afterwards.
    certificate.proof.rebuild_dual(claim, replace(witness, shrink=1.0))
    proof = certificate.proof.on_rows(claim, witness, _multipliers).scaled(witness.shrink)
    problem.rows.each(dual_point.scale_dual, witness.shrink)
    return replace(certificate, dual=dual_point.weighted_dual(problem), proof=proof)


class BestGlobalBound:
    """The best dual point whose price has been bounded over all atoms, and its `value`."""

    def __init__(self, problem: Problem, first: Witness) -> None:
        self._problem, self._witness = problem, replace(first, shrink=0.0)
        self._dual = np.zeros((problem.rows.n_rows, problem.rows.n_outputs))
        self._price, self.value = 0.0, -np.inf

    def offer(self, price: float, witness: Witness) -> bool:
        """Consider the witness's point, which is in `state["dual"]` and has at most this price."""
        shrink = dual_point.shrinkage(self._problem.alpha, price)
        value = dual_point.dual_value(self._problem, shrink)
        if better := value > self.value:
            self._dual = self._problem.rows.gather(lambda block: block.state["dual"])
            self._witness, self._price, self.value = witness, price, value
        return better

    def for_network(self, network: Network, limit: Status | None) -> Fit:
        proof = GlobalProof(searched=self._dual, searched_price=self._price)
        return Fit(network, proof, limit, replace(self._witness, owners=None))


def _multipliers(
    cones: ConeConstraints, points: NDArray, inside: NDArray, enough: float
) -> csc_array:
    projector = Projector(cones, np.arange(len(points)), inside)
    projector.project(points, enough)
    return projector.multipliers()


def _use_zero(block: Block) -> None:
    block.state["dual"] = np.zeros_like(block.state["dual"])
