"""How many subnetworks the path penalty leaves in use, as alpha falls."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.estimators import ParallelReLURegressor
from surefit.experiments.cache import Row
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.path_regularization.fits import fit_figures
from surefit.plot.canvas import BLUE, GREY


def _fit(rows: int, alpha: float, seed: int) -> Row:
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 1))
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.standard_normal(rows)
    model = ParallelReLURegressor(alpha, certify="global", random_state=seed).fit(X, y)
    return fit_figures(model) | {"training_error": np.mean((model.predict(X) - y) ** 2) / y.var()}


def measure(lab: Lab) -> pd.DataFrame:
    rows, count, seeds = (12, 5, 3) if lab.quick else (20, 9, 5)
    alphas = [float(f"{alpha:.2g}") for alpha in np.geomspace(1, 1e-4, count)]
    return lab.run(_fit, grid(rows=[rows], alpha=alphas, seed=range(seeds)))


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    correlations = [
        fits.alpha.rank().corr(fits.subnetworks_in_use.rank()) for _, fits in table.groupby("seed")
    ]
    yield Claim(
        "A larger alpha leaves fewer subnetworks in use (the median rank correlation).",
        float(np.median(correlations)),
        "<=",
        -0.8,
    )
    yield Claim(
        "No fit uses more subnetworks than there are rows, plus one (the largest ratio).",
        (table.subnetworks_in_use / (table.rows + 1)).max(),
        "<=",
        1.0,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    median_and_range(
        left, table, "alpha", "subnetworks_in_use", color=BLUE, label="median and range"
    )
    left.axhline(table.rows.max() + 1, color=GREY, linestyle=":", label="rows + 1")
    left.set(xscale="log", xlabel="alpha", ylabel="subnetworks in use")
    left.locator_params(axis="y", integer=True)
    left.legend(frameon=False, fontsize="small", loc="best")
    median_and_range(right, table, "alpha", "training_error", color=BLUE)
    right.set(xscale="log", yscale="log", xlabel="alpha", ylabel="training error / variance of y")


EXPERIMENT = Experiment("sparsity", measure, judge, draw, inches=(9.0, 3.2))
