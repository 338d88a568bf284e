"""The recheck of `price over all atoms <= alpha`, searched afresh from the data and the dual point.

Nothing is taken from the fit's own search. The cheap bounds are tried first.
"""

from dataclasses import replace
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.claims import CHANGED, Inconclusive, Refuted, check_time
from surefit.certificates.global_bounds import max_cut
from surefit.certificates.global_bounds.cells import max_price_by_cells
from surefit.certificates.global_bounds.outputs import OutputsPricing, outputs_bound
from surefit.certificates.global_bounds.pricing_problem import LocalMaxima, PricingProblem
from surefit.certificates.global_bounds.schedule import MAX_BRANCHED_RANK, CostModel, work_of_cells
from surefit.certificates.global_bounds.spectral import Subspace, empty_subspace, spectral_bound
from surefit.certificates.global_bounds.subnetworks import SubnetworkPricing
from surefit.certificates.prices import Price, price_of_neurons, with_rounding
from surefit.core.problem import Problem
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.errors import InputError
from surefit.networks.atoms import Atoms, Gates
from surefit.networks.interface import AtomFamily
from surefit.networks.relu import ReLUFamily

_HOPELESS_WORK = 1e17  # Years.
_EFFORT = 8  # Over a fit's, since rounding can send an iteration along another course.


def check_global_price(
    problem: Problem, family: AtomFamily, atoms: Atoms, basis: NDArray | None, deadline: Deadline
) -> None:
    """Return if no atom's price is above alpha. The network's `atoms` are only places to look."""
    if problem.rows.n_outputs > 1 and (family.widths or basis is not None):
        raise Refuted("The scope 'global' covers several outputs only for two-layer networks.")
    rounding = with_rounding(problem, np.array([problem.alpha]), family.n_nodes).rounding
    limit = problem.alpha - rounding
    if family.widths and empty_subspace(problem).limit_inside(limit, family.slots) > 0:
        return
    if basis is not None:
        problem, atoms = _inside(problem, family, atoms, np.asarray(basis, dtype=float), limit)
        limit = problem.alpha
    if family.slots > 1:
        _check_subnetworks(problem, family, limit, deadline)
    elif problem.rows.n_outputs > 1:
        _check_outputs(problem, atoms, limit, deadline)
    else:
        _check_neurons(problem, atoms, limit, deadline)


def _inside(
    problem: Problem, family: AtomFamily, atoms: Atoms, basis: NDArray, limit: float
) -> tuple[Problem, Atoms]:
    """The problem in the basis, with the part of `limit` that the others leave as its alpha."""
    d = problem.rows.n_columns
    if basis.ndim != 2 or len(basis) != d or not 0 < basis.shape[1] <= d:
        raise Refuted("The basis does not have the shape of these data.")
    subspace = Subspace(problem, basis)
    if not (limit := subspace.limit_inside(limit, family.slots)) > 0:
        raise Refuted(f"The directions outside the basis may have a price above alpha. {CHANGED}")
    inside = replace(subspace.inside(), alpha=limit)
    inside.rows.assign("dual", problem.rows.gather(lambda block: block.state["dual"]))
    hidden = (atoms.hidden.reshape(-1, d) @ basis).reshape(-1, family.slots * basis.shape[1])
    return inside, replace(atoms, hidden=hidden)


def _check_subnetworks(
    problem: Problem, family: AtomFamily, limit: float, deadline: Deadline
) -> None:
    if empty_subspace(problem).price_of_whole(0.0, family.slots) <= limit:
        return
    assert family.tree is not None
    try:
        # The count is an estimate, which may come out higher here than in the fit.
        listed = SubnetworkPricing.of(problem, family.tree, deadline, allowance=3)
    except InputError as refusal:
        raise Inconclusive(f"The scope 'global' cannot be checked. {refusal}") from refusal
    limit -= listed.error() if listed else 0
    if not (listed and (priced := listed.price(limit, deadline))):
        check_time(deadline)
        raise _too_close()
    if not priced.bound <= limit:
        best = np.argsort(-priced.prices)[:8]
        signs = listed.listing.gates.signs[priced.patterns[best]]
        _refute(problem, price_of_neurons(problem, family, Gates(priced.points[best], signs)))


