"""The second stage of an additive fit: choose the link, alpha and gains on held-out rows.

1. *Curves.* Alpha falls, with no pairs, until the held-out loss rises. The better link is kept.
2. *Pairs.* Their gain rises until the loss does. A pair of strong columns has more of it.
3. *Reweighting.* Each term's gain grows with the root of its norm, which spares strong terms some
   shrinkage and drops weak ones. Then alpha is tuned once more.
4. *Finer pairs*, and then *triples*, if they are wanted and the pairs gained much. Each must gain.

Each fold takes its gains from its own network, so the held-out rows set only a few numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefit.core.losses import Huber, Loss
from surefit.core.rows import Block
from surefit.core.runtime.deadline import Deadline, Report
from surefit.estimators.tabular.additive.axes import Detail, as_stored, trend_slope
from surefit.estimators.tabular.additive.encoding import AdditiveTable, Plan
from surefit.estimators.tabular.encoding.training_data import TrainingData
from surefit.estimators.tabular.prediction.additive import Response
from surefit.estimators.tabular.selection.validation import HeldOutRows
from surefit.networks.additive import MAX_IN_TRIPLES, TRIPLE_SHAPES, AdditiveNetwork, TermFamily
from surefit.solvers.additive.solver import TermGeneration
from surefit.solvers.stopping import Monitor

ENOUGH_HELD_OUT = 2500

_FIRST_ALPHA = 3.0  # In units of the price that noise alone gives a term.
_RATIO, _STEEP_RATIO = 0.6, 0.35  # Between penalties, and while the loss falls steeply.
_STEEP = 0.85
_MOST_STEPS = 16
_STEPS_AT_GIVEN_ALPHA = 12  # Of Newton's method, which has no path to follow.
_LEAST_ALPHA = 1e-4  # Of the first. Without noise, the held-out loss would fall for ever.
_ROWS_PER_FREAK = 1000
_PAIR_GAIN = 0.25  # Where nothing speaks for another.
_HEREDITY, _HEREDITY_FLOOR = 0.25, 0.1
_REWEIGHTING, _REWEIGHTING_FLOOR = 0.5, 0.2
_PAIR_TOLL = 1e-4  # The share of the held-out loss that each pair must save.
_MANY_PAIRS_TOLL = 0.02  # The same for having more pairs than columns: 1% of the root error.
_MOST_PAIRS = 3  # For each column.
_WORTH_WIDENING = 0.9  # The loss with pairs, over that without.
_WIDENING_TOLL = 0.02  # For finer pairs, and again for triples.
_MOST_FINE_COLUMNS = 64
_MOST_TRIPLE_WORK = 1e12  # Rows times outputs times the cube of all shapes.
# Of the error over a rival's: with many pairs, and before widening.
_FAR_BEHIND, _OUT_OF_REACH = 1.03, 1.2
_HALF_LIVES = np.inf, 0.15  # Of a row's weight in a trend's slope, in spans of the times.
_TREND_TOLL = 0.02
_HUBER_SPREADS = 1.345 / 0.6745  # In median absolute errors: 95% efficient for normal ones.


class SearchStep(NamedTuple):
    """One entry of an additive model's `alpha_path_`. `error` is the held-out loss."""

    stage: str
    loss: str
    alpha: float
    error: float
    n_pairs: int


class _Penalty(NamedTuple):
    """With each fold's gains, and any that its columns have in triples."""

    alpha: float
    gains: Sequence[NDArray]
    in_triples: Sequence[NDArray] = ()


