"""The regressor that needs no preparation or tuning."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from surefit.runtime.errors import InputError
from surefit.tabular.base import TabularEstimator
from surefit.tabular.moments import centre_and_spread
from surefit.tabular.targets import ScaledTarget, as_numbers


class TabularRegressor(RegressorMixin, TabularEstimator):
    """A blend of certified ReLU networks for a raw table with a numeric target.

    Takes frames or arrays of numbers, text, booleans, dates and missing values. It encodes them
    in several styles, chooses alphas and shares on held-out rows, and retrains on all rows.

    Parameters
    ----------
    alpha : float, optional
        The penalty, for scaled inputs and a scaled target. None chooses it.
    certify : {"auto", "neurons", "patterns", "global"}, default="auto"
        The scope of the certificates. The last two fit one network, on plain inputs.
    categorical_features : list, optional
        Further columns to treat as categories: names, positions, or one boolean per column.
    cv : int, splitter or list of (train, test) positions, optional
        None holds out a fifth of the rows, and further fifths of a small table.
    max_time : float, optional
        Seconds for the whole fit. At the limit, or at Ctrl-C, the best model so far is kept.
    n_jobs : int, optional
        The most threads to use in the fit. None leaves the numerical libraries' own setting.
    random_state : int, RandomState or Generator, optional
        Seeds the held-out rows and the search for neurons.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    estimators_ : list of ReLURegressor or ReLUClassifier
        The fitted networks, whose predictions are averaged.
    certificates_ : list of Certificate
        One for each network, about its encoded rows and scaled target.
    estimator_weights_ : array
        Each network's share of the average.
    alpha_ : float
        The first network's penalty.
    alpha_path_ : list of PathStep
        The `style`, `alpha`, held-out `error` and `n_neurons` of each step that was scored.
    feature_importances_ : array
        By training column. They sum to 1, unless the model is a constant.
    validation_scores_, baseline_scores_ : dict
        `rmse`, `mae` and `r2` on the held-out rows, of the blend and of the training mean.
    ignored_features_ : dict
        Each column that was left out, with the reason: "identifier" or "constant".
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of str
        Their names, if X had names.
    """

    def predict(self, X: Any) -> NDArray:
        """One value per row. Columns match by name, in any order."""
        return self._raw_outputs(X)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray:
        """Lower and upper ends, (rows, 2), that hold about this share of new rows' targets.

        All have one width, from the errors on the held-out rows. The members were then retrained
        on all rows, so the coverage is approximate.

        Parameters
        ----------
        X : frame, array or list of rows
            As for `predict`.
        coverage : float, default=0.9
            The share, between 0 and 1.
        """
        return intervals_around(self, self._raw_outputs(X), coverage)

    def _comparable_target(self, y: NDArray) -> NDArray:
        return as_numbers(y)

    def _fit_target(self, y: NDArray, weight: NDArray) -> ScaledTarget:
        centre, spread = centre_and_spread(as_numbers(y), weight)
        return ScaledTarget(centre, spread or 1.0)


def intervals_around(model: TabularRegressor, predicted: NDArray, coverage: float) -> NDArray:
    """As `predict_interval`, for predictions that are already at hand."""
    if model.error_sizes_ is None:
        raise InputError(
            "This model has no held-out errors to make intervals from: its table was too "
            "small, or its file predates them. Fit it again, on more rows if need be."
        )
    return predicted.reshape(-1, 1) + model.error_sizes_.half_width(coverage) * np.array([-1, 1])
