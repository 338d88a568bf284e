"""Train many networks with Adam and SGD, and measure them against a proved global optimum.

By default the table is three columns of the diabetes data of Efron, Hastie, Johnstone and
Tibshirani (2004), which scikit-learn ships. Needs torch and matplotlib.
"""

import argparse
import math
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

import surefit

OPTIMISERS = {"Adam": torch.optim.Adam, "SGD": partial(torch.optim.SGD, momentum=0.9)}
LOOKS = {"Adam": ("#0072B2", "o", -0.17), "SGD": ("#D55E00", "s", 0.17)}  # Colour, marker, shift.
MOST_FEATURES = 7
CLOSE = 1e-3  # A run this near the bound counts as having found the optimum.
DIVERGED = 1.0  # Twice the objective of predicting the mean.


@dataclass(frozen=True)
class Plan:
    widths: tuple[int, ...]
    rates: dict[str, tuple[float, ...]]
    seeds: int
    steps: int


FULL = Plan(
    widths=(4, 16, 32, 64, 128),
    rates={"Adam": (0.01, 0.03, 0.1, 0.3), "SGD": (0.25, 0.5, 1.0, 2.0)},
    seeds=3,
    steps=3000,
)
QUICK = Plan(widths=(2, 16), rates={"Adam": (0.01, 0.03), "SGD": (0.1, 0.3)}, seeds=2, steps=150)


