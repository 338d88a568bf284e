"""Test accuracy of path-regularised networks, beside tuned gradient methods."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pandas import DataFrame
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from surefit.datasets import load_images, make_spirals
from surefit.estimators.convex.parallel import ParallelReLUClassifier
from surefit.experiments.baselines import DenseModel, ParallelModel, Recipe
from surefit.experiments.baselines.training import Scorable, Task, train, train_lbfgs
from surefit.experiments.drawing import log_ticks, shared_legend
from surefit.experiments.experiment import Claim, Experiment
from surefit.experiments.lab import Lab, Row, grid
from surefit.experiments.path_regularization.optima import fit_summary
from surefit.plot.canvas import GREY, INK, series_colour, series_marker

# Spirals: the path penalty against weight decay, each tuned on validation rows.

_PATH_PENALTY = "path penalty"
_WIDTHS = {"two layers": (128,), "three layers": (48, 48)}
_TITLES = {
    _PATH_PENALTY: "Three layers, path penalty",
    "two layers": "Two layers, weight decay",
    "three layers": "Three layers, weight decay",
}
_PARTS = {"train": 120, "validation": 400, "test": 2000}
_SUCCESS, _CLEAR_LEAD = 0.95, 0.02
_AXIS = np.linspace(-2.3, 2.3, 90)


def _rows(part: str, seed: int) -> tuple[NDArray, NDArray]:
    state = len(_PARTS) * seed + list(_PARTS).index(part)
    X, y = make_spirals(_PARTS[part], noise=0.03, turns=2, random_state=state)
    return 2 * X, y  # Columns of about unit variance.


def _task(alpha: float, seed: int) -> Task:
    return Task.of(*_rows("train", seed), alpha=alpha, loss="log_loss")


def _scores(task: Task, network: Scorable, seed: int) -> Row:
    row: Row = {f"{part}_accuracy": task.accuracy(network, *_rows(part, seed)) for part in _PARTS}
    if seed == 0:
        plane = np.stack(np.meshgrid(_AXIS, _AXIS), axis=-1).reshape(-1, 2)
        row["_map"] = network.predict(plane).reshape(len(_AXIS), -1).round(2)
    return row | {"objective": task.objective(network)}


def _grown(alpha: float, seed: int) -> Row:
    model = ParallelReLUClassifier(alpha, certify="neurons", random_state=seed)
    model.fit(*_rows("train", seed))
    scores = _scores(_task(alpha, seed), model.network_, seed)
    return {"model": _PATH_PENALTY} | fit_summary(model) | scores


def _gradient(model: str, alpha: float, rate: float, steps: int, seed: int) -> Row:
    task, recipe = _task(alpha, seed), Recipe("adam", rate, steps, warmup=0.05)
    return _scores(task, train(DenseModel(task, _WIDTHS[model]), recipe, seed=seed).network, seed)


def _measure_spirals(lab: Lab) -> DataFrame:
    alphas, rates, steps, seeds = [3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6], [0.01, 0.03, 0.1], 3000, 5
    if lab.quick:
        alphas, rates, steps, seeds = [1e-3, 1e-4], [0.03, 0.1], 1000, 3
    shared = {"alpha": alphas, "seed": range(seeds)}
    grown = lab.run(_grown, grid(**shared))
    others = lab.run(_gradient, grid(model=_WIDTHS, rate=rates, steps=steps, **shared))
    return pd.concat([grown, others], ignore_index=True)


def _chosen(table: DataFrame) -> DataFrame:
    """For each model and seed, the run that the validation rows prefer."""
    return table.loc[table.groupby(["model", "seed"]).validation_accuracy.idxmax()]


def _judge_spirals(table: DataFrame) -> Iterator[Claim]:
    accuracy = _chosen(table).pivot(index="seed", columns="model", values="test_accuracy")
    yield Claim(
        "The path-regularised network separates the spirals (its median test accuracy).",
        accuracy[_PATH_PENALTY].median(),
        ">=",
        _SUCCESS,
    )
    for model in _WIDTHS:
        yield Claim(
            f"It is clearly ahead of {model} with tuned weight decay (its median lead in test "
            "accuracy).",
            (accuracy[_PATH_PENALTY] - accuracy[model]).median(),
            ">=",
            _CLEAR_LEAD,
        )


def _draw_spirals(table: DataFrame, figure: Figure) -> None:
    chosen, (X, y) = _chosen(table), _rows("train", 0)
    colours = [series_colour(0), series_colour(1)]
    for ax, (model, title) in zip(figure.subplots(1, 3), _TITLES.items(), strict=True):
        runs = chosen[chosen.model == model]
        outputs = np.array(runs[runs.seed == 0]["_map"].iloc[0])
        ax.contourf(_AXIS, _AXIS, outputs, levels=[-1e30, 0, 1e30], colors=colours, alpha=0.3)
        for arm, colour in enumerate(colours):
            ax.scatter(
                *X[y == arm].T, 14, colour, marker=series_marker(arm), edgecolors=INK, lw=0.4
            )
        low, median, high = 100 * runs.test_accuracy.quantile([0, 0.5, 1])
        ax.set(xticks=[], yticks=[], aspect="equal", title=title)
        ax.set_xlabel(
            f"test accuracy {median:.1f}%\n({low:.1f} to {high:.1f} over {len(runs)} seeds)"
        )


# Images: the paper's convex program on sampled patterns, against gradient methods and a linear
# model. Each method's settings are chosen on a validation split. It is then refitted on all
# training images, and only those fits see the test images. surefit's default is shown too, but no
# claim rests on it: on this many rows, its first rounds are gradient training.

N_COMPONENTS = 128
_CONVEX, _GROWN, _LINEAR = "convex, sampled patterns", "reseeded minibatch rounds", "linear"
_RATES = {
    "orthogonal": [0.015, 0.04],
    "adam": [0.003, 0.01],
    "momentum": [0.1, 0.3],
    "sgd": [0.3, 1.0],
    "lbfgs": [0.0],
}
_SAMPLED_PATTERNS = 40
_VALIDATION_SHARE = 1 / 6
_QUICK_ROWS = 3000


@lru_cache(maxsize=1)
def components(path: Path) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Shuffled training rows and labels, then the test ones, as principal components of pixels."""
    data = load_images(path)
    order = np.random.default_rng(0).permutation(len(data.train_labels))
    pixels, test = (
        images.reshape(len(images), -1) / np.float32(255)
        for images in (data.train_images[order], data.test_images)
    )
    pca = PCA(min(N_COMPONENTS, *pixels.shape), svd_solver="randomized", copy=False, random_state=0)
    X = pca.fit_transform(pixels).astype(np.float64)
    return X, data.train_labels[order], pca.transform(test).astype(np.float64), data.test_labels