@dataclass(frozen=True, eq=False)
class Trial:
    """A network for each fold, and what they give for its held-out rows.

    `outputs` are predictions or class scores, and `raw` the networks' own. `losses` are the rows'
    shares of the mean loss. A trend with this `half_life` goes on, unless None.
    """

    stage: str
    table: AdditiveTable
    response: Response
    alpha: float
    networks: list[AdditiveNetwork]
    outputs: list[NDArray]
    raw: list[NDArray]
    losses: NDArray
    half_life: float | None

    @property
    def error(self) -> float:
        return float(self.losses.sum())

    @cached_property
    def steady_error(self) -> float:
        """With the few largest losses cut to the next, lest one freak row end a walk."""
        count = len(self.losses) // _ROWS_PER_FREAK
        return float(self.losses.clip(max=np.partition(self.losses, -1 - count)[-1 - count]).sum())

    def n_terms(self, order: int) -> int:
        return round(np.mean([len(network.terms(order)) for network in self.networks]))

    @property
    def n_pairs(self) -> int:
        return self.n_terms(2)

    @property
    def step(self) -> SearchStep:
        return SearchStep(self.stage, self.response.loss.name, self.alpha, self.error, self.n_pairs)


# Gives the next penalty, from the last trial and the ratio by which to lower it.
_Schedule = Callable[[Trial | None, float], _Penalty]
# Gives a trial's held-out error over that of another model.
Rival = Callable[[Trial], float]


class Choice(NamedTuple):
    """For all rows. `start` has the gains, and `best` is None if no row could be held out.

    `gave_up` says that the search ended early, far behind its rival.
    """

    table: AdditiveTable
    response: Response
    alpha: float
    start: AdditiveNetwork
    most_pairs: float
    best: Trial | None
    trials: list[Trial]
    gave_up: bool = False

    def for_longer_table(self, noise: float) -> "Choice":
        """For one with this share of a sample's noise, where alpha falls to match.

        A pair that the sample did not pay for stays as dear, as do triples: they would gain next to
        nothing.
        """
        gains, in_triples = self.start.family.gains, self.start.family.in_triples
        gains = as_stored(np.where(np.triu(_norms(self.start) == 0, 1), noise * gains, gains))
        in_triples = None if in_triples is None else as_stored(in_triples * noise ** (1 / 3))
        start = self.start.with_gains(gains, in_triples)
        return self._replace(alpha=float(f"{self.alpha * noise:.3g}"), start=start)


class _Fold:
    """One split: a solver on its training side, and its held-out rows, coded."""

    def __init__(
        self, table: AdditiveTable, held_out: HeldOutRows, index: int, share: float
    ) -> None:
        place, self.table = held_out.places[index], table
        self.train, self.rows = held_out.splits[index].train, held_out.rows[place]
        self._weight = np.zeros(len(self.train))
        self._weight[self.rows] = share * held_out.weight[place]
        # A later date is met at the end of the training range, but still has its own weekday.
        X = table.X[self.rows]
        for j, own in enumerate(table.inputs):
            if own.cycle is None:
                X[:, j] = own.values(held_out.cells[own.column.name][place])
        self._X, self._lead, self._last = X, None, np.inf
        if held_out.is_forward and table.time is not None:
            times = table.X[:, table.time]
            self._last = np.nanmax(times[self.train > 0])
            self._lead = np.nan_to_num(times[self.rows] - self._last).clip(0)[:, None]

    def begin(self, table: AdditiveTable, response: Response, monitor: Monitor) -> None:
        self.table, self.response, self._coded = table, response, table.coding.encode(self._X)
        self.problem = table.problem(response, self.train)
        self._Y, self.weight = (own[self.rows] for own in table.targets(response, self._weight))
        self.resume(empty_network(table, self.problem.best_constant), monitor)

    def resume(self, network: AdditiveNetwork, monitor: Monitor) -> None:
        self.solver = TermGeneration(self.problem, self.table.coding, network, monitor)

    def outputs(self) -> dict[float | None, NDArray]:
        """The network's on the held-out rows, by the half-life of any trend."""
        network, j = self.solver.network, self.table.time
        F = self.solver.design.outputs_at(self._coded, network)
        found: dict[float | None, NDArray] = {None: F}
        if self._lead is not None and j is not None:
            axis = network.family.axes[j]
            curve = network.tables.get((j,), np.zeros((len(axis.shares), 1)))
            for half_life in _HALF_LIVES:
                found[half_life] = F + self._lead * trend_slope(axis, curve, self._last, half_life)
        return found

    def losses(self, F: NDArray) -> NDArray:
        return self.weight * self.response.training_loss.evaluate(F, self._Y)[0].sum(axis=1)


