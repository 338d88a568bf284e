"""The part on an additive model's terms: its curves, levels and heat maps, as panels."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.cli.report.charts import INK, MAIN, MUTED, N_TONES, Chart, class_names, series_tone
from surefit.cli.scoring import Evaluation
from surefit.networks.additive import Term
from surefit.plot.scales import figure, percent
from surefit.plot.segments import Outcomes, Totals
from surefit.plot.term_views import CurveView, LevelView, PairView, TermViews, ratio_range

MOST_CURVES, MOST_PAIRS, MOST_TRIPLES = 48, 18, 4

_STRIP = 16  # In percent of a curve's frame, for the density.
_DIGIT = 7.5  # In percent of the narrowest axis of levels.


def term_panels(evaluation: Evaluation, outputs: NDArray) -> dict[str, Any]:
    """The `curves`, `pairs` and `triples`, the largest first, and how many there are of each."""
    if not evaluation.is_additive:
        return {}
    predictor, outcomes = evaluation.model.predictor_, None
    if evaluation.y is not None and not evaluation.is_classifier:
        outcomes = Outcomes(evaluation.y, outputs[:, 0], evaluation.weight)
    views = TermViews(predictor, predictor.encode(predictor.schema.read(evaluation.X)), outcomes)
    classes = class_names(evaluation) if outputs.shape[1] > 2 else []

    def panels(terms: list[Term]) -> list[dict[str, Any]]:
        return [_panel(view, views.neutral, classes) for view in views.panels(terms)]

    return {
        "curves": panels(views.curves[:MOST_CURVES]),
        "pairs": panels(views.pairs[:MOST_PAIRS]),
        "triples": [panels([term]) for term in views.triples[:MOST_TRIPLES]],
        "n_triples": len(views.triples),
        "n_curves": len(views.curves),
        "n_pairs": len(views.pairs),
        "is_relative": views.is_relative,
        "has_totals": views.outcomes is not None,
    }


def _panel(
    view: CurveView | LevelView | PairView, neutral: float, classes: list[str]
) -> dict[str, Any]:
    panel: dict[str, Any] = {"title": view.title, "detail": view.detail, "legend": []}
    if isinstance(view, PairView):
        detail = f"{view.detail} for {classes[view.series[0]]}".strip() if classes else view.detail
        return panel | _heat_map(view, neutral) | {"detail": detail}
    tones = [MAIN]
    if classes:  # A class keeps its tone from panel to panel, while there are enough.
        places = view.series if len(classes) <= N_TONES else range(len(view.series))
        tones = [series_tone(place) for place in places]
        panel["legend"] = [(tone, classes[at]) for tone, at in zip(tones, view.series, strict=True)]
    if isinstance(view, CurveView):
        return panel | _curve(view, neutral, tones)
    return panel | _levels(view, neutral, tones)


def _curve(view: CurveView, neutral: float, tones: list[str]) -> dict[str, Any]:
    y = replace(view.y, low=float(view.y.value_at(-100 * _STRIP / (100 - _STRIP))))
    chart = Chart(view.x, y)
    left, right, heights = view.bars.T
    chart.boxes(left, right, y.value_at(_STRIP * heights), MUTED, kind="area")
    chart.line([view.x.low, view.x.high], [neutral] * 2, MUTED, kind="dashed")
    for at, tone in enumerate(tones):
        values, low, high = (own[:, at] for own in view.effects)
        chart.band(view.points, low, high, tone, kind="area" if len(tones) < 3 else "faint")
        chart.line(view.points, values, tone)
        if view.missing:
            place, (value, low, high) = view.missing[0], (own[0, at] for own in view.missing[1])
            chart.line([place] * 2, [low, high], tone, kind="whisker")
            chart.points([place], [value], tone, tips=[figure(value, 3)])
    if view.totals is None or view.groups is None:
        return {"chart": chart}
    middles, totals = view.groups.middles, view.totals
    effects = np.interp(middles, view.points, view.effects.values[:, 0])
    if view.missing:
        effects[middles == view.missing[0]] = view.missing[1].values[0, 0]
    ratios = Chart(view.x, replace(ratio_range(totals), title="observed / expected"))
    ratios.line([view.x.low, view.x.high], [1, 1], MUTED, kind="dashed")
    tips = [
        f"{name}: {figure(r, 3)}" for name, r in zip(view.groups.names, totals.ratios, strict=True)
    ]
    ratios.estimates(middles, totals.ratios, totals.margins, INK, tips)
    return {"chart": chart, "ratios": ratios, "totals": _rows(view.groups.names, effects, totals)}


def _levels(view: LevelView, neutral: float, tones: list[str]) -> dict[str, Any]:
    """Each level's marks are a tone, and the places of its effect and of its band's ends."""
    places = np.stack([view.y.place(own) for own in view.effects], axis=2).round(1)
    levels = [
        {
            "name": name,
            "bar": round(100 * float(view.bars[row])),
            "share": percent(view.shares[row], 1),
            "marks": [
                (tone, *places[row, at].tolist(), figure(value, 3))
                for at, tone in enumerate(tones)
                if not np.isnan(value := view.effects.values[row, at])
            ],
            "rest": [],
        }
        for row, name in enumerate(view.names)
    ]
    if view.rest is not None:
        marks = view.y.place(view.rest).round(1).T.tolist()
        levels[-1]["rest"] = [
            (tone, sorted(set(own))) for tone, own in zip(tones, marks, strict=True)
        ]
    middle = round(float(view.y.place(neutral)), 1)
    panel = {"levels": levels, "ticks": _spaced(view.y.ticks, middle), "neutral": middle}
    if view.totals is None:
        return panel
    return panel | {"totals": _rows(view.names, view.effects.values[:, 0], view.totals)}


def _spaced(ticks: list[tuple[float, str]], middle: float) -> list[tuple[float, str]]:
    """Those that fit between the levels' names and their values, from the `middle` outwards."""
    kept: list[tuple[float, str]] = []
    for place, label in sorted(ticks, key=lambda tick: abs(tick[0] - middle)):
        overlaps = (_DIGIT * (len(label + other) / 2 + 1) - abs(place - at) for at, other in kept)
        if all(overlap < 0 for overlap in overlaps):
            kept.append((place, label))
    return sorted(kept)


def _rows(names: list[str], effects: NDArray, totals: Totals) -> list[dict[str, Any]]:
    columns = {"name": names, "effect": effects, "ratio": totals.ratios, "margin": totals.margins}
    columns |= totals._asdict()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _heat_map(view: PairView, neutral: float) -> dict[str, Any]:
    """Each cell is its shade in percent, its value and whether it is empty. Top rows first."""
    parts = (100 * view.shades).round().astype(int), view.values, view.is_empty
    cells = [
        (name, list(zip(*(own[row].tolist() for own in parts), strict=True)))
        for row, name in enumerate(view.names[0])
    ]
    key = view.ends[0], neutral, view.ends[1]
    return {"cells": cells[::-1], "columns": view.names[1], "titles": view.titles, "key": key}
