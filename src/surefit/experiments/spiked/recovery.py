"""When descent finds the direction: where it fails, and how many rows it takes to succeed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pandas import DataFrame

from surefit.core.runtime.deadline import Deadline
from surefit.datasets import make_spiked
from surefit.estimators.gradient.single_index import SingleIndexRegressor
from surefit.estimators.gradient.single_index_search import METHODS, DirectionSearch
from surefit.estimators.gradient.whitening import Whitening, unit_columns
from surefit.experiments.drawing import log_ticks, shared_legend
from surefit.experiments.experiment import Claim, Experiment, log_log_slope, no_claims
from surefit.experiments.lab import Lab, Row, grid
from surefit.plot.canvas import BLUE, GREY, INK, PLUM, VERMILLION

FOUND = 0.9  # The whitened overlap above which the direction counts as found.
COLOURS = {"spherical": VERMILLION, "normalized": BLUE, "preconditioned": PLUM, "auto": INK}


def _bounded_fourth(z: NDArray) -> NDArray:
    """The second Hermite coefficient of cos(w z) goes as w^2 exp(-w^2 / 2), so these two cancel."""
    return np.cos(z) - np.exp(1.5) / 4 * np.cos(2 * z)


# Links by their lowest Hermite degree, with the sign that it has in a ReLU, which has no third.
# A polynomial's few huge targets point at the direction, a shortcut that bounded links close.
FAMILIES: dict[str, dict[int, Any]] = {
    "Hermite": {1: "hermite1", 2: "hermite2", 4: "-hermite4"},
    "bounded": {1: np.sin, 2: lambda z: -np.cos(z), 4: _bounded_fourth},
}


def fitted_overlap(rows: int, seed: int, method: str, init: str = "auto", **model: Any) -> float:
    """`model` holds the arguments of `make_spiked`."""
    X, y, truth = make_spiked(rows, random_state=seed, **model)
    fit = SingleIndexRegressor(method=method, init=init, random_state=seed).fit(X, y)
    return truth.overlap(fit.direction_)


def flow_overlap(rows: int, seed: int, **model: Any) -> float:
    """Of preconditioned descent in steady steps, which keep what the start gained from a spike."""
    X, y, truth = make_spiked(rows, random_state=seed, **model)
    white = Whitening.of(X)
    rng = np.random.default_rng(seed)
    search = DirectionSearch("preconditioned", 1, "random", 2.0, 300, rng, Deadline())
    found = search.train_neuron(white, (y - y.mean()) / y.std(), steady=True)
    return truth.overlap(white.basis @ found.V[:, 0])


def double_until_found(fewest: int, most: int, seeds: int, **model: Any) -> list[Row]:
    """Runs on twice as many rows each time, until half the seeds succeed."""
    runs, rows = [], fewest
    while rows <= most:
        overlaps = [flow_overlap(rows, seed, **model) for seed in range(seeds)]
        runs += [{"rows": rows, "seed": seed, "overlap": m} for seed, m in enumerate(overlaps)]
        if np.mean(np.array(overlaps) > FOUND) >= 0.5:
            break
        rows *= 2
    return runs


def rows_needed(table: DataFrame, keys: list[str]) -> DataFrame:
    """For each cell, the `rows` at which half succeed, interpolated between its last two sizes.

    One that never got there has `reached` False, and its last size, which is a lower bound.
    """
    found = []
    for values, runs in table.groupby(keys):
        shares = (runs.overlap > FOUND).groupby(runs.rows).mean().iloc[-2:]
        reached = shares.iloc[-1] >= 0.5
        rows = np.exp(np.interp(0.5, shares, np.log(shares.index))) if reached else runs.rows.max()
        found.append(dict(zip(keys, values, strict=True)) | {"rows": rows, "reached": reached})
    return DataFrame(found)


# Failure: spherical descent fails even when the spike is the target, and normalising cures it.
#
# The expected loss is exact, for the negative fourth Hermite link and theta = u. The descent never
# leaves the plane of u and its start, so a weight vector is two numbers: along u, and across it.
# With s = |S^(1/2) w| and the whitened overlap m = (w . u) / s, half the squared error is a
# constant plus `s^2 / 4 - c s m^4` for the plain neuron, and `-c m^4` for the normalised one.

_SPIKE, _STEPS_DRAWN = 8.0, 30
_LINK_PRODUCT = 1 / np.sqrt(48 * np.pi)  # c: the mean product of a ReLU and the link.


def descent_directions(W: NDArray, spike: float, method: str) -> NDArray:
    """What the method subtracts from each unit column of W (2, starts), at a rate of 1."""
    variances = np.array([[1], [1 / (1 + spike)]])
    s = np.sqrt((variances * W**2).sum(axis=0))
    m, of_s = W[0] / s, variances * W / s
    of_m = (np.array([[1], [0]]) - m * of_s) / s
    gradient = -4 * _LINK_PRODUCT * m**3 * of_m
    if method == "spherical":
        gradient = s * gradient + (s / 2 - _LINK_PRODUCT * m**4) * of_s
        return gradient - W * (gradient * W).sum(axis=0)
    return gradient / variances if method == "preconditioned" else gradient


def overlap_paths(starts: NDArray, spike: float, method: str, rate: float, n_steps: int) -> NDArray:
    """The overlaps (n_steps + 1, starts) under unit-length gradients. u is the first axis."""
    path = [unit_columns(np.array([starts[0], np.linalg.norm(starts[1:], axis=0)]))]
    for _ in range(n_steps):
        step = unit_columns(descent_directions(path[-1], spike, method))
        path.append(unit_columns(path[-1] - rate * step))
    along, across = np.stack(path, axis=1)
    return np.abs(along) / np.sqrt(along**2 + across**2 / (1 + spike))


def _sample(method: str, features: int, rows: int, seed: int) -> Row:
    overlap = fitted_overlap(rows, seed, method, n_features=features, spike=_SPIKE)
    return {"loss": "sample", "overlap": overlap}


def _population(method: str, features: int, starts: int) -> list[Row]:
    draws = np.random.default_rng(0).standard_normal((features, starts))
    return [
        {"loss": "population", "seed": seed, "overlap": path[-1], "_path": path[:_STEPS_DRAWN]}
        for seed, path in enumerate(overlap_paths(draws, _SPIKE, method, 0.1, 300).T.copy())
    ]


def _measure_failure(lab: Lab) -> DataFrame:
    seeds = range(3 if lab.quick else 24)
    sample = lab.run(_sample, grid(method=COLOURS, features=32, rows=16384, seed=seeds))
    population = lab.run(_population, grid(method=METHODS, features=256, starts=200))
    return pd.concat([sample, population], ignore_index=True)


def _judge_failure(table: DataFrame) -> Iterator[Claim]:
    share = (table.overlap > FOUND).groupby([table.loss, table.method]).mean()
    for loss, where in ("sample", "On a sample"), ("population", "On the expected loss"):
        yield Claim(
            f"{where}, spherical descent misses a target that is the spike itself (the share of "
            "runs that found it).",
            share[loss, "spherical"],
            "<=",
            0.05,
        )
        for method, least in ("normalized", 0.9), ("preconditioned", 0.8):
            yield Claim(
                f"{where}, {method} descent finds it (the share of runs).",
                share[loss, method],
                ">=",
                least if loss == "sample" else 0.99,
            )
    yield Claim("Our default finds it (the share of runs).", share["sample", "auto"], ">=", 0.95)


def _draw_failure(table: DataFrame, figure: Figure) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    labels = []
    for place, (method, colour) in enumerate(COLOURS.items()):
        runs = table[table.method == method]
        ends = runs[runs.loss == "sample"].overlap
        left.plot(place + np.linspace(-0.25, 0.25, len(ends)), ends, "o", color=colour, ms=3)
        labels.append(f"{method}\n{(ends > FOUND).sum()} of {len(ends)}")
        if method in METHODS:
            paths = np.stack(runs[runs.loss == "population"]["_path"].tolist())
            low, middle, high = np.quantile(paths, [0, 0.5, 1], axis=0)
            right.plot(middle, color=colour, label=method)
            right.fill_between(range(len(low)), low, high, color=colour, alpha=0.18, lw=0)
    left.set_xticks(range(len(labels)), labels)
    left.set_title("A sample, in 32 dimensions", size="large")
    left.set_ylabel("whitened overlap with the target")
    right.set_title("The expected loss, in 256 dimensions", size="large")
    right.set_xlabel("step")
    right.legend(loc="center right")
    for ax in left, right:
        ax.axhline(FOUND, color=GREY, ls=":")


# Exponents: how a random start's overlap scales with d, for spike = d^r2 and alignment = d^-r1.

_PHASE_NAMES = ("hard", "intermediate", "easy")
_SIZES = {"small": np.geomspace(32, 1024, 6), "large": np.geomspace(1e6, 1e12, 7)}


def phase(r1: float, r2: float) -> str:
    return _PHASE_NAMES[0 if r2 < r1 else 1 if r2 <= 2 * r1 else 2]


def exponent(r1: float, r2: float) -> float:
    return (-0.5, r2 - r1 - 0.5, (r2 - 1) / 2)[_PHASE_NAMES.index(phase(r1, r2))]


def start_overlaps(
    d: float, spike: float, alignment: float, count: int, rng: np.random.Generator
) -> NDArray:
    """A start matters only through two coordinates and its length, so any d costs the same."""
    along, across = rng.standard_normal((2, count))
    product = (1 + spike) * alignment * along + np.sqrt(1 - alignment**2) * across
    square = (1 + spike) * along**2 + across**2 + rng.chisquare(d - 2, count)
    return np.abs(product) / np.sqrt(square * (1 + spike * alignment**2))


def _slopes(r1: float, starts: int, seed: int) -> list[Row]:
    rng, found = np.random.default_rng(seed), []
    for r2 in np.arange(11) / 10:
        for name, sizes in _SIZES.items():
            medians = [np.median(start_overlaps(d, d**r2, d**-r1, starts, rng)) for d in sizes]
            slope = np.polyfit(np.log(sizes), np.log(medians), 1)[0]
            row = {"r2": r2, "sizes": name, "phase": phase(r1, r2), "slope": slope}
            found.append(row | {"predicted": exponent(r1, r2)})
    return found


def _measure_exponents(lab: Lab) -> DataFrame:
    seeds = range(3 if lab.quick else 5)
    return lab.run(_slopes, grid(r1=[0.1, 0.25, 0.4], starts=2000, seed=seeds))


def _draw_exponents(table: DataFrame, figure: Figure) -> None:
    titles = {"large": "d from 1e6 to 1e12", "small": "d from 32 to 1,024"}
    axes, fine = figure.subplots(1, 2, sharey=True), np.linspace(0, 1, 101)
    for ax, (sizes, title) in zip(axes, titles.items(), strict=True):
        groups = table[table.sizes == sizes].groupby("r1")
        for (r1, runs), colour in zip(groups, (BLUE, PLUM, VERMILLION), strict=False):
            ax.plot(fine, [exponent(r1, r2) for r2 in fine], color=colour, lw=1)
            ax.plot(runs.groupby("r2").slope.median(), "o", color=colour, ms=4, label=f"r1 = {r1}")
        ax.set_title(title, size="large")
        ax.set_xlabel("r2, where the spike is d^r2")
    axes[0].set_ylabel("exponent of the starting overlap")
    axes[0].legend(title="lines are predictions")


# Phases: the rows needed to find the direction, over the spike's size and its alignment.


def _phase_cell(family: str, r1: float, r2: float, features: int, seeds: int) -> list[Row]:
    model = {"n_features": features, "spike": features**r2, "alignment": features**-r1}
    return double_until_found(
        8 * features, 512 * features, seeds, link=FAMILIES[family][4], **model
    )


def _measure_phases(lab: Lab) -> DataFrame:
    if lab.quick:
        cells = grid(r1=[0.1, 0.5], r2=[0.0, 0.8], features=32, seeds=6)
    else:
        cells = grid(r1=[0.1, 0.3, 0.5], r2=[0.0, 0.25, 0.5, 0.75, 1.0], features=48, seeds=24)
    return lab.run(_phase_cell, grid(grid(family=FAMILIES), cells))


def _needed_by_phase(table: DataFrame) -> DataFrame:
    cells = rows_needed(table, ["family", "r1", "r2"])
    return cells.assign(phase=list(map(phase, cells.r1, cells.r2)))


def _judge_phases(table: DataFrame) -> Iterator[Claim]:
    for family, cells in _needed_by_phase(table).groupby("family"):
        typical = np.exp(np.log(cells.rows).groupby(cells.phase).mean())
        for harder, easier, least in (
            ("hard", "intermediate", 1),
            ("intermediate", "easy", 1),
            ("hard", "easy", 2),
        ):
            # A lower bound on the easier phase's rows proves nothing.
            known = cells[cells.phase == easier].reached.all()
            yield Claim(
                f"For the {family} link, the {harder} phase needs more rows than the {easier} one "
                "(the ratio of geometric means over the cells).",
                typical[harder] / typical[easier] if known else np.nan,
                ">",
                least,
            )


def _draw_phases(table: DataFrame, figure: Figure) -> None:
    panels, needed = figure.subplots(1, 2, sharey=True), _needed_by_phase(table)
    # The darkest shades are left unused, so that the text stays readable.
    shades = {"vmin": np.log(needed.rows.min()), "vmax": np.log(needed.rows.max()) + 3.5}
    for ax, (family, cells) in zip(panels, needed.groupby("family"), strict=True):
        rows = cells.pivot(index="r1", columns="r2", values="rows")
        logs = np.log(rows.to_numpy(float))
        ax.imshow(logs, cmap="Oranges", origin="lower", aspect="auto", **shades)
        for cell in cells.itertuples():
            text = f"{'' if cell.reached else '> '}{round(cell.rows, -1):,.0f}\n{cell.phase}"
            place = rows.columns.get_loc(cell.r2), rows.index.get_loc(cell.r1)
            ax.annotate(text, place, ha="center", va="center", fontsize="small")
        ax.set_xticks(range(rows.shape[1]), rows.columns)
        ax.set_yticks(range(rows.shape[0]), rows.index)
        ax.set_xlabel("r2, where the spike is d^r2")
        ax.set_title(f"{family.capitalize()} link of degree 4")
    panels[0].set_ylabel("r1, where the alignment is d^-r1")
    figure.suptitle(f"Rows at which half the runs succeed, for d = {table.features.iloc[0]}")


# Degrees: a large aligned spike removes the dependence on the link's lowest Hermite degree.


def _degree_cell(family: str, degree: int, spiked: bool, features: int, seeds: int) -> list[Row]:
    model = {"n_features": features, "spike": features * spiked, "link": FAMILIES[family][degree]}
    return double_until_found(features, 512 * features, seeds, **model)


def _measure_degrees(lab: Lab) -> DataFrame:
    degrees, features, seeds = (
        ([1, 4], [8, 48], 6) if lab.quick else ([1, 2, 4], [8, 16, 32, 64], 24)
    )
    cells = grid(family=FAMILIES, degree=degrees, spiked=[False, True], features=features)
    return lab.run(_degree_cell, grid(cells, seeds=seeds))


def _needed_by_degree(table: DataFrame) -> DataFrame:
    return rows_needed(table, ["family", "spiked", "degree", "features"])


def _judge_degrees(table: DataFrame) -> Iterator[Claim]:
    for family, cells in _needed_by_degree(table).groupby("family"):
        lines = dict(list(cells.groupby(["spiked", "degree"])))
        slope = {key: log_log_slope(line, "features", "rows") for key, line in lines.items()}
        known = 1 if cells[cells.spiked].reached.all() else np.nan
        yield Claim(
            f"For {family} links without a spike, the rows needed grow faster with d for degree 4 "
            "than for degree 1 (the difference of the log-log slopes).",
            slope[False, 4] - slope[False, 1],
            ">=",
            0.5,
        )
        yield Claim(
            f"For {family} links with an aligned spike of size d, they do not (the same "
            "difference).",
            known * (slope[True, 4] - slope[True, 1]),
            "<",
            0.5,
        )
        yield Claim(
            f"For the {family} link of degree 4, the spike saves most of the rows (the ratio, at "
            "the largest d).",
            known * lines[False, 4].rows.iloc[-1] / lines[True, 4].rows.iloc[-1],
            ">=",
            4,
        )


def _draw_degrees(table: DataFrame, figure: Figure) -> None:
    panels, colours = figure.subplots(1, 2, sharey=True), {1: BLUE, 2: PLUM, 4: VERMILLION}
    for ax, (family, cells) in zip(panels, _needed_by_degree(table).groupby("family"), strict=True):
        for (degree, spiked), line in cells.groupby(["degree", "spiked"]):
            label = f"degree {degree}, {'spike of size d' if spiked else 'no spike'}"
            style = {"color": colours[degree], "ms": 4, "label": label}
            ax.loglog(line.features, line.rows, "o-" if spiked else "o--", **style)
            short = line[~line.reached]
            ax.plot(short.features, short.rows, "^", color=colours[degree], ms=9)
        log_ticks(ax, cells.features, "d")
        ax.set_title(f"{family.capitalize()} links")
    panels[0].set_ylabel("rows at which half the runs succeed")
    if not _needed_by_degree(table).reached.all():
        panels[0].text(0.03, 0.92, "A triangle is a lower bound", transform=panels[0].transAxes)
    shared_legend(figure, ax, columns=table.degree.nunique())


EXPERIMENTS = (
    Experiment("failure", _measure_failure, _judge_failure, _draw_failure),
    Experiment("exponents", _measure_exponents, no_claims, _draw_exponents),
    Experiment("phases", _measure_phases, _judge_phases, _draw_phases, inches=(10.5, 3.6)),
    Experiment("degrees", _measure_degrees, _judge_degrees, _draw_degrees),
)
