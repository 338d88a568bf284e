"""The third stage of an additive fit: solve on all rows, certify, and measure the uncertainty."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from surefit.certificates.claims import NetworkClaim
from surefit.certificates.dual_point import Witness
from surefit.certificates.record import Certificate, Status
from surefit.certificates.scopes import TermProof
from surefit.core.losses import Quantile
from surefit.core.metrics import Scores
from surefit.core.problem import Problem
from surefit.estimators.tabular.additive.axes import with_trend
from surefit.estimators.tabular.additive.bands import curve_bands
from surefit.estimators.tabular.additive.choosing import Choice
from surefit.estimators.tabular.additive.encoding import AdditiveTable, Plan, solving_block_rows
from surefit.estimators.tabular.additive.given_rows import Encoded
from surefit.estimators.tabular.encoding.schema import TableCells
from surefit.estimators.tabular.encoding.targets import ClassTarget
from surefit.estimators.tabular.encoding.training_data import LabelledRows
from surefit.estimators.tabular.prediction.additive import AdditivePredictor
from surefit.estimators.tabular.prediction.interface import sample_size
from surefit.estimators.tabular.selection.error_sizes import held_out_error_model
from surefit.estimators.tabular.selection.validation import HeldOutRows
from surefit.networks.additive import AdditiveNetwork
from surefit.solvers.additive.coding import Coding, code_rows
from surefit.solvers.additive.solver import TermGeneration
from surefit.solvers.certifying import certify
from surefit.solvers.stopping import Fit, Monitor

_DEARER = 0.85  # The factor on the pairs' gains, while they are too many.
_CHECKING_ROWS = 8192


class Result(NamedTuple):
    """`scores` are those of each validation, and `baseline` those of a constant."""

    predictor: AdditivePredictor
    certificate: Certificate
    history: list[Any]
    scores: list[Scores]
    baseline: Scores


def fit_all_rows(plan: Plan, choice: Choice, monitor: Monitor, limit: Status | None) -> Result:
    """`limit` is what cut the choice short, if anything did."""
    plan = plan._replace(table=choice.table)
    table, given, response = plan.table, plan.sample.table, choice.response
    encoded = given.encoded(table.schema(response), table.inputs, table.data.target, response)
    solver = solve(
        _problem(plan, choice, encoded), table.coding, choice.start, choice.most_pairs, monitor
    )
    smoothing, limit = solver.smoothing, limit or solver.limit  # The bands smooth afresh.
    predictor = make_predictor(plan, choice, solver)
    del solver  # With its codes, which the certificate does not use.
    predictor, scores, baseline = held_out_results(table, choice, plan.held_outs, predictor)
    claim = training_claim(predictor, choice.alpha, encoded)
    certificate = _certified(claim, given.rows, smoothing, limit, monitor.tol)
    certificate = replace(certificate, digest=predictor.digest())
    return Result(predictor, certificate, monitor.history, scores, baseline)


def _problem(plan: Plan, choice: Choice, encoded: Encoded) -> Problem:
    """On all rows, coded. A short table's are merged, so that their order changes no digit."""
    table, given = plan.table, plan.sample.table
    if plan.sample.is_all:
        return table.problem(choice.response, table.data.weight).varied(choice.alpha)
    rows = encoded(solving_block_rows(len(given.rows.used)))
    given.parts.prepare(rows, code_rows, table.coding)
    return Problem(rows, choice.response.training_loss, choice.alpha, fit_intercept=True)


def solve(
    problem: Problem, coding: Coding, start: AdditiveNetwork, most_pairs: float, monitor: Monitor
) -> TermGeneration:
    """The optimum on coded rows, with the pairs made dearer until at most `most_pairs` stay."""
    solver = TermGeneration(problem, coding, start, monitor)
    if np.isfinite(most_pairs):
        solver.advance(1)
    while True:
        while len(solver.network.terms(2)) > most_pairs:
            family = solver.network.family
            gains = family.gains - (1 - _DEARER) * np.triu(family.gains, 1)
            solver.aim_at(problem.alpha, gains, family.in_triples)
            if monitor.deadline.expired:  # No step would drop a pair any more.
                weights = solver.network.weights
                del weights[
                    min(solver.network.terms(2), key=lambda pair: np.linalg.norm(weights[pair]))
                ]
                solver = TermGeneration(problem, coding, solver.network, monitor)
            else:
                solver.advance(1)
        if len(solver.run_again().network.terms(2)) <= most_pairs:
            return solver


