"""What an audit found, in figures and in words."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.certificates.record import Status
from surefit.core.runtime.arguments import on_host
from surefit.core.runtime.wording import counted, rounded_down, rounded_up
from surefit.estimators.convex.relu import ReLUClassifier, ReLURegressor
from surefit.io.foreign.network import Layer, through

# By whether the network has hidden biases, and an output bias.
_FAMILIES = {
    (True, True): "with the hidden biases penalised like the weights and the output bias free",
    (True, False): "with the hidden biases penalised like the weights and, like this one, with no "
    "output bias",
    (False, True): "with a free output bias and, like this one, with no hidden biases",
    (False, False): "which like this one have no biases at all",
}
_OTHER_PENALTY = " If its training penalised biases differently, it had another objective."


class Suboptimality(NamedTuple):
    """Bounds on `(objective - global optimum) / objective`.

    Attributes
    ----------
    at_least : float
        Shown by a better network.
    at_most : float or None
        Shown by a global certificate, and None without one.

    Examples
    --------
    >>> from surefit import audit
    >>> X, y = [[-1.0], [0.0], [1.0]], [1.0, 0.0, 1.0]
    >>> one_neuron = [[1.0]], [0.0], [[1.0]], [0.0]
    >>> result = audit(one_neuron, X, y, alpha=0.01, loss="squared_error", certify="global")
    >>> at_least, at_most = result.suboptimality
    >>> 0.8 < at_least <= at_most < 0.9
    True
    """

    at_least: float
    at_most: float | None


class HeldOutLosses(NamedTuple):
    """Mean losses on rows that neither network was trained on.

    Attributes
    ----------
    audited, new : float
        Of the audited network, and of the audit's `model`.
    standard_error : float
        Of their difference.

    Examples
    --------
    >>> HeldOutLosses(audited=0.30, new=0.29, standard_error=0.02).is_better
    False
    """

    audited: float
    new: float
    standard_error: float

    @property
    def is_better(self) -> bool:
        """Whether the new model's loss is lower by over two standard errors."""
        return self.audited - self.new > 2 * self.standard_error


@dataclass(frozen=True, eq=False)
class Audit:
    """The result of `audit`. Print it to read what is proved.

    Attributes
    ----------
    objective : float
        The audited network's training objective.
    model : ReLURegressor or ReLUClassifier
        A fit that started from the network and is no worse, with its own certificate. It takes
        `features(X)`.
    suboptimality : Suboptimality
        How far the audited network is from the optimum.
    n_neurons : int
        The width of the audited network's last hidden layer.
    alpha : float
        The weight of the penalty.
    notes : tuple of str
        What was assumed about the network.
    held_out : HeldOutLosses or None
        Both networks' losses on the held-out rows, if any were given.

    Examples
    --------
    >>> from surefit import audit
    >>> X, y = [[-1.0], [0.0], [1.0]], [1.0, 0.0, 1.0]
    >>> one_neuron = [[1.0]], [0.0], [[1.0]], [0.0]
    >>> result = audit(one_neuron, X, y, alpha=0.01, loss="squared_error", random_state=0)
    >>> result.n_neurons, result.model.certificate_.objective < result.objective
    (1, True)
    """

    objective: float
    model: ReLURegressor | ReLUClassifier
    suboptimality: Suboptimality
    n_neurons: int
    alpha: float
    notes: tuple[str, ...] = field(repr=False)
    held_out: HeldOutLosses | None = None
    _frozen: tuple[Layer, ...] = field(default=(), repr=False)
    # For a leaky network: its slope, and the width and objective of the best one that was found.
    _leaky: tuple[float, int, float] | None = field(default=None, repr=False)

    def features(self, X: ArrayLike) -> NDArray:
        """The outputs of the frozen layers, or X if there are none. Columns go by position."""
        return through(self._frozen, np.asarray(on_host(X), dtype=np.float64))

    def __str__(self) -> str:
        family = _FAMILIES[bool(self.model.bias), bool(self.model.fit_intercept)]
        has_biases = self.model.bias or self.model.fit_intercept
        sentences = [
            f"This network of {counted(self.n_neurons, 'neuron')} has a training objective of "
            f"{self.objective:.6g}, for the loss {self.model.loss} at alpha {self.alpha:.6g}.",
            self._from_below(),
            self._from_above(),
            f"The comparison is with {self._rivals()}, {family}."
            f"{_OTHER_PENALTY if has_biases else ''}",
            self._on_held_out_rows(),
            *self.notes,
        ]
        return "\n".join(sentences)

    def _rivals(self) -> str:
        kind = (
            f"LeakyReLU networks of slope {self._leaky[0]:g} and"
            if self._leaky
            else "ReLU networks of"
        )
        if not self._frozen:
            return f"two-layer {kind} any width"
        return (
            f"{kind} any width in place of its last two layers, on top of its "
            f"{counted(len(self._frozen), 'frozen earlier layer')}, which no figure here covers"
        )

    def _on_held_out_rows(self) -> str:
        if (losses := self.held_out) is None:
            return "Test error is not covered. Give held_out rows to compare it."
        verdict = "is no better there"
        if losses.is_better:
            verdict = "is better there too"
        elif losses.new - losses.audited > 2 * losses.standard_error:
            verdict = "is no better there, but worse: a larger alpha may suit these data"
        return (
            f"On the held-out rows its loss is {losses.audited:.4g} and the new model's is "
            f"{losses.new:.4g}, with a standard error of {losses.standard_error:.2g} between them. "
            f"So the lower objective {verdict}."
        )

    def _from_below(self) -> str:
        own = 0.0, self.model.network_.n_neurons, self.model.certificate_.objective
        _, width, objective = self._leaky or own
        other = f"network of {counted(width, 'neuron')}"
        if not self.suboptimality.at_least:
            return f"Nothing better was found: the search from it ended at an equal {other}."
        return (
            f"A {other} reaches {objective:.6g}, so the optimum is at "
            f"least {100 * rounded_down(self.suboptimality.at_least, 3):g}% lower."
        )

    def _from_above(self) -> str:
        certificate, at_most = self.model.certificate_, self.suboptimality.at_most
        cut_short = certificate.status in (Status.TIME_LIMIT, Status.ITERATION_LIMIT)
        ending = " The search was cut short, and a longer one may prove more." if cut_short else ""
        if at_most is None:
            needs = 'that needs certify="global"'
            return f"How much lower the optimum may be is not proved: {needs}.{ending}"
        if not certificate.lower_bound and at_most:
            return f"No lower bound above 0 was proved, so the optimum may be far lower.{ending}"
        return (
            f"No network of any width is below {rounded_down(certificate.lower_bound):g}"
            f", so the optimum is at most {100 * rounded_up(at_most, 3):g}% lower.{ending}"
        )
