"""Estimators for gated ReLU networks."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.core.problem import Problem
from surefit.core.runtime.arguments import check_choice, is_count
from surefit.core.runtime.validation import check_gates
from surefit.estimators.convex.base import ConvexEstimator
from surefit.estimators.convex.tasks import ConvexClassifier, ConvexRegressor
from surefit.networks.atoms import Gates
from surefit.networks.gated import GatedNetwork, SelectingNetwork
from surefit.solvers.group_lasso import fits
from surefit.solvers.standard_columns import StandardColumns
from surefit.solvers.stopping import Fit, Monitor


def gate_matrix(
    name: str, gates: Any, problem: Problem, bias: bool, rng: np.random.Generator
) -> NDArray:
    """The gates that a parameter asks for: a count to draw, or a matrix."""
    if is_count(gates):
        fits.require_room_for_gates(problem, gates)
        return StandardColumns.of(problem, bias).draw_gates(gates, rng)
    matrix = check_gates(name, gates, problem.rows.n_columns, bias)
    fits.require_room_for_gates(problem, matrix.shape[1])
    return matrix


def continuing(
    start: Any, gates: NDArray, *, is_drawn: bool
) -> tuple[NDArray, tuple[NDArray, NDArray] | None]:
    """The gates and the weights to start from. A warm start keeps its own random gates."""
    if start is not None and is_drawn and start.gates.shape == gates.shape:
        gates = start.gates
    fits = start is not None and np.array_equal(start.gates, gates)
    return gates, (start.weights, start.output_bias) if fits else None


class _GatedEstimator(ConvexEstimator):
    gates: Any
    penalty: str

    network_: GatedNetwork

    @property
    def support_(self) -> NDArray:
        network = self.network_
        in_use = network.weights.any(axis=(1, 2))
        is_read: Any = network.weights.any(axis=(0, 2)) | network.gates[:, in_use].any(axis=1)
        return is_read[: network.n_features]

    @property
    def _network_type(self) -> type[GatedNetwork]:  # type: ignore[override]
        return SelectingNetwork if self.penalty == "features" else GatedNetwork

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("penalty", self.penalty, ("gates", "features"))

    def _needs_whole_rows(self) -> str | None:
        return 'penalty="features"' if self.penalty == "features" else None

    def _search(
        self,
        problem: Problem,
        monitor: Monitor,
        rng: np.random.Generator,
        start: GatedNetwork | None,
    ) -> Fit:
        gates = self._gates(problem, rng)
        if self.penalty == "features" and is_count(self.gates):
            return self._select(problem, gates, monitor, rng)
        gates, weights = continuing(start, gates, is_drawn=is_count(self.gates))
        fit = fits.fit_selecting if self.penalty == "features" else fits.fit_gated
        return fit(problem, self._family(), Gates.unsigned(gates.T), monitor, weights)

    def _select(
        self, problem: Problem, gates: NDArray, monitor: Monitor, rng: np.random.Generator
    ) -> Fit:
        """Fit again until the gates read no column that the weights have dropped."""
        while True:
            own = replace(monitor, history=[])
            fit = fits.fit_selecting(problem, self._family(), Gates.unsigned(gates.T), own, None)
            assert isinstance(fit.network, GatedNetwork)
            is_read = gates.any(axis=1)
            kept: Any = is_read & fit.network.weights.any(axis=(0, 2))
            kept[-1] |= bool(self.bias)
            if (
                fit.limit
                or np.array_equal(kept, is_read)
                or not kept[: len(kept) - self.bias].any()
            ):
                monitor.history.extend(own.history)
                return fit
            gates = self._gates(problem, rng, kept)

    def _largest_alpha(self, problem: Problem, rng: np.random.Generator) -> float:
        design = fits.feature_design if self.penalty == "features" else fits.gated_design
        gates = Gates.unsigned(self._gates(problem, rng).T)
        return fits.largest_price(design(problem, self._family(), gates))

    def _gates(
        self, problem: Problem, rng: np.random.Generator, columns: NDArray | bool = True
    ) -> NDArray:
        """Random gates read only these columns."""
        if not is_count(self.gates):
            return gate_matrix("gates", self.gates, problem, bool(self.bias), rng)
        fits.require_room_for_gates(problem, self.gates)
        standard = StandardColumns.of(problem, bool(self.bias))
        standard = replace(standard, constant=standard.constant | np.logical_not(columns))
        drawn = Gates.unsigned(standard.draw_gates(self.gates, rng).T)
        shared = fits.without_lone_rows(problem, self._family(), drawn, rng, standard)
        return np.ascontiguousarray(shared.hidden.T)


class GatedReLURegressor(_GatedEstimator, ConvexRegressor):
    """The best gated ReLU network on fixed gates, with a certificate of that.

    The network is `sum_j [x . g_j > 0] (x W_j) + b` and its penalty is `alpha * sum_j |W_j|`. It
    can jump where a gate flips; `ReLURegressor` is continuous, and usually more accurate.

    Parameters
    ----------
    alpha : float or "auto", default=1e-3
        The weight of the penalty, above 0. "auto" chooses it on held-out rows.
    gates : int or array, default=100
        How many random gates to draw, or a matrix with a column for each gate and a row for each
        feature, plus a last row if `bias`.
    penalty : {"gates", "features"}, default="gates"
        Whose weights share a norm. "features" drops whole columns. Random gates are then drawn
        again on the columns that stay, so that the others are not read at all.
    loss : str, default="squared_error"
        "squared_error"; "huber", which resists outliers; "quantile"; or, with a log link, "poisson"
        for counts, "gamma" for positive amounts, and "tweedie" for amounts that are often zero.
    huber_delta : float, default=1.0
        The error at which the Huber loss turns linear.
    tweedie_power : float, default=1.5
        Between 1, which is Poisson's, and 2, which is Gamma's.
    quantile : float, default=0.5
        The quantile that `loss="quantile"` predicts, between 0 and 1.
    exposure : str or int, optional
        The name or position of a column of X, such as years insured, which is then no feature. The
        network learns the rate per unit of it, and y and `predict` are totals.
    offset : str or int, optional
        Likewise a column that is added to the network's outputs, before a log link is undone.
    standardize : bool, default=False
        Centre and scale the features first. The network and its certificate are about the result.
    tol : float, default=1e-4
        The relative gap at which the fit has converged.
    bias : bool, default=True
        Append a constant 1 to each row. The neurons' biases are then penalised like their weights.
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
    network_ : GatedNetwork
        The weights, as plain arrays.
    certificate_ : Certificate
        The objective, a lower bound on it over a stated family of networks, and the proof.
    support_ : ndarray of bool
        For each of the network's features, whether its weights or its gates in use read it.
    alpha_ : float
        The penalty that was used.
    alpha_path_ : list of AlphaStep
        The alphas that "auto" tried. Otherwise it is empty.
    scaling_ : Scaling or None
        With `standardize`: what the features go through before the network.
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
    >>> from surefit import GatedReLURegressor, verify
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> y = np.abs(X[:, 0] - X[:, 1])
    >>> model = GatedReLURegressor(alpha=0.01, gates=30, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9, model.certificate_.gap <= model.tol
    (True, True)
    >>> verify(model, X, y).ok
    True
    """

    def __init__(
        self,
        alpha: float | str = 1e-3,
        *,
        gates: int | ArrayLike = 100,
        penalty: str = "gates",
        loss: str = "squared_error",
        huber_delta: float = 1.0,
        tweedie_power: float = 1.5,
        quantile: float = 0.5,
        exposure: str | int | None = None,
        offset: str | int | None = None,
        standardize: bool = False,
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


class GatedReLUClassifier(_GatedEstimator, ConvexClassifier):
    """The best gated ReLU classifier on fixed gates, with a certificate of that.

    Its scores are those of the network that `GatedReLURegressor` describes.

    Parameters
    ----------
    alpha : float or "auto", default=1e-3
        The weight of the penalty, above 0. "auto" chooses it on held-out rows.
    gates : int or array, default=100
        How many random gates to draw, or a matrix with a column for each gate and a row for each
        feature, plus a last row if `bias`.
    penalty : {"gates", "features"}, default="gates"
        Whose weights share a norm. "features" drops whole columns. Random gates are then drawn
        again on the columns that stay, so that the others are not read at all.
    loss : {"log_loss", "squared_hinge"}, default="log_loss"
        Logistic, or softmax for more than two classes; or the squared hinge, one class against the
        rest. Only "log_loss" gives probabilities.
    standardize : bool, default=False
        Centre and scale the features first. The network and its certificate are about the result.
    tol : float, default=1e-4
        The relative gap at which the fit has converged.
    bias : bool, default=True
        Append a constant 1 to each row. The neurons' biases are then penalised like their weights.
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
    network_ : GatedNetwork
        The weights, as plain arrays.
    certificate_ : Certificate
        The objective, a lower bound on it over a stated family of networks, and the proof.
    support_ : ndarray of bool
        For each of the network's features, whether its weights or its gates in use read it.
    alpha_ : float
        The penalty that was used.
    alpha_path_ : list of AlphaStep
        The alphas that "auto" tried. Otherwise it is empty.
    scaling_ : Scaling or None
        With `standardize`: what the features go through before the network.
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
    >>> import numpy as np
    >>> from surefit import GatedReLUClassifier
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "other")
    >>> model = GatedReLUClassifier(alpha=0.01, gates=30, random_state=0).fit(X, y)
    >>> model.predict([[1, 1], [1, -1]]).tolist()
    ['same', 'other']
    """

    def __init__(
        self,
        alpha: float | str = 1e-3,
        *,
        gates: int | ArrayLike = 100,
        penalty: str = "gates",
        loss: str = "log_loss",
        standardize: bool = False,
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
