"""Every step of a certificate's argument, redone from the data.

Each test is written so that NaN fails it.
"""

import numpy as np
from scipy.sparse import csc_array

from surefit.certificates.claims import KINK_TOLERANCE, MAX_IMBALANCE, Claim
from surefit.certificates.dual import EPSILON, dual_value, imbalance, rows_outside_domain
from surefit.certificates.prices import PatternProof
from surefit.certificates.problem import Problem
from surefit.certificates.recheck_global import check_global_price
from surefit.certificates.record import Certificate, Scope, Status
from surefit.certificates.verdicts import CHANGED, Inconclusive, Refuted, check_time
from surefit.networks import GatedNetwork, Network, ReLUNetwork
from surefit.networks.relu_atoms import ReLUFamily
from surefit.rows import Array, Block
from surefit.runtime.deadline import Deadline

AGREEMENT = 1e-9  # Relative, between a stated figure and the recomputed one.
_SMALLEST_NEURON = 1e-140  # The length of a smaller one would underflow.


def recheck(
    certificate: Certificate,
    network: Network,
    problem: Problem,
    *,
    bias: bool,
    tol: float,
    deadline: Deadline,
) -> None:
    """Return if the certificate holds; otherwise raise `Refuted` or `Inconclusive`."""
    _check_architecture(certificate.scope, network, problem, bias)
    claim = Claim(problem, network, bias, certificate.scope)
    _check_objective(claim, certificate)
    _check_gap(claim, certificate, tol)
    if certificate.dual is None:
        raise Inconclusive(
            "The objective checks out, but the model was saved without its proof, so the lower "
            "bound cannot be checked. Save it with the proof."
        )
    check_time(deadline)
    if certificate.scope == Scope.PATTERNS:
        proof = _pattern_proof(certificate, problem)
        claim = Claim(problem, network, bias, certificate.scope, proof)
        if len(strays := claim.strays(KINK_TOLERANCE)):
            raise Refuted(
                f"{len(strays)} of the neurons have none of the certified patterns and output "
                "directions, so the network is outside the certificate's scope."
            )
        check_time(deadline)
    _check_dual(claim, certificate)
    if certificate.scope == Scope.GLOBAL:
        assert isinstance(network, ReLUNetwork)
        check_global_price(problem, ReLUFamily(bias).atoms(network), deadline)
    else:
        _check_price(claim)


def _check_architecture(scope: Scope, network: Network, problem: Problem, bias: bool) -> None:
    gated = isinstance(network, GatedNetwork)
    if scope not in ((Scope.GATES,) if gated else (Scope.NEURONS, Scope.PATTERNS, Scope.GLOBAL)):
        raise Refuted(
            f"The certificate claims the scope '{scope}', which its proof does not cover."
        )
    if len(network.output_bias) != problem.rows.n_outputs:
        raise Refuted(
            f"The network has {len(network.output_bias)} outputs and the data have "
            f"{problem.rows.n_outputs}."
        )
    if not problem.fit_intercept and network.output_bias.any():
        raise Refuted("The network has an intercept, but the bound is for networks without one.")
    if isinstance(network, GatedNetwork):
        bias_fits = network.bias == bias
    else:
        bias_fits = bias or not network.hidden_bias.any()
        atoms = ReLUFamily(bias).atoms(network)
        sizes = np.array([np.abs(part).max(axis=1) for part in (atoms.hidden, atoms.output)])
        if np.any((sizes > 0) & (sizes < _SMALLEST_NEURON)):
            raise Refuted("Some neurons' weights are too small for their lengths to be computed.")
    if not bias_fits:
        raise Refuted("The network's hidden biases do not match the model's `bias`.")


def _check_objective(claim: Claim, certificate: Certificate) -> None:
    objective = claim.objective()
    # Another machine may round each output differently, by an amount that its terms' sizes set.
    rows, network = claim.problem.rows, claim.network
    noise = (rows.n_columns + 16) * EPSILON * rows.sum(_output_noise, network)
    allowed = AGREEMENT * objective + min(noise, 1e-6 * objective) + claim.rounding()
    if not abs(objective - certificate.objective) <= allowed < np.inf:
        raise Refuted(
            f"The objective on these data is {objective:.10g}, not the stated "
            f"{certificate.objective:.10g}. The weights, the data or alpha have changed."
        )


