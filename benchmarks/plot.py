"""Suboptimality against time: one picture per suite, one panel per case."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.results import Result


def draw(results: dict[str, Result], path: Path) -> None:
    columns = min(len(results), 3 if len(results) in (5, 6) else 2)
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(max(5 * columns, 7), 3.3 * rows + 0.5), layout="constrained")
    for place, (title, result) in enumerate(results.items(), start=1):
        axes = figure.add_subplot(rows, columns, place, title=title)
        _panel(axes, result)
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=120)


def _panel(axes: Axes, result: Result) -> None:
    grown = result.suite == "grown"
    # Grown networks have no known optimum, so the scale runs through zero to show who ends lower.
    floor = -np.inf if grown else result.accuracy / 100
    for name, timing in ({"surefit": result.ours} | result.peers).items():
        points = timing.run.curve
        solutions_only = len(points) <= 1 and name != "surefit"
        if solutions_only:
            points = sorted(score for run in result.runs[name] for score in run.scores)
        seconds, values = np.reshape(points, (-1, 2)).T
        errors = np.maximum(np.minimum.accumulate(values) / result.reference - 1, floor)
        style = {"color": "black", "linewidth": 2.2} if name == "surefit" else {}
        marked = None if solutions_only else [-1]
        axes.plot(seconds, errors, label=name, marker="o", markersize=4, markevery=marked, **style)
    axes.axhline(result.accuracy, color="grey", linestyle=":", label="target")
    axes.set(xscale="log", xlabel="seconds")
    if grown:
        axes.set_yscale("symlog", linthresh=result.accuracy, linscale=0.5)
        lowest = min(result.ours.run.best / result.reference - 1, -result.accuracy)
        axes.set(ylabel="objective / best baseline - 1", ylim=(2 * lowest, 3))
    else:
        axes.set(yscale="log", ylabel="relative suboptimality", ylim=(floor / 2, 10))
    axes.grid(alpha=0.25)
