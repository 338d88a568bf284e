"""Race a parallel network on images: python -m benchmarks.parallel_race IMAGES. See README.md."""

import argparse
import math
import time
import warnings
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import surefit
from benchmarks.memory import PeakMemory
from surefit.descent.first_order import Recipe
from surefit.experiments.baselines import ParallelModel, Task, train, train_lbfgs
from surefit.experiments.path_regularization.images import components

_ACCURACY = 1e-3
_CLOSE_ENOUGH = 0.85
# Subnetworks, the first layer's starting scale, the method, its rate and its batch size.
_GRID = [
    (100, 0.3, "adam", 0.01, 512),
    (256, 0.3, "adam", 0.003, 256),
    (256, 0.3, "adam", 0.01, 512),
    (256, 0.3, "adam", 0.02, 1024),
    (256, 0.1, "adam", 0.003, 512),
    (256, 0.1, "adam", 0.01, 1024),
    (256, 1.0, "adam", 0.01, 512),
    (256, 0.3, "momentum", 0.3, 256),
    (256, 0.3, "sgd", 1.0, 256),
    (100, 0.3, "lbfgs", None, None),
    (256, 0.3, "lbfgs", None, None),
]


def gradient_run(task: Task, settings: tuple[Any, ...], seconds: float) -> tuple[float, float]:
    """The objective and the seconds of a schedule that is sized to last about `seconds`."""
    count, scale, method, rate, batch = settings
    model = ParallelModel(task, count, scale=scale)
    if method == "lbfgs":
        run = train_lbfgs(model, 10**9, seed=0, max_time=seconds)
    else:
        pace = min(train(model, Recipe(method, rate, 1, batch), seed=0).seconds for _ in range(2))
        recipe = Recipe(method, rate, round(seconds / pace), batch, warmup=0.02)
        run = train(model, recipe, seed=0)
    objective = task.objective(run.network)
    print(f"{settings}: {objective:.5f} after {run.epochs} epochs, {run.seconds:.1f} s", flush=True)
    return objective, run.seconds


def baseline(task: Task, budget: float) -> tuple[float, float]:
    """The target, and the time of the shortest schedule of the best setting that reaches it."""
    (best, seconds), settings = min((gradient_run(task, each, budget), each) for each in _GRID)
    target, too_short, enough = best * (1 + _ACCURACY), budget / 2, budget
    while too_short < _CLOSE_ENOUGH * enough:
        length = math.sqrt(too_short * enough)
        objective, took = gradient_run(task, settings, length)
        if objective <= target:
            enough, seconds = length, min(seconds, took)
        else:
            too_short = length
    return target, seconds


def convex_run(task: Task, y: Any, target: float, seed: int, rounds: int) -> float:
    model = surefit.ParallelReLUClassifier(task.alpha, max_iter=rounds, random_state=seed)
    memory, start = PeakMemory(), time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(task.X, y)
    whole, megabytes = time.perf_counter() - start, (memory.growth() or math.nan) / 1e6
    if not math.isclose(model.certificate_.objective, task.objective(model.network_), rel_tol=1e-9):
        raise SystemExit("The certificate's objective disagrees with the scorer.")
    steps = ", ".join(f"{step.objective:.5f} at {step.seconds:.1f} s" for step in model.history_)
    print(f"surefit, seed {seed}: {steps}; {model.network_.n_subnetworks} subnetworks, "
          f"{whole:.0f} s and {megabytes:.0f} MB in all", flush=True)  # fmt: skip
    return next((step.seconds for step in model.history_ if step.objective <= target), math.inf)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.parallel_race", description=__doc__)
    parser.add_argument(
        "images", type=Path, help="a folder that surefit.datasets.load_images reads"
    )
    parser.add_argument("--alpha", type=float, default=3e-4)
    parser.add_argument("--budget", type=float, default=10, help="seconds for each baseline")
    parser.add_argument("--rounds", type=int, default=3, help="after which surefit is stopped")
    options = parser.parse_args()
    X, y = components(options.images)[:2]
    task = Task.of(X, y, alpha=options.alpha, loss="log_loss")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        surefit.ParallelReLUClassifier(max_time=3).fit(X[:10_000], y[:10_000])
        target, theirs = baseline(task, options.budget)
        ours = sorted(convex_run(task, y, target, seed, options.rounds) for seed in range(3))[1]
    print(
        f"To {target:.5f}: {theirs:.1f} s against surefit's {ours:.1f} s, {theirs / ours:.2f} times"
    )


if __name__ == "__main__":
    main()