def make_predictor(plan: Plan, choice: Choice, solver: TermGeneration) -> AdditivePredictor:
    """Without its error models."""
    table = plan.table
    data, network, best = table.data, solver.network, choice.best
    if best and best.half_life and (j := table.time) is not None:
        axes = (*table.axes[:j], with_trend(table.axes[j], best.half_life), *table.axes[j + 1 :])
        network = replace(network, family=replace(network.family, axes=axes))
    fitted = data.target, choice.response, table.inputs, network, data.target_range
    copies = None
    if plan.sample.is_all:
        copies = data.merged.copies[table.targets(choice.response, data.weight)[1] > 0]
    bands = curve_bands(solver, network, copies)
    return AdditivePredictor(
        table.schema(choice.response), *fitted, bands=bands, limits=data.limits
    )


def training_claim(predictor: AdditivePredictor, alpha: float, encoded: Encoded) -> NetworkClaim:
    """That the predictor's network is nearly optimal on these rows, as they were given."""
    problem = Problem(encoded(_CHECKING_ROWS), predictor.response.training_loss, alpha, True)
    family: Any = predictor.network.family
    return NetworkClaim(problem, predictor.network, family)


def _certified(
    claim: NetworkClaim, rows: LabelledRows, smoothing: float, limit: Status | None, tol: float
) -> Certificate:
    """Its dual point has a row for each that was given, with weight or not."""
    network = claim.network
    assert isinstance(network, AdditiveNetwork)
    witness = Witness(None, np.zeros((0, 0)), np.zeros(0), smoothing=smoothing)
    fit = Fit(network, TermProof.of(network), limit, witness)
    certificate = certify(claim.problem, claim.family, fit, tol)
    dual = np.zeros((rows.n_given, claim.problem.rows.n_outputs))
    dual[rows.used] = np.asarray(certificate.dual)
    return replace(certificate, dual=dual)


def held_out_results(
    table: AdditiveTable, choice: Choice, held_outs: list[HeldOutRows], predictor: AdditivePredictor
) -> tuple[AdditivePredictor, list[Scores], Scores]:
    """The predictor with its error models, the scores of each validation, and a constant's."""
    if choice.best is None:
        return predictor, [], {}
    target, response = table.data.target, choice.response
    ends = np.cumsum([len(each.rows) for each in held_outs])[:-1]
    best, *tried = (
        np.split((np.concatenate(trial.outputs) - target.centre) / target.scale, ends)
        for trial in (choice.best, *choice.trials)
    )
    scores, errors = [], []
    for at, held_out in enumerate(held_outs):
        outputs = best[at]
        if not isinstance(response.loss, Quantile):  # It is not chosen by the squared error.
            outputs = held_out.without_selection_bias(outputs, [each[at] for each in tried])
        scores.append(held_out.scores(best[at], response) | held_out.scores(outputs))
        if not isinstance(target, ClassTarget):
            effects = _column_effects(predictor, table)
            errors.append(held_out_error_model(held_out.data, held_out, outputs, effects))
    baseline = held_outs[0].baseline_scores(response)
    return replace(predictor, held_out_errors=errors), scores, baseline


def _column_effects(predictor: AdditivePredictor, table: AdditiveTable) -> dict[Any, float]:
    """The standard deviation of each column's contributions to the scaled target."""
    data, names = table.data, predictor.schema.names
    sample = TableCells(data.cells, sample_size(len(data.y), len(names), 1))
    spreads = predictor.contributions(sample)[0][:, :, 0].std(axis=0) / data.target.scale
    if predictor.response.loss.link == "log":
        spreads *= abs(data.target.centre)
    return dict(zip(names, spreads, strict=True))
