"""The feature that the middle layer learns, and its error beside kernels and ordinary networks."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure
from pandas import DataFrame

from surefit.experiments.drawing import median_and_range, shared_legend
from surefit.experiments.experiment import Claim, Experiment, log_log_slope
from surefit.experiments.lab import Lab, Row, grid
from surefit.experiments.three_layer.methods import (
    COLOURS,
    LAYERWISE,
    NTK,
    RBF,
    TARGETS,
    TOGETHER,
    TWO_LAYERS,
    draw_methods,
    error_ratio,
    finals,
    log_axes,
    run_all_methods,
    run_layerwise,
    tuned,
)
from surefit.plot.canvas import BLUE, VERMILLION


def _targets(lab: Lab) -> list[Row]:
    sizes = [(1, 32, 2048), (2, 8, 2048)] if lab.quick else [(1, 64, 4096), (2, 16, 8192)]
    return [{"degree": degree, "d": d, "n": n} for degree, d, n in sizes]


# Feature: what one step learns, by activation and as the first layer widens to its kernel.

_SUITED = {1: "relu", 2: "abs"}


def _measure_feature(lab: Lab) -> DataFrame:
    counts = [64, 1024, 16384] if lab.quick else [64, 256, 1024, 4096, 16384]
    cases = []
    for case in _targets(lab):
        cases += grid([case], activation="auto", n_random_features=counts)
        cases += grid([case], activation="auto", n_random_features="infinite", drawn=True)
        cases += grid([case], activation=_SUITED[3 - case["degree"]], n_random_features=counts[-1])
    return run_layerwise(lab, cases)


def _judge_feature(table: DataFrame) -> Iterator[Claim]:
    for degree, suited in _SUITED.items():
        runs, name = finals(table, degree=degree), TARGETS[degree]
        limit = finals(runs, n_random_features="infinite")
        widest = finals(runs, activation="auto", n_random_features=16384)
        yield Claim(
            f"At infinite width, one step finds the {name} feature (the median correlation).",
            limit.correlation.median(),
            ">=",
            0.95,
        )
        yield Claim(
            f"On the {name} target, 16,384 random features are nearly as good as infinitely many "
            "(the ratio of median errors).",
            widest.error.median() / limit.error.median(),
            "<=",
            1.25,
        )
        yield Claim(
            f"On the {name} target, the activation {_SUITED[3 - degree]} fails (the median error).",
            finals(runs, activation=_SUITED[3 - degree]).error.median(),
            ">=",
            0.5,
        )
        yield Claim(
            f"On the {name} target, held-out rows pick {suited} (the share of runs).",
            (finals(runs, activation="auto").chosen == suited).mean(),
            ">=",
            1.0,
        )


def _draw_feature(table: DataFrame, figure: Figure) -> None:
    *clouds, errors = figure.subplots(1, 3)
    for ax, degree, colour in zip(clouds, _SUITED, (BLUE, VERMILLION), strict=True):
        runs = finals(table, degree=degree, activation="auto")
        infinite = runs.n_random_features == "infinite"
        ax.scatter(*runs[infinite]["_features"].iloc[0], s=6, color=colour, alpha=0.5, lw=0)
        ax.set(xlabel="hidden feature", ylabel="learned feature")
        ax.set_title(f"{TARGETS[degree].capitalize()}, d = {runs.d.max()}")
        finite = runs[~infinite].astype({"n_random_features": int})
        median_and_range(errors, finite, "n_random_features", "error", color=colour)
        errors.axhline(runs[infinite].error.median(), color=colour, linestyle=":")
    log_axes(errors, finite.n_random_features, "random features")
    errors.set_title("Dotted: infinite width")


# Steps: one step on the middle layer against several, on all the rows or on minibatches.

_BATCH_ROWS = 256


def _measure_steps(lab: Lab) -> DataFrame:
    counts, width = ([1, 4, 16], 1024) if lab.quick else ([1, 2, 4, 16, 64], 4096)
    cases = []
    for case in grid(_targets(lab), n_random_features=width):
        cases += grid([case], n_steps=counts, batch_size=[case["n"] // 2, _BATCH_ROWS])
    return run_layerwise(lab, cases)


def _by_batch(table: DataFrame) -> dict[str, DataFrame]:
    small = table.batch_size == _BATCH_ROWS
    return {"full batches": table[~small], f"batches of {_BATCH_ROWS}": table[small]}


def _judge_steps(table: DataFrame) -> Iterator[Claim]:
    for degree, runs in table.groupby("degree"):
        for name, chosen in _by_batch(runs).items():
            errors = chosen.groupby("n_steps").error.median()
            yield Claim(
                f"On the {TARGETS[degree]} target, {errors.index[-1]} steps on {name} clearly beat "
                "one step (the ratio of median errors).",
                errors.iloc[-1] / errors.iloc[0],
                "<=",
                0.7,
            )


def _draw_steps(table: DataFrame, figure: Figure) -> None:
    for ax, (degree, runs) in zip(figure.subplots(1, 2), table.groupby("degree"), strict=True):
        for (name, chosen), colour in zip(_by_batch(runs).items(), (VERMILLION, BLUE), strict=True):
            median_and_range(ax, chosen, "n_steps", "error", color=colour, label=name)
        log_axes(ax, runs.n_steps, "steps on the middle layer")
        title = f"{TARGETS[degree].capitalize()}, d = {runs.d.max()}, n = {runs.n.max():,}"
        ax.set_title(title)
    ax.legend()


# Cubic: a feature of degree three, which neither ReLU's kernel nor the absolute value's holds.


def _measure_cubic(lab: Lab) -> DataFrame:
    d, ns = (6, [512, 2048]) if lab.quick else (9, [1024, 4096])
    cases = grid(degree=3, d=d, n=ns)
    default = run_layerwise(lab, grid(cases, activation="auto"))
    return pd.concat([run_all_methods(lab, cases, activation="cubic"), default], ignore_index=True)


def _judge_cubic(table: DataFrame) -> Iterator[Claim]:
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


def _draw_cubic(table: DataFrame, figure: Figure) -> None:
    errors, correlations = figure.subplots(1, 2)
    draw_methods(errors, table[table.activation != "auto"], "n", "rows")
    errors.set_title(f"Cubic, d = {table.d.max()}")
    for name, label, style in (("cubic", "cubic", "-"), ("auto", "ReLU or absolute value", "--")):
        runs = finals(table, activation=name)
        median_and_range(
            correlations, runs, "n", "correlation", color=VERMILLION, linestyle=style, label=label
        )
    log_axes(correlations, runs.n, "rows", "correlation with the hidden feature")
    correlations.set_yscale("linear")
    correlations.legend(title="activation", loc="center")
    shared_legend(figure, errors)


# Samples: error against the number of rows, beside kernels and ordinary networks.


def _measure_samples(lab: Lab) -> DataFrame:
    if lab.quick:
        cases = grid(degree=1, d=32, n=[512, 2048]) + grid(degree=2, d=8, n=[512, 2048])
    else:
        cases = grid(degree=1, d=64, n=[256, 1024, 4096])
        cases += grid(degree=2, d=16, n=[1024, 4096, 8192, 16384])
    return run_all_methods(lab, cases)


def _judge_samples(table: DataFrame) -> Iterator[Claim]:
    for degree, others in ((1, (RBF, NTK)), (2, (RBF, NTK, TWO_LAYERS))):
        for other in others:
            yield Claim(
                f"On the {TARGETS[degree]} target, layer-wise training clearly beats {other} at "
                "the most rows (the ratio of median errors).",
                error_ratio(finals(table, degree=degree), other),
                "<=",
                0.6,
            )


def _draw_samples(table: DataFrame, figure: Figure) -> None:
    for ax, (degree, runs) in zip(figure.subplots(1, 2), table.groupby("degree"), strict=True):
        draw_methods(ax, runs, "n", "rows")
        ax.set_title(f"{TARGETS[degree].capitalize()}, d = {runs.d.max()}")
    shared_legend(figure, ax)


# Dimension: error against d, with the rows fixed and with as many as the theory asks for.

_RULES = {1: "n = d^2", 2: "n = d^4 / 8"}


def _measure_dimension(lab: Lab) -> DataFrame:
    if lab.quick:
        fixed = grid(degree=1, d=[16, 32], n=1024) + grid(degree=2, d=[6, 10], n=1024)
        single, quadratic = [16, 32, 64], [6, 8, 12]
    else:
        fixed = grid(degree=1, d=[16, 64, 128], n=1024)
        fixed += grid(degree=2, d=[8, 16, 24], n=4096)
        single, quadratic = [16, 32, 64, 128], [8, 12, 16, 24]
    growing = [{"degree": 1, "d": d, "n": d**2} for d in single]
    growing += [{"degree": 2, "d": d, "n": d**4 // 8} for d in quadratic]
    tables = [
        run_all_methods(lab, fixed).assign(rows="fixed"),
        run_layerwise(lab, growing).assign(rows="growing"),
    ]
    return pd.concat(tables, ignore_index=True)


def _judge_dimension(table: DataFrame) -> Iterator[Claim]:
    for degree, rule in _RULES.items():
        yield Claim(
            f"On the {TARGETS[degree]} target, {rule} rows keep the error from growing with d (the "
            "log-log slope).",
            log_log_slope(finals(table, degree=degree, rows="growing"), "d", "error"),
            "<=",
            0.0,
        )


def _draw_dimension(table: DataFrame, figure: Figure) -> None:
    *panels, growing = figure.subplots(1, 3)
    for ax, (degree, rule), style in zip(panels, _RULES.items(), ("-", "--"), strict=True):
        runs, name = finals(table, degree=degree, rows="fixed"), TARGETS[degree]
        draw_methods(ax, runs, "d", "d")
        ax.set_title(f"{name.capitalize()}, n = {runs.n.max():,}")
        runs = finals(table, degree=degree, rows="growing")
        median_and_range(
            growing, runs, "d", "error", color=VERMILLION, linestyle=style, label=f"{name}, {rule}"
        )
    log_axes(growing, finals(table, rows="growing").d, "d")
    growing.set_title("Layer-wise, as the rows grow with d")
    growing.set_ylim(bottom=0.6 * growing.get_ylim()[0])  # Room for the legend.
    growing.legend(loc="lower left")
    shared_legend(figure, ax)


# Depth: the separation of depths, on the centred `relu(x' A x)` with rows in plenty.

_N_STEPS = 8
_SEVERAL = f"{LAYERWISE}, {_N_STEPS} steps"


def _measure_depth(lab: Lab) -> DataFrame:
    ds, widths, n, updates = [4, 8, 16], [16, 64, 256, 1024], 32768, 2048
    if lab.quick:
        ds, widths, n, updates = [4, 12], [16, 64, 256], 8192, 256
    cases = grid(degree=2, link="relu", d=ds, n=n)
    networks = grid(method=TWO_LAYERS, width=widths, updates=updates)
    networks += grid(method=TOGETHER, width=64, updates=updates)
    tables = [run_layerwise(lab, cases), tuned(lab, grid(cases, networks))]
    tables += [run_layerwise(lab, grid(cases, n_steps=_N_STEPS)).assign(method=_SEVERAL)]
    return pd.concat(tables, ignore_index=True)


def _judge_depth(table: DataFrame) -> Iterator[Claim]:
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


def _draw_depth(table: DataFrame, figure: Figure) -> None:
    panels = figure.subplots(1, table.d.nunique(), sharey=True, squeeze=False)[0]
    for ax, (d, runs) in zip(panels, finals(table).groupby("d"), strict=True):
        two = finals(runs, method=TWO_LAYERS)
        median_and_range(ax, two, "width", "error", color=COLOURS[TWO_LAYERS], label=TWO_LAYERS)
        for method, style in (LAYERWISE, "--"), (_SEVERAL, ":"), (TOGETHER, "--"):
            error = finals(runs, method=method).error.median()
            ax.axhline(error, color=COLOURS.get(method, VERMILLION), linestyle=style, label=method)
        log_axes(ax, two.width, "width of the two-layer network")
        ax.set_title(f"d = {d}")
        ax.label_outer()
    shared_legend(figure, ax)


# Extensions, which the paper does not treat: a target of two features, and one of an image.

_SIDE = 10
_EXTENSIONS: dict[str, tuple[int, str, str, Row]] = {
    "two features": (8, "one learned feature", "two", {"n_components": 2}),
    "images": (_SIDE**2, "a dense first layer", "convolutional", {"image_shape": (_SIDE, _SIDE)}),
}


def _measure_extensions(lab: Lab) -> DataFrame:
    ns, tables = [512, 2048] if lab.quick else [512, 2048, 4096], []
    for link, (d, plain, extended, options) in _EXTENSIONS.items():
        cases = grid(degree=2, d=d, link=link, n=ns)
        for name, own in (plain, {}), (extended, options):
            runs = run_layerwise(lab, grid(cases, [own], n_steps="auto"))
            tables.append(runs.assign(method=name))
        tables.append(tuned(lab, grid(cases, method=RBF)))
    return pd.concat(tables, ignore_index=True)


def _judge_extensions(table: DataFrame) -> Iterator[Claim]:
    subjects = "two learned features clearly beat", "a convolutional first layer clearly beats"
    for (link, (_, plain, extended, _)), words in zip(_EXTENSIONS.items(), subjects, strict=True):
        errors = finals(table, link=link, n=table.n.max()).groupby("method").error.median()
        yield Claim(
            f"On a target of {link}, {words} {plain} and {RBF} (the ratio of median errors, to "
            "the better).",
            errors[extended] / errors[[plain, RBF]].min(),
            "<=",
            0.6,
        )


def _draw_extensions(table: DataFrame, figure: Figure) -> None:
    for ax, (link, (_, *names, _)) in zip(figure.subplots(1, 2), _EXTENSIONS.items(), strict=True):
        for method, colour in zip([*names, RBF], (BLUE, VERMILLION, COLOURS[RBF]), strict=True):
            runs = finals(table, link=link, method=method)
            median_and_range(ax, runs, "n", "error", color=colour, label=method)
        log_axes(ax, runs.n, "rows")
        ax.set_title(f"A target of {link}")
        ax.legend()


EXPERIMENTS = (
    Experiment("feature", _measure_feature, _judge_feature, _draw_feature, inches=(10.0, 3.2)),
    Experiment("samples", _measure_samples, _judge_samples, _draw_samples),
    Experiment(
        "dimension", _measure_dimension, _judge_dimension, _draw_dimension, inches=(10.0, 3.5)
    ),
    Experiment("depth", _measure_depth, _judge_depth, _draw_depth, inches=(9.0, 3.3)),
    Experiment("steps", _measure_steps, _judge_steps, _draw_steps, inches=(9.0, 3.2)),
    Experiment("cubic", _measure_cubic, _judge_cubic, _draw_cubic),
    Experiment("extensions", _measure_extensions, _judge_extensions, _draw_extensions),
)
