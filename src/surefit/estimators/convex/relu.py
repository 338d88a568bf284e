"""Estimators for two-layer ReLU networks."""

from typing import Any

from numpy.typing import ArrayLike

from surefit.estimators.convex.patterns import PatternEstimator
from surefit.estimators.convex.tasks import ConvexClassifier, ConvexRegressor


class ReLURegressor(PatternEstimator, ConvexRegressor):
    """A two-layer ReLU network, trained as a convex program and returned with a certificate.

    It minimises the mean loss plus `alpha * sum_j |u_j| |a_j|`, which equals weight decay. The
    width is not a parameter: the penalty decides it.

    Parameters
    ----------
    alpha : float or "auto", default=1e-3
        The weight of the penalty, above 0. "auto" chooses it on held-out rows.
    patterns : "grow", "all", int or array, default="grow"
        Where the neurons' activation patterns come from: a search, a list of all that there are,
        this many random gates, or a matrix with a column for each gate and a row for each feature,
        plus a last row if `bias`. "all" needs one output and small data.
    certify : {"auto", "neurons", "patterns", "global"}, default="auto"
        The certificate's scope. "auto" gives "global" for `patterns="all"`, "patterns" where its
        cost is in proportion to the fit's, and otherwise the weaker "neurons". "global" needs
        `max_time` above rank 8, unless the rank is at least half the number of rows.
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
        The most steps to take; 200 if None. Growing counts its rounds.
    max_time : float, optional
        Seconds after which the fit stops and certifies the best network so far.
    warm_start : bool, default=False
        Start from the last fit's network, where its shape allows.
    random_state : int, RandomState or Generator, optional
        Seeds the random choice of patterns.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    network_ : ReLUNetwork
        The weights, as plain arrays.
    certificate_ : Certificate
        The objective, a lower bound on it over a stated family of networks, and the proof.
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
    >>> from surefit import ReLURegressor, verify
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> y = np.abs(X[:, 0] - X[:, 1])
    >>> model = ReLURegressor(alpha=0.01, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.99, model.certificate_.gap <= model.tol
    (True, True)
    >>> verify(model, X, y).ok
    True
    """

    def __init__(
        self,
        alpha: float | str = 1e-3,
        *,
        patterns: str | int | ArrayLike = "grow",
        certify: str = "auto",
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


class ReLUClassifier(PatternEstimator, ConvexClassifier):
    """A two-layer ReLU classifier, trained as a convex program and returned with a certificate.

    It minimises the mean loss plus `alpha * sum_j |u_j| |a_j|`, as `ReLURegressor` does.

    Parameters
    ----------
    alpha : float or "auto", default=1e-3
        The weight of the penalty, above 0. "auto" chooses it on held-out rows.
    patterns : "grow", "all", int or array, default="grow"
        Where the neurons' activation patterns come from: a search, a list of all that there are,
        this many random gates, or a matrix with a column for each gate and a row for each feature,
        plus a last row if `bias`. "all" needs one output and small data.
    certify : {"auto", "neurons", "patterns", "global"}, default="auto"
        The certificate's scope. "auto" gives "global" for `patterns="all"`, "patterns" where its
        cost is in proportion to the fit's, and otherwise the weaker "neurons". "global" needs
        `max_time` above rank 8, unless the rank is at least half the number of rows.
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
        The most steps to take; 200 if None. Growing counts its rounds.
    max_time : float, optional
        Seconds after which the fit stops and certifies the best network so far.
    warm_start : bool, default=False
        Start from the last fit's network, where its shape allows.
    random_state : int, RandomState or Generator, optional
        Seeds the random choice of patterns.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    network_ : ReLUNetwork
        The weights, as plain arrays.
    certificate_ : Certificate
        The objective, a lower bound on it over a stated family of networks, and the proof.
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
    >>> from surefit import ReLUClassifier
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "other")
    >>> model = ReLUClassifier(alpha=0.01, random_state=0).fit(X, y)
    >>> model.predict([[1, 1], [1, -1]]).tolist()
    ['same', 'other']
    """

    def __init__(
        self,
        alpha: float | str = 1e-3,
        *,
        patterns: str | int | ArrayLike = "grow",
        certify: str = "auto",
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
