"""What a fit proved, and how it got there."""

from copy import deepcopy
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from numpy.typing import NDArray

from surefit.certificates.dual_point import Witness
from surefit.certificates.scopes import Proof, Scope
from surefit.core.runtime.wording import rounded_up


class Status(StrEnum):
    """Why the fit stopped. Each member equals its name in lower case, and all but the first warn.

    Attributes
    ----------
    CONVERGED
        The gap is at most `tol`.
    TIME_LIMIT
        `max_time` ran out, or Ctrl-C was pressed.
    ITERATION_LIMIT
        The steps ran out.
    STALLED
        The gap is above `tol`, and further steps would not narrow it.

    Examples
    --------
    >>> Status.TIME_LIMIT == "time_limit"
    True
    """

    CONVERGED = "converged"
    TIME_LIMIT = "time_limit"
    ITERATION_LIMIT = "iteration_limit"
    STALLED = "stalled"


class Step(NamedTuple):
    """One entry of `history_`.

    Attributes
    ----------
    seconds : float
        Since the fit began.
    objective : float
        The training objective.
    lower_bound : float
        It is 0 while the patterns are still being chosen.

    Examples
    --------
    >>> from surefit import ReLURegressor
    >>> model = ReLURegressor(alpha=0.01, random_state=0).fit([[-1.0], [0.0], [1.0]], [1, 0, 1])
    >>> model.history_[-1].objective == model.certificate_.objective
    True
    """

    seconds: float
    objective: float
    lower_bound: float


# By whether the networks have hidden biases, and an intercept.
_FAMILIES = {
    (True, True): "",
    (True, False): "among networks without an intercept, ",
    (False, True): "among networks without hidden biases, ",
    (False, False): "among networks without hidden biases or an intercept, ",
}

_OPENINGS = {
    Status.CONVERGED: "",
    Status.TIME_LIMIT: "The fit was cut short, but ",
    Status.ITERATION_LIMIT: "The fit ran out of iterations, but ",
    Status.STALLED: "The fit stalled, but ",
}


def _from_proof(name: str) -> Any:
    """An attribute that is None unless the scope's proof stores it."""
    return property(lambda certificate: getattr(certificate.proof, name, None))


@dataclass(frozen=True, eq=False)
class Certificate:
    """No network in `scope` has a training objective below `lower_bound`, whatever the `status`.

    Print it to read what is proved. `dual`, `masks` and `multipliers` have an entry for each
    training row, so they stay in the process that fitted: in a file or a pickle they are None.
    `verify` rebuilds them from the `witness`.

    Attributes
    ----------
    objective : float
        The network's own, recomputed in float64.
    lower_bound : float
        The dual value at `dual`, less an allowance for rounding.
    gap : float
        `(objective - lower_bound) / objective`.
    scope : Scope
        The networks that the bound covers.
    status : Status
        Why the fit stopped.
    dual : ndarray of shape (n, c)
        The dual point. After a fit on a cluster, a Dask array that the workers hold.
    masks : ndarray of shape (n, P), or (n, P, nodes) for a parallel network
        For the scope "patterns": the rows on which each pattern is active.
    directions : ndarray of shape (P, c)
        For that scope: each pattern's output direction.
    multipliers : sparse array of shape (n, P), or (n * nodes, P) for a parallel network
        For that scope: the non-negative multipliers of the patterns' constraints.
    widths : tuple of int or None
        A parallel network's widths.
    signs : ndarray of shape (P, nodes) or None
        The signs that go with a parallel network's masks.
    basis : ndarray of shape (d, r) or None
        The directions of X that the proof searched, if not all.
    bias, fit_intercept : bool
        Whether the networks that the bound covers have hidden biases, and an intercept.
    standardized : bool
        Whether those networks take standardised columns, which changes what their weights cost.
    proof : object
        What bounds the price over the scope. It holds the masks, multipliers and so on.
    witness : object or None
        The weights whose residuals give the dual point. Its size does not depend on the rows.
    searchable : bool
        The proof came from a file of format 1 or 2, which has no witness, so `verify` may search
        for a dual point.
    digest : str or None
        A hash of the weights and labels that `predict` uses, taken at the end of the fit.
    has_proof : bool
        Whether `verify` can recheck the lower bound. It is False after `save(..., proof=False)`.

    Examples
    --------
    >>> from surefit import ReLURegressor
    >>> X, y = [[-2.0], [-1.0], [0.0], [1.0], [2.0]], [2.0, 1.0, 0.0, 1.0, 2.0]
    >>> model = ReLURegressor(alpha=0.01, certify="patterns", random_state=0).fit(X, y)
    >>> certificate = model.certificate_
    >>> print(certificate.scope, certificate.status)
    patterns converged
    >>> certificate.lower_bound <= certificate.objective and certificate.gap <= model.tol
    True
    >>> certificate.dual.shape
    (5, 1)
    """

    objective: float
    lower_bound: float
    gap: float
    scope: Scope
    status: Status
    proof: Proof = field(repr=False)
    dual: NDArray | None = field(default=None, repr=False)
    widths: tuple[int, ...] | None = field(default=None, repr=False)
    bias: bool = field(default=True, repr=False)
    fit_intercept: bool = field(default=True, repr=False)
    standardized: bool = field(default=False, repr=False)
    witness: Witness | None = field(default=None, repr=False)
    searchable: bool = field(default=False, repr=False)
    digest: str | None = field(default=None, repr=False)

    masks = _from_proof("masks")
    directions = _from_proof("directions")
    multipliers = _from_proof("multipliers")
    signs = _from_proof("signs")
    basis = _from_proof("basis")

    @property
    def has_proof(self) -> bool:
        return self.witness is not None or self.searchable

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"dual": None, "proof": self.proof.without_rows()}

    def __copy__(self) -> "Certificate":
        """Unlike a pickle, a copy stays in this process, and keeps everything."""
        return Certificate(**vars(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Certificate":
        return Certificate(**deepcopy(vars(self), memo))

    def __str__(self) -> str:
        covered, left_open = self.proof.wording(self.widths, self.gap)
        family = _FAMILIES[self.bias, self.fit_intercept]
        columns = "on standardised columns, " if self.standardized else ""
        sentence = (
            f"{_OPENINGS[self.status]}{columns}{family}no {covered} has a training objective "
            "more than "
            f"{percent_rounded_up(self.gap)} below this one's {self.objective:.6g}; {left_open}."
        )
        return sentence[0].upper() + sentence[1:]


def strength(certificate: Certificate) -> tuple[int, bool, float]:
    """A key that sorts the weakest certificate first."""
    is_converged = certificate.status == Status.CONVERGED
    return list(Scope).index(certificate.scope), is_converged, -certificate.gap


def percent_rounded_up(fraction: float) -> str:
    # Rounding down would claim more than was proved.
    return f"{100 * rounded_up(fraction, 2):g}%"
