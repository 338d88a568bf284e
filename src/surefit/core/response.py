"""How a network's outputs F meet the target: by a loss, and any exposure and offset columns.

    prediction = exposure * inverse_link(F + offset)

Under an exposure the network learns each row's rate, `y / exposure`, which counts by that exposure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from surefit.core.losses import Loss, Quantile, WithOffset
from surefit.core.metrics import Scores
from surefit.core.moments import is_finite
from surefit.core.rows import Rows
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.wording import quoted

Name = str | int
Cells = Mapping[Name, NDArray]

_LARGEST_LOG = 100.0


def column_named(given: Any, names: Sequence[Name]) -> Name | None:
    """The column with this name or position, if there is one.

    A label that was a whole number goes by that too, unless it is also a position.
    """
    if isinstance(given, bool) or not isinstance(given, str | Integral):
        return None
    if not isinstance(given, str) and 0 <= int(given) < len(names):
        return names[int(given)]
    return str(given) if str(given) in names else None


def named_column(argument: str, given: Any, names: Sequence[Name]) -> Name:
    if (name := column_named(given, names)) is None:
        raise InputError(
            f"{argument} names {given!r:.60}, but X has the columns {quoted(list(names))}. "
            "Give a column's name, or its position from 0."
        )
    return name


@dataclass(frozen=True)
class Response:
    """In its checks, `positions` are the rows' places in the user's table, if not all of it."""

    loss: Loss
    exposure: Name | None = None
    offset: Name | None = None

    @classmethod
    def from_arguments(cls, loss: Loss, arguments: Any, names: Sequence[Name]) -> Self:
        """With the columns, among `names`, that an estimator's `exposure` and `offset` name."""
        exposure, offset = (
            None if given is None else named_column(argument, given, names)
            for argument in ("exposure", "offset")
            for given in [getattr(arguments, argument, None)]
        )
        if exposure is not None and exposure == offset:
            raise InputError(f"exposure and offset both name {offset!r}. Leave one of them out.")
        return cls(loss, exposure, offset)

    @property
    def columns(self) -> list[Name]:
        return [name for name in (self.exposure, self.offset) if name is not None]

    @property
    def training_loss(self) -> Loss:
        is_plain = self.offset is None or self.loss.shift_invariant
        return self.loss if is_plain else WithOffset(self.loss)

    @property
    def has_own_score(self) -> bool:
        return self.loss.link == "log" or isinstance(self.loss, Quantile)

    def best_constant(self, y: NDArray, weight: NDArray, cells: Cells) -> NDArray:
        """The network's output, (1,), that suits a regression's rows best."""
        Y, weight = self.training_rows(y[:, None], weight, cells)
        used = weight > 0
        rows = Rows(np.zeros((used.sum(), 0)), Y[used], weight[used] / weight.sum(), n_outputs=1)
        return self.training_loss.best_constant(rows)

    def weights(self, weight: NDArray, cells: Cells) -> NDArray:
        return weight if self.exposure is None else weight * cells[self.exposure]

    def training_rows(self, Y: NDArray, weight: NDArray, cells: Cells) -> tuple[NDArray, NDArray]:
        """The targets and weights for `training_loss`, from coded targets (n, c)."""
        weight = self.weights(weight, cells)
        if self.exposure is not None:
            Y = Y / np.where(cells[self.exposure] > 0, cells[self.exposure], np.inf)[:, None]
        if self.offset is None:
            return Y, weight
        offset = cells[self.offset][:, None]
        return Y - offset if self.loss.shift_invariant else np.hstack([Y, offset]), weight

    def outputs(self, F: NDArray, cells: Cells, rows: NDArray | slice = slice(None)) -> NDArray:
        """From the network's outputs on these rows to predictions, or to class scores."""
        if self.offset is not None:
            F = F + cells[self.offset][rows, None]
        if not self.loss.classifies:
            F = self.loss.inverse_link(F)
        return F if self.exposure is None else F * cells[self.exposure][rows, None]

    def loss_scores(
        self, y: NDArray, predicted: NDArray, weight: NDArray, exposure: NDArray | None
    ) -> Scores:
        """The mean `deviance` under a log link, or the `pinball` loss, per unit of exposure."""
        is_log = self.loss.link == "log"
        if not self.has_own_score:
            return {}
        if exposure is not None:
            used = exposure > 0
            y, predicted = (own[used] / exposure[used] for own in (y, predicted))
            weight = (weight * exposure)[used]
        F = np.log(predicted.clip(1e-300)) if is_log else predicted
        mean = float(
            np.average(self.loss.evaluate(F[:, None], y[:, None])[0][:, 0], weights=weight)
        )
        return {"deviance": 2 * mean} if is_log else {"pinball": mean}

    def check(self, cells: Cells, positions: NDArray | None = None) -> None:
        """Refuse an exposure or an offset that no prediction can use."""
        for name in self.columns:
            role, wanted, is_good = "offset", "", is_finite(cells[name])
            if name == self.exposure:
                role, wanted, is_good = "exposure", " of 0 or more", is_good & (cells[name] >= 0)
            elif self.loss.link == "log":
                wanted = f": a logarithm, within {_LARGEST_LOG:g} of 0"
                is_good = np.abs(cells[name]) <= _LARGEST_LOG
            if not is_good.all():
                at = int(is_good.argmin())
                raise InputError(
                    f"The {role} column {name!r} holds {cells[name][at]:g} in {_row(at, positions)}"
                    f", and each row needs a finite number{wanted}. Correct or drop such rows."
                )

    def check_targets(
        self, Y: NDArray, cells: Cells, labels: Sequence[Any], positions: NDArray | None = None
    ) -> None:
        """Refuse finite numbers (n, c) that the loss cannot take. `labels` name their columns."""
        (low, high), name = self.loss.target_range, self.loss.name
        for y, label in zip(Y.T, labels, strict=True):
            if (is_outside := (y < low) | (y > high)).any():
                at, wanted = int(is_outside.argmax()), f"from {low:g} to {high:g}"
                if high == np.inf:
                    wanted = "above 0" if 0 < low < 1e-300 else f"of {low:g} or more"
                raise InputError(
                    f"{_target(label)} holds {y[at]:g} in {_row(at, positions)}, and loss={name!r} "
                    f"needs numbers {wanted}. Correct or drop such rows, or use another loss."
                )
            if self.exposure is None:
                continue
            if (is_impossible := (cells[self.exposure] == 0) & (y != 0)).any():
                at = int(is_impossible.argmax())
                raise InputError(
                    f"The exposure column {self.exposure!r} is 0 in {_row(at, positions)}, where "
                    f"{_target(label)} is {y[at]:g}. Nothing can happen without exposure: correct "
                    "or drop such rows."
                )

    def require_evidence(
        self, has_events: NDArray, labels: Sequence[Any], *, has_exposure: bool
    ) -> None:
        """Given which targets, and whether the exposure, are ever above 0 in a row with weight."""
        if not has_exposure:
            raise InputError(f"The exposure column {self.exposure!r} is 0 in every row. Check it.")
        if self.loss.link == "log" and not has_events.all():
            raise InputError(
                f"{_target(labels[int(has_events.argmin())])} is 0 in every row, so "
                f"loss={self.loss.name!r} has no rate to learn."
            )


def _row(at: int, positions: NDArray | None) -> str:
    return f"row {at if positions is None else positions[at]} (counting from 0)"


def _target(label: Any) -> str:
    return "y" if label is None else f"y, the column {label!r},"
