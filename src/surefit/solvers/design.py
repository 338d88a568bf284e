"""The design: the linear map from the weights of fixed patterns to the outputs.

    outputs = sum_j diag(mask_j) X W_j + intercept

The matrix of this map is never built. For fixed neurons, a mask is an activation and X is 1. On
many rows, only a few rows' activations are held at a time.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.core.losses import Loss
from surefit.core.problem import Problem, score_outputs
from surefit.core.rows import Array, Block, namespace
from surefit.core.rows.arrays import take_rows
from surefit.core.rows.blocks import even_slices, first
from surefit.core.rows.windows import Window, read
from surefit.networks.atoms import Gates
from surefit.networks.designs.masked import MaskedDesign
from surefit.networks.designs.plain import DenseDesign
from surefit.networks.interface import AtomFamily
from surefit.solvers.linear import spans

_MOST_STORED_ACTIVATIONS = 2**25
_GRAM_STRETCH = 4

_ACTIVATIONS_AT_ONCE = 2**16
_ROWS_AT_ONCE_ELSEWHERE = 8192  # Each call costs more on sparse rows and on other back ends.
# With fewer rows the fused kernel is not worth compiling. With more columns BLAS is as fast.
_FEWEST_FUSED_ROWS, _MOST_FUSED_COLUMNS = 16_000, 512


class Design:
    """P patterns with weights W of shape (P, size, c), where size is `slots` times X's columns.

    `build(block, *arguments)` gives a block's `MaskedDesign`, with `slots` masks for each pattern.
    """

    is_masked = True  # Whether the features are masks times X, as all but the Gram form need.

    def __init__(
        self, problem: Problem, build: Callable[..., MaskedDesign], *arguments: Any, slots: int = 1
    ) -> None:
        self.problem, self.slots = problem, slots
        n_masks, d, self.gram_speedup = problem.rows.combine(first, _install, build, *arguments)
        self.shape: tuple[int, ...] = (n_masks // slots, slots * d, problem.rows.n_outputs)

    def move_to(self, W: NDArray, intercept: NDArray) -> float:
        """The loss at these weights, whose outputs and residuals stay in the blocks."""
        return float(self.problem.rows.sum(_score, self.problem.loss, self.by_mask(W), intercept))

    def correlate(self, key: str) -> tuple[NDArray, NDArray]:
        """The weighted `state[key]` against each pattern's features, and against the intercept."""
        by_mask, sums = self.problem.rows.sum(_correlate, key)
        return self.by_pattern(by_mask), sums

    def by_mask(self, W: NDArray) -> NDArray:
        """What the blocks' features take for these weights."""
        return W.reshape(len(W) * self.slots, self.shape[1] // self.slots, W.shape[2])

    def by_pattern(self, by_mask: NDArray) -> NDArray:
        """The transpose of `by_mask`."""
        return by_mask.reshape(self.shape)

    def norms(self, W: NDArray) -> NDArray:
        return np.sqrt(np.einsum("pkc,pkc->p", W, W))

    def spread(self, values: NDArray) -> NDArray:
        """From a value for each pattern, one for each of its weights."""
        return values[:, None, None]

    def feasible(self, W: NDArray) -> NDArray:
        """The nearest weights that the constraints allow. Here there are none."""
        return W

    def prices(self, correlations: NDArray) -> NDArray:
        return self.norms(self.feasible(correlations))

    def mean_square(self) -> float:
        """Of the features of a pattern that lets every row through."""
        return float(self.problem.rows.sum(_mean_square))

    def mask_indices(self, patterns: NDArray) -> NDArray:
        return spans(patterns, self.slots)


def _install(block: Block, build: Callable[..., MaskedDesign], *arguments: Any) -> tuple[Any, ...]:
    features = block.state["features"] = build(block, *arguments)
    return features.n_masks, features.X.shape[1], features.gram_speedup


def _mean_square(block: Block) -> Array:
    X = block.state["features"].X
    return namespace(X).sum(block.weight[:, 0] @ (X * X))


def _score(block: Block, loss: Loss, W: Array, intercept: Array) -> Array:
    return score_outputs(block, loss, block.state["features"].outputs(W) + intercept)


def _correlate(block: Block, key: str) -> tuple[Array, Array]:
    return correlate_rows(block, block.weight * block.state[key])


def correlate_rows(block: Block, Z: Array) -> tuple[Array, Array]:
    return block.state["features"].correlations(Z), namespace(Z).sum(Z, axis=0)


def neuron_design(problem: Problem, family: AtomFamily, neurons: Gates) -> Design:
    """A neuron's feature is its activation, so a weight is its strength if its length is 1."""
    small = problem.rows.n_rows * len(neurons.hidden) <= _MOST_STORED_ACTIVATIONS
    build = _stored if small else _Recomputed
    return Design(problem, build, family, *neurons)


def _stored(block: Block, family: AtomFamily, hidden: Array, signs: Array) -> MaskedDesign:
    ones = namespace(block.Y).ones_like(block.weight)
    return DenseDesign(family.activations(block.X, hidden, signs), ones)


class _Recomputed:
    """Holds a few rows' activations at a time, so that they stay in the cache."""

    gram_speedup = DenseDesign.gram_speedup

    def __init__(self, block: Block, family: AtomFamily, hidden: Array, signs: Array) -> None:
        self._source, self._family, self._gates = block.source, family, (hidden, signs)
        self._xp, self.n_masks = namespace(block.Y), hidden.shape[0]
        self.X = self._xp.ones_like(block.weight)

    def outputs(self, W: Array) -> Array:
        return atom_outputs(self._family, self._source, *self._gates, W[:, 0, :])

    def correlations(self, Z: Array) -> Array:
        return atom_correlations(self._family, self._source, *self._gates, Z)[:, None, :]

    def gram(self, chosen: Array, weight: Array) -> Array:
        roots = self._xp.sqrt(weight)[:, None]
        parts = (part * roots[own, :] for own, part in self._parts(chosen, _GRAM_STRETCH))
        return reduce(add, (part.T @ part for part in parts))

    def masks(self, chosen: Array) -> Array:
        return self._xp.concat([part for _, part in self._parts(chosen)])

    def _parts(self, chosen: Array, stretch: int = 1) -> Iterator[tuple[slice, Array]]:
        gates = [take_rows(each, chosen) for each in self._gates]
        return _activations_in_parts(self._family, read(self._source), *gates, stretch=stretch)


def atom_outputs(family: AtomFamily, X: Array, hidden: Array, signs: Array, output: Array) -> Array:
    """`activations @ output`. X may be a window."""
    if (fused := _fused(family, X, hidden, signs, output, transposed=False)) is not None:
        return fused
    parts = _activations_in_parts(family, read(X), hidden, signs)
    return namespace(output).concat([part @ output for _, part in parts])


def atom_correlations(family: AtomFamily, X: Array, hidden: Array, signs: Array, Z: Array) -> Array:
    """`activations.T @ Z`. X may be a window."""
    if (fused := _fused(family, X, hidden, signs, Z, transposed=True)) is not None:
        return fused
    parts = _activations_in_parts(family, read(X), hidden, signs)
    return reduce(add, (Z[own, :].T @ part for own, part in parts)).T


def _activations_in_parts(
    family: AtomFamily, X: Array, hidden: Array, signs: Array, *, stretch: int = 1
) -> Iterator[tuple[slice, Array]]:
    """Consecutive rows and their activations, as many at a time as suit a processor's cache."""
    n = X.shape[0]
    step = stretch * max(_ACTIVATIONS_AT_ONCE // max(hidden.shape[0] * family.slots, 1), 256)
    if not isinstance(X, np.ndarray):
        step = max(step, _ROWS_AT_ONCE_ELSEWHERE)
    for own in even_slices(n, -(-n // step)):
        yield own, family.activations(X[own, :], hidden, signs)


def _fused(
    family: AtomFamily, X: Array, hidden: Array, signs: Array, right: Array, *, transposed: bool
) -> NDArray | None:
    """The product from the compiled kernel, or None where that does not apply or does not pay."""
    n, d = X.shape
    pays = n >= _FEWEST_FUSED_ROWS and d <= _MOST_FUSED_COLUMNS
    if family.tree is None or not (pays and isinstance(X, np.ndarray | Window)):
        return None
    from surefit.core.kernels.panels.activations import panel_product

    if not isinstance(X, Window) or (rows := X.plain()) is None:
        rows = np.ascontiguousarray(read(X), np.float64)
    return panel_product(family.tree.children, np.asarray(rows), hidden, signs, right, transposed)
