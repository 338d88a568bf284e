"""A hidden feature of degree three, which neither ReLU's kernel nor the absolute value's holds."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.drawing import median_and_range, shared_legend
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.three_layer.contest import (
    contest,
    draw_methods,
    error_ratio,
    finals,
    log_axes,
    ours,
)
from surefit.experiments.three_layer.trials import RBF
from surefit.plot.canvas import VERMILLION


def measure(lab: Lab) -> pd.DataFrame:
    d, ns = (6, [512, 2048]) if lab.quick else (9, [1024, 4096])
    cases = grid(degree=[3], d=[d], n=ns)
    default = ours(lab, [case | {"activation": "auto"} for case in cases])
    return pd.concat([contest(lab, cases, activation="cubic"), default], ignore_index=True)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    most = finals(table, n=table.n.max())
    yield Claim(
        "With the cubic activation, one step finds a cubic feature (the median correlation).",
        finals(most, activation="cubic").correlation.median(),
        ">=",
        0.9,
    )
    yield Claim(
        "ReLU and the absolute value both miss it (the median error of the better).",
        finals(most, activation="auto").error.median(),
        ">=",
        0.8,
    )
    yield Claim(
        f"With the cubic activation, layer-wise training beats {RBF} (the ratio of median errors).",
        error_ratio(most[most.activation != "auto"], RBF),
        "<",
        1.0,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    errors, correlations = figure.subplots(1, 2)
    draw_methods(errors, table[table.activation != "auto"], "n", "rows")
    errors.set_title(f"Cubic, d = {table.d.max()}", size="medium")
    for name, label, style in (("cubic", "cubic", "-"), ("auto", "ReLU or absolute value", "--")):
        runs = finals(table, activation=name)
        median_and_range(
            correlations, runs, "n", "correlation", color=VERMILLION, linestyle=style, label=label
        )
    log_axes(correlations, runs.n, "rows", "correlation with the hidden feature")
    correlations.set_yscale("linear")
    correlations.legend(frameon=False, fontsize="small", title="activation", loc="center")
    shared_legend(figure, errors)


EXPERIMENT = Experiment("cubic", measure, judge, draw)
