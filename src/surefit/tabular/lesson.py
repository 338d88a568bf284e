"""A training table, read and checked: what every member learns from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefit.runtime.errors import InputError
from surefit.tabular.encoder import Encoder
from surefit.tabular.frames import Name
from surefit.tabular.held_out_rows import HeldOutRows
from surefit.tabular.holdout import Split, make_splits, names_its_splits
from surefit.tabular.room import room_for_inputs
from surefit.tabular.targets import Target
from surefit.tabular.training_table import LabelledRows, MergedRows


@dataclass(frozen=True, eq=False)
class Lesson:
    """`y` is the encoded target of the distinct rows, and `weight` includes their class weights."""

    rows: LabelledRows
    merged: MergedRows
    plain: Encoder
    ignored: dict[Name, str]
    target: Target
    y: NDArray
    weight: NDArray

    @property
    def names(self) -> list[Name]:
        return list(self.rows.frame.columns)

    @property
    def room(self) -> int:
        """The number of inputs that curves may add."""
        return room_for_inputs(len(self.y)) - self.plain.width

    @property
    def fitted_on(self) -> NDArray:
        return np.bincount(self.rows.used, minlength=self.rows.n_given) > 0

    def as_given(self, encoder: Encoder) -> tuple[NDArray, NDArray, NDArray]:
        """Inputs, targets and weights row for row, so that a proof lines up with the table."""
        inverse = self.merged.distinct.inverse
        y = self.y[inverse]
        return encoder.encode(self.merged.cells, inverse), y, self.target.weigh(y, self.rows.weight)

    def held_out_rows(self, cv: Any, given: tuple[Any, Any, Any], seed: int) -> HeldOutRows | None:
        """`given` is X, y and groups, for a splitter. None if no row can be spared."""
        target, y = self.target, self.y
        made = make_splits(
            cv, self.rows, self.merged, given=given, classes=target.strata(y), seed=seed
        )
        splits = [
            Split(target.weigh(y, split.train), target.weigh(y, split.held_out))
            for split in made
            if split.held_out.any() and target.can_learn(y[split.train > 0])
        ]
        if not splits and names_its_splits(cv):
            raise InputError(
                "No split in cv has both rows to hold out and enough rows or classes to train on. "
                "Pass other splits, or cv=None."
            )
        return HeldOutRows(splits, y, target) if splits else None