def _output_noise(block: Block, network: Network) -> Array:
    terms = np.linalg.norm(block.X, axis=1) * network.penalty + np.abs(network.output_bias).max()
    return terms @ np.abs(block.weight * block.state["residuals"]).sum(axis=1)


def _check_gap(claim: Claim, certificate: Certificate, tol: float) -> None:
    if not certificate.lower_bound <= certificate.objective:
        raise Refuted("The stated lower bound is above the network's own objective.")
    gap = claim.gap(certificate.objective, certificate.lower_bound)
    if not abs(certificate.gap - gap) <= 1e-11:
        raise Refuted(
            f"The stated objective and lower bound give a gap of {gap:.3g}, not the stated "
            f"{certificate.gap:.3g}."
        )
    if certificate.status not in tuple(Status):
        raise Refuted(f"'{certificate.status}' is not a status.")
    if certificate.status == Status.CONVERGED and not gap <= tol:
        raise Refuted(f"The status is 'converged', but the gap of {gap:.3g} is above tol={tol:g}.")


def _pattern_proof(certificate: Certificate, problem: Problem) -> PatternProof:
    masks, directions = certificate.masks, certificate.directions
    if masks is None or directions is None or certificate.multipliers is None:
        raise Refuted(
            "The scope 'patterns' needs masks, directions and multipliers; some are missing."
        )
    masks, directions = np.asarray(masks), np.asarray(directions)
    multipliers = csc_array(certificate.multipliers, dtype=np.float64)
    n, c = problem.rows.n_rows, problem.rows.n_outputs
    shapes = masks.shape, directions.shape, multipliers.shape
    if masks.dtype != bool or shapes != ((n, len(directions)), (len(directions), c), masks.shape):
        raise Refuted("The masks, directions and multipliers do not have the shape of these data.")
    if not np.all(multipliers.data >= 0):
        raise Refuted("Some multipliers are negative, so they do not bound the price.")
    if multipliers[problem.rows.gather(lambda block: block.weight[:, 0] == 0)].count_nonzero():
        raise Refuted("A row of weight zero has a multiplier, but such rows constrain nothing.")
    if not np.all(np.abs(np.linalg.norm(directions, axis=1) - 1) <= AGREEMENT):
        raise Refuted("Some output directions do not have length 1.")
    return PatternProof(masks, directions, multipliers)


def _check_dual(claim: Claim, certificate: Certificate) -> None:
    problem, dual = claim.problem, np.asarray(certificate.dual, dtype=np.float64)
    if dual.shape != (problem.rows.n_rows, problem.rows.n_outputs):
        raise Refuted(
            f"The dual point has shape {dual.shape}, but the data have {problem.rows.n_rows} rows "
            f"and {problem.rows.n_outputs} outputs."
        )
    if dual[problem.rows.gather(lambda block: block.weight)[:, 0] == 0].any():
        raise Refuted("The dual point is not zero on a row of weight zero.")
    claim.use_dual(dual)
    if outside := rows_outside_domain(problem):
        raise Refuted(f"The dual point leaves the loss's domain on {outside} rows. {CHANGED}")
    if not imbalance(problem) <= MAX_IMBALANCE:
        raise Refuted("The dual point does not sum to zero, as the intercept requires.")
    proved = dual_value(problem)
    if not certificate.lower_bound <= proved + 1e-11 * abs(proved):
        raise Refuted(
            f"The dual point proves a lower bound of {proved:.10g}, not the stated "
            f"{certificate.lower_bound:.10g}."
        )


def _check_price(claim: Claim) -> None:
    price, alpha = claim.price(), claim.problem.alpha
    if not price.value + price.rounding <= alpha:
        raise Refuted(
            f"The dual point's price over the scope '{claim.scope}' may be "
            f"{price.value + price.rounding:.10g}, above alpha={alpha:g}. {CHANGED}"
        )