def _check_outputs(problem: Problem, atoms: Atoms, limit: float, deadline: Deadline) -> None:
    pricing = OutputsPricing.of(problem)
    limit -= pricing.error
    maxima = pricing.initial_maxima(atoms, np.random.default_rng(0), deadline)
    _check_maxima(problem, maxima, limit)
    bound, maxima = outputs_bound(pricing, limit, limit, _EFFORT, deadline)
    if not bound <= limit:
        _check_maxima(problem, maxima, limit)
        check_time(deadline)
        raise _out_of_reach(pricing.rank)


def _check_neurons(problem: Problem, atoms: Atoms, limit: float, deadline: Deadline) -> None:
    pricing = PricingProblem.of(problem)
    limit -= pricing.error
    if spectral_bound(pricing, limit, deadline) <= limit:
        return
    maxima = pricing.initial_maxima(atoms, np.random.default_rng(0), deadline)
    _check_maxima(problem, maxima, limit)
    check_time(deadline)

    if max_cut.is_worth_trying(pricing):
        sides, found = max_cut.max_cut_bound(pricing, limit, _EFFORT * max_cut.FIT_STEPS, deadline)
        if sides.max() <= limit:
            return
        _check_maxima(problem, found, limit)
        check_time(deadline)

    cell_work = work_of_cells(pricing)
    # Boxes go first, and give way to cells once they have cost as much.
    if _boxes_prove(problem, pricing, maxima.max_price, limit, max(cell_work, 3e8), deadline):
        return
    if cell_work < _HOPELESS_WORK:
        bound, maxima = max_price_by_cells(pricing, maxima.max_price, deadline)
        _check_maxima(problem, maxima, limit)
        if bound <= limit:
            return
        check_time(deadline)
        if _boxes_prove(problem, pricing, maxima.max_price, limit, np.inf, deadline):
            return
    raise _out_of_reach(pricing.rank)


def _boxes_prove(
    problem: Problem,
    pricing: PricingProblem,
    found: float,
    limit: float,
    most_work: float,
    deadline: Deadline,
) -> bool:
    from surefit.certificates.global_bounds.branch_and_bound import BranchAndBound

    # One more than a fit may use, since the two searches do not find the same maxima.
    costs = CostModel(pricing, found, MAX_BRANCHED_RANK + 1)
    rank, work = costs.best_rank(limit), costs.work(limit)
    if rank is None or work > min(30 * most_work, _HOPELESS_WORK):
        return False
    for tried in range(rank, min(pricing.rank, MAX_BRANCHED_RANK + 1) + 1):
        sweep = BranchAndBound(
            pricing.leading(tried), costs.inside(limit, tried) * (1 - 4e-15), work
        )
        while sweep.maxima.max_price <= sweep.threshold and not sweep.undecided:
            if sweep.finished:
                return costs.whole(sweep.threshold, tried) <= limit
            if sweep.work > most_work:
                return False
            check_time(deadline)
            sweep.advance(deadline, found)
        _check_maxima(problem, sweep.maxima, limit)
    raise _too_close()


def _check_maxima(problem: Problem, maxima: LocalMaxima, limit: float) -> None:
    """A refutation rests on one neuron, priced by a plain product with the user's rows."""
    if maxima.max_price < limit:
        return
    best = maxima.highest(8).points
    neurons = Gates.unsigned(np.vstack([best, -best]))
    _refute(problem, price_of_neurons(problem, ReLUFamily(bias=False), neurons))


def _refute(problem: Problem, price: Price) -> NoReturn:
    if not price.value - price.rounding <= problem.alpha:
        raise Refuted(
            f"The certificate claims the scope 'global', but a neuron has the price "
            f"{price.value:.10g}, above the {problem.alpha:g} that alpha allows. The scope has "
            f"been widened. Or: {CHANGED}"
        )
    raise _too_close()


def _out_of_reach(rank: int) -> Inconclusive:
    return Inconclusive(
        f"No neuron priced above alpha was found, but at rank {rank} no search can show that there "
        "is none."
    )


def _too_close() -> Inconclusive:
    return Inconclusive(
        "A neuron's price is so near alpha that rounding hides which is larger. A fit leaves more "
        "slack than that, so the proof may have changed."
    )
