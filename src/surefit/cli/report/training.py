"""The closing section, on the fit: its certificates, their gaps, and the alphas that it tried."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.record import percent_rounded_up, strength
from surefit.certificates.scopes import WEAK_GAP
from surefit.cli.report.charts import MAIN, MUTED, SECOND, Chart, series_tone
from surefit.cli.scoring import Evaluation
from surefit.cli.summary import certified_members, neurons_caveat
from surefit.core.runtime.wording import counted, rounded_down
from surefit.estimators.tabular.base import proved_whole
from surefit.plot.scales import figure, linear_axis, log_axis

_LEAST_GAP = 1e-12  # A certificate reports anything less as 0, which a log scale cannot show.
_TINY_GAP = 1e-6
_MOST_STEPS = 120
_LEAST_ERROR = 1e-12
_MOST_ALPHAS = 300


class _Member:
    """A certified network as the page lists it. `style` and `share` are those in a blend."""

    def __init__(self, estimator: Any, style: str = "", share: float = 1.0) -> None:
        self.estimator, self.style, self.share = estimator, style, share
        self.certificate, self.alpha, network = (
            estimator.certificate_,
            estimator.alpha_,
            estimator.network_,
        )
        self.neurons = int(network.n_atoms if network.atom_name == "term" else network.n_neurons)
        self.lower_bound, gap = rounded_down(self.certificate.lower_bound), self.certificate.gap
        self.gap = percent_rounded_up(gap) if gap >= _TINY_GAP else f"<{100 * _TINY_GAP:.4f}%"
        self.is_loose = gap > WEAK_GAP


def certificates(evaluation: Evaluation) -> dict[str, Any]:
    """The `members`, the weakest first. The scope "neurons" gets a `caveat` instead of charts."""
    members = [_Member(estimator) for estimator in certified_members(evaluation.model)]
    if not members:
        return {}
    if evaluation.is_blend:
        predictor = evaluation.model.predictor_
        known = predictor.networks[len(predictor.blends[0].networks) :]
        members = [
            _Member(member.estimator, each.style + ", known IDs" * (each in known), each.share)
            for member, each in zip(members, predictor.networks, strict=True)
        ]
    members.sort(key=lambda member: strength(member.certificate))
    section = {"members": members, "caveat": neurons_caveat(evaluation.model)}
    if section["caveat"] or len(members[0].estimator.history_) < 2:
        return section
    return section | {"bounds": _bounds(members[0]), "gaps": _gaps(members)}


def _history(member: _Member) -> tuple[NDArray, NDArray, NDArray]:
    """The bound is NaN at steps that had none."""
    steps = np.array(member.estimator.history_, dtype=float).reshape(-1, 3)
    kept = np.unique(np.linspace(0, len(steps) - 1, min(len(steps), _MOST_STEPS)).round())
    seconds, objective, bound = steps[kept.astype(int)].T
    return seconds, objective, np.where(bound > 0, bound, np.nan)


def _bounds(member: _Member) -> Chart:
    seconds, objective, bound = _history(member)
    chart = Chart(
        linear_axis("seconds", seconds),
        linear_axis("training objective", [objective, bound]),
        legend=[(MAIN, "this network"), (SECOND, "proved lower bound")],
    )
    known = ~np.isnan(bound)
    chart.band(seconds[known], bound[known], objective[known], MUTED)
    chart.line(seconds, objective, MAIN)
    chart.line(seconds, bound, SECOND)
    chart.points(seconds, objective, MAIN, radius=2.5)
    chart.points(seconds, bound, SECOND, kind="rings", radius=4.5)
    return chart


def _gaps(members: list[_Member]) -> Chart:
    series = []
    for member in members:
        seconds, objective, bound = _history(member)
        gap = 1 - bound / objective
        gap[-1:] = member.certificate.gap
        series.append((seconds, np.maximum(gap, _LEAST_GAP)))
    all_seconds, all_gaps = (np.concatenate(part) for part in zip(*series, strict=True))
    chart = Chart(linear_axis("seconds", all_seconds), log_axis("relative gap", all_gaps))
    for place, (seconds, gap) in reversed(list(enumerate(series))):
        chart.line(seconds, gap, MUTED if place else MAIN)
        chart.points(seconds, gap, MUTED if place else MAIN, radius=2.5)
    if len(members) > 1:
        chart.legend = [(MAIN, "the weakest member"), (MUTED, "the others")]
    return chart


def alpha_path(evaluation: Evaluation) -> dict[str, Chart]:
    """The held-out `errors`, and the `sizes` in neurons or pairs, at each step of the search."""
    steps = getattr(model := proved_whole(evaluation.model), "alpha_path_", [])[:_MOST_ALPHAS]
    if len(steps) < 2 or not (evaluation.is_additive or evaluation.is_blend):
        return {}
    if evaluation.is_additive:
        return _additive_path([step for step in steps if step.loss == model.loss_])
    styles = np.array([step.style for step in steps])
    alphas, errors, neurons = np.array([(s.alpha, s.error, s.n_neurons) for s in steps]).T
    errors = errors.clip(_LEAST_ERROR)
    in_use = {each.style for each in evaluation.model.predictor_.blends[0].members}
    tips = [
        f"{step.style}: alpha {figure(step.alpha)}, error {figure(step.error)}, "
        f"{counted(step.n_neurons, 'neuron')}"
        for step in steps
    ]

    across = log_axis("alpha, the penalty", alphas)
    error_name = f"squared error {'of probabilities' if evaluation.is_classifier else '/ variance'}"
    path = {
        "errors": Chart(across, log_axis(error_name, errors)),
        "sizes": Chart(across, linear_axis("neurons", np.append(neurons, 5), from_zero=True)),
    }
    for place, style in enumerate(dict.fromkeys(styles.tolist())):
        own, tone = styles == style, series_tone(place)
        best = np.flatnonzero(own)[[errors[own].argmin()] if style in in_use else []]
        for chart, values in ((path["errors"], errors), (path["sizes"], neurons)):
            chart.line(alphas[own], values[own], tone)
            chart.points(alphas[own], values[own], tone, radius=2.2, tips=[*compress(tips, own)])
            chart.points(alphas[best], values[best], tone, kind="rings", radius=6)
            chart.legend.append((tone, style))
    return path


def _additive_path(steps: list[Any]) -> dict[str, Chart]:
    """By step, since alpha alone does not set the penalty. Another loss would not compare."""
    numbers, stages = np.arange(1, len(steps) + 1), np.array([step.stage for step in steps])
    errors, pairs = np.array([(step.error, step.n_pairs) for step in steps]).reshape(-1, 2).T
    across = linear_axis("step", np.append(numbers, 5))
    path = {
        "errors": Chart(across, linear_axis("held-out loss", errors)),
        "sizes": Chart(across, linear_axis("pairs", np.append(pairs, 5), from_zero=True)),
    }
    tips = [f"alpha {figure(step.alpha)}, loss {figure(step.error, 6)}" for step in steps]
    for place, stage in enumerate(dict.fromkeys(stages.tolist())):
        own, tone = stages == stage, series_tone(place)
        for chart, values in ((path["errors"], errors), (path["sizes"], pairs)):
            chart.line(numbers[own], values[own], tone)
            chart.points(numbers[own], values[own], tone, radius=2.5, tips=[*compress(tips, own)])
            chart.legend.append((tone, stage))
    return path