def empty_network(table: AdditiveTable, intercept: NDArray) -> AdditiveNetwork:
    return AdditiveNetwork(TermFamily(table.axes, np.eye(len(table.axes))), {}, intercept)


def noise_price(solver: TermGeneration) -> float:
    """What a term of unit variance would cost if the residuals were noise: their weighted norm."""
    return float(np.sqrt(solver.problem.rows.sum(_squared_residuals)))


def _squared_residuals(block: Block) -> float:
    return float(np.sum(np.square(block.weight * block.state["residuals"])))


def choose_penalty(
    plan: Plan, alpha: float | None, deadline: Deadline, report: Report, rival: Rival | None = None
) -> Choice:
    """The squared error decides among the responses. An infinite Huber delta is replaced.

    A given `alpha` is kept, and only the gains are chosen.
    """
    table, most_pairs = plan.table, plan.most_pairs
    if not plan.held_outs:
        return _without_evidence(table, plan.responses[0], most_pairs, alpha)
    search = _Search(plan, alpha, deadline, report, rival)
    best = curves = min(map(search.curves, plan.responses), key=search.squared_error)
    if table.allowed.any() and search.goes_on:
        best = search.pairs(best)
    may_widen = plan.may_widen and best.steady_error < _WORTH_WIDENING * curves.steady_error
    if search.goes_on:
        best = search.reweighted(best)
    if may_widen and search.goes_on:
        best = search.widened(best)
    gains = np.mean([network.family.gains for network in best.networks], axis=0)
    if not np.triu(gains, 1).any():
        gains += _PAIR_GAIN * table.allowed * gains.diagonal().min(initial=1)
    # Noise falls with the root of the rows, and the penalty with it.
    share = np.mean([np.mean(fold.train > 0) for fold in search.folds])
    alpha = alpha or float(f"{best.alpha * share**0.5:.3g}")
    d = len(table.axes)
    limit = most_pairs or (d if best.n_pairs <= d else np.inf)
    start = best.networks[0].with_gains(as_stored(gains), _common_triples(best))
    return Choice(
        best.table, best.response, alpha, start, limit, best, search.trials, search.gave_up
    )


def _common_triples(trial: Trial) -> NDArray | None:
    found = [own for each in trial.networks if (own := each.family.in_triples) is not None]
    return as_stored(np.mean(found, axis=0)) if found else None


def _without_evidence(
    table: AdditiveTable, response: Response, most_pairs: int | None, alpha: float | None
) -> Choice:
    response = with_first_delta(response, table.data)
    problem = table.problem(response, table.data.weight)
    start = empty_network(table, problem.best_constant)
    noise = noise_price(TermGeneration(problem, table.coding, start, Monitor(1, 1))) or 1.0
    start = start.with_gains(start.family.gains + _PAIR_GAIN * table.allowed)
    alpha = alpha or float(f"{noise:.3g}")
    return Choice(table, response, alpha, start, most_pairs or len(table.axes), None, [])


def with_first_delta(response: Response, data: TrainingData) -> Response:
    """A Huber delta that is yet to be set goes by the errors of a constant."""
    if not _lacks_delta(response.loss):
        return response
    rates = response.targets(data.target, data.merged.y, data.weight, data.cells)[0][:, 0]
    return _with_delta(response, rates - np.median(rates))


def _lacks_delta(loss: Loss) -> bool:
    return isinstance(loss, Huber) and loss.delta == np.inf


def _with_delta(response: Response, errors: NDArray) -> Response:
    size = np.median(np.abs(errors)) or np.mean(np.abs(errors)) or 1.0
    return replace(response, loss=Huber(float(f"{_HUBER_SPREADS * size:.2g}")))


