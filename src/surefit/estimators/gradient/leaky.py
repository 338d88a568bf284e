"""The classifier of *Benign overfitting in leaky ReLU networks with moderate input dimension*."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length
from sklearn.utils.metaestimators import available_if

from surefit.core.moments import centres_and_scales, centres_and_spreads
from surefit.core.runtime.arguments import check_choice, check_count, check_max_time, check_positive
from surefit.core.runtime.deadline import Deadline, Report, interruptible, progress
from surefit.core.runtime.errors import InputError, require_memory
from surefit.core.runtime.scoring import Classifier
from surefit.core.runtime.threads import one_blas_thread
from surefit.core.runtime.validation import check_labels
from surefit.core.runtime.warning_filters import warn
from surefit.estimators.gradient.base import GradientEstimator
from surefit.estimators.gradient.leaky_network import (
    MAX_LEARNING_RATE,
    LeakyNetwork,
    SubgradientDescent,
    adam_epochs,
    evaluate,
)

# The default limit is counted in work and not in seconds, so that a fit can be repeated.
_WORK, _FEWEST_STEPS, _MOST_STEPS = 5e10, 300, 5000
_NEURON_COST = 20  # Of an activation, in multiplications.
_UNEVEN_COLUMNS = 100
_REPORT_EVERY = 100
_MOST_EPOCHS, _PATIENCE = 2000, 20
_HELD_ONE_IN, _MOST_HELD, _FEWEST_HELD = 6, 5000, 5
_LEAST_GAIN, _NEGLIGIBLE_LOSS = 0.01, 1e-3
_MOST_RETRAINED = 4000  # With more rows, the held-out ones add too little to train again.
_LEAST_UNIT = 1e-100  # Weights are divided by the unit, and must stay finite.


def _has_probabilities(classifier: "LeakyHingeClassifier") -> bool:
    if classifier.loss != "log_loss":
        raise AttributeError('Probabilities need loss="log_loss".')
    return True


class LeakyHingeClassifier(Classifier, GradientEstimator):
    """A two-layer leaky ReLU network, trained until it fits every label or starts to overfit.

    The output weights are fixed at -1 and +1, and there is no penalty. The problem is not convex,
    so there is no certificate. With more than two classes, each has a network of its own against
    the rest.

    Parameters
    ----------
    width : int, default=64
        The even number of neurons for each output.
    slope : float, default=0.1
        The activation's slope below zero: above 0, and at most 1.
    loss : {"hinge", "log_loss"}, default="hinge"
        Only "log_loss" gives probabilities.
    stop : {"auto", "loss", "errors", "validation"}, default="auto"
        "loss" is the paper's rule: subgradient descent on the columns as they are, to zero hinge
        loss, or a summed logistic loss under log 2. "errors" ends it as soon as no training row is
        misclassified. "validation" standardises the columns, and runs minibatch Adam for as long
        as held-out rows gain. "auto" is "loss" if a `learning_rate` is given, or on a wide table:
        one with a column for every two rows, all in like units. Otherwise it is "validation".
    learning_rate : "auto" or float, default="auto"
        Of subgradient descent: a multiple of the paper's step on the summed loss,
        `2 / (width n max |x|^2)`. "auto" starts at 1, grows while the loss falls, and shrinks when
        it does not.
    fit_intercept : bool, default=True
        Give each neuron a bias. The paper has none.
    max_iter : int, optional
        The most steps, by default 5,000, falling to 300 for large tables; or the most epochs of
        Adam, by default 2,000.
    max_time : float, optional
        Seconds after which the fit ends, as at Ctrl-C, with the best weights so far.
    random_state : int, RandomState or Generator, optional
        For the starting weights.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    network_ : LeakyNetwork
        `hidden_weights` (outputs, features, width), `hidden_bias` (outputs, width) and `slope`.
    classes_ : ndarray
        The sorted labels.
    n_iter_ : int
        The steps taken by the output that took most, or the epochs that were kept.
    converged_ : bool
        Whether the rule `stop` was met. If not, the fit warned and kept its best weights.
    loss_ : float
        The mean training loss, summed over outputs.
    margin_ratio_ : float or None
        `|W|_F / |w*|`, where w* is the linear classifier of least norm with margin 1; the largest
        over outputs. A fit that does not end at zero hinge loss is first scaled to margin 1. None
        unless both the network and a plane separate the rows, after a fit that ran out of time,
        and after validation.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of str
        Their names, if X had names.

    Examples
    --------
    The network fits five flipped labels, and still classifies clean rows well.

    >>> from surefit import LeakyHingeClassifier
    >>> from surefit.datasets import make_benign
    >>> X, y, _ = make_benign(50, n_flipped=5, gamma=0.1, random_state=0)
    >>> model = LeakyHingeClassifier(width=8, random_state=0).fit(X, y)
    >>> model.converged_, model.score(X, y)
    (True, 1.0)
    >>> X_new, y_new, _ = make_benign(200, gamma=0.1, random_state=1)
    >>> model.score(X_new, y_new) > 0.9
    True
    """

    network_: LeakyNetwork
    margin_ratio_: float | None

    def __init__(
        self,
        *,
        width: int = 64,
        slope: float = 0.1,
        loss: str = "hinge",
        stop: str = "auto",
        learning_rate: float | str = "auto",
        fit_intercept: bool = True,
        max_iter: int | None = None,
        max_time: float | None = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.width = width
        self.slope = slope
        self.loss = loss
        self.stop = stop
        self.learning_rate = learning_rate
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.max_time = max_time
        self.random_state = random_state
        self.verbose = verbose

    def decision_function(self, X: ArrayLike) -> NDArray:
        """The network's outputs: (n,) in favour of `classes_[1]`, or (n, classes)."""
        rows = self._rows_to_predict(X)
        outputs = self.network_.predict(rows)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict(self, X: ArrayLike) -> NDArray:
        """Labels, as they were given."""
        best = self._class_scores(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: ArrayLike) -> NDArray:
        """The logarithm of `predict_proba`."""
        return log_softmax(log_expit(self._class_scores(X)), axis=1)

    @available_if(_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Each class's probability against the rest, scaled to sum to 1: (n, classes)."""
        return np.exp(self.predict_log_proba(X))

    def _class_scores(self, X: ArrayLike) -> NDArray:
        scores = self.decision_function(X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    def _fit(self, X: NDArray, y: ArrayLike) -> None:
        rate, deadline = self._check_settings(), Deadline(check_max_time(self.max_time))
        targets, stop = self._signs(y, X), self.stop
        if stop == "auto":
            stop = "loss" if rate or _is_wide(X) else "validation"
        with (
            interruptible(),
            one_blas_thread(),
            progress(type(self).__name__, verbose=self.verbose) as report,
        ):
            if stop == "validation":
                max_iter = self._validate(X, targets, deadline, report)
            else:
                max_iter = self._interpolate(X, targets, stop, rate, deadline, report)
            interrupted = deadline.interrupted
        if not self.converged_:
            message = self._why_unfinished(X, stop, max_iter, deadline.expired, interrupted)
            warn(message, ConvergenceWarning, stacklevel=3)

    def _interpolate(
        self,
        X: NDArray,
        targets: NDArray,
        stop: str,
        rate: float | None,
        deadline: Deadline,
        report: Report,
    ) -> int:
        """Returns the limit on the steps."""
        rows, centre, unit, constant = _training_rows(X, self.fit_intercept)
        width, slope = int(self.width), float(self.slope)
        work = len(targets) * len(rows) * width * (rows.shape[1] + _NEURON_COST)
        max_iter = int(self.max_iter or np.clip(_WORK / work, _FEWEST_STEPS, _MOST_STEPS))
        rng, self.n_iter_ = self._rng(), 0
        running = descents = [
            SubgradientDescent(rows, signs, width, slope, self.loss, stop, rate, rng)
            for signs in targets
        ]
        # The outputs advance together, so that an early stop leaves none untrained.
        while running and self.n_iter_ < max_iter and not deadline.expired:
            for descent in running:
                descent.step()
            running = [descent for descent in running if not descent.done]
            self.n_iter_ = step = self.n_iter_ + 1
            if step % _REPORT_EVERY == 1:
                report(step / max_iter, f"step {step}, loss {_mean_loss(descents):.4g}")
        self.margin_ratio_ = _largest_ratio(descents, deadline)
        weights = np.stack([descent.best.weights for descent in descents])
        self._keep(weights, centre, np.full(len(centre), 1 / unit), constant)
        self.converged_, self.loss_ = not running, _mean_loss(descents)
        return max_iter

    def _validate(self, X: NDArray, targets: NDArray, deadline: Deadline, report: Report) -> int:
        """Returns the limit on the epochs."""
        centre, scale = centres_and_scales(X)
        if not self.fit_intercept:
            # Columns cannot be centred, so they are scaled by their distance from 0.
            centre, scale = 0 * centre, centres_and_scales(np.vstack([X, -X]))[1]
        rows = np.column_stack([(X - centre) * scale, np.full(len(X), float(self.fit_intercept))])
        rng, max_iter = self._rng(), int(self.max_iter or _MOST_EPOCHS)
        held, seed = _held_out(targets, rng), int(rng.integers(2**31))
        judged = held if held.any() else ~held
        measure = partial(evaluate, slope=float(self.slope), loss=self.loss)
        least, gained_at, self.n_iter_, best = np.inf, 0, 0, None

        def mean_loss(weights: NDArray, own: NDArray | slice) -> float:
            layers = zip(weights, targets[:, own], strict=True)
            return sum(measure(W, rows[own], y).loss for W, y in layers) / len(rows[own])

        def is_enough(epoch: int, weights: NDArray) -> bool:
            nonlocal least, gained_at, best
            loss = max(mean_loss(weights, judged), _NEGLIGIBLE_LOSS)
            if loss < (1 - _LEAST_GAIN) * least or not gained_at:
                least, gained_at = loss, epoch
            # A tie goes to the later epoch, which fits rare classes better.
            if loss <= least:
                self.n_iter_, best = epoch, weights.copy()
            report(None, f"epoch {epoch}, held-out loss {loss:.4g}")
            return epoch >= gained_at + max(_PATIENCE, gained_at // 4)

        def train(own: NDArray | slice, epochs: int, rule: Any) -> tuple[NDArray, int]:
            given = rows[own], targets[:, own], int(self.width), measure
            return adam_epochs(*given, epochs, seed, deadline, rule)

        weights, epochs = train(~held, max_iter, is_enough)
        weights = weights if best is None else best
        self.converged_ = epochs < max_iter and not deadline.expired
        if held.any() and len(X) <= _MOST_RETRAINED and not deadline.expired:
            again, epochs = train(slice(None), self.n_iter_, lambda *_: False)
            weights = again if epochs == self.n_iter_ else weights
        self._keep(weights, centre, scale, float(self.fit_intercept))
        self.loss_, self.margin_ratio_ = mean_loss(weights, slice(None)), None
        return max_iter

    def _keep(self, weights: NDArray, centre: NDArray, scale: NDArray, constant: float) -> None:
        """From weights on `(X - centre) * scale` and on any last column of `constant`."""
        hidden = weights[:, : len(centre)] * scale[:, None]
        bias = constant * weights[:, -1] - centre @ hidden
        self.network_ = LeakyNetwork(hidden, bias, float(self.slope))

    def _check_settings(self) -> float | None:
        """Returns the learning rate, or None for "auto"."""
        if check_count("width", self.width) % 2:
            raise InputError(f"width={self.width!r}. Give an even number of neurons.")
        if check_positive("slope", self.slope) > 1:
            raise InputError(f"slope={self.slope!r}. Give a number above 0, and at most 1.")
        check_choice("loss", self.loss, ("hinge", "log_loss"))
        check_choice("stop", self.stop, ("auto", "loss", "errors", "validation"))
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter)
        if isinstance(self.learning_rate, str):
            check_choice("learning_rate", self.learning_rate, ("auto",))
            return None
        if self.stop == "validation":
            raise InputError('stop="validation" sets its own rate. Leave learning_rate at "auto".')
        if (rate := check_positive("learning_rate", self.learning_rate)) > MAX_LEARNING_RATE:
            raise InputError(f"learning_rate={rate:g}. Give at most {MAX_LEARNING_RATE:g}.")
        return rate

    def _signs(self, y: ArrayLike, X: NDArray) -> NDArray:
        """The targets of each output, (outputs, n), as +1 and -1."""
        labels = check_labels(y)
        check_consistent_length(X, labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if (n_classes := len(self.classes_)) < 2:
            raise InputError(
                f"y has only one class, {self.classes_.tolist()[0]!r}. A classifier needs at "
                "least two classes."
            )
        positives = np.arange(1 if n_classes == 2 else 0, n_classes)
        require_memory(
            len(positives) * (9 * len(X) + int(self.width) * (64 * X.shape[1] + 12_288)),
            purpose=f"{n_classes:,} classes with width={self.width} on {len(X):,} rows",
            remedy="Lower width, merge rare classes, or use a regressor for a quantity.",
        )
        return np.where(positives[:, None] == codes, 1.0, -1.0)

    def _why_unfinished(
        self, X: NDArray, stop: str, max_iter: int, is_late: bool, interrupted: bool
    ) -> str:
        if interrupted:
            cause, remedy = "was interrupted", "Fit again to go further."
        elif is_late:
            cause, remedy = f"reached max_time={self.max_time:g}", "Raise max_time to go further."
        else:
            cause, remedy = f"reached max_iter={max_iter}", "Raise max_iter to go further."
        if stop != "validation":
            remedy += ' If the classes overlap, use stop="validation".'
            if (spread := _unevenness(X)) > _UNEVEN_COLUMNS:
                remedy += (
                    f" The columns' sizes differ by a factor of {spread:.2g}, and the small ones "
                    "are learned slowly: that rule standardises them, as StandardScaler would."
                )
        return (
            f"{type(self).__name__} {cause} before it met stop={stop!r}. It keeps its best "
            f"weights, whose mean loss is {self.loss_:.3g}. {remedy}"
        )


def _unevenness(X: NDArray) -> float:
    """The largest column's spread over the median one's."""
    spreads = centres_and_spreads(X)[1]
    return (
        float(spreads.max() / np.quantile(spreads[spreads > 0], 0.5, method="lower"))
        if spreads.any()
        else 1.0
    )


def _is_wide(X: NDArray) -> bool:
    """The paper's regime: a plane can fit any labels, and a column's size may be its signal."""
    return 2 * X.shape[1] >= len(X) and _unevenness(X) <= _UNEVEN_COLUMNS


def _held_out(targets: NDArray, rng: np.random.Generator) -> NDArray:
    """A mask with the same share of each class, or of no row if there would be too few."""
    n, held = targets.shape[1], np.zeros(targets.shape[1], bool)
    classes, period = targets.argmax(axis=0) - (targets.max(axis=0) < 0), _HELD_ONE_IN
    period = max(period, n // _MOST_HELD)
    for each in np.unique(classes):
        held[rng.permutation(np.flatnonzero(classes == each))[period - 1 :: period]] = True
    return held & (held.sum() >= _FEWEST_HELD)


def _training_rows(X: NDArray, fit_intercept: bool) -> tuple[NDArray, NDArray, float, float]:
    """`(X - centre) / unit` and, with an intercept, a column of `constant`; then those three.

    All columns share the unit, which guards against overflow and leaves the descent as it is.
    """
    # Measuring from one of the rows makes a constant column exactly 0.
    centre = X[0] + (X - X[0]).mean(axis=0) if fit_intercept else np.zeros(X.shape[1])
    rows = np.subtract(X, centre, order="C")
    unit = max(float(np.abs(rows).max()) or 1.0, _LEAST_UNIT)
    rows /= unit
    if not fit_intercept:
        return rows, centre, unit, 0.0
    # Beside columns in other units, a constant of 1 would swamp them or never be learned.
    constant = float(rows.std(axis=0).max()) or 1.0
    return np.column_stack([rows, np.full(len(rows), constant)]), centre, unit, constant


def _mean_loss(descents: list[SubgradientDescent]) -> float:
    return sum(descent.best.loss for descent in descents) / len(descents[0].X)


def _largest_ratio(descents: list[SubgradientDescent], deadline: Deadline) -> float | None:
    ratios = []
    for descent in descents:
        if deadline.expired or (ratio := descent.margin_ratio()) is None:
            return None
        ratios.append(ratio)
    return max(ratios)
