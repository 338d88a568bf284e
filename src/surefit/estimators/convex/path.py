"""Fits along a sequence of penalties."""

from copy import copy
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from surefit.core.runtime.arguments import check_positive, on_host
from surefit.core.runtime.deadline import Deadline, interruptible
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.validation import warn_if_indexes_differ
from surefit.estimators.convex.base import ConvexEstimator

Estimator = TypeVar("Estimator", bound=ConvexEstimator)

_DEFAULT_HALVINGS = 10


def regularization_path(
    estimator: Estimator,
    X: ArrayLike,
    y: ArrayLike,
    alphas: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> list[Estimator]:
    """Fit a copy of `estimator` for each alpha, largest first, each starting from the one before.

    Ctrl-C returns the fits made so far.

    Parameters
    ----------
    estimator : ReLU, gated or parallel regressor or classifier
        It is not changed. Its `max_time` applies to each fit.
    X, y, sample_weight : array-like
        As for its `fit`.
    alphas : array-like, optional
        By default alpha starts where the network is about to have no neurons, and is halved ten
        times.

    Returns
    -------
    list of estimators
        Each is fitted, and has its own certificate.

    Examples
    --------
    >>> import numpy as np
    >>> from surefit import GatedReLURegressor, regularization_path
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> path = regularization_path(GatedReLURegressor(gates=10), X, X[:, 0] ** 2, [0.01, 0.1])
    >>> [model.alpha for model in path]
    [0.1, 0.01]
    """
    if not isinstance(estimator, ConvexEstimator):
        raise InputError(
            f"{type(estimator).__name__} has no regularization path. Pass a ReLU, gated or "
            "parallel regressor or classifier."
        )
    model = clone(estimator).set_params(warm_start=True)
    if not isinstance(model.random_state, int | np.integer):
        # One seed for the whole path, so that every fit draws the same gates.
        model.random_state = int(np.random.default_rng(model._seed()).integers(2**31 - 1))
    if alphas is None:
        model._check_parameters()
        problem = model._scaled_training_set(X, y, sample_weight).merged().problem
        largest = model._largest_alpha(problem, np.random.default_rng(model._seed()))
        largest *= model._family().discount
        alphas = (largest or model._alpha) * 0.5 ** np.arange(_DEFAULT_HALVINGS + 1)
    levels = [check_positive("alpha", alpha) for alpha in np.ravel(on_host(alphas)).tolist()]
    if not levels:
        raise InputError("alphas is empty. Give at least one alpha, or None for the default path.")

    path = []
    warn_if_indexes_differ(X, y=y, sample_weight=sample_weight, stacklevel=2)
    with interruptible():
        for alpha in sorted(levels, reverse=True):
            model.set_params(alpha=alpha)
            # Given its search, a fit does not remark on a network without neurons.
            model._fit(X, y, sample_weight, model._search)
            path.append(copy(model).set_params(warm_start=estimator.warm_start))
            if Deadline().interrupted:
                break
    return path