def _classify_images(
    path: Path, quick: bool, part: str, model: str, alpha: float, rate: float, seed: int
) -> Row:
    X, y, unseen, answers = components(path)
    if quick:
        X, y = X[:_QUICK_ROWS, :32], y[:_QUICK_ROWS]
    if part == "validation":
        kept = int(len(X) * (1 - _VALIDATION_SHARE))
        X, y, unseen, answers = X[:kept], y[:kept], X[kept:], y[kept:]
    unseen = unseen[:, : X.shape[1]]
    if model == _LINEAR:
        linear = LogisticRegression(C=1 / (alpha * len(X)), max_iter=300).fit(X, y)
        return {"accuracy": linear.score(unseen, answers)}
    if model in (_CONVEX, _GROWN):
        ours = ParallelReLUClassifier(alpha, tol=0.01, random_state=seed)
        if model == _CONVEX:
            ours.set_params(gated=True, tol=0.02, patterns=8 if quick else _SAMPLED_PATTERNS)
        else:
            ours.set_params(certify="neurons", max_iter=2)
        return fit_summary(ours.fit(X, y)) | {"accuracy": ours.score(unseen, answers)}
    task = Task.of(X, y, alpha=alpha, loss="log_loss")
    network = ParallelModel(task, 32 if quick else 256, scale=0.3)
    if model == "lbfgs":
        run = train_lbfgs(network, 50, seed=seed)
    else:
        run = train(network, Recipe(model, rate, 40, 512, warmup=0.02), seed=seed)
    accuracy = task.accuracy(run.network, unseen, answers)
    return {"objective": task.objective(run.network), "accuracy": accuracy}


