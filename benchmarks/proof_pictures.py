"""The proved gap against time and rank, and the time of a proof against rows."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def draw(by_rank: list[dict[str, Any]], by_rows: list[dict[str, Any]], path: Path) -> None:
    alphas = sorted({record["alpha"] for record in by_rank})
    figure = Figure(figsize=(4.4 * len(alphas) + 4.4, 3.8), layout="constrained")
    *panels, rows_panel = figure.subplots(1, len(alphas) + 1)
    for axes, alpha in zip(panels, alphas, strict=True):
        for record in (record for record in by_rank if record["alpha"] == alpha):
            seconds, objectives, bounds = np.array(record["history"]).T
            gaps, label = 1 - bounds / objectives, str(record["features"])
            axes.step(seconds, gaps, where="post", marker="o", markevery=[-1], label=label)
        axes.set(title=f"concrete, alpha {alpha:g}", xlabel="seconds", ylabel="proved gap")
        own = [r for r in by_rows if r["alpha"] == alpha and r["features"] == 4]
        sizes, seconds = [r["rows"] for r in own], [r["seconds"] for r in own]
        rows_panel.plot(sizes, seconds, marker="o", label=f"alpha {alpha:g}")
    panels[0].legend(title="features", loc="lower left")
    rows_panel.set(
        title="power_plant, 4 features", xlabel="rows", ylabel="seconds to a gap of 0.1%"
    )
    rows_panel.legend()
    for axes in figure.axes:
        axes.set(xscale="log", yscale="log")
        axes.grid(alpha=0.25)
    figure.savefig(path, dpi=110)
