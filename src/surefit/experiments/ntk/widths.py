"""How a network nears infinite width: in its spectrum, in its margin, and in training."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pandas import DataFrame

from surefit.datasets import make_alternating_circle
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment, log_log_slope
from surefit.experiments.lab import Lab, Row, grid
from surefit.experiments.ntk.margins import on_sphere, randomly_labelled
from surefit.networks.gated import GatedNetwork
from surefit.ntk import (
    equivalent_network,
    kernel,
    margin,
    min_eigenvalue,
    train_twins,
    width_needed,
)
from surefit.plot.canvas import BLUE, GREY, INK, VERMILLION, series_colour

# Equivalence: one neuron for each cone has the spectrum and the margin of infinite width.

_CONE_ROWS, _CONE_FEATURES = 12, 3


def _compare(widths: list[int], seed: int) -> list[Row]:
    X, y = randomly_labelled(_CONE_ROWS, _CONE_FEATURES, seed)
    network, rng = equivalent_network(X), np.random.default_rng(seed)
    kernels = {
        "infinite": kernel(X),
        "cones": network.kernel(X),
        "random": kernel(X, gates=rng.standard_normal(network.gates.shape)),
    }
    spectra = {name: np.linalg.eigvalsh(K)[::-1] for name, K in kernels.items()}
    shared: Row = {"cones": len(network.masses), "cone_margin": margin(X, y).lower}
    for name in ("cones", "random"):
        shared[f"{name}_spectrum_error"] = np.abs(spectra[name] - spectra["infinite"]).max()
    shared |= {f"_{name}": spectrum for name, spectrum in spectra.items()}
    return [
        shared | {"width": width, "margin": margin(X, y, width, 1e-4, random_state=rng).lower}
        for width in widths
    ]


def _measure_equivalence(lab: Lab) -> DataFrame:
    powers, seeds = (range(3, 8), 9) if lab.quick else (range(3, 9), 15)
    table = lab.run(_compare, grid(widths=[[4**k for k in powers]], seed=range(seeds)))
    return table.drop(columns="widths").assign(ratio=table.margin / table.cone_margin)


def _judge_equivalence(table: DataFrame) -> Iterator[Claim]:
    table = table.assign(error=(table.ratio - 1).abs())
    yield Claim(
        "The margins of ever wider random networks approach that of the cones (the log-log slope "
        "of the relative difference).",
        log_log_slope(table, "width", "error"),
        "<=",
        -0.35,
    )
    yield Claim(
        "The widest come close to it (the median relative difference).",
        table[table.width == table.width.max()].error.median(),
        "<=",
        0.03,
    )


def _draw_equivalence(table: DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    first, places = table.iloc[0], range(1, _CONE_ROWS + 1)
    count = first.cones
    left.plot(places, first["_infinite"], color=INK, lw=1, label="infinite width")
    left.plot(places, first["_cones"], "o", color=BLUE, mfc="none", label=f"{count} cones")
    left.plot(places, first["_random"], "x", color=VERMILLION, label=f"{count} random gates")
    left.set(yscale="log", xlabel="rank of the eigenvalue", ylabel="eigenvalue of the kernel")
    left.set_title("The spectrum, on the first seed")
    right.axhline(1, color=BLUE, label="one neuron for each cone")
    median_and_range(right, table, "width", "ratio", color=VERMILLION, label="random gates")
    right.set(xscale="log", xlabel="width", ylabel="margin / that of the cones", title="The margin")
    left.legend(loc="upper right")
    right.legend(loc="lower right")


# Width margin: how many random gates separate the alternating circle, with and without a refit.

_MARGIN_LINES = {
    "bound": ("Hoeffding's bound", GREY),
    "fixed": ("the infinite-width weights", VERMILLION),
    "refitted": ("weights refitted to the gates", BLUE),
}


def _margin_widths(rows: int, draws: int, seed: int) -> Row:
    X, y = make_alternating_circle(rows)
    found = width_needed(X, y, n_draws=draws, max_time=None, random_state=seed)
    widths = {"bound": found.margin_bound, "fixed": found.fixed, "refitted": found.refitted}
    return {"margin": margin(X, y).lower} | {name: m or np.nan for name, m in widths.items()}


def _measure_margin(lab: Lab) -> DataFrame:
    rows, draws, seeds = ([8, 16, 32], 20, 3) if lab.quick else ([8, 16, 32, 64], 50, 5)
    return lab.run(_margin_widths, grid(rows=rows, draws=draws, seed=range(seeds)))


def _judge_margin(table: DataFrame) -> Iterator[Claim]:
    yield Claim(
        "Hoeffding's width, of order log(rows) / margin^2, is enough (the largest share of it that "
        "the infinite-width weights needed).",
        (table.fixed / table.bound).max(skipna=False),
        "<=",
        1,
    )
    yield Claim(
        "Those weights do need a width of order 1 / margin^2 (the log-log slope).",
        log_log_slope(table, "margin", "fixed"),
        "<=",
        -1.8,
    )
    yield Claim(
        "With refitted weights the width grows much more slowly (the log-log slope).",
        log_log_slope(table, "margin", "refitted"),
        ">=",
        -1.5,
    )


def _draw_margin(table: DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    for column, (label, colour) in _MARGIN_LINES.items():
        slope = log_log_slope(table, "margin", column)
        median_and_range(
            ax, table, "margin", column, color=colour, label=f"{label}: slope {slope:.2f}"
        )
    ax.set(xscale="log", yscale="log", ylabel="gates that separate in half the draws")
    margins = table.groupby("rows").margin.first()
    ax.set_xticks(margins, [f"{gamma:.2g}\n({rows} rows)" for rows, gamma in margins.items()])
    ax.set_xticks([], minor=True)
    ax.set_xlabel("infinite-width margin of the alternating circle")
    ax.legend()


# Width eigenvalue: how many random gates keep half the smallest eigenvalue, as two rows converge.

_EIGENVALUE_LINES = {"bound": ("the matrix Chernoff bound", GREY), "width": ("measured", BLUE)}


def _eigenvalue_widths(angle: float, draws: int, seed: int) -> Row:
    X = randomly_labelled(n_rows=16, n_features=8, seed=seed)[0]
    aside = X[1] - (X[0] @ X[1]) * X[0]
    X[1] = np.cos(angle) * X[0] + np.sin(angle) * aside / np.linalg.norm(aside)
    found = width_needed(X, n_draws=draws, max_time=None, random_state=seed)
    return {
        "eigenvalue": min_eigenvalue(X).value,
        "width": found.eigenvalue_width or np.nan,
        "bound": found.eigenvalue_bound or np.nan,
    }


def _measure_eigenvalue(lab: Lab) -> DataFrame:
    count, draws, seeds = (4, 20, 3) if lab.quick else (6, 50, 5)
    angles = [0.1 / 3**k for k in range(count)]
    return lab.run(_eigenvalue_widths, grid(angle=angles, draws=draws, seed=range(seeds)))


def _slope(table: DataFrame, column: str) -> float:
    """Each seed has its own eigenvalues, so the line goes through all the runs."""
    x, y = np.log(table.eigenvalue), np.log(table[column])
    return float(np.cov(x, y)[0, 1] / x.var())


def _judge_eigenvalue(table: DataFrame) -> Iterator[Claim]:
    yield Claim(
        "The matrix Chernoff width keeps half the smallest eigenvalue (the largest share of it "
        "that was needed).",
        (table.width / table.bound).max(skipna=False),
        "<=",
        1,
    )
    yield Claim(
        "The width needed grows as 1 / eigenvalue (the log-log slope's distance from -1).",
        abs(_slope(table, "width") + 1),
        "<=",
        0.2,
    )


def _draw_eigenvalue(table: DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    for column, (name, colour) in _EIGENVALUE_LINES.items():
        label = f"{name}: slope {_slope(table, column):.2f}"
        ax.loglog(table.eigenvalue, table[column], "o", ms=4, alpha=0.7, color=colour, label=label)
    ax.set(xlabel="smallest eigenvalue at infinite width", ylabel="gates that keep half of it")
    ax.legend()
    ax.grid(True, alpha=0.25)


# Twins: a ReLU network and its gated twin stay close when wide, and part when weights move far.

_RATE = 8.0
_train = partial(train_twins, loss="squared_error", learning_rate=_RATE)
_TWIN_ROWS, _TWIN_FEATURES, _UNSEEN_ROWS = 40, 5, 1000
_HELD_WIDTH = 1024
_LINES = {
    "flipped": ("share of activations flipped", series_colour(2)),
    "largest_distance": ("outputs apart: training rows, worst step", BLUE),
    "unseen_distance": ("outputs apart: unseen rows, last step", VERMILLION),
}


def _distances(width: int, scale: float, steps: int, seed: int) -> Row:
    """Larger targets ask for larger moves. Distances are in units of the targets' size."""
    rng = np.random.default_rng(seed)
    X, unseen = (on_sphere(n, _TWIN_FEATURES, rng) for n in (_TWIN_ROWS, _UNSEEN_ROWS))
    y = scale * np.sign(X[:, 0] * X[:, 1])
    twins = _train(X, y, width=width, max_iter=steps, random_state=rng)
    apart = twins.relu.predict(unseen) - twins.gated.predict(unseen)
    return {
        "flipped": twins.flipped[-1],
        "movement": twins.movement[-1],
        "largest_distance": twins.distance.max() / scale,
        "unseen_distance": np.sqrt(np.mean(apart**2)) / scale,
        "relu_loss": twins.relu_loss[-1] / scale**2,
        "gated_loss": twins.gated_loss[-1] / scale**2,
        "_distances": twins.distance / scale,
    }


