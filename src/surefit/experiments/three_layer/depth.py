"""The separation of depths, on the centred `relu(x' A x)` with rows in plenty."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.drawing import median_and_range, shared_legend
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.three_layer.contest import (
    COLOURS,
    finals,
    log_axes,
    ours,
)
from surefit.experiments.three_layer.trials import LAYERWISE, TOGETHER, TWO_LAYERS
from surefit.experiments.three_layer.tuning import tuned

_N_STEPS = 8
_SEVERAL = f"{LAYERWISE}, {_N_STEPS} steps"


def measure(lab: Lab) -> pd.DataFrame:
    ds, widths, n, updates = (
        ([4, 12], [16, 64, 256], 8192, 256)
        if lab.quick
        else ([4, 8, 16], [16, 64, 256, 1024], 32768, 2048)
    )
    cases = grid(degree=[2], link=["relu"], d=ds, n=[n])
    networks = grid(method=[TWO_LAYERS], width=widths, updates=[updates])
    networks += grid(method=[TOGETHER], width=[64], updates=[updates])
    tables = [ours(lab, cases), tuned(lab, [case | each for case in cases for each in networks])]
    tables += [ours(lab, [case | {"n_steps": _N_STEPS} for case in cases]).assign(method=_SEVERAL)]
    return pd.concat(tables, ignore_index=True)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    highest = finals(table, d=table.d.max())
    by_width = finals(highest, method=TWO_LAYERS).groupby("width").error.median()
    best = (
        finals(table, method=TWO_LAYERS).groupby(["d", "width"]).error.median().groupby("d").min()
    )
    for method, name in (
        (LAYERWISE, "layer by layer"),
        (_SEVERAL, f"layer by layer in {_N_STEPS} steps"),
        (TOGETHER, "together"),
    ):
        yield Claim(
            f"At the largest d, three layers trained {name} beat two of any width tried (the ratio "
            "of median errors).",
            finals(highest, method=method).error.median() / by_width.min(),
            "<=",
            0.5,
        )
    yield Claim(
        "There, the last widening does little for two layers (the ratio of median errors).",
        by_width.iloc[-1] / by_width.iloc[-2],
        ">=",
        0.7,
    )
    yield Claim(
        "The best two-layer error grows with d (the largest d's over the smallest's).",
        best.iloc[-1] / best.iloc[0],
        ">=",
        3.0,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    panels = figure.subplots(1, table.d.nunique(), sharey=True, squeeze=False)[0]
    for ax, (d, runs) in zip(panels, finals(table).groupby("d"), strict=True):
        two = finals(runs, method=TWO_LAYERS)
        median_and_range(ax, two, "width", "error", color=COLOURS[TWO_LAYERS], label=TWO_LAYERS)
        for method, style in (LAYERWISE, "--"), (_SEVERAL, ":"), (TOGETHER, "--"):
            error = finals(runs, method=method).error.median()
            ax.axhline(
                error, color=COLOURS.get(method, COLOURS[LAYERWISE]), linestyle=style, label=method
            )
        log_axes(ax, two.width, "width of the two-layer network")
        ax.set_title(f"d = {d}", size="medium")
        ax.label_outer()
    shared_legend(figure, ax)


EXPERIMENT = Experiment("depth", measure, judge, draw, inches=(9.0, 3.3))
