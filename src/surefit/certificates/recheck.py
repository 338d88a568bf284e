"""Every step of a certificate's argument, redone from the data.

Each test is written so that NaN fails it.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from surefit.certificates import claims, dual_point
from surefit.certificates.claims import CHANGED, NetworkClaim, Refuted
from surefit.certificates.dual_point import EPSILON, Witness
from surefit.certificates.record import Certificate, Status
from surefit.certificates.scopes import Proof
from surefit.core.problem import Problem
from surefit.core.rows import Array, Block
from surefit.core.rows.arrays import is_dask
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.wording import rounded_down, rounded_up
from surefit.networks.interface import AtomFamily, Network

_FIELD_TYPES: dict[str, tuple[Any, str]] = {
    "scope": (str, "text"),
    "status": (str, "text"),
    "digest": (str | None, "text"),
    "bias": (bool, "true or false"),
    "fit_intercept": (bool, "true or false"),
    "standardized": (bool, "true or false"),
    "searchable": (bool, "true or false"),
    "proof": (Proof, "one that a fit made"),
    "witness": (Witness | None, "one that a fit made"),
    "widths": (tuple | None, "a tuple of whole numbers"),
}


def check_field_types(certificate: object) -> None:
    """Raise `Refuted` unless each field has a type that the other checks can compute with."""

    def require(holds: bool, name: str, wanted: str) -> None:
        if not holds:
            raise Refuted(f"The certificate's `{name}` is not {wanted}, so it proves nothing.")

    if not isinstance(certificate, Certificate):
        raise Refuted(f"The model's certificate is a {type(certificate).__name__}.")
    for name in ("objective", "lower_bound", "gap"):
        require(_is_real(getattr(certificate, name), (0,)), name, "a number")
    for name, (kind, wanted) in _FIELD_TYPES.items():
        require(isinstance(getattr(certificate, name), kind), name, wanted)
    whole = all(isinstance(width, int | np.integer) for width in certificate.widths or ())
    require(whole, "widths", _FIELD_TYPES["widths"][1])
    for name, value in {"dual": certificate.dual, **vars(certificate.proof)}.items():
        ndim = certificate.proof.n_axes.get(name, (2,))
        is_real = value is None or _is_real(value, ndim, may_be_sparse=name == "multipliers")
        require(is_real, name, "a numeric array of its shape")


def recheck_figures(certificate: Certificate, claim: NetworkClaim, tol: float) -> None:
    """All that needs no dual point: the network's form, its objective, the gap and the status."""
    family, problem = claim.family, claim.problem
    _check_scope(certificate, claim)
    _check_architecture(claim)
    if (certificate.bias, certificate.fit_intercept) != (family.bias, problem.fit_intercept):
        raise Refuted("The certificate and the model disagree on `bias` or `fit_intercept`.")
    _check_objective(claim, certificate)
    _check_gap(claim, certificate, tol)


def recheck_bound(certificate: Certificate, claim: NetworkClaim, deadline: Deadline) -> None:
    """Return if `dual` and `proof` prove the lower bound, wherever they came from.

    Otherwise raise `Refuted` or `Inconclusive`.
    """
    claims.check_time(deadline)
    certificate.proof.check_evidence(claim)
    claims.check_time(deadline)
    _check_dual(claim.problem, certificate)
    certificate.proof.check_price(claim, deadline)


def _is_real(value: Any, ndim: tuple[int, ...], *, may_be_sparse: bool = False) -> bool:
    try:
        is_array = is_dask(value) or (may_be_sparse and issparse(value))
        array = value if is_array else np.asarray(value)
    except ValueError:  # Ragged lists.
        return False
    return array.ndim in ndim and array.dtype.kind in "biuf"


def _check_scope(certificate: Certificate, claim: NetworkClaim) -> None:
    family, proof = claim.family, certificate.proof
    if certificate.widths != family.widths:
        raise Refuted(
            f"The certificate is for the widths {certificate.widths}, and the model has "
            f"{family.widths}. The scope has been widened or changed."
        )
    if not family.has_form_of(claim.network):
        raise Refuted(
            "The network's layers do not have the form that its certificate covers. The weights "
            "or the widths have changed."
        )
    if certificate.scope != proof.scope or not proof.applies_to(claim):
        raise Refuted(
            f"The certificate claims the scope '{certificate.scope}', which its proof does not "
            "cover. The scope has been widened or changed."
        )


