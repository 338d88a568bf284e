"""The estimator for a target that depends on the rows through one direction, or a few."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from surefit.core.moments import centres_and_spreads
from surefit.core.runtime.arguments import check_choice, check_count, check_max_time, check_positive
from surefit.core.runtime.deadline import Deadline, interruptible
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.scoring import Regressor
from surefit.core.runtime.warning_filters import warn
from surefit.estimators.gradient.base import GradientEstimator, check_targets
from surefit.estimators.gradient.single_index_search import (
    METHODS,
    Directions,
    DirectionSearch,
    fit_link,
)
from surefit.estimators.gradient.whitening import Whitening, unit_columns


class SingleIndexRegressor(
    ClassNamePrefixFeaturesOutMixin, Regressor, TransformerMixin, GradientEstimator
):
    """Fit `y = g(direction . x)`: first the direction, by descent, and then the link g.

    It follows *Gradient-Based Feature Learning under Structured Data*. The problem is not convex,
    so there is no certificate. A fit that predicts no better than the mean warns.

    Parameters
    ----------
    method : {"auto", "spherical", "normalized", "preconditioned"}, default="auto"
        "auto" whitens the rows and refits the neuron's activation at every step, so it suits any
        link and any scaling of the columns. On few rows it shrinks the direction towards the
        columns' long axes, as far as held-out rows favour. The others are the paper's. They train
        one ReLU neuron, which finds only links that correlate positively with a ReLU.
    n_directions : int, default=1
        More than 1 gives a multi-index model, whose link takes all the projections together.
    init : {"auto", "random", "pca"}, default="auto"
        "random" is one random start, and "pca" the top principal component. "auto" is several
        starts for `method="auto"`, and "random" for the others.
    learning_rate : float, default=2.0
        The step of the paper's methods. `method="auto"` finds its own.
    max_iter : int, default=300
        The steps of each of the paper's methods, and the most that a descent of "auto" may take.
    max_time : float, optional
        Seconds after which descent stops, as at Ctrl-C, with a warning and the best fit so far.
    random_state : int, RandomState or Generator, optional
        Seeds the starts, and every other random choice.

    Attributes
    ----------
    direction_ : ndarray of shape (features,), or (n_directions, features) for several
        Of length 1, in the units of X. One that the data cannot supply is zero.
    mean_, scale_ : ndarrays of shapes (features,) and (n_directions,)
        `transform(X)` is `(X - mean_) @ direction_.T / scale_`.
    link_ : callable
        The learned g: `predict(X)` is `link_(transform(X))`.
    n_iter_ : int
        The steps of the longest descent that led to the fit.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of str
        Their names, if X had names.

    Examples
    --------
    >>> import numpy as np
    >>> from surefit import SingleIndexRegressor
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> y = np.tanh(3 * X[:, 0] + 4 * X[:, 1])
    >>> model = SingleIndexRegressor(random_state=0).fit(X, y)
    >>> model.direction_.round(2)
    array([0.6, 0.8])
    >>> model.score(X, y) > 0.99
    True
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        n_directions: int = 1,
        init: str = "auto",
        learning_rate: float = 2.0,
        max_iter: int = 300,
        max_time: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.n_directions = n_directions
        self.init = init
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_time = max_time
        self.random_state = random_state

    def _fit(self, X: NDArray, y: ArrayLike) -> None:
        search, y = self._search(X.shape[1]), check_targets(X, y)
        mean, spread = (value.item() for value in centres_and_spreads(y[:, None]))
        y = (y - mean) / spread if spread else np.zeros(len(y))
        white = Whitening.of(X)
        found, predicts = Directions(np.empty((white.rank, 0))), None
        with interruptible():
            if spread and white.rank:
                found, predicts = search.run(X, y, white)
            stopped = search.deadline.expired

        k = found.V.shape[1]
        W = unit_columns(white.basis @ np.linalg.qr(found.V)[0])
        W = np.pad(W, [(0, 0), (0, self.n_directions - k)])
        T = (X - white.mean) @ W
        scale = centres_and_spreads(T)[1]
        self.mean_, self.scale_ = white.mean, np.where(scale > 0, scale, 1.0)
        # A direction's sign is free, so let the target rise with it.
        signs = np.where(y @ T < 0, -1.0, 1.0)
        self.direction_ = (W * signs).T.copy() if self.n_directions > 1 else W[:, 0] * signs
        link, error = fit_link(T * signs / self.scale_, y)
        self.link_, self.n_iter_ = link.unstandardised(mean, spread), max(found.steps, 1)

        if predicts is None:
            # The leave-one-out error does not allow for the numbers in the directions.
            predicts = error / max(1 - 2 * k * white.rank / len(y), 1e-9) ** 2 < 0.99
        if spread and (message := self._warning(white, k, predicts, stopped)):
            warn(message, ConvergenceWarning, stacklevel=3)

    def transform(self, X: ArrayLike) -> NDArray:
        """The projections (n, n_directions): standardised and uncorrelated on the training rows."""
        return self._project(X)

    def predict(self, X: ArrayLike) -> NDArray:
        """The link of the projections, (n,). It is linear beyond the training rows."""
        T = self._project(X)
        return self.link_(T)

    @property
    def _n_features_out(self) -> int:
        return len(self.scale_)

    def _project(self, X: ArrayLike) -> NDArray:
        # Apart from `transform`, which `set_output` can turn into a frame.
        rows = self._rows_to_predict(X)
        return (rows - self.mean_) @ np.atleast_2d(self.direction_).T / self.scale_

    def _search(self, n_features: int) -> DirectionSearch:
        check_choice("method", self.method, ("auto", *METHODS))
        check_choice("init", self.init, ("auto", "random", "pca"))
        steps, limit = check_count("max_iter", self.max_iter), check_max_time(self.max_time)
        rate = check_positive("learning_rate", self.learning_rate)
        if (k := check_count("n_directions", self.n_directions)) > n_features:
            raise InputError(
                f"n_directions={self.n_directions}, but X has {n_features} feature(s). Ask for no "
                "more directions than columns."
            )
        return DirectionSearch(self.method, k, self.init, rate, steps, self._rng(), Deadline(limit))

    def _warning(self, white: Whitening, k: int, predicts: bool, stopped: bool) -> str | None:
        """The most serious reason to distrust the fit, if there is one."""
        if not white.rank:
            return "No column of X varies, so there is no direction. The model predicts y's mean."
        if stopped:
            return (
                f"Descent was stopped by Ctrl-C or by max_time={self.max_time}, and the direction "
                "is the best so far. Allow more time."
            )
        if k < self.n_directions:
            return (
                f"The columns of X span only {k} direction(s), so the rest of direction_ is zero. "
                "Lower n_directions."
            )
        if len(white.Z) < 2 * k * white.rank:
            return (
                f"{len(white.Z)} rows are too few to fix a direction among {len(white.mean)} "
                "columns: many fit them equally well. Add rows or drop columns."
            )
        if not predicts:
            remedy = "more rows" if self.method == "auto" else 'method="auto", or more rows'
            return (
                "The direction found predicts y no better than its mean does, to within chance. "
                f"Either y depends on no such direction, or finding it needs {remedy}."
            )
        if self.method == "auto" and self.n_iter_ >= self.max_iter:
            return f"The direction was still moving after max_iter={self.max_iter} steps. Raise it."
        return None
