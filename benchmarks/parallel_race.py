"""Race a parallel network on images: python -m benchmarks.parallel_race IMAGES. See README.md."""

import argparse
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import surefit
from benchmarks.memory import PeakMemory
from surefit.experiments.baselines import ParallelModel, Task, train, train_lbfgs
from surefit.experiments.path_regularization.accuracy import components
from surefit.solvers.descent.first_order import Recipe

_ACCURACY = 1e-3
_CLOSE_ENOUGH = 0.85
# Subnetworks, the first layer's starting scale, the method, its rate and its batch size.
_GRID = [
    (100, 0.3, "adam", 0.01, 512),
    (256, 0.3, "adam", 0.003, 256),
    (256, 0.3, "adam", 0.01, 512),
    (256, 0.3, "adam", 0.02, 1024),
    (256, 0.1, "adam", 0.01, 512),
    (256, 1.0, "adam", 0.01, 512),
    (256, 0.3, "orthogonal", 0.02, 1024),
    (256, 0.3, "orthogonal", 0.04, 1024),
    (192, 0.3, "orthogonal", 0.04, 1024),
    (256, 0.3, "orthogonal", 0.04, 2048),
    (256, 0.3, "momentum", 0.3, 256),
    (256, 0.3, "sgd", 1.0, 256),
    (100, 0.3, "lbfgs", None, None),
    (256, 0.3, "lbfgs", None, None),
]


def gradient_run(task: Task, settings: tuple[Any, ...], epochs: int) -> tuple[float, float]:
    """The objective and the seconds."""
    count, scale, method, rate, batch = settings
    model = ParallelModel(task, count, scale=scale)
    if method == "lbfgs":
        run = train_lbfgs(model, epochs, seed=0)
    else:
        run = train(model, Recipe(method, rate, epochs, batch, warmup=0.02), seed=0)
    return task.objective(run.network), run.seconds


def baseline(task: Task, budget: float) -> tuple[float, tuple[Any, ...], int]:
    """The target, the best setting, and its fewest epochs that get there."""
    finals = []
    for settings in _GRID:
        epochs = round(budget / min(gradient_run(task, settings, 1)[1] for _ in range(2)))
        objective, seconds = gradient_run(task, settings, epochs)
        print(f"{settings}: {objective:.5f} after {epochs} epochs, {seconds:.1f} s", flush=True)
        finals.append((objective, settings, epochs))
    best, settings, enough = min(finals)
    target, too_few = best * (1 + _ACCURACY), enough // 2
    while too_few < min(_CLOSE_ENOUGH * enough, enough - 1):
        epochs = (too_few + enough + 1) // 2
        reached = gradient_run(task, settings, epochs)[0] <= target
        too_few, enough = (too_few, epochs) if reached else (epochs, enough)
    return target, settings, enough


def surefit_run(task: Task, y: Any, target: float, seed: int, max_time: float) -> float:
    model = surefit.ParallelReLUClassifier(task.alpha, max_time=max_time, random_state=seed)
    memory = PeakMemory()
    model.fit(task.X, y)
    megabytes = (memory.growth() or math.nan) / 1e6
    if not math.isclose(model.certificate_.objective, task.objective(model.network_), rel_tol=1e-9):
        raise SystemExit("The certificate's objective disagrees with the scorer.")
    steps = (model.history_[at] for at in (0, min(1, model.n_iter_ - 1), -1))
    shown = ", ".join(f"{step.objective:.5f} at {step.seconds:.1f} s" for step in steps)
    print(f"surefit: {shown}; {model.network_.n_subnetworks} subnetworks, {megabytes:.0f} MB")
    return next((step.seconds for step in model.history_ if step.objective <= target), math.inf)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.parallel_race", description=__doc__)
    parser.add_argument("images", type=Path, help="a folder that load_images can read")
    parser.add_argument("--alpha", type=float, default=3e-4)
    parser.add_argument("--budget", type=float, default=10, help="seconds for each baseline")
    options = parser.parse_args()
    X, y = components(options.images)[:2]
    task, times = Task.of(X, y, alpha=options.alpha, loss="log_loss"), []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        surefit.ParallelReLUClassifier(max_time=3).fit(X[:10_000], y[:10_000])
        target, settings, epochs = baseline(task, options.budget)
        # In turns, so that a change in the machine's speed touches both.
        for seed in range(3):
            theirs = gradient_run(task, settings, epochs)[1]
            times.append((theirs, surefit_run(task, y, target, seed, 2 * options.budget)))
    theirs, ours = np.median(times, axis=0)
    print(f"To {target:.5f}, by {settings} in {epochs} epochs: {np.round(times, 1).tolist()}")
    print(f"Medians: {theirs:.1f} s against surefit's {ours:.1f} s, {theirs / ours:.2f} times")


if __name__ == "__main__":
    main()
