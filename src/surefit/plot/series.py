"""How classes, or several targets, are told apart."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from surefit.plot.canvas import GREY, legend_entry, series_colour, series_marker
from surefit.plot.scene import UNKNOWN_CLASS, Scene

if TYPE_CHECKING:
    from matplotlib.artist import Artist

_MOST_NAMED = 15


def look(index: int) -> dict[str, Any]:
    """Shape backs up colour, and together they repeat only after 70 series."""
    if index == UNKNOWN_CLASS:
        return {"color": GREY, "marker": "."}
    return {"color": series_colour(index), "marker": series_marker(index)}


def series_entries(scene: Scene) -> list[tuple[Artist, str]]:
    names = scene.classes or scene.target_names
    named = names if len(names) <= _MOST_NAMED else names[: _MOST_NAMED - 1]
    entries = [(_dot(index), name) for index, name in enumerate(named)]
    if len(named) < len(names):
        entries.append((legend_entry(linestyle="none"), f"and {len(names) - len(named):,} more"))
    if scene.classes and np.any(scene.y == UNKNOWN_CLASS):
        entries.append((_dot(UNKNOWN_CLASS), "not a class of the model"))
    return entries


def _dot(index: int) -> Artist:
    return legend_entry(linestyle="none", **look(index))
