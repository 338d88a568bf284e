"""What training at a low rank costs in objective, beside what the guarantee allows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.estimators import ParallelReLUClassifier
from surefit.experiments.cache import Row
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.path_regularization.fits import fit_figures
from surefit.plot.canvas import BLUE, GREY, VERMILLION

_ALPHA, _TOL = 0.003, 1e-5


def _ranks(rows: int, features: int, decay: float, seed: int) -> list[Row]:
    """The label depends on every direction alike, but each is `decay` times the one before."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((rows, features))
    y = np.abs(Z[:, 0]) - 0.8 + 0.5 * Z[:, 1:].sum(axis=1) > 0
    X = Z * decay ** np.arange(features) @ np.linalg.qr(rng.standard_normal((features,) * 2))[0]
    axes = np.linalg.svd(X, full_matrices=False)[2].T

    def fit(inputs: np.ndarray, rank: int | None) -> ParallelReLUClassifier:
        # One first-layer unit, since branch and bound can then prove an optimum on many rows.
        return ParallelReLUClassifier(
            _ALPHA, widths=(1, 1), rank=rank, certify="global", tol=_TOL, random_state=seed
        ).fit(inputs, y)

    whole, results = fit(X, None).certificate_, []
    for rank in range(1, features):
        model = fit(X, rank)
        assert model.low_rank_ is not None
        # That certificate is about all of X. The best at this rank needs a proof of its own.
        bound = fit(X @ axes[:, :rank], None).certificate_.lower_bound
        figures = {
            "rank": rank,
            "residual": model.low_rank_.residual,
            "delta": model.low_rank_.delta,
            "lower_bound_at_rank": bound,
            "full_objective": whole.objective,
            "full_lower_bound": whole.lower_bound,
        }
        results.append(figures | fit_figures(model))
    return results


def measure(lab: Lab) -> pd.DataFrame:
    rows, features, seeds = (50, 3, 3) if lab.quick else (100, 5, 5)
    return lab.run(
        _ranks, grid(rows=[rows], features=[features], decay=(0.5, 0.15), seed=range(seeds))
    )


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    at_rank = 1 - table.lower_bound_at_rank / table.objective
    at_full_rank = 1 - table.full_lower_bound / table.full_objective
    yield Claim(
        "The optima at each rank and at full rank are all proved (the largest relative gap).",
        max(at_rank.max(), at_full_rank.max()),
        "<=",
        1e-4,
    )
    # Measured from the lower bound, so the loss is never understated.
    loss = table.objective / table.full_lower_bound - 1
    yield Claim(
        "A low rank never beats the full rank's bound (the least relative loss in objective).",
        loss.min(),
        ">=",
        0.0,
    )
    yield Claim(
        "The relative loss in objective never exceeds the guarantee delta (the largest ratio).",
        (loss / table.delta).max(),
        "<=",
        1.0,
    )


def draw(table: pd.DataFrame, figure: Figure) -> None:
    table = table.assign(
        loss=table.objective / table.full_lower_bound - 1,
        proved=table.objective / table.lower_bound - 1,
    )
    groups = table.groupby("decay", sort=False)
    for ax, (decay, fits) in zip(figure.subplots(1, len(groups), sharey=True), groups, strict=True):
        median_and_range(
            ax, fits, "rank", "delta", color=VERMILLION, marker="s", label="the guarantee, delta"
        )
        median_and_range(
            ax,
            fits,
            "rank",
            "proved",
            color=GREY,
            marker="^",
            label="what the fit's certificate proves",
        )
        median_and_range(ax, fits, "rank", "loss", color=BLUE, label="the true loss")
        ax.set(yscale="log", xticks=sorted(set(fits["rank"])))
        ax.set_xlabel(f"rank, of {fits.features.max()}")
        ax.set_title(f"Each direction is {decay:g} times the one before", size="medium")
    figure.axes[0].set_ylabel("objective / full-rank optimum - 1")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False)


EXPERIMENT = Experiment("low-rank", measure, judge, draw)
