"""A fit over two features."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from surefit.plot.canvas import INK, LITERAL, legend_entry, matplotlib, series_colour
from surefit.plot.hinges import Hinges, draw_hinges
from surefit.plot.scene import Scene
from surefit.plot.series import look, series_entries

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_PIXELS = 300
# Close to grey, so that the hinges' colours stand out on every shade.
_SHADES = ("#FFFFFF", "#C9CDC4", "#5B635B")


def draw_map(ax: Axes, scene: Scene, hinges: Hinges) -> list[tuple[Artist, str]]:
    """Returns the legend's entries."""
    entries = _draw_classes(ax, scene) if scene.classes else _draw_levels(ax, scene)
    entries += draw_hinges(ax, hinges, hinges.ends, ax.transData, opacity=1)
    ax.set_ylim(*scene.window[1])
    ax.set_ylabel(scene.feature_names[1], **LITERAL)
    return entries


def _draw_levels(ax: Axes, scene: Scene) -> list[tuple[Artist, str]]:
    """Rows and fit share one scale, so a row that is fitted well blends in."""
    across, up, heights = _on_grid(scene)
    low, high = min(heights.min(), scene.y.min()), max(heights.max(), scene.y.max())
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        low, high = low - max(abs(low) / 20, 0.5), high + max(abs(high) / 20, 0.5)
    levels = matplotlib("ticker").MaxNLocator(14).tick_values(low, high)
    shades = matplotlib("colors").LinearSegmentedColormap.from_list("shades", _SHADES)
    bands = ax.contourf(across, up, heights, levels=levels, cmap=shades)
    ax.scatter(
        scene.X[:, 0],
        scene.X[:, 1],
        c=scene.y[:, 0],
        cmap=shades,
        vmin=levels[0],
        vmax=levels[-1],
        s=scene.dot_area,
        edgecolors=INK,
        linewidths=0.3,
        label="rows",
        zorder=1.2,
    )
    ax.figure.colorbar(bands, ax=ax).set_label(scene.target_names[0], **LITERAL)
    return []


def _draw_classes(ax: Axes, scene: Scene) -> list[tuple[Artist, str]]:
    across, up, values = _on_grid(scene)
    is_binary = len(scene.classes) == 2
    winners = (values > 0).astype(int) if is_binary else values
    colours = [series_colour(index) for index in range(len(scene.classes))]
    tints = matplotlib("colors").to_rgba_array(colours, alpha=0.22)
    left, right, bottom, top = scene.window.ravel()
    ax.imshow(tints[winners], extent=(left, right, bottom, top), origin="lower", aspect="auto")
    for index in np.unique(scene.y):
        ax.scatter(
            scene.X[scene.y == index, 0],
            scene.X[scene.y == index, 1],
            s=scene.dot_area,
            edgecolors=INK,
            linewidths=0.3,
            label="rows",
            zorder=1.2,
            **look(index),
        )
    entries = series_entries(scene)
    if is_binary and values.min() < 0 < values.max():
        ax.contour(across, up, values, levels=[0], colors=INK, linewidths=2, zorder=3)
        entries.append((legend_entry(color=INK, linewidth=2), "boundary"))
    return entries


def _on_grid(scene: Scene) -> tuple[NDArray, NDArray, NDArray]:
    """The one output at each point, or which of several is the largest."""
    across, up = (np.linspace(low, high, _PIXELS) for low, high in scene.window)
    lines = []
    for height in up:
        outputs = scene.network.predict(np.column_stack([across, np.full(_PIXELS, height)]))
        lines.append(outputs[:, 0] if outputs.shape[1] == 1 else outputs.argmax(axis=1))
    return across, up, np.array(lines)
