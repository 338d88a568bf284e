"""A ReLU network and its gated twin: close when wide, and apart when the weights must move far."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.cache import Row
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.ntk.samples import on_sphere
from surefit.experiments.trends import log_log_slope
from surefit.ntk import train_twins
from surefit.plot.canvas import BLUE, VERMILLION, series_colour

_ROWS, _FEATURES, _UNSEEN_ROWS = 40, 5, 1000
_RATE = 8.0
_HELD_WIDTH = 1024
_LINES = {
    "flipped": ("share of activations flipped", series_colour(2)),
    "largest_distance": ("outputs apart: training rows, worst step", BLUE),
    "unseen_distance": ("outputs apart: unseen rows, last step", VERMILLION),
}


def _train(width: int, scale: float, steps: int, seed: int) -> Row:
    """Larger targets ask for larger moves. Distances are in units of the targets' size."""
    rng = np.random.default_rng(seed)
    X, unseen = on_sphere(_ROWS, _FEATURES, rng), on_sphere(_UNSEEN_ROWS, _FEATURES, rng)
    y = scale * np.sign(X[:, 0] * X[:, 1])
    twins = train_twins(
        X,
        y,
        width=width,
        loss="squared_error",
        learning_rate=_RATE,
        max_iter=steps,
        random_state=rng,
    )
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


def measure(lab: Lab) -> pd.DataFrame:
    powers, steps, seeds = (range(3, 7), 150, 3) if lab.quick else (range(3, 8), 400, 5)
    shared = {"steps": [steps], "seed": range(seeds)}
    wider = lab.run(_train, grid(width=[4**k for k in powers], scale=[1], **shared))
    larger = lab.run(_train, grid(width=[_HELD_WIDTH], scale=[1 / 16, 1 / 4, 4, 16, 64], **shared))
    return pd.concat([wider, larger], ignore_index=True)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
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


def draw(table: pd.DataFrame, figure: Figure) -> None:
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
    over_time.set_title("Over time, at each width", size="medium")
    larger = larger.assign(typical_move=larger.groupby("scale").movement.transform("median"))
    for column, (label, colour) in _LINES.items():
        median_and_range(by_width, wider, "width", column, color=colour, label=label)
        median_and_range(by_scale, larger, "typical_move", column, color=colour)
    by_width.set(
        xscale="log", yscale="log", xlabel="width", ylabel="share, or distance / size of y"
    )
    by_width.set_title("Wider networks, targets of size 1", size="medium")
    by_scale.set(xscale="log", xlabel="farthest move of a neuron")
    by_scale.set_title(f"Ever larger targets, width {_HELD_WIDTH:,}", size="medium")
    figure.legend(loc="outside lower right", ncols=2, frameon=False, fontsize="small")


EXPERIMENT = Experiment("twins", measure, judge, draw, inches=(9.0, 3.8))
