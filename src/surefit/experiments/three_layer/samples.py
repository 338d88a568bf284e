"""Error against the number of rows, beside kernels and ordinary networks."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.drawing import shared_legend
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.three_layer.contest import (
    TARGETS,
    contest,
    draw_methods,
    error_ratio,
    finals,
)
from surefit.experiments.three_layer.trials import LAYERWISE, NTK, RBF, TOGETHER, TWO_LAYERS

# By degree, d and n: an independent prototype's correlation, and its errors.
_REFERENCE = {
    (2, 16, 8192): (0.97, {LAYERWISE: 0.094, RBF: 0.22, TWO_LAYERS: 0.21, TOGETHER: 0.028}),
    (2, 16, 16384): (0.98, {LAYERWISE: 0.059, RBF: 0.21, TWO_LAYERS: 0.21}),
    (1, 64, 4096): (0.98, {LAYERWISE: 0.084, RBF: 0.21, TWO_LAYERS: 0.017, TOGETHER: 0.007}),
}


def measure(lab: Lab) -> pd.DataFrame:
    if lab.quick:
        return contest(
            lab, grid(degree=[1], d=[32], n=[512, 2048]) + grid(degree=[2], d=[8], n=[512, 2048])
        )
    single = grid(degree=[1], d=[64], n=[256, 1024, 4096])
    return contest(lab, single + grid(degree=[2], d=[16], n=[1024, 4096, 8192, 16384]))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    for degree, others in ((1, (RBF, NTK)), (2, (RBF, NTK, TWO_LAYERS))):
        for other in others:
            yield Claim(
                f"On the {TARGETS[degree]} target, layer-wise training clearly beats {other} at "
                "the most rows (the ratio of median errors).",
                error_ratio(finals(table, degree=degree), other),
                "<=",
                0.6,
            )
    for (degree, d, n), (correlation, errors) in _REFERENCE.items():
        runs = finals(table, degree=degree, d=d, n=n)
        if runs.empty:
            continue
        where = f"On the {TARGETS[degree]} target with d = {d} and n = {n:,}"
        ratios = runs.groupby("method").error.median()[list(errors)] / pd.Series(errors)
        yield Claim(
            f"{where}, the feature's median correlation is about the reference's {correlation}.",
            runs.correlation.median(),
            ">=",
            round(correlation - 0.01, 2),
        )
        yield Claim(
            f"{where}, the median error matches the reference's {errors[LAYERWISE]} (the ratio).",
            ratios[LAYERWISE],
            "<=",
            1.1,
        )
        yield Claim(
            f"{where}, the baselines are as strong as the reference's (the worst ratio of errors).",
            ratios.drop(LAYERWISE).max(skipna=False),
            "<=",
            1.1,
        )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    for ax, (degree, runs) in zip(figure.subplots(1, 2), table.groupby("degree"), strict=True):
        draw_methods(ax, runs, "n", "rows")
        ax.set_title(f"{TARGETS[degree].capitalize()}, d = {runs.d.max()}", size="medium")
    shared_legend(figure, ax)


EXPERIMENT = Experiment("samples", measure, judge, draw)
