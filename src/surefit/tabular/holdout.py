"""Which rows are held out. The choice follows a row's content, not its position."""

import math
from collections.abc import Iterator
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surefit.runtime.errors import InputError
from surefit.tabular.cells import Kind, read_cells
from surefit.tabular.identifiers import FEW_VALUES
from surefit.tabular.training_table import LabelledRows, MergedRows

N_FOLDS = 5
MAX_SPLITS = 200
NEVER_HELD_OUT = -1

# A small table takes further folds until about this many rows have been held out.
_ENOUGH_ROWS = 400

_COUNT_TABLE_ROWS = 1_000
_COUNT_TABLE_REPEATS = 3


class Split(NamedTuple):
    """The weight that each distinct row has in training, and among the held-out rows."""

    train: NDArray
    held_out: NDArray


def assign_folds(
    hashes: NDArray, *, seed: int, n_folds: int = N_FOLDS, classes: NDArray | None = None
) -> NDArray:
    """A fold for each of these hashes of distinct rows. Folds are of equal size.

    With `classes`, integer codes, each class is spread evenly, and one with a single row is
    `NEVER_HELD_OUT`.
    """
    order = np.argsort(pd.util.hash_array(hashes.astype(np.uint64) ^ np.uint64(seed)))
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
        order = order[np.bincount(classes)[classes[order]] > 1]
    folds = np.full(len(hashes), NEVER_HELD_OUT)
    folds[order] = np.arange(len(order)) % n_folds
    return folds


def names_its_splits(cv: Any) -> bool:
    """Whether `cv` is a splitter or a list of splits, and so leaves no choice."""
    return cv is not None and not isinstance(cv, Integral)


def make_splits(
    cv: Any,
    rows: LabelledRows,
    merged: MergedRows,
    *,
    given: tuple[Any, Any, Any],
    classes: NDArray | None,
    seed: int,
) -> list[Split]:
    """The splits that `cv` asks for. `given` is the X, y and groups that were passed to `fit`."""
    groups = given[2]
    if names_its_splits(cv):
        pairs = list(islice(cv.split(*given) if hasattr(cv, "split") else cv, MAX_SPLITS + 1))
        _require_few(len(pairs))
        return [_split(rows, merged, *_times_taken(pair, rows)) for pair in pairs]
    n_folds = N_FOLDS if cv is None else int(cv)
    _require_few(n_folds)
    n_distinct = len(merged.distinct.first)
    n_used = n_folds if cv else min(math.ceil(N_FOLDS * _ENOUGH_ROWS / n_distinct), N_FOLDS)
    if groups is not None:
        folds = _group_folds(groups, rows, n_folds, seed)
    elif _is_count_table(merged, rows.copy_weight):
        return list(_dealt_splits(merged.distinct.weight, rows.copy_weight, n_folds, seed))[:n_used]
    else:
        folds = assign_folds(merged.distinct.hashes, seed=seed, n_folds=n_folds, classes=classes)
        folds = folds[merged.distinct.inverse]
    return [_split(rows, merged, folds != k, folds == k) for k in range(n_used)]


def _require_few(n_splits: int) -> None:
    if n_splits > MAX_SPLITS:
        raise InputError(
            f"cv has over {MAX_SPLITS} splits, and each needs a path of fits. Pass fewer."
        )


def _split(rows: LabelledRows, merged: MergedRows, train: NDArray, held_out: NDArray) -> Split:
    """`train` and `held_out` say how often each row is taken."""
    inverse = merged.distinct.inverse
    return Split(*(np.bincount(inverse, rows.weight * taken) for taken in (train, held_out)))


def _times_taken(pair: Any, rows: LabelledRows) -> list[NDArray]:
    try:
        train, held_out = (np.arange(rows.n_given)[np.asarray(side)] for side in pair)
        return [np.bincount(side, minlength=rows.n_given)[rows.used] for side in (train, held_out)]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"A split in cv does not fit the {rows.n_given} rows of X ({error}). "
            "Pass (train, test) pairs of row positions."
        ) from error


def _group_folds(groups: Any, rows: LabelledRows, n_folds: int, seed: int) -> NDArray:
    labels = np.asarray(groups)
    if labels.shape != (rows.n_given,):
        raise InputError(
            f"groups has shape {labels.shape}, but X has {rows.n_given} rows. "
            "Pass one group per row."
        )
    codes, names = pd.factorize(read_cells(pd.Series(labels[rows.used]), Kind.CATEGORY))
    if len(names) == 1:
        raise InputError("All rows are in one group, so none can be held out. Leave groups out.")
    return assign_folds(pd.util.hash_array(names), seed=seed, n_folds=n_folds)[codes]


def _is_count_table(merged: MergedRows, copy_weight: float) -> bool:
    """Whether a few discrete rows are repeated often.

    New rows will then repeat them too. Holding out all copies of a row would instead ask for a
    combination never seen, and favour a network that predicts nothing.
    """
    weight = merged.distinct.weight
    return (
        len(weight) <= _COUNT_TABLE_ROWS
        and weight.mean() >= _COUNT_TABLE_REPEATS * copy_weight
        and all(len(pd.unique(cells)) <= FEW_VALUES for cells in merged.cells.values())
    )


def _dealt_splits(weight: NDArray, copy_weight: float, n_folds: int, seed: int) -> Iterator[Split]:
    """Deal the copies of each row out to the folds at random."""
    copies = np.ceil(weight.clip(max=2.0**50 * copy_weight) / copy_weight).astype(np.int64)
    dealt = np.random.default_rng(seed).multinomial(copies, np.full(n_folds, 1 / n_folds))
    for held_out in dealt.T:
        yield Split((copies - held_out) * (weight / copies), held_out * (weight / copies))
