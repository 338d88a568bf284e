"""The NTK margin: its known values, parity on the cube, and the closing of its two bounds."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pandas import DataFrame
from scipy.spatial.transform import Rotation

from surefit.datasets import make_alternating_circle, make_cube
from surefit.experiments.experiment import Claim, Experiment, no_claims
from surefit.experiments.lab import Lab, Row, grid
from surefit.networks.gated import GatedNetwork
from surefit.networks.relu import ReLUNetwork
from surefit.ntk import cones, margin, train_twins
from surefit.plot.canvas import (
    BLUE,
    GREY,
    INK,
    VERMILLION,
    legend_entry,
    series_colour,
    series_marker,
)

_TWO_POINTS = np.array([[1, 0], [math.cos(1), math.sin(1)]])
# Rows, labels, and the margin: in closed form, or to six places.
KNOWN: dict[str, tuple[NDArray, NDArray, float]] = {
    "two points": (
        _TWO_POINTS,
        np.array([1, -1]),
        (1 + (math.pi - 1) * math.sin(0.5)) / (2 * math.pi),
    ),
    "circle of 6": (*make_alternating_circle(6), 0.0),
    "circle of 8": (*make_alternating_circle(8), 1 / (8 * math.cos(math.pi / 8))),
    "circle of 16": (*make_alternating_circle(16), 1 / (16 * math.cos(math.pi / 16))),
    "three axes": (np.eye(3), np.array([1, -1, 1]), 0.373945),
    "cube, majority": (*make_cube(labels="majority"), 1 / 6),
    "cube, product": (*make_cube(labels="product"), 0.212648),
    "cube, parity": (*make_cube(labels="parity"), 0.0),
}
ROUNDING = 5e-7


def on_sphere(n_rows: int, n_features: int, rng: np.random.Generator) -> NDArray:
    X = rng.standard_normal((n_rows, n_features))
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def randomly_labelled(n_rows: int, n_features: int, seed: int) -> tuple[NDArray, NDArray]:
    """Unit rows, half of each label. Gates drawn from the same seed are independent of them."""
    X = on_sphere(n_rows, n_features, np.random.default_rng([seed, 1]))
    return X, np.resize([1, -1], n_rows)


# Cones: the small data sets, their cones, and their margins against the known values.

_DISC_AXIS = np.linspace(-1, 1, 241)
# From here no two corners of the cube hide each other.
_VIEW = Rotation.from_euler("yx", [-24, 17], degrees=True).as_matrix()
_SHADES = ListedColormap(colormaps["Purples"](np.linspace(0.03, 0.65, 16)))


def _cone_margin(data: str) -> Row:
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


def _measure_cones(lab: Lab) -> DataFrame:
    return lab.run(_cone_margin, grid(data=KNOWN))


def _draw_cones(table: DataFrame, figure: Figure) -> None:
    masses = np.concatenate(table["_masses"].tolist())
    norm = LogNorm(masses.min(), masses.max())
    axes = figure.subplots(2, len(table) // 2)
    for ax, run in zip(axes.flat, table.to_dict("records"), strict=True):
        X, y, _ = KNOWN[run["data"]]
        X = X @ _VIEW.T if X.shape[1] == 3 else X
        _shade_cones(ax, X, np.array(run["_masks"]), np.array(run["_masses"]), norm)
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
    figure.legend(handles=entries, loc="outside lower center", ncols=4, fontsize="medium")


def _shade_cones(ax: Axes, X: NDArray, masks: NDArray, masses: NDArray, norm: LogNorm) -> None:
    """Each pixel is a gate: of the plane, or of the near half of the sphere."""
    u, v = np.meshgrid(_DISC_AXIS, _DISC_AXIS)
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


# Cube: four chosen gates classify parity, and no ReLU network without biases does.

# Each corner lies on the planes of two of these gates, and opens one of the other two.
_CHOSEN = GatedNetwork(
    gates=np.array([[1.0, 1, 0], [-1, -1, 0], [1, -1, 0], [-1, 1, 0]]).T,
    weights=np.outer([1.0, 1, -1, -1], [0, 0, 1])[:, :, None],
    output_bias=np.zeros(1),
    bias=False,
)
_FACE_AXIS = np.arange(-30, 31) / 20  # Symmetric to the last digit, so it holds the diagonals.
_BARS = {
    ("chosen gates", "parity"): ("4 chosen\ngates", VERMILLION),
    ("random gates", "parity"): ("random\ngates", VERMILLION),
    ("ReLU", "parity"): ("ReLU\nnetwork", BLUE),
    ("ReLU", "product"): ("ReLU, on\nx1 x2", GREY),
}


def _correct(network: GatedNetwork | ReLUNetwork, X: NDArray, y: NDArray) -> int:
    return int(np.count_nonzero(y * network.predict(X)[:, 0] > 1e-9))


def _chosen_gates() -> Row:
    X, y = make_cube(labels="parity")
    return {
        "model": "chosen gates",
        "labels": "parity",
        "correct": _correct(_CHOSEN, X, y),
        "chosen_margin": margin(X, y, _CHOSEN.gates).lower,
        "infinite_margin": margin(X, y).upper,
    }


def _trained(labels: str, width: int, steps: int, seed: int) -> list[Row]:
    X, y = make_cube(labels=labels)
    rng = np.random.default_rng(seed)
    # With equal weights, parity's gradient is exactly zero at the start. So some corners repeat.
    rows = np.repeat(np.arange(len(X)), rng.integers(1, 5, len(X)))
    twins = train_twins(
        X[rows], y[rows], width=width, learning_rate=8, max_iter=steps, random_state=rng
    )
    return [
        {"model": "ReLU", "correct": _correct(twins.relu, X, y)},
        {"model": "random gates", "correct": _correct(twins.gated, X, y)},
    ]


def _measure_cube(lab: Lab) -> DataFrame:
    widths, steps, seeds = ([64, 256], 200, 3) if lab.quick else ([64, 256, 1024], 1000, 5)
    runs = grid(labels=["parity", "product"], width=widths, steps=steps, seed=range(seeds))
    return pd.concat([lab.run(_chosen_gates, [{}]), lab.run(_trained, runs)], ignore_index=True)


def _judge_cube(table: DataFrame) -> Iterator[Claim]:
    chosen, relu = table[table.model == "chosen gates"].iloc[0], table[table.model == "ReLU"]
    yield Claim(
        "Parity, which four chosen gates classify, has no margin at infinite width (the proved "
        "upper bound).",
        chosen.infinite_margin,
        "<",
        1e-7,
    )
    yield Claim(
        "No trained ReLU network classifies it (the most corners right).",
        relu[relu.labels == "parity"].correct.max(),
        "<",
        8,
    )
    yield Claim(
        "The same training always classifies the product of two signs (the fewest corners right).",
        relu[relu.labels == "product"].correct.min(),
        ">=",
        8,
    )


def _draw_cube(table: DataFrame, figure: Figure) -> None:
    *faces, bars = figure.subplots(1, 3, width_ratios=(1, 1, 1.3))
    X, y = make_cube(labels="parity")
    u, v = np.meshgrid(_FACE_AXIS, _FACE_AXIS)
    colours = ListedColormap([series_colour(0), "0.95", series_colour(1)])
    for ax, height in zip(faces, (1, -1), strict=True):
        outputs = _CHOSEN.predict(np.column_stack([u.ravel(), v.ravel(), np.full(u.size, height)]))
        ax.pcolormesh(u, v, outputs.reshape(u.shape), cmap=colours, vmin=-1, vmax=1)
        for k, label in enumerate((-1, 1)):
            corners = np.sign(X[(y == label) & (height * X[:, 2] > 0)])
            ax.scatter(
                *corners.T[:2], 90, series_colour(k), marker=series_marker(k), edgecolors=INK
            )
            ax.annotate(f"{label:+d}", corners[corners[:, 1] > 0][0, :2] * (0.7, 1.1), ha="center")
        ax.text(0, -1.42, "0 off the diagonals", ha="center", size="small")
        ax.set(xlabel="x1", ylabel="x2", xticks=(-1, 1), yticks=(-1, 1), aspect="equal")
        ax.set_title(f"Chosen gates: output at x3 = {height}", size=9)
    correct = table.groupby(["model", "labels"]).correct.max()
    for key, (name, colour) in _BARS.items():
        bars.bar_label(bars.bar(name, correct[key], color=colour))
    bars.set(ylabel="corners right, in the best run", ylim=(0, 9), yticks=(0, 4, 8))
    bars.set_title("Parity, and an easier labeling", size=9)


# Bounds: how the margin's two bounds close, by the paper's gradient descent and by the default.

_ROWS, _FEATURES, _GATES = 60, 6, 200
_LOOSE, _TIGHT = 1e-2, 1e-6
_MOST_POINTS = 300
_METHODS = {"gradient": ("gradient descent", VERMILLION), "auto": ("the default", BLUE)}


def _timed_margin(method: Literal["auto", "gradient"], tol: float, seed: int) -> Row:
    X, y = randomly_labelled(_ROWS, _FEATURES, seed)
    margin(X[:8], y[:8], 20, method="auto", random_state=seed)  # Loads the code, off the clock.
    result = margin(X, y, _GATES, tol, method=method, random_state=seed)
    history = np.array(result.history)
    seconds, lower, upper = history.T
    loose = seconds[upper - lower <= _LOOSE * upper]
    return {
        "status": result.status,
        "lower": result.lower,
        "upper": result.upper,
        "seconds": seconds[-1],
        "seconds_to_one_percent": loose[0] if len(loose) else np.inf,
        "_history": history[np.unique(np.geomspace(1, len(history), _MOST_POINTS).astype(int)) - 1],
    }


def _measure_bounds(lab: Lab) -> DataFrame:
    tol, seeds = (_LOOSE, range(3)) if lab.quick else (1e-3, range(5))
    runs = grid(method="gradient", tol=tol, seed=seeds)
    table = lab.run(_timed_margin, runs + grid(method="auto", tol=_TIGHT, seed=seeds), timed=True)
    return table.assign(gap=1 - table.lower / table.upper)


def _judge_bounds(table: DataFrame) -> Iterator[Claim]:
    slow = table[table.method == "gradient"]
    yield Claim(
        "Gradient descent, with a doubling radius, brings the bounds within 1% (the largest gap).",
        slow.gap.max(skipna=False),
        "<=",
        _LOOSE,
    )


def _draw_bounds(table: DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2, sharex=True)
    for run in table.to_dict("records"):
        label, colour = _METHODS[run["method"]]
        seconds, lower, upper = np.transpose(run["_history"])
        right.loglog(seconds, 1 - lower / upper, color=colour, lw=1, drawstyle="steps-post")
        if run["seed"] == 0:
            for bound, name, style in ((upper, "upper", "-"), (lower, "lower", "--")):
                left.step(
                    seconds, bound, style, where="post", color=colour, label=f"{label}, {name}"
                )
    left.set(xlabel="seconds", ylabel="bound on the margin", title="The first seed")
    left.legend(loc="upper right")
    right.set(xlabel="seconds", ylabel="(upper - lower) / upper", title="The gap, on every seed")
    right.grid(True, alpha=0.25)


EXPERIMENTS = (
    Experiment("cones", _measure_cones, no_claims, _draw_cones, inches=(9.0, 5.2)),
    Experiment("cube", _measure_cube, _judge_cube, _draw_cube, inches=(9.0, 3.0)),
    Experiment("bounds", _measure_bounds, _judge_bounds, _draw_bounds, inches=(9.0, 3.3)),
)
