"""The linear map from pattern weights to outputs, and the loss's quadratic model through it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dger

from surefit.certificates.problem import Problem, score_outputs
from surefit.losses import Loss, hessian_diagonal
from surefit.networks.features import Features
from surefit.rows import Array, Block, namespace
from surefit.rows.blocks import first
from surefit.solvers.linear import spans

_LEAST_SAMPLE = 2**15


class Design:
    """P patterns with weights W of shape (P, size, c), where size is `slots` times X's columns.

    `build(block, *arguments)` gives each block's `Features`, with `slots` masks for each pattern.
    """

    def __init__(
        self,
        problem: Problem,
        build: Callable[..., Features],
        *arguments: Any,
        slots: int = 1,
    ) -> None:
        self.problem, self.slots = problem, slots
        n_masks, d, self.gram_speedup = problem.rows.combine(first, _install, build, *arguments)
        self.shape = (n_masks // slots, slots * d, problem.rows.n_outputs)

    def move_to(self, W: NDArray, intercept: NDArray) -> float:
        """The loss at these weights, whose outputs and residuals stay in the blocks."""
        return float(self.problem.rows.sum(_score, self.problem.loss, self.by_mask(W), intercept))

    def correlate(self, key: str) -> tuple[NDArray, NDArray]:
        """The weighted `state[key]` against each pattern's features, and against the intercept."""
        by_mask, sums = self.problem.rows.sum(_correlate, key)
        return by_mask.reshape(self.shape), sums

    def by_mask(self, W: NDArray) -> NDArray:
        return W.reshape(len(W) * self.slots, self.shape[1] // self.slots, W.shape[2])

    def mask_indices(self, patterns: NDArray) -> NDArray:
        return spans(patterns, self.slots)


@dataclass(frozen=True)
class Gram:
    """One output's Hessian in some patterns' weights, with the intercept eliminated from it.

    `cross` is the Hessian between those weights and the intercept, and `total` the intercept's own.
    Matrices of one `sample` size come from the same rows.
    """

    matrix: NDArray
    cross: NDArray
    total: float
    sample: float


class Curvature:
    """The loss's Hessian at the design's current outputs.

    `product` is exact. `gram` and `diagonal` leave out softmax's coupling between classes, so for
    that loss they only precondition.
    """

    def __init__(self, design: Design, caution: float) -> None:
        self.design = design
        rows, loss = design.problem.rows, design.problem.loss
        # One entry if all outputs share their curvature, else one for each.
        self.totals = rows.sum(_store_curvature, loss, caution)
        self._common: tuple[NDArray, NDArray, NDArray] | None = None
        self._coupled_budget = 0

    def product(self, W: NDArray, intercept: NDArray) -> tuple[NDArray, NDArray]:
        design = self.design
        by_mask, sums = design.problem.rows.sum(_product, design.by_mask(W), intercept)
        return by_mask.reshape(design.shape), sums

    def gram(self, patterns: NDArray, output: int, rows_per_column: float = np.inf) -> Gram:
        """From a sample of rows, if there are more than this many for each column."""
        design, total = self.design, float(self.totals[output])
        masks, loss = design.mask_indices(patterns), design.problem.loss
        if loss.kinked and len(self.totals) > 2:
            matrix, cross = self._gram_of_one_among_many(masks, output)
            budget = np.inf
        else:
            # A preconditioner needs only a few rows for each of its columns.
            width = max(len(patterns) * design.shape[1], 1)
            budget = max(rows_per_column * width, _LEAST_SAMPLE)
            if loss.coupled:
                # One sample for the whole step spares each class a second factorisation.
                budget = self._coupled_budget = self._coupled_budget or 500 + 4 * width
            elif 2 * budget > design.problem.rows.n_rows:
                budget = np.inf
            matrix, cross, total = design.problem.rows.sum(_gram, masks, output, budget / total)
        if not design.problem.fit_intercept:
            return Gram(matrix, np.zeros_like(cross), np.inf, budget)
        matrix = (
            dger(-1 / total, cross, cross, a=matrix.T, overwrite_a=True).T if len(cross) else matrix
        )
        return Gram(matrix, cross, float(total), budget)

    def _gram_of_one_among_many(self, masks: NDArray, output: int) -> tuple[NDArray, NDArray]:
        """In most rows an output is on the flat side of its kink, and that part is built once."""
        rows = self.design.problem.rows
        if self._common is None or not np.array_equal(self._common[0], masks):
            common, crosses = rows.sum(_common_gram, masks)
            self._common = masks, common, crosses
        _, common, crosses = self._common
        return common + rows.sum(_excess_gram, masks, output), crosses[:, :, output].ravel()

    def diagonal(self, output: int) -> NDArray:
        """Each row's weighted curvature, on this machine."""
        return self.design.problem.rows.gather(lambda block: block.state["separable"][:, output])


def _install(block: Block, build: Callable[..., Features], *arguments: Any) -> tuple[Any, ...]:
    features = block.state["features"] = build(block, *arguments)
    return features.n_masks, features.X.shape[1], features.gram_speedup


def _score(block: Block, loss: Loss, W: Array, intercept: Array) -> Array:
    return score_outputs(block, loss, block.state["features"].outputs(W) + intercept)


def _correlate(block: Block, key: str) -> tuple[Array, Array]:
    return _pull_back(block, block.weight * block.state[key])


def _pull_back(block: Block, Z: Array) -> tuple[Array, Array]:
    return block.state["features"].correlations(Z), namespace(Z).sum(Z, axis=0)


def _store_curvature(block: Block, loss: Loss, caution: float) -> Array:
    diagonal, coupling = loss.curvature(block.state["outputs"], block.Y, caution)
    separable = block.weight * hessian_diagonal(diagonal, coupling)
    block.state.update(diagonal=diagonal, coupling=coupling, separable=separable)
    return namespace(separable).sum(separable, axis=0)


def _product(block: Block, W: Array, intercept: Array) -> tuple[Array, Array]:
    outputs = block.state["features"].outputs(W) + intercept
    bent, coupling = block.state["diagonal"] * outputs, block.state["coupling"]
    if coupling is not None:
        bent -= coupling * namespace(bent).sum(coupling * outputs, axis=1, keepdims=True)
    return _pull_back(block, block.weight * bent)


def _gram(block: Block, masks: Array, output: int, density: float) -> tuple[Array, Array, Array]:
    xp, features = namespace(block.Y), block.state["features"]
    weight = block.state["separable"][:, output]
    if np.isfinite(density):
        weight = thinned(weight, density)
    cross = xp.take(features.correlations(weight[:, None]), masks, axis=0)
    return features.gram(masks, weight), xp.reshape(cross, (-1,)), xp.sum(weight)


def _common_gram(block: Block, masks: Array) -> tuple[Array, Array]:
    xp, features, weights = namespace(block.Y), block.state["features"], block.state["separable"]
    block.state["least"] = xp.min(weights, axis=1)
    crosses = xp.take(features.correlations(weights), masks, axis=0)
    return features.gram(masks, block.state["least"]), crosses


def _excess_gram(block: Block, masks: Array, output: int) -> Array:
    excess = block.state["separable"][:, output] - block.state["least"]
    return block.state["features"].gram(masks, excess)


def thinned(weight: Array, density: float) -> Array:
    """Keep about `density` rows for each unit of weight, reweighted to stand for the rest."""
    xp = namespace(weight)
    chance = xp.clip(density * weight, 1e-300, 1.0)
    count = xp.floor(xp.cumulative_sum(chance, include_initial=True) + 0.5)
    return xp.where(count[1:] > count[:-1], weight / chance, 0.0)
