"""The price over all neurons, searched afresh from the data and the stored dual point."""

import numpy as np

from surefit.certificates.cell_prices import height_by_cells
from surefit.certificates.forecast import Forecast, work_of_cells
from surefit.certificates.ladder import MOST_BRANCHED_RANK
from surefit.certificates.landscape import Landscape
from surefit.certificates.peaks import Peaks, first_look
from surefit.certificates.prices import price_of_neurons, with_rounding
from surefit.certificates.problem import Problem
from surefit.certificates.spectral import spectral_bound
from surefit.certificates.verdicts import CHANGED, Inconclusive, Refuted, check_time
from surefit.networks.atoms import Atoms
from surefit.networks.relu_atoms import ReLUFamily
from surefit.runtime.deadline import Deadline

_HOPELESS_WORK = 1e17  # Years.


def check_global_price(problem: Problem, atoms: Atoms, deadline: Deadline) -> None:
    """Return if no neuron's price is above alpha. The network's `atoms` are only places to look."""
    if problem.rows.n_outputs > 1:
        raise Refuted("The scope 'global' is for networks with one output, and this has several.")
    landscape = Landscape.of(problem)
    limit = problem.alpha - with_rounding(problem, np.array([problem.alpha])).rounding
    limit -= landscape.error
    if spectral_bound(landscape, limit, deadline) <= limit:
        return
    peaks = first_look(landscape, atoms, np.random.default_rng(0), deadline)
    _check_peaks(problem, peaks, limit)
    check_time(deadline)

    cell_work = work_of_cells(landscape)
    # Boxes go first, and give way to cells once they have cost as much.
    if _boxes_prove(problem, landscape, peaks.top, limit, max(cell_work, 3e8), deadline):
        return
    if cell_work < _HOPELESS_WORK:
        bound, peaks = height_by_cells(landscape, peaks.top, deadline)
        _check_peaks(problem, peaks, limit)
        if bound <= limit:
            return
        check_time(deadline)
        if _boxes_prove(problem, landscape, peaks.top, limit, np.inf, deadline):
            return
    raise Inconclusive(
        f"No neuron priced above alpha was found, but at rank {landscape.rank} no search can show "
        "that there is none."
    )


def _boxes_prove(
    problem: Problem,
    landscape: Landscape,
    found: float,
    limit: float,
    most_work: float,
    deadline: Deadline,
) -> bool:
    from surefit.certificates.boxes.sweep import Sweep

    # One more than a fit may use, since the two searches do not find the same peaks.
    forecast = Forecast(landscape, found, MOST_BRANCHED_RANK + 1)
    rank, work = forecast.best_rank(limit), forecast.work(limit)
    if rank is None or work > min(30 * most_work, _HOPELESS_WORK):
        return False
    for tried in range(rank, min(landscape.rank, MOST_BRANCHED_RANK + 1) + 1):
        sweep = Sweep(landscape.leading(tried), forecast.inside(limit, tried) * (1 - 4e-15), work)
        while sweep.peaks.top <= sweep.threshold and not sweep.blurred:
            if sweep.finished:
                return forecast.whole(sweep.threshold, tried) <= limit
            if sweep.work > most_work:
                return False
            check_time(deadline)
            sweep.advance(deadline, found)
        _check_peaks(problem, sweep.peaks, limit)
    raise _too_close()


def _check_peaks(problem: Problem, peaks: Peaks, limit: float) -> None:
    """A refutation rests on one neuron, priced by a plain product with the user's rows."""
    if peaks.top < limit:
        return
    best = peaks.highest(8).points
    price = price_of_neurons(problem, ReLUFamily(bias=False), np.vstack([best, -best]))
    if not price.value - price.rounding <= problem.alpha:
        raise Refuted(
            f"The certificate claims the scope 'global', but a neuron has the price "
            f"{price.value:.10g}, above alpha={problem.alpha:g}. The scope has been widened. "
            f"Or: {CHANGED}"
        )
    raise _too_close()


def _too_close() -> Inconclusive:
    return Inconclusive(
        "A neuron's price is so near alpha that rounding hides which is larger. A fit leaves more "
        "room than that, so the proof may have changed."
    )