def _measure_images(lab: Lab) -> DataFrame:
    alphas = [1e-3, 1e-2] if lab.quick else [3e-4, 1e-3, 3e-3, 6e-3]
    shared, trials = grid(path=lab.data, quick=lab.quick, part="validation"), []
    for model, rates in {_CONVEX: [0.0], _GROWN: [0.0], _LINEAR: [0.0], **_RATES}.items():
        # Free weights behind fixed gates overfit sooner, so their alphas are larger.
        own = [*alphas[1:], 0.012, 0.024] if model == _CONVEX and not lab.quick else alphas
        trials += grid(shared, model=model, alpha=own, rate=rates, seed=0)
    tuning = lab.run(_classify_images, trials)
    winners = [trials[index] for index in tuning.groupby("model").accuracy.idxmax()]
    finals = lab.run(_classify_images, grid(winners, part="test", seed=range(3)))
    return pd.concat([tuning, finals], ignore_index=True).drop(columns="path")


def _judge_images(table: DataFrame) -> Iterator[Claim]:
    accuracy = table[table.part == "test"].groupby("model").accuracy.mean()
    yield Claim(
        "On test images, the convex program on sampled patterns is ahead of a linear model (its "
        "lead in mean accuracy).",
        accuracy[_CONVEX] - accuracy[_LINEAR],
        ">",
        0.0,
    )
    yield Claim(
        "It is ahead of every tuned gradient method (its lead over the best).",
        accuracy[_CONVEX] - accuracy[list(_RATES)].max(),
        ">",
        0.0,
    )
    least = table[table.part == "validation"].pivot_table("objective", "alpha", "model", "min")
    yield Claim(
        "At each alpha that they share, its training objective is below theirs (the largest ratio "
        "to the best).",
        (least[_CONVEX] / least[list(_RATES)].min(axis=1)).max(),
        "<",
        1.0,
    )


def _draw_images(table: DataFrame, figure: Figure) -> None:
    objectives, validation, test = figure.subplots(1, 3)
    models, tuning = [_CONVEX, _GROWN, *_RATES, _LINEAR], table[table.part == "validation"]
    for index, model in enumerate(models):
        best = tuning[tuning.model == model].groupby("alpha")
        colour = GREY if model == _LINEAR else series_colour(index)
        style: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 4}
        objectives.semilogx(best.objective.min(), **style)
        validation.semilogx(100 * best.accuracy.max(), **style)
        scores = 100 * table[(table.part == "test") & (table.model == model)].accuracy
        test.plot(scores, np.full(len(scores), -index), linestyle="", label=model, **style)
    objectives.set_ylabel("training objective")
    validation.set_ylabel("validation accuracy, %")
    for ax in (objectives, validation):
        log_ticks(ax, tuning.alpha, "alpha")
        ax.tick_params("x", rotation=45)
    test.set_yticks(-np.arange(len(models)), models)
    test.set_xlabel("test accuracy of each seed, %")
    shared_legend(figure, test, 4, fontsize="medium")
    for ax in (objectives, validation, test):
        ax.grid(True, alpha=0.25)


EXPERIMENTS = (
    Experiment("spirals", _measure_spirals, _judge_spirals, _draw_spirals),
    Experiment(
        "images", _measure_images, _judge_images, _draw_images, inches=(10.5, 3.8), needs_data=True
    ),
)
