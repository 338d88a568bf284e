"""The offset, link and exposure of `Response.outputs`, as the end of a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surefit.core.response import Name, Response
from surefit.networks.formula import Formula, Tensor, Weights


def responding(
    network: Formula,
    response: Response | None,
    places: Mapping[Name, int],
    limits: tuple[float, float] = (-np.inf, np.inf),
) -> Formula:
    """`places` has each column's place in the formula's first input."""
    roles = (
        {"offset_place": response.offset, "exposure_place": response.exposure} if response else {}
    )
    fixed = {key: np.array([places[name]]) for key, name in roles.items() if name is not None}
    link = response.loss.link if response else "identity"
    forward = partial(_responded, network=network.forward, link=link, limits=limits)
    return replace(network, forward=forward, fixed=network.fixed | fixed)


def _responded(
    xp: Any, w: Weights, *inputs: Tensor, network: Any, link: str, limits: tuple[float, float]
) -> Tensor:
    """A negative exposure gives NaN, since a formula cannot refuse a row."""
    outputs, numbers = network(xp, w, *inputs), inputs[0]
    if "offset_place" in w:
        outputs = outputs + xp.index_select(numbers, 1, w["offset_place"])
    outputs = xp.exp(outputs) if link == "log" else outputs
    if "exposure_place" in w:
        exposure = xp.index_select(numbers, 1, w["exposure_place"])
        outputs = outputs * xp.where(exposure >= 0, exposure, np.nan)
    return xp.clamp(outputs, *limits) if np.isfinite(limits).any() else outputs


def with_response(network: Formula, response: Response, names: Sequence[Name]) -> Formula:
    """For a matrix with all these columns, of which the network reads those without a role."""
    if not response.columns and response.loss.link != "log":
        return network
    places = {name: place for place, name in enumerate(names)}
    features = np.array([place for name, place in places.items() if name not in response.columns])
    forward = partial(_on_features, network=network.forward)
    network = replace(network, forward=forward, fixed=network.fixed | {"feature_places": features})
    return responding(network, response, places)


def _on_features(xp: Any, w: Weights, X: Tensor, *, network: Any) -> Tensor:
    return network(xp, w, xp.index_select(X, 1, w["feature_places"]))
