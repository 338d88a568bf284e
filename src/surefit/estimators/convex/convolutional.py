"""Estimators for gated networks with a convolutional layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.core.problem import Problem
from surefit.core.runtime.arguments import is_count
from surefit.core.runtime.errors import require_memory
from surefit.core.runtime.validation import check_gates
from surefit.estimators.convex.base import ConvexEstimator
from surefit.estimators.convex.gated import continuing
from surefit.estimators.convex.tasks import ConvexClassifier, ConvexRegressor
from surefit.networks.convolutional import ConvolutionalNetwork
from surefit.networks.patches import Patches
from surefit.solvers.group_lasso.convolutional import draw_filters, fit_convolutional, pooled_design
from surefit.solvers.group_lasso.fits import largest_price
from surefit.solvers.stopping import Fit, Monitor


class _ConvolutionalEstimator(ConvexEstimator):
    image_shape: Sequence[int] | None
    gates: Any
    patch_size: int
    pool_grid: int

    standardize = False  # All pixels must be treated alike.
    _network_type = ConvolutionalNetwork

    def _needs_whole_rows(self) -> str:
        return "a convolutional layer"

    def _search(
        self,
        problem: Problem,
        monitor: Monitor,
        rng: np.random.Generator,
        start: ConvolutionalNetwork | None,
    ) -> Fit:
        patches, gates = self._layer(problem, rng)
        start = start if start and start.patches == patches else None
        gates, weights = continuing(start, gates, is_drawn=is_count(self.gates))
        return fit_convolutional(problem, patches, gates, monitor, weights)

    def _largest_alpha(self, problem: Problem, rng: np.random.Generator) -> float:
        return largest_price(pooled_design(problem, *self._layer(problem, rng)))

    def _has_network_of_its_arguments(self) -> bool:
        network: Any = self.network_
        is_kind = super()._has_network_of_its_arguments()
        return is_kind and network.patches == self._patches(network.n_features)

    def _patches(self, n_features: int) -> Patches:
        return Patches.of(self.image_shape, self.patch_size, self.pool_grid, n_features)

    def _layer(self, problem: Problem, rng: np.random.Generator) -> tuple[Patches, NDArray]:
        bias, n_features = bool(self.bias), problem.rows.n_columns - self.bias
        patches = self._patches(n_features)
        if not is_count(self.gates):
            return patches, check_gates("gates", self.gates, patches.n_pixels + bias, bias)
        require_memory(
            8 * (self.gates * patches.n_regions * patches.n_pixels) ** 2,
            purpose=f"A Newton step on {self.gates:,} convolutional gates",
            remedy="Use fewer gates, or a smaller patch_size or pool_grid.",
        )
        return patches, draw_filters(problem, patches, int(self.gates), bias, rng)


class ConvGatedRegressor(_ConvolutionalEstimator, ConvexRegressor):
    """The best network on fixed convolutional gates, with average pooling and a certificate.

    Each gate is a filter that lets some patches of the image through. Those are averaged within
    each region and weighted. The penalty is alpha times the sum of each gate's norm of weights.

    Parameters
    ----------
    alpha : float or "auto", default=1e-3
        The weight of the penalty, above 0. "auto" chooses it on held-out rows.
    image_shape : tuple of int, optional
        (length,), (height, width) or (height, width, channels), of the image that each row holds
        line by line. By default a row is a signal in one dimension. Pixels are never rescaled.
    gates : int or array, default=16
        How many random filters to draw, or a matrix with a column for each and a row for each
        number of a patch, plus a last row if `bias`.
    patch_size : int, default=3
        The side of a filter.
    pool_grid : int, default=4
        The regions along each side, within which patches are averaged.
    loss : str, default="squared_error"
        "squared_error"; "huber", which resists outliers; "quantile"; or, with a log link, "poisson"
        for counts, "gamma" for positive amounts, and "tweedie" for amounts that are often zero.
    huber_delta : float, default=1.0
        The error at which the Huber loss turns linear.
    tweedie_power : float, default=1.5
        Between 1, which is Poisson's, and 2, which is Gamma's.
    quantile : float, default=0.5
        The quantile that `loss="quantile"` predicts, between 0 and 1.
    tol : float, default=1e-4
        The relative gap at which the fit has converged.
    bias : bool, default=True
        Append a constant 1 to each patch. Its weights are penalised like the others.
    fit_intercept : bool, default=True
        Add an unpenalised constant to each output.
    max_iter : int, optional
        The most steps to take; 200 if None. Each is one Newton step.
    max_time : float, optional
        Seconds after which the fit stops and certifies the best network so far.
    warm_start : bool, default=False
        Start from the last fit's network, where its shape allows.
    random_state : int, RandomState or Generator, optional
        Seeds the random choice of gates.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    network_ : ConvolutionalNetwork
        The weights, as plain arrays.
    certificate_ : Certificate
        The objective, a lower bound on it over a stated family of networks, and the proof.
    alpha_ : float
        The penalty that was used.
    alpha_path_ : list of AlphaStep
        The alphas that "auto" tried. Otherwise it is empty.
    history_ : list of Step
        The seconds, objective and lower bound after each step.
    n_iter_ : int
        The number of steps.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of str
        Their names, if X had names.

    Examples
    --------
    >>> import numpy as np
    >>> from surefit import ConvGatedRegressor, verify
    >>> X = np.random.default_rng(0).normal(size=(300, 25))
    >>> y = np.abs(np.diff(X.reshape(-1, 5, 5))).sum(axis=(1, 2))  # How rough the image is.
    >>> model = ConvGatedRegressor(image_shape=(5, 5), patch_size=2, pool_grid=1, random_state=0)
    >>> model.fit(X, y).score(X, y) > 0.9, verify(model, X, y).ok
    (True, True)
    """

    exposure = offset = None

    def __init__(
        self,
        alpha: float | str = 1e-3,
        *,
        image_shape: Sequence[int] | None = None,
        gates: int | ArrayLike = 16,
        patch_size: int = 3,
        pool_grid: int = 4,
        loss: str = "squared_error",
        huber_delta: float = 1.0,
        tweedie_power: float = 1.5,
        quantile: float = 0.5,
        tol: float = 1e-4,
        bias: bool = True,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_arguments(locals())


class ConvGatedClassifier(_ConvolutionalEstimator, ConvexClassifier):
    """The best classifier on fixed convolutional gates, with average pooling and a certificate.

    Its scores are those of the network that `ConvGatedRegressor` describes.

    Parameters
    ----------
    alpha : float or "auto", default=1e-3
        The weight of the penalty, above 0. "auto" chooses it on held-out rows.
    image_shape : tuple of int, optional
        (length,), (height, width) or (height, width, channels), of the image that each row holds
        line by line. By default a row is a signal in one dimension. Pixels are never rescaled.
    gates : int or array, default=16
        How many random filters to draw, or a matrix with a column for each and a row for each
        number of a patch, plus a last row if `bias`.
    patch_size : int, default=3
        The side of a filter.
    pool_grid : int, default=4
        The regions along each side, within which patches are averaged.
    loss : {"log_loss", "squared_hinge"}, default="log_loss"
        Logistic, or softmax for more than two classes; or the squared hinge, one class against the
        rest. Only "log_loss" gives probabilities.
    tol : float, default=1e-4
        The relative gap at which the fit has converged.
    bias : bool, default=True
        Append a constant 1 to each patch. Its weights are penalised like the others.
    fit_intercept : bool, default=True
        Add an unpenalised constant to each output.
    max_iter : int, optional
        The most steps to take; 200 if None. Each is one Newton step.
    max_time : float, optional
        Seconds after which the fit stops and certifies the best network so far.
    warm_start : bool, default=False
        Start from the last fit's network, where its shape allows.
    random_state : int, RandomState or Generator, optional
        Seeds the random choice of gates.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    network_ : ConvolutionalNetwork
        The weights, as plain arrays.
    certificate_ : Certificate
        The objective, a lower bound on it over a stated family of networks, and the proof.
    alpha_ : float
        The penalty that was used.
    alpha_path_ : list of AlphaStep
        The alphas that "auto" tried. Otherwise it is empty.
    history_ : list of Step
        The seconds, objective and lower bound after each step.
    n_iter_ : int
        The number of steps.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of str
        Their names, if X had names.
    classes_ : ndarray
        The sorted labels.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from surefit import ConvGatedClassifier
    >>> X, y = load_digits(n_class=4, return_X_y=True)
    >>> model = ConvGatedClassifier(0.01, image_shape=(8, 8), gates=4, pool_grid=2, random_state=0)
    >>> model.fit(X[::2] / 16, y[::2]).score(X[1::2] / 16, y[1::2]) > 0.95
    True
    """

    def __init__(
        self,
        alpha: float | str = 1e-3,
        *,
        image_shape: Sequence[int] | None = None,
        gates: int | ArrayLike = 16,
        patch_size: int = 3,
        pool_grid: int = 4,
        loss: str = "log_loss",
        tol: float = 1e-4,
        bias: bool = True,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_arguments(locals())
