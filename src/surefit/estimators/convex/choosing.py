"""`alpha="auto"`: a path of rough, warm-started fits, judged by their loss on held-out rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefit.core.problem import Problem
from surefit.core.rows import Rows
from surefit.core.runtime.deadline import Deadline
from surefit.networks.interface import Network

_MOST_ROWS, _MOST_ENTRIES = 50_000, 2**25
_HELD_SHARE = 0.2
_FEWEST_ROWS = 10
_WANTED_HELD, _MOST_FOLDS = 500, 5  # A small table is split again until this many are held out.
_FIRST, _FALL, _MOST_STEPS = 0.03, 3.0, 9  # Of the largest useful alpha, and from step to step.
_LEAST_GAIN = 0.005
_UNJUDGED = 0.01  # Of the largest useful alpha, if no rows can be held out.

# Takes a problem and a network to start from, and gives a network.
RoughFit = Callable[[Problem, Network | None], Network]


class AlphaStep(NamedTuple):
    """One alpha that `alpha="auto"` tried.

    Attributes
    ----------
    alpha : float
        The penalty.
    loss : float
        The mean loss on the held-out rows.
    n_neurons : int
        The neurons in use, on the first split.

    Examples
    --------
    >>> from surefit import GatedReLURegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> model = GatedReLURegressor("auto", gates=10, random_state=0).fit(X, X[:, 0] ** 2)
    >>> model.alpha_path_[-1].loss < model.alpha_path_[0].loss
    True
    """

    alpha: float
    loss: float
    n_neurons: int


class Choice(NamedTuple):
    """In the units of `Problem.alpha`. `start` is a network near the optimum, if there is one."""

    alpha: float
    path: list[AlphaStep]
    start: Network | None


def choose_alpha(
    problem: Problem,
    largest_alpha: Callable[[Problem], float],
    fit: RoughFit,
    rng: np.random.Generator,
    deadline: Deadline,
) -> Choice:
    """Alpha falls until a step gains nothing. If the first step was the best, it rises instead."""
    rows = problem.rows
    rows = rows.sample(int(min(_MOST_ROWS, max(_MOST_ENTRIES / rows.row_entries, 5000))))
    X, Y = rows.gather(lambda block: block.X), rows.gather(lambda block: block.Y)
    weight = rows.gather(lambda block: block.weight)[:, 0]

    def on(own: NDArray) -> Problem:
        shares = weight[own] / weight[own].sum()
        return replace(problem, rows=Rows(X[own], Y[own], shares, n_outputs=rows.n_outputs))

    held_out = _held_out(Y, problem, rng)
    folds = [on(np.flatnonzero(~held)) for held in held_out]
    largest = largest_alpha(folds[0] if folds else on(np.arange(len(Y)))) or 1.0
    if not folds:
        return Choice(_UNJUDGED * largest, [], None)

    def held_out_loss(predictors: list[Callable[[NDArray], NDArray]]) -> float:
        total = 0.0
        for held, predict in zip(held_out, predictors, strict=True):
            total += weight[held] @ problem.loss.evaluate(predict(held), Y[held])[0].sum(axis=1)
        return float(total / sum(weight[held].sum() for held in held_out))

    def constant(fold: Problem) -> Callable[[NDArray], NDArray]:
        return lambda held: np.tile(fold.best_constant, (held.sum(), 1))

    def outputs(network: Network) -> Callable[[NDArray], NDArray]:
        return lambda held: network.predict(X[np.flatnonzero(held)][:, : network.n_features])

    path = [AlphaStep(largest, held_out_loss(list(map(constant, folds))), 0)]
    fitted: dict[float, list[Any]] = {}

    def gains(alpha: float, starts: list[Any]) -> bool:
        least = min(step.loss for step in path[1:] or path)
        networks = [fit(fold.varied(alpha), own) for fold, own in zip(folds, starts, strict=True)]
        loss = held_out_loss(list(map(outputs, networks)))
        path.append(
            AlphaStep(alpha, loss if math.isfinite(loss) else math.inf, networks[0].n_neurons)
        )
        fitted[alpha] = networks
        return loss < (1 - _LEAST_GAIN) * least and not deadline.expired

    first = alpha = _FIRST * largest
    gains(first, [None] * len(folds))
    while len(path) <= _MOST_STEPS and not deadline.expired and gains(alpha / _FALL, fitted[alpha]):
        alpha /= _FALL
    if alpha == first:
        while (
            alpha * _FALL < largest and not deadline.expired and gains(alpha * _FALL, fitted[alpha])
        ):
            alpha *= _FALL
    path.sort(reverse=True)
    best = int(np.argmin([step.loss for step in path]))
    start = fitted[path[best].alpha][0] if best else None
    # The noise in a price falls as the root of the rows.
    share = folds[0].rows.n_rows / problem.rows.n_rows
    alpha = _between_steps(path, best) * math.sqrt(share) if best else 2 * largest
    return Choice(alpha, path, start)


def _held_out(Y: NDArray, problem: Problem, rng: np.random.Generator) -> list[NDArray]:
    """Masks that each leave every class, or every output's events, to train on."""
    if len(Y) < _FEWEST_ROWS:
        return []
    c, order = problem.rows.n_outputs, rng.permutation(len(Y))
    is_counted = problem.loss.classifies or problem.loss.link == "log"
    kinds = (Y[:, :c] > 0) @ np.arange(1, c + 1) if is_counted else np.zeros(len(Y))
    order = order[np.argsort(kinds[order], kind="stable")]
    folds = np.empty(len(Y), int)
    folds[order] = np.arange(len(Y)) % round(1 / _HELD_SHARE)
    names, counts = np.unique(kinds, return_counts=True)
    folds[np.isin(kinds, names[counts == 1])] = -1
    count = min(math.ceil(_WANTED_HELD / (_HELD_SHARE * len(Y))), _MOST_FOLDS)
    return [held for fold in range(count) if (held := folds == fold).any()]


def _between_steps(path: list[AlphaStep], best: int) -> float:
    """The lowest point of the parabola through the best step and its neighbours."""
    if best == len(path) - 1 or math.inf in (path[best - 1].loss, path[best + 1].loss):
        return path[best].alpha
    alphas, losses, _ = np.array(path[best - 1 : best + 2]).T
    bend, slope, _ = np.polyfit(np.log(alphas / alphas[1]), losses / losses[0], 2)
    return float(np.clip(alphas[1] * np.exp(-slope / (2 * bend)), alphas[2], alphas[0]))