def read_rows(arguments: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """Standardised features and target."""
    if arguments.csv is None:
        table = load_diabetes(as_frame=True).frame
        target = arguments.target or "target"
        features = arguments.features or ["bmi", "bp", "s5"]
    else:
        table = surefit.read_table(arguments.csv)
        target = arguments.target or table.columns[-1]
        features = arguments.features or [name for name in table if name != target]
    numeric = table.select_dtypes(["number", "bool"])
    if unusable := [name for name in [*features, target] if name not in numeric]:
        raise ValueError(
            f"No numeric column is named {unusable[0]!r}. Choose --features and --target from "
            f"{list(numeric)}."
        )
    if not 1 <= len(features) <= MOST_FEATURES:
        raise ValueError(
            f"Choose 1 to {MOST_FEATURES} columns with --features, ideally 4 or fewer."
        )
    rows = numeric[[*features, target]].dropna().to_numpy(float)
    if len(np.unique(rows[:, -1])) < 2:
        raise ValueError(f"{target!r} does not vary in the complete rows. Choose another --target.")
    print(f"{len(rows):,} complete rows; {target} from {', '.join(features)}")
    return scale(rows[:, :-1]), scale(rows[:, -1])


def initial_weights(width: int, n_features: int, seeds: int) -> list[torch.Tensor]:
    """Hidden weights with their biases, output weights and intercept, as torch.nn.Linear draws."""
    hidden, output = [], []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        hidden.append(rng.uniform(-1, 1, (width, n_features + 1)) / n_features**0.5)
        output.append(rng.uniform(-1, 1, (1, width + 1)) / width**0.5)
    parts = np.array(hidden), *np.split(np.array(output), [width], axis=2)
    return [torch.tensor(part, dtype=torch.float32, requires_grad=True) for part in parts]


def losses(weights: list[torch.Tensor], columns: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Half the mean squared error of each network in a stack. `columns` ends in a row of ones."""
    hidden, output, intercept = weights
    predictions = output @ (hidden @ columns).relu_() + intercept
    return (predictions[:, 0] - y).square().mean(dim=1) / 2


def share_of_rate(progress: float) -> float:
    """A short warm-up, which lets larger rates survive the start, and a cosine decay to zero."""
    return min(progress / 0.05, 1) * math.cos(math.pi / 2 * progress) ** 2


def train(X: np.ndarray, y: np.ndarray, alpha: float, name: str, width: int, plan: Plan) -> list:
    """One run for each learning rate and seed, side by side, on all rows at every step.

    Both optimisers treat each weight on its own, so the stacked runs do not affect each other.
    """
    rates = plan.rates[name]
    stacks = [initial_weights(width, X.shape[1], plan.seeds) for _ in rates]
    groups = []
    for rate, (hidden, output, intercept) in zip(rates, stacks, strict=True):
        groups.append({"params": [hidden, output], "lr": rate, "weight_decay": alpha})
        groups.append({"params": [intercept], "lr": rate})
    optimiser = OPTIMISERS[name](groups)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: share_of_rate(step / plan.steps)
    )

    def joined() -> list[torch.Tensor]:
        return [torch.cat(parts) for parts in zip(*stacks, strict=True)]

    exact = torch.tensor(np.vstack([X.T, np.ones(len(X))])), torch.tensor(y)
    single = [part.float() for part in exact]
    for _ in range(plan.steps):
        optimiser.zero_grad()
        losses(joined(), *single).sum().backward()
        optimiser.step()
        schedule.step()

    hidden, output, intercept = weights = [part.detach().double() for part in joined()]
    # The least weight decay that gives the same function, so that no run pays for imbalance.
    penalties = (hidden.norm(dim=2) * output[:, 0].abs()).sum(dim=1)
    objectives = losses(weights, *exact) + alpha * penalties
    objectives[~(objectives < DIVERGED)] = np.inf
    return [
        {
            "optimiser": name,
            "width": width,
            "rate": rate,
            "seed": seed,
            "objective": objectives[run].item(),
            "weights": (
                hidden[run, :, :-1].T.numpy(),
                hidden[run, :, -1].numpy(),
                output[run].T.numpy(),
                intercept[run, 0].numpy(),
            ),
        }
        for run, (rate, seed) in enumerate(product(rates, range(plan.seeds)))
    ]


def train_all(X: np.ndarray, y: np.ndarray, alpha: float, plan: Plan) -> pd.DataFrame:
    # Dead neurons decay into subnormal numbers, on which a CPU is very slow.
    torch.set_flush_denormal(True)
    try:
        cases = product(OPTIMISERS, plan.widths)
        return pd.DataFrame([run for case in cases for run in train(X, y, alpha, *case, plan)])
    finally:
        torch.set_flush_denormal(False)


def against_bound(runs: pd.DataFrame, bound: float) -> pd.DataFrame:
    """Add each run's excess over the bound, and whether its rate has the best median."""
    if (least := runs["objective"].min()) < bound:
        raise AssertionError(
            f"A run reached {least!r}, below the proved bound of {bound!r}. This is a bug."
        )
    runs = runs.assign(excess=runs["objective"] / bound - 1)
    median = runs.groupby(["optimiser", "width", "rate"])["excess"].median()
    tuned = median.groupby(["optimiser", "width"]).idxmin()
    settings = pd.MultiIndex.from_frame(runs[["optimiser", "width", "rate"]])
    return runs.assign(tuned=settings.isin(tuned))


def summary(runs: pd.DataFrame) -> str:
    lines = [
        {
            "optimiser": name,
            "width": width,
            "tuned rate": f"{cell['rate'][cell['tuned']].iloc[0]:g}",
            "its median": f"{cell['excess'][cell['tuned']].median():.3%}",
            "best run": f"{cell['excess'].min():.3%}",
            f"within {CLOSE:.1%}": f"{(cell['excess'] <= CLOSE).sum()} of {len(cell)}",
            "diverged": np.isinf(cell["excess"]).sum(),
        }
        for (name, width), cell in runs.groupby(["optimiser", "width"])
    ]
    return pd.DataFrame(lines).to_string(index=False)


def draw(runs: pd.DataFrame, model: surefit.ReLURegressor) -> Figure:
    certificate, widths = model.certificate_, sorted(set(runs["width"]))
    ours = max(certificate.objective / certificate.lower_bound - 1, 1e-9)
    figure = Figure(figsize=(7.6, 4.6), layout="constrained")
    ax = figure.add_subplot(yscale="log")
    for name, (colour, marker, shift) in LOOKS.items():
        for is_tuned, label in ((True, "tuned rate"), (False, "other rates")):
            chosen = runs[(runs["optimiser"] == name) & (runs["tuned"] == is_tuned)]
            spread = 0.08 * (chosen["seed"] - runs["seed"].mean())
            ax.scatter(
                np.searchsorted(widths, chosen["width"]) + shift + spread,
                chosen["excess"],
                s=40 if is_tuned else 22,
                marker=marker,
                facecolors=colour if is_tuned else "none",
                edgecolors="white" if is_tuned else colour,
                linewidths=0.6,
                zorder=3 if is_tuned else 2,
                label=f"{name}, {label}",
            )
    floor = min(ours, runs["excess"].min()) / 3
    ax.axhline(ours, color="black", label=f"surefit, {model.network_.n_neurons} neurons")
    ax.axhspan(floor, ours, color="0.88", label="the optimum lies here")
    ax.set_ylim(bottom=floor)
    ax.set_xticks(range(len(widths)), widths)
    ax.yaxis.set_major_formatter(lambda excess, _: f"{100 * excess:g}%")
    ax.set(xlabel="width", ylabel="final objective, above the proved bound")
    n_drawn = np.isfinite(runs["excess"]).sum()
    ax.set_title(f"{n_drawn} runs against a bound on every two-layer ReLU network")
    ax.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", type=Path, help="your own table")
    parser.add_argument("--target", help="the column to predict (default: the last)")
    parser.add_argument("--features", nargs="+", help="a few numeric columns")
    parser.add_argument("--alpha", type=float, default=0.003, help="the weight decay")
    parser.add_argument("--max-time", type=float, default=300, help="seconds for each proof")
    parser.add_argument("--quick", action="store_true", help="a few short runs")
    parser.add_argument("-o", "--output", type=Path, default="did-adam-find-the-optimum.png")
    arguments = parser.parse_args(argv)
    if not arguments.output.parent.is_dir():
        parser.error(f"There is no folder {arguments.output.parent}. Make it, or change -o.")
    try:
        X, y = read_rows(arguments)
        settings = {"alpha": arguments.alpha, "max_time": arguments.max_time, "random_state": 0}
        model = surefit.ReLURegressor(certify="global", **settings).fit(X, y)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    certificate = model.certificate_
    if certificate.lower_bound <= 0:
        parser.error("No bound above 0 was proved. Raise --max-time, or choose fewer --features.")
    print(certificate)
    print(f"Bound {certificate.lower_bound:.7g}, {model.network_.n_neurons} neurons\n", flush=True)

    runs = train_all(X, y, arguments.alpha, QUICK if arguments.quick else FULL)
    runs = against_bound(runs, certificate.lower_bound)
    print(f"Final objective, above the bound:\n{summary(runs)}\n")
    draw(runs, model).savefig(arguments.output, dpi=110)
    print(f"Wrote {arguments.output}\n", flush=True)

    best = runs.loc[runs["objective"].idxmin()]
    print(f"The best run: {best['optimiser']}, width {best['width']}, rate {best['rate']:g}.")
    print(surefit.audit(best["weights"], X, y, loss="squared_error", certify="global", **settings))


if __name__ == "__main__":
    main()