def _measure_twins(lab: Lab) -> DataFrame:
    powers, steps, seeds = (range(3, 7), 150, 3) if lab.quick else (range(3, 8), 400, 5)
    shared = {"steps": steps, "seed": range(seeds)}
    wider = lab.run(_distances, grid(width=[4**k for k in powers], scale=1, **shared))
    larger = lab.run(
        _distances, grid(width=_HELD_WIDTH, scale=[1 / 16, 1 / 4, 4, 16, 64], **shared)
    )
    return pd.concat([wider, larger], ignore_index=True)


def _judge_twins(table: DataFrame) -> Iterator[Claim]:
    wider, larger = table[table.scale == 1], table[table.width == _HELD_WIDTH]
    for column, what, slope in (
        ("movement", "its neurons move less", -0.35),
        ("flipped", "a smaller share of its activations flips", -0.35),
        ("largest_distance", "it stays closer to its gated twin", -0.25),
    ):
        yield Claim(
            f"As a ReLU network widens, {what} (the log-log slope).",
            log_log_slope(wider, "width", column),
            "<=",
            slope,
        )
    distances = larger.groupby("scale").largest_distance.median()
    yield Claim(
        "The twins part when larger targets move the weights far (their distance over the targets' "
        "size, for the largest targets over that for the smallest).",
        distances.iloc[-1] / distances.iloc[0],
        ">=",
        5,
    )


