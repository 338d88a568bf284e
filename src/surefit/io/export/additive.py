"""An additive model's formula: from a table's numbers and codes to the network's X, and on."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surefit.estimators.tabular.encoding.cells import Kind
from surefit.estimators.tabular.prediction.additive import AdditivePredictor, phase_of
from surefit.io.export.response import responding
from surefit.io.export.table_inputs import TableInputs
from surefit.networks.formula import Formula, Tensor, Weights


def additive_inputs(predictor: AdditivePredictor) -> TableInputs:
    roles = dict.fromkeys(predictor.response.columns, Kind.NUMBER)
    return TableInputs(predictor.schema.names, (own.column for own in predictor.inputs), roles)


def additive_formula(predictor: AdditivePredictor, inputs: TableInputs) -> Formula:
    return responding(
        terms_formula(predictor, inputs), predictor.response, inputs.places, predictor.limits
    )


def terms_formula(predictor: AdditivePredictor, inputs: TableInputs) -> Formula:
    """The intercept plus the terms."""
    network, fixed = predictor.network.formula(), {}
    cycles = [(own.column.name, own.cycle) for own in predictor.inputs if own.cycle]
    if cycles:
        fixed["cycle_places"] = np.array([inputs.places[name] for name, _ in cycles])
        phases = np.array([phase_of(cycle) for _, cycle in cycles]).T
        fixed |= dict(zip(("shifts", "units", "periods", "steps"), phases, strict=True))
    if inputs.categories:
        positions = fixed["level_positions"] = np.full(inputs.n_codes, np.nan)
        for own in (own for own in predictor.inputs if own.levels):
            codes = inputs.categories[own.column.name]
            positions[[codes[level] for level in own.levels]] = range(len(own.levels))
    if predictor.inputs:
        keys = [
            *((n, None) for n in inputs.numbers),
            *cycles,
            *((n, None) for n in inputs.categories),
        ]
        places = {key: place for place, key in enumerate(keys)}
        fixed["input_places"] = np.array([places[i.column.name, i.cycle] for i in predictor.inputs])
    forward = partial(_terms, network=network.forward)
    return replace(network, forward=forward, fixed=network.fixed | fixed)


def _terms(xp: Any, w: Weights, numbers: Tensor, categories: Tensor, *, network: Any) -> Tensor:
    parts = [] if numbers is None else [numbers]
    if "cycle_places" in w:
        ticks = xp.floor(
            (xp.index_select(numbers, 1, w["cycle_places"]) + w["shifts"]) / w["units"]
        )
        parts.append((ticks - w["periods"] * xp.floor(ticks / w["periods"])) / w["steps"])
    if "level_positions" in w:
        parts.append(xp.take(w["level_positions"], categories))
    X = xp.cat(parts, 1)
    X = xp.index_select(X, 1, w["input_places"]) if "input_places" in w else X
    return network(xp, w, X)
