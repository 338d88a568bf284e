"""A search for a small eigenvalue of a kernel that is too large to store.

Nearly parallel rows are what makes it small. So the search begins in small groups of close rows,
and then takes in more and more rows around the best group.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from surefit.ntk.lanczos import top_eigenvector
from surefit.ntk.rayleigh import Quotient, rayleigh_quotient
from surefit.ntk.tiles import ExactTiles, matrix, product
from surefit.runtime.deadline import Deadline

_GROUP_ROWS = 256
_SKETCH_COLUMNS = 16
_GROWTH = 4
_STEPS = 100


def small_quotients(X: NDArray, deadline: Deadline, rng: np.random.Generator) -> Iterator[Quotient]:
    """Rayleigh quotients of the kernel of X, until all rows have been used or the time is up."""
    lengths = np.sqrt(np.vecdot(X, X))
    chosen, vector = _best_group(X, lengths, deadline.share(0.5), rng)
    if quotient := rayleigh_quotient(X[chosen], vector, Deadline()):
        yield quotient
    if deadline.expired:
        return
    closeness = X @ X[chosen[np.abs(vector).argmax()]] / lengths
    closeness[chosen] = np.inf
    order = np.concatenate([chosen, np.argsort(-closeness)[len(chosen) :]])
    while len(vector) < len(X) and not deadline.expired:
        rows = X[order[: _GROWTH * len(vector)]]
        vector = _improved(rows, np.pad(vector, (0, len(rows) - len(vector))), deadline, rng)
        if quotient := rayleigh_quotient(rows, vector, deadline):
            yield quotient


def _best_group(
    X: NDArray, lengths: NDArray, deadline: Deadline, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Halve the rows along random directions. Returns the best group and its eigenvector."""
    sketch = X @ rng.standard_normal((X.shape[1], _SKETCH_COLUMNS)) / lengths[:, None]
    pending, least = [np.arange(len(X))], np.inf
    best = np.array([lengths.argmin()]), np.ones(1)
    # One group is always tried, however short the time.
    while pending and not (deadline.expired and least < np.inf):
        group = pending.pop()
        if len(group) > _GROUP_ROWS:
            heights = sketch[group] @ rng.standard_normal(_SKETCH_COLUMNS)
            pending += np.array_split(group[np.argpartition(heights, len(group) // 2)], 2)
            continue
        values, vectors = eigh(matrix(ExactTiles(X[group])), subset_by_index=(0, 0))
        if values[0] < least:
            least, best = values[0], (group, vectors[:, 0])
    return best


def _improved(X: NDArray, start: NDArray, deadline: Deadline, rng: np.random.Generator) -> NDArray:
    tiles, scale, slowest = ExactTiles(X), -1 / np.vecdot(X, X).max(), 0.0

    def apply(vector: NDArray) -> NDArray | None:
        nonlocal slowest
        # Leave time for the product that proves the bound.
        if deadline.remaining <= 2.5 * slowest:
            return None
        began = deadline.elapsed
        image = product(tiles, vector, deadline)
        slowest = max(slowest, deadline.elapsed - began)
        return None if image is None else scale * image

    # The noise reaches eigenvectors that the start is orthogonal to.
    noise = 1e-6 * rng.standard_normal(len(X)) / np.sqrt(len(X))
    return top_eigenvector(apply, start + noise, tol=1e-6, max_steps=_STEPS)[0]