def _draw_twins(table: DataFrame, figure: Figure) -> None:
    over_time, by_width, by_scale = figure.subplots(1, 3)
    by_scale.sharey(by_width)
    wider, larger = table[table.scale == 1], table[table.width == _HELD_WIDTH]
    shades = np.linspace(0.75, 0, wider.width.nunique())
    for shade, (width, runs) in zip(shades, wider.groupby("width"), strict=True):
        distances = np.median(runs["_distances"].tolist(), axis=0)[1:]
        over_time.loglog(range(1, len(distances) + 1), distances, color=str(shade))
        over_time.annotate(
            f" {width:,}", (len(distances), distances[-1]), size="small", va="center"
        )
    over_time.set(xlabel="step", ylabel="outputs apart, on the training rows")
    over_time.set_xlim(1, 5 * table.steps.max())
    over_time.set_title("Over time, at each width")
    larger = larger.assign(typical_move=larger.groupby("scale").movement.transform("median"))
    for column, (label, colour) in _LINES.items():
        median_and_range(by_width, wider, "width", column, color=colour, label=label)
        median_and_range(by_scale, larger, "typical_move", column, color=colour)
    by_width.set(
        xscale="log", yscale="log", xlabel="width", ylabel="share, or distance / size of y"
    )
    by_width.set_title("Wider networks, targets of size 1")
    by_scale.set(xscale="log", xlabel="farthest move of a neuron")
    by_scale.set_title(f"Ever larger targets, width {_HELD_WIDTH:,}")
    figure.legend(loc="outside lower right", ncols=2)


# Jumps: what a gated network's jumps cost on unseen rows, against its ReLU twin and infinite width.

_SPHERE_FEATURES, _TEST_ROWS = 3, 2000
_DRAWN_WIDTH = 64
_ANGLES = np.linspace(0, np.pi, 721)
_PATH = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES])
_MODELS = {
    "gated": ("gated network", VERMILLION),
    "relu": ("its ReLU twin", BLUE),
    "infinite": ("infinite width", INK),
}


def _target(X: NDArray) -> NDArray:
    """Smooth, of variance 1, and even: without biases, a wide network's odd part is only linear."""
    return np.sqrt(15) * X[:, 0] * X[:, 1]


def _kernel_descent(X: NDArray, y: NDArray, steps: int) -> NDArray:
    """The kernel's coefficients after the very steps that the networks take."""
    H, coefficients = kernel(X), np.zeros(len(X))
    for _ in range(steps):
        coefficients += _RATE / len(X) * (y - H @ coefficients)
    return coefficients


