"""A training objective, and the one scorer of every network that is trained on it."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.losses import Huber, Logistic, Loss, Softmax, SquaredError, SquaredHinge
from surefit.runtime.errors import InputError


class Scorable(Protocol):
    @property
    def penalty(self) -> float: ...

    def predict(self, X: ArrayLike) -> NDArray: ...


@dataclass(frozen=True, eq=False)
class Task:
    """The mean loss plus alpha times a network's own penalty. Y (n, c) is coded for the loss."""

    X: NDArray
    Y: NDArray
    loss: Loss
    alpha: float
    fit_intercept: bool = True
    classes: NDArray | None = None

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        *,
        alpha: float,
        loss: str = "squared_error",
        huber_delta: float = 1.0,
        fit_intercept: bool = True,
    ) -> Self:
        """The objective of the estimator that has these arguments."""
        X, y = np.asarray(X), np.asarray(y)
        if loss in ("squared_error", "huber"):
            chosen: Loss = Huber(huber_delta) if loss == "huber" else SquaredError()
            return cls(X, y.reshape(len(y), -1).astype(float), chosen, alpha, fit_intercept)
        if loss not in ("log_loss", "squared_hinge"):
            raise InputError(f"loss={loss!r}. Use squared_error, huber, log_loss or squared_hinge.")
        classes = np.unique(y)
        members = (y[:, None] == classes).astype(float)
        if loss == "log_loss" and len(classes) > 2:
            return cls(X, members, Softmax(), alpha, fit_intercept, classes)
        signs = 2 * (members[:, 1:] if len(classes) == 2 else members) - 1
        chosen = Logistic() if loss == "log_loss" else SquaredHinge()
        return cls(X, signs, chosen, alpha, fit_intercept, classes)

    def objective(self, network: Scorable) -> float:
        """In float64. Infinite for a run that diverged."""
        with np.errstate(all="ignore"):
            losses = self.loss.evaluate(network.predict(self.X), self.Y)[0]
            value = float(losses.sum()) / len(self.X) + self.alpha * network.penalty
        return value if math.isfinite(value) else math.inf

    def accuracy(self, network: Scorable, X: ArrayLike, y: ArrayLike) -> float:
        assert self.classes is not None
        with np.errstate(all="ignore"):
            outputs = network.predict(X)
        winners = outputs.argmax(axis=1) if outputs.shape[1] > 1 else (outputs[:, 0] > 0) * 1
        return float(np.mean(self.classes[winners] == np.asarray(y)))
