"""The offset, link and exposure of `Response.outputs`, as the end of a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.core.response import Name, Response
from surefit.networks.formula import Formula, Tensor, Weights


def response_places(response: Response, places: Mapping[Name, int]) -> dict[str, NDArray]:
    """The fixed weights that `responded` needs, given each column's place among the numbers."""
    roles = {"offset_place": response.offset, "exposure_place": response.exposure}
    return {key: np.array([places[name]]) for key, name in roles.items() if name is not None}


def responded(
    xp: Any,
    w: Weights,
    outputs: Tensor,
    numbers: Tensor,
    link: str,
    limits: tuple[float, float] = (-np.inf, np.inf),
) -> Tensor:
    """A negative exposure gives NaN, since a formula cannot refuse a row."""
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
    fixed = network.fixed | response_places(response, places) | {"feature_places": features}
    forward = partial(_predict, network=network.forward, link=response.loss.link)
    return replace(network, forward=forward, fixed=fixed)


def _predict(xp: Any, w: Weights, X: Tensor, *, network: Any, link: str) -> Tensor:
    return responded(xp, w, network(xp, w, xp.index_select(X, 1, w["feature_places"])), X, link)
