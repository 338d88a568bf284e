"""One neuron for each cone has the spectrum and the margin of the infinitely wide network."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from surefit.experiments.cache import Row
from surefit.experiments.drawing import median_and_range
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, grid
from surefit.experiments.ntk.samples import randomly_labelled
from surefit.experiments.trends import log_log_slope
from surefit.ntk import equivalent_network, kernel, margin
from surefit.plot.canvas import BLUE, INK, VERMILLION

_ROWS, _FEATURES = 12, 3


def _compare(widths: list[int], seed: int) -> list[Row]:
    X, y = randomly_labelled(_ROWS, _FEATURES, seed)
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


def measure(lab: Lab) -> pd.DataFrame:
    powers, seeds = (range(3, 8), 9) if lab.quick else (range(3, 9), 15)
    table = lab.run(_compare, grid(widths=[[4**k for k in powers]], seed=range(seeds)))
    return table.drop(columns="widths").assign(ratio=table.margin / table.cone_margin)


def judge(table: pd.DataFrame) -> Iterator[Claim]:
    yield Claim(
        "One neuron for each cone gives the infinite-width spectrum (the largest error).",
        table.cones_spectrum_error.max(skipna=False),
        "<=",
        1e-10,
    )
    yield Claim(
        "As many random gates do not (the least error, over the seeds).",
        table.random_spectrum_error.min(skipna=False),
        ">=",
        1e-3,
    )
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


def draw(table: pd.DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2)
    first, places = table.iloc[0], range(1, _ROWS + 1)
    count = first.cones
    left.plot(places, first["_infinite"], color=INK, lw=1, label="infinite width")
    left.plot(places, first["_cones"], "o", color=BLUE, mfc="none", label=f"{count} cones")
    left.plot(places, first["_random"], "x", color=VERMILLION, label=f"{count} random gates")
    left.set(yscale="log", xlabel="rank of the eigenvalue", ylabel="eigenvalue of the kernel")
    left.set_title("The spectrum, on the first seed", size="medium")
    right.axhline(1, color=BLUE, label="one neuron for each cone")
    median_and_range(right, table, "width", "ratio", color=VERMILLION, label="random gates")
    right.set(xscale="log", xlabel="width", ylabel="margin / that of the cones")
    right.set_title("The margin", size="medium")
    left.legend(frameon=False, fontsize="small", loc="upper right")
    right.legend(frameon=False, fontsize="small", loc="lower right")


EXPERIMENT = Experiment("equivalence", measure, judge, draw, inches=(9.0, 3.3))