def _largest_jump(network: GatedNetwork) -> float:
    """On the equator. The two neurons of a pair share a gate, so they jump together."""
    gates = np.split(network.gates, 2, axis=1)[0]
    slopes = np.add(*np.split(network.weights[:, :2, 0], 2))
    crossings = np.column_stack([-gates[1], gates[0]]) / np.hypot(gates[0], gates[1])[:, None]
    return float(np.abs(np.vecdot(slopes, crossings)).max())


def _test_errors(width: int, rows: int, steps: int, seed: int) -> Row:
    rng = np.random.default_rng(seed)
    X, unseen = on_sphere(rows, _SPHERE_FEATURES, rng), on_sphere(_TEST_ROWS, _SPHERE_FEATURES, rng)
    y = _target(X)
    twins = _train(X, y, width=width, max_iter=steps, random_state=rng)
    places = np.concatenate([X, unseen, _PATH])
    outputs = {
        "gated": twins.gated.predict(places)[:, 0],
        "relu": twins.relu.predict(places)[:, 0],
        "infinite": kernel(places, X) @ _kernel_descent(X, y, steps),
    }
    row: Row = {"largest_jump": _largest_jump(twins.gated)}
    for model, output in outputs.items():
        trained, tested, on_path = np.split(output, [rows, rows + _TEST_ROWS])
        row[f"{model}_training_error"] = np.mean((trained - y) ** 2)
        row[f"{model}_error"] = np.mean((tested - _target(unseen)) ** 2)
        if seed == 0 and width == _DRAWN_WIDTH:
            row[f"_{model}"] = on_path.round(4)
    return row


def _measure_jumps(lab: Lab) -> DataFrame:
    powers, rows, steps, seeds = (
        (range(2, 7), 50, 150, 3) if lab.quick else (range(2, 8), 100, 300, 5)
    )
    widths = [4**k for k in powers]
    return lab.run(_test_errors, grid(width=widths, rows=rows, steps=steps, seed=range(seeds)))


def _judge_jumps(table: DataFrame) -> Iterator[Claim]:
    narrow, widest = (table[table.width == width] for width in (_DRAWN_WIDTH, table.width.max()))
    yield Claim(
        f"At width {_DRAWN_WIDTH}, the gated network is clearly worse than its ReLU twin on unseen "
        "rows (the median ratio of squared errors).",
        (narrow.gated_error / narrow.relu_error).median(),
        ">=",
        1.5,
    )
    yield Claim(
        "Its jumps shrink as it widens (the log-log slope of the largest on the equator).",
        log_log_slope(table, "width", "largest_jump"),
        "<=",
        -0.35,
    )
    for other, name in (("relu", "its ReLU twin"), ("infinite", "infinite width")):
        yield Claim(
            f"The widest gated network is as good as {name} (the median ratio of squared errors).",
            (widest.gated_error / widest[f"{other}_error"]).median(),
            "<=",
            1.1,
        )


def _draw_jumps(table: DataFrame, figure: Figure) -> None:
    path, errors = figure.subplots(1, 2)
    drawn, degrees = table[table["_gated"].notna()].iloc[0], np.degrees(_ANGLES)
    path.plot(degrees, _target(_PATH), color=GREY, linestyle=":", label="target")
    for model, (label, colour) in _MODELS.items():
        path.plot(degrees, drawn[f"_{model}"], color=colour, lw=1.2, label=label)
        median_and_range(errors, table, "width", f"{model}_error", color=colour)
    path.set(xlabel="degrees along the equator", ylabel="output", xticks=range(0, 181, 45))
    path.set_title(f"Between the training rows, at width {_DRAWN_WIDTH}")
    path.legend()
    errors.set(xscale="log", yscale="log", xlabel="width", ylabel="squared error / variance of y")
    errors.set_title("On unseen rows")


EXPERIMENTS = (
    Experiment(
        "equivalence",
        _measure_equivalence,
        _judge_equivalence,
        _draw_equivalence,
        inches=(9.0, 3.3),
    ),
    Experiment("width-margin", _measure_margin, _judge_margin, _draw_margin, inches=(6.5, 3.8)),
    Experiment(
        "width-eigenvalue",
        _measure_eigenvalue,
        _judge_eigenvalue,
        _draw_eigenvalue,
        inches=(6.5, 3.4),
    ),
    Experiment("twins", _measure_twins, _judge_twins, _draw_twins, inches=(9.0, 3.8)),
    Experiment("jumps", _measure_jumps, _judge_jumps, _draw_jumps, inches=(9.0, 3.4)),
)