def _check_architecture(claim: NetworkClaim) -> None:
    problem, network = claim.problem, claim.network
    if len(network.output_bias) != problem.rows.n_outputs:
        raise Refuted(
            f"The network has {len(network.output_bias)} outputs and the data have "
            f"{problem.rows.n_outputs}."
        )
    if not problem.fit_intercept and network.output_bias.any():
        raise Refuted("The network has an intercept, but the bound is for networks without one.")
    if not claim.family.is_measurable(network):
        raise Refuted("Some neurons' weights are too small for their lengths to be computed.")
    if not network.fits_bias(claim.family.bias):
        raise Refuted("The network's hidden biases do not match the model's `bias`.")


def _check_objective(claim: NetworkClaim, certificate: Certificate) -> None:
    objective = claim.objective()
    # Another machine may round each output differently, by an amount that its terms' sizes set.
    rows, network = claim.problem.rows, claim.network
    noise = (rows.n_columns + 16) * EPSILON * rows.sum(_output_noise, network, claim.family)
    allowed = claims.AGREEMENT * objective + min(noise, 1e-6 * objective) + claim.rounding()
    if not abs(objective - certificate.objective) <= allowed < np.inf:
        raise Refuted(
            f"The objective on these data is {objective:.10g}, not the stated "
            f"{certificate.objective:.10g}. The weights, the data or alpha have changed."
        )


def _output_noise(block: Block, network: Network, family: AtomFamily) -> Array:
    terms = family.reach(block.X) * (network.penalty * family.discount)
    terms += np.abs(network.output_bias).max()
    return terms @ np.abs(block.weight * block.state["residuals"]).sum(axis=1)


def _check_gap(claim: NetworkClaim, certificate: Certificate, tol: float) -> None:
    if not certificate.lower_bound <= certificate.objective:
        raise Refuted("The stated lower bound is above the network's own objective.")
    gap = claim.gap(certificate.objective, certificate.lower_bound)
    if not abs(certificate.gap - gap) <= 1e-11:
        raise Refuted(
            f"The stated objective and lower bound give a gap of {rounded_up(gap, 3):g}, not the "
            f"stated {certificate.gap:.3g}."
        )
    if certificate.status not in tuple(Status):
        raise Refuted(f"'{certificate.status}' is not a status.")
    if certificate.status == Status.CONVERGED and not gap <= tol:
        raise Refuted(
            f"The status is 'converged', but the gap of {rounded_up(gap, 3):g} is above "
            f"tol={tol:g}."
        )


def _check_dual(problem: Problem, certificate: Certificate) -> None:
    dual: Array = certificate.dual
    dual = dual if is_dask(dual) else np.asarray(dual, dtype=np.float64)
    if dual.shape != (problem.rows.n_rows, problem.rows.n_outputs):
        raise Refuted(
            f"The dual point has shape {dual.shape}, but the data have {problem.rows.n_rows} rows "
            f"and {problem.rows.n_outputs} outputs."
        )
    problem.rows.assign("z", dual)
    problem.rows.each(_use_dual)
    if problem.rows.sum(_count_on_weightless_rows):
        raise Refuted("The dual point is not zero on a row of weight zero.")
    if outside := dual_point.rows_outside_domain(problem):
        raise Refuted(f"The dual point leaves the loss's domain on {outside} rows. {CHANGED}")
    if not dual_point.imbalance(problem) <= claims.MAX_IMBALANCE:
        raise Refuted("The dual point does not sum to zero, as the intercept requires.")
    # No objective is negative, though the allowance for rounding may make the value so.
    proved = max(dual_point.dual_value(problem), 0.0)
    if not certificate.lower_bound <= proved + 1e-11 * abs(proved):
        raise Refuted(
            f"The dual point proves a lower bound of {rounded_down(proved, 12):.12g}, not the "
            f"stated {certificate.lower_bound:.12g}. {CHANGED}"
        )


def _use_dual(block: Block) -> None:
    block.state["dual"] = block.state["z"] / np.where(block.weight > 0, block.weight, 1)


def _count_on_weightless_rows(block: Block) -> int:
    return int(np.count_nonzero(block.state["z"][block.weight[:, 0] == 0]))