class _Search:
    """The stages, each a walk from one `Trial` to a better one."""

    def __init__(
        self,
        plan: Plan,
        alpha: float | None,
        deadline: Deadline,
        report: Report,
        rival: Rival | None,
    ) -> None:
        self._given_alpha, self._rival, self.gave_up = alpha, rival, False
        self._table, self._most_pairs, self._report = plan.table, plan.most_pairs, report
        self._monitor, self._n_rows = Monitor(1e-4, 1, deadline), len(plan.sample.table.rows.used)
        self.folds = [
            _Fold(plan.table, held_out, index, 1 / len(plan.held_outs))
            for held_out in plan.held_outs
            for index in range(len(held_out.splits))
        ]
        self.trials: list[Trial] = []

    @property
    def goes_on(self) -> bool:
        return not (self.gave_up or self._monitor.deadline.expired)

    def curves(self, response: Response) -> Trial:
        data = self._table.data
        if _lacks_delta(response.loss):
            first = self.curves(with_first_delta(response, data))
            errors = np.concatenate(first.outputs)[:, 0] - data.merged.y[self._held_out_rows]
            if response.exposure is not None:
                errors /= data.cells[response.exposure][self._held_out_rows]
            response, self.trials = _with_delta(response, errors), []
        for fold in self.folds:
            fold.begin(self._table, response, self._monitor)
        gains = [fold.solver.network.family.gains for fold in self.folds]

        def noise() -> float:
            return _FIRST_ALPHA * float(np.mean([noise_price(fold.solver) for fold in self.folds]))

        def penalty(last: Trial | None, ratio: float) -> _Penalty:
            # The best alpha is near the noise's price, which falls as the curves take hold.
            alpha = max(min(noise(), ratio * last.alpha), self._least) if last else top
            return _Penalty(alpha, gains)

        if alpha := self._given_alpha:
            self._least = alpha
            return self._try("curves", _Penalty(alpha, gains), _STEPS_AT_GIVEN_ALPHA)
        top = noise() or 1.0
        self._least = _LEAST_ALPHA * top
        return self._walk("curves", penalty, None)

    def pairs(self, start: Trial) -> Trial:
        self._resume(start)
        pairs, shapes, entries = np.argwhere(self._table.allowed), [], []
        for fold in self.folds:
            strengths = _strengths(fold.solver.network)
            shapes.append(self._table.allowed * np.outer(strengths, strengths))
            entries.append(np.max(fold.solver.unit_prices(pairs) * shapes[-1][*pairs.T]))
        eye, entry = np.eye(len(self._table.axes)), float(np.mean(entries))
        cost = entry if entry > 1e-6 * start.alpha else start.alpha / _PAIR_GAIN

        def gains(alpha: float, cost: float) -> list[NDArray]:
            return [eye + shape * (alpha / cost) for shape in shapes]

        def penalty(last: Trial | None, ratio: float) -> _Penalty:
            nonlocal cost
            cost = max(ratio**0.8 * cost, _LEAST_ALPHA * entry)
            alpha = start.alpha * min((last or start).error / (start.error or 1), 1) ** 0.5
            alpha = self._given_alpha or max(alpha, _LEAST_ALPHA**0.5 * start.alpha)
            return _Penalty(alpha, gains(alpha, cost))

        # With no pair in use, they are a little dearer than the best of them can pay.
        both = zip(start.networks, gains(start.alpha, 1.3 * cost), strict=True)
        start = replace(start, networks=[network.with_gains(own) for network, own in both])
        return self._walk("pairs", penalty, start)

    def reweighted(self, start: Trial) -> Trial:
        self._resume(start)
        penalty = self._falling(start.alpha, [_reweighted(network) for network in start.networks])
        return min(start, self._walk("reweighting", penalty, None), key=self._cost)

    def _falling(self, first: float, gains: list[NDArray]) -> _Schedule:
        def penalty(last: Trial | None, ratio: float) -> _Penalty:
            is_free = last and not self._given_alpha and last.alpha > self._least
            return _Penalty(last.alpha * (ratio**0.8 if is_free else 1) if last else first, gains)

        return penalty

    def widened(self, best: Trial) -> Trial:
        if self._rival:  # With many pairs it would take longer than the rival, for less.
            self.gave_up = (
                best.n_pairs >= len(self._table.axes) or self._rival(best) > _OUT_OF_REACH
            )
        if self.goes_on and len(self._table.axes) <= _MOST_FINE_COLUMNS:
            best = min(best, self._finer(best), key=self._cost)
        if self.goes_on and len(columns := self._columns_for_triples(best)) > 2:
            best = min(best, self._triples(best, columns), key=self._cost)
        return best

    def _finer(self, start: Trial) -> Trial:
        """The pairs' weights do not carry over to other shapes, so they join afresh."""
        self._resume(_with_detail(start, Detail(is_fine=True), most_order=1))
        penalty = self._falling(start.alpha, [network.family.gains for network in start.networks])
        for fold in self.folds:
            fold.solver.aim_at(start.alpha, fold.solver.network.family.gains, None)
            for _ in range(1 + start.n_pairs // 24):
                fold.solver.advance(1)
        return self._walk("finer pairs", penalty, None)

    def _columns_for_triples(self, trial: Trial) -> NDArray:
        """Those that do most in pairs."""
        work = _MOST_TRIPLE_WORK / (self._n_rows * self._table.data.target.n_outputs)
        norms = sum(np.triu(_norms(network), 1) for network in trial.networks)
        count = min(MAX_IN_TRIPLES, int(work ** (1 / 3) / TRIPLE_SHAPES))
        return np.argsort(-np.sum(norms + np.transpose(norms), axis=1), kind="stable")[:count]

    def _triples(self, start: Trial, columns: NDArray) -> Trial:
        """As for the pairs."""
        detail = start.table.detail._replace(has_triples=True)
        self._resume(_with_detail(start, detail, most_order=2))
        gains, shapes, entries = [network.family.gains for network in start.networks], [], []
        for fold, own in zip(self.folds, gains, strict=True):
            shapes.append(_strengths(fold.solver.network) * np.isin(range(len(own)), columns))
            family = TermFamily(fold.table.axes, own, shapes[-1])
            triples = family.allowed(3)
            entries.append(np.max(fold.solver.unit_prices(triples) * family.gains_of(triples.T)))
        cost = entry = float(np.mean(entries)) or start.alpha

        def penalty(last: Trial | None, ratio: float) -> _Penalty:
            nonlocal cost
            cost = max(ratio**0.8 * cost, _LEAST_ALPHA * entry)
            factor = (start.alpha / cost) ** (1 / 3)
            return _Penalty(start.alpha, gains, [factor * shape for shape in shapes])

        return self._walk("triples", penalty, start)

    def squared_error(self, trial: Trial) -> float:
        y = self._table.data.merged.y[self._held_out_rows]
        weight = np.concatenate([fold._weight[fold.rows] for fold in self.folds])
        return float(
            np.nan_to_num(weight @ (np.concatenate(trial.outputs)[:, 0] - y) ** 2, nan=np.inf)
        )

    @property
    def _held_out_rows(self) -> NDArray:
        return np.concatenate([fold.rows for fold in self.folds])

    def _resume(self, trial: Trial) -> None:
        for fold, network in zip(self.folds, trial.networks, strict=True):
            if fold.response is not trial.response or fold.table is not trial.table:
                fold.begin(trial.table, trial.response, self._monitor)
            if fold.solver.network is not network:
                fold.resume(network, self._monitor)

    def _cost(self, trial: Trial) -> float:
        """The held-out loss, with a toll for what makes a model harder to read."""
        if self._most_pairs:
            return trial.steady_error * (
                1 + _PAIR_TOLL * trial.n_pairs + (trial.n_pairs > self._most_pairs)
            )
        are_many = trial.n_pairs > len(self._table.axes)
        toll = _PAIR_TOLL * (trial.n_pairs + trial.n_terms(3)) + _MANY_PAIRS_TOLL * are_many
        return trial.steady_error * (1 + toll + _WIDENING_TOLL * sum(trial.table.detail))

    def _walk(self, stage: str, penalty: _Schedule, start: Trial | None) -> Trial:
        """Lower the penalty while the held-out loss falls."""
        walked, ratio, last = [start] if start else [], _RATIO, None
        most_pairs = self._most_pairs or max(_MOST_PAIRS * len(self._table.axes), 40)
        for count in range(_MOST_STEPS):
            own = penalty(last, ratio)
            if last and own.alpha == last.alpha and stage not in ("pairs", "triples"):
                break
            last = self._try(stage, own, 1 if count or stage != "curves" else 3)
            before = min((trial.steady_error for trial in walked), default=np.inf)
            walked.append(last)
            ratio = _STEEP_RATIO if last.steady_error < _STEEP * before < np.inf else _RATIO
            is_level = len(walked) > 2 and last.steady_error > (1 - 5e-4) * walked[-3].steady_error
            is_past = not last.steady_error < (1 + 5e-4) * before or is_level
            if is_past or last.n_terms(3 if stage == "triples" else 2) > most_pairs:
                break
            are_many = last.n_pairs * last.outputs[0].shape[1] >= len(self._table.axes)
            if self._rival and stage == "pairs" and are_many:
                self.gave_up = self._rival(last) > _FAR_BEHIND
            if not self.goes_on:
                break
        return min(walked, key=self._cost)

    def _try(self, stage: str, penalty: _Penalty, n_steps: int) -> Trial:
        alpha = penalty.alpha
        for fold, gains, in_triples in zip_longest(self.folds, *penalty[1:]):
            fold.solver.aim_at(alpha, gains, in_triples)
            fold.solver.advance(n_steps)
        outputs = [fold.outputs() for fold in self.folds]
        both = list(zip(self.folds, outputs, strict=True))
        losses = {
            key: np.concatenate([fold.losses(own.get(key, own[None])) for fold, own in both])
            for key in max(outputs, key=len)
        }
        half_life = min(losses, key=lambda key: losses[key].sum() * (1 + _TREND_TOLL * bool(key)))
        response, cells = self.folds[0].response, self._table.data.cells
        raw = [own.get(half_life, own[None]) for own in outputs]
        predicted = [
            response.outputs(F, cells, f.rows) for f, F in zip(self.folds, raw, strict=True)
        ]
        shares = losses[half_life] / sum(fold.weight.sum() for fold in self.folds)
        networks = [fold.solver.network for fold in self.folds]
        table = self.folds[0].table
        trial = Trial(stage, table, response, alpha, networks, predicted, raw, shares, half_life)
        self.trials.append(trial)
        self._report(
            None,
            f"{stage}: alpha {alpha:.3g}, {trial.n_pairs} pairs, held-out loss {trial.error:.5g}",
        )
        return trial


def _with_detail(trial: Trial, detail: Detail, most_order: int) -> Trial:
    """On other axes, with the terms that carry over to them."""
    table, networks = replace(trial.table, detail=detail), []
    for network in trial.networks:
        weights = {term: own for term, own in network.weights.items() if len(term) <= most_order}
        family = TermFamily(table.axes, network.family.gains)
        networks.append(AdditiveNetwork(family, weights, network.output_bias))
    return replace(trial, table=table, networks=networks)


def _strengths(network: AdditiveNetwork) -> NDArray:
    """Each column's factor on the gains of its pairs and triples."""
    norms = _norms(network).diagonal()
    return (norms / (np.sqrt(np.mean(norms**2)) or 1) + _HEREDITY_FLOOR) ** _HEREDITY


def _norms(network: AdditiveNetwork) -> NDArray:
    """Of the curves' and the pairs' weights, laid out as the gains are."""
    norms = np.zeros_like(network.family.gains)
    for term, weights in network.weights.items():
        if len(term) < 3:
            norms[term[0], term[-1]] = np.linalg.norm(weights)
    return norms


def _reweighted(network: AdditiveNetwork) -> NDArray:
    norms, gains = _norms(network), network.family.gains.copy()
    is_curve = np.eye(len(gains), dtype=bool)
    for kind in (is_curve, ~is_curve):
        if (own := norms[kind]).any():
            gains[kind] *= (own * own.sum() / (own @ own) + _REWEIGHTING_FLOOR) ** _REWEIGHTING
    return gains
