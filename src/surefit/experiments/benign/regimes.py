"""Where overfitting is benign and where harmful, beside the linear max-margin classifier."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from surefit.experiments.benign.trial import HARMFUL, trial
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid

_N = 100


def measure(lab: Lab) -> pd.DataFrame:
    dimensions, gammas, seeds = (
        [10, 25, 50, 100, 200, 400, 800],
        [0.001, 0.003, 0.01, 0.03, 0.1, 0.3],
        5,
    )
    if lab.quick:
        dimensions, gammas, seeds = [10, 100, 400], [0.001, 0.01, 0.1], 3
    # Near d = n the margin is thin, and the paper's constant step is too slow for so many runs.
    method = {"n": _N, "learning_rate": "auto", "max_iter": 5000}
    runs = grid(d=dimensions, gamma=gammas, seed=range(seeds))
    return lab.run(trial, [method | run for run in runs])


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    wide = table[table.d >= table.n]
    yield Claim(
        "With d >= n the network reaches zero loss (the share of runs).",
        wide.fitted.mean(),
        ">=",
        0.95,
    )
    strong = table[(table.d >= 4 * table.n) & (table.gamma >= 0.1)]
    yield Claim(
        "With d >= 4 n and gamma >= 0.1, overfitting is benign (the worst median test error).",
        strong.groupby(["d", "gamma"]).error.median().max(),
        "<",
        0.05,
    )
    yield Claim(
        "With d >= n and gamma = 0.001, it is harmful (the least test error).",
        wide[wide.gamma == 0.001].error.min(),
        ">=",
        HARMFUL,
    )
    both = table[table.fitted & table.separable]
    yield Claim(
        "Where both fit, the network errs as the linear max-margin classifier does (the median "
        "distance between their test errors).",
        (both.error - both.linear_error).abs().median(),
        "<",
        0.03,
    )
    yield Claim(
        "With d = n / 10, the theory's premise of separable rows mostly fails (the share of runs "
        "in which it holds).",
        table[table.d == table.n / 10].separable.mean(),
        "<",
        0.5,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    table = table.assign(aspect=table.d / table.n)
    left, right = figure.subplots(1, 2, sharey=True)
    _draw_map(left, table, "error", "fitted")
    image = _draw_map(right, table, "linear_error", "separable")
    left.set(title="Leaky ReLU network", ylabel="gamma")
    right.set(title="Linear max-margin")
    figure.colorbar(image, ax=right, label="median clean test error")
    figure.supxlabel("* some seeds' labels were not fitted; blank: none could be", size="small")


def _draw_map(ax: Axes, table: pd.DataFrame, error: str, success: str) -> AxesImage:
    cells = table.groupby(["gamma", "aspect"])
    errors, fitted = cells[error].median().unstack(), cells[success].all().unstack()
    image = ax.imshow(errors, origin="lower", aspect="auto", cmap="cividis", vmin=0, vmax=0.5)
    for (row, column), value in np.ndenumerate(errors.to_numpy()):
        if np.isfinite(value):
            text = f"{value:.2f}" + ("" if fitted.iloc[row, column] else "*")
            colour = "white" if value < 0.27 else "black"
            ax.text(column, row, text, ha="center", va="center", size="small", color=colour)
    ax.set_xticks(range(errors.shape[1]), [f"{aspect:g}" for aspect in errors.columns])
    ax.set_yticks(range(len(errors)), [f"{gamma:g}" for gamma in errors.index])
    ax.set_xlabel("d / n")
    return image


EXPERIMENT = Experiment("regimes", measure, judge, draw)
