"""The small data sets, their cones, and their margins against the known values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from surefit.experiments.cache import Row
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.ntk.samples import KNOWN, ROUNDING
from surefit.ntk import cones, margin
from surefit.plot.canvas import INK, legend_entry, series_colour, series_marker

_AXIS = np.linspace(-1, 1, 241)
# From here no two corners of the cube hide each other.
_VIEW = Rotation.from_euler("yx", [-24, 17], degrees=True).as_matrix()
_SHADES = ListedColormap(colormaps["Purples"](np.linspace(0.03, 0.65, 16)))


def _solve(data: str) -> Row:
    X, y, known = KNOWN[data]
    found, bounds = cones(X), margin(X, y)
    return {
        "cones": len(found.masses),
        "known": known,
        "lower": bounds.lower,
        "upper": bounds.upper,
        "_masks": found.masks,
        "_masses": found.masses,
    }


def measure(lab: Lab) -> pd.DataFrame:
    return lab.run(_solve, grid(data=KNOWN))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    misses = np.maximum(table.lower - table.known, table.known - table.upper).clip(lower=0)
    yield Claim(
        "With one neuron for each cone, every known infinite-width margin lies between the two "
        "bounds, up to its rounding (the largest miss).",
        misses.max(skipna=False),
        "<=",
        ROUNDING,
    )
    yield Claim(
        "Those bounds meet (the largest gap).",
        (table.upper - table.lower).max(skipna=False),
        "<=",
        1e-6,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    masses = np.concatenate(table["_masses"].tolist())
    norm = LogNorm(masses.min(), masses.max())
    axes = figure.subplots(2, len(table) // 2)
    for ax, run in zip(axes.flat, table.to_dict("records"), strict=True):
        X, y, _ = KNOWN[run["data"]]
        X = X @ _VIEW.T if X.shape[1] == 3 else X
        _draw_cones(ax, X, np.array(run["_masks"]), np.array(run["_masses"]), norm)
        _draw_rows(ax, X, y)
        ax.set_title(f"{run['data']}\n{run['cones']} cones, margin {run['lower']:.4g}", size=10)
        ax.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")
        ax.axis("off")
    ticks = [1 / 16, 1 / 8, 1 / 4]
    bar = figure.colorbar(
        ScalarMappable(norm, _SHADES), ax=axes, shrink=0.6, label="the cone's mass"
    )
    bar.set_ticks(ticks, labels=[f"1/{1 / tick:.0f}" for tick in ticks])
    bar.minorticks_off()
    entries = [
        legend_entry(marker=series_marker(k), color=series_colour(k), ls="", label=f"label {sign}")
        for k, sign in enumerate(("-1", "+1"))
    ]
    entries += [
        legend_entry(marker="o", color=INK, mfc="none", ls="", label="a row behind the sphere"),
        legend_entry(color=INK, lw=0.7, label="gates orthogonal to a row"),
    ]
    figure.legend(handles=entries, loc="outside lower center", ncols=4, frameon=False)


def _draw_cones(ax: Axes, X: NDArray, masks: NDArray, masses: NDArray, norm: LogNorm) -> None:
    """Each pixel is a gate: of the plane, or of the near half of the sphere."""
    u, v = np.meshgrid(_AXIS, _AXIS)
    outside = u**2 + v**2 > 1
    gates = np.stack([u, v, np.sqrt(np.maximum(1 - u**2 - v**2, 0))], axis=-1)[..., : X.shape[1]]
    heights = gates @ X.T
    cone = (np.sign(heights) @ (2.0 * masks - 1)).argmax(axis=-1)
    ax.imshow(
        np.ma.array(masses[cone], mask=outside),
        cmap=_SHADES,
        norm=norm,
        extent=(-1, 1, -1, 1),
        origin="lower",
    )
    for height in np.moveaxis(heights, -1, 0):
        ax.contour(u, v, np.ma.array(height, mask=outside), [0], colors=INK, linewidths=0.7)
    rim = np.exp(2j * np.pi * np.linspace(0, 1, 200))
    ax.plot(rim.real, rim.imag, color="0.6", lw=0.7)


def _draw_rows(ax: Axes, X: NDArray, y: NDArray) -> None:
    for x, label in zip(X, y, strict=True):
        k, behind = int(label > 0), len(x) == 3 and x[2] < 0
        face, edge = ("none", series_colour(k)) if behind else (series_colour(k), INK)
        ax.plot(
            *x[:2], marker=series_marker(k), mfc=face, mec=edge, ms=8, mew=1.6 if behind else 0.6
        )


EXPERIMENT = Experiment("cones", measure, judge, draw, inches=(9.0, 5.2))
