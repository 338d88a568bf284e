"""The regressor that needs no preparation or tuning."""

from dataclasses import dataclass
from typing import Any

from surefit.core.losses import loss_names
from surefit.core.runtime.arguments import check_choice
from surefit.estimators.tabular.additive.estimators import AdditiveRegressor
from surefit.estimators.tabular.base import TabularEstimator
from surefit.estimators.tabular.table_model import TableRegressor


@dataclass(eq=False, repr=False, kw_only=True)
class TabularRegressor(TableRegressor, TabularEstimator):
    """The best model for a raw table with a numeric target, proved whole where that costs nothing.

    Takes frames or arrays of numbers, text, booleans, dates and missing values, and holds out rows
    that are like new ones. The model is the additive network, with one certificate, unless a blend
    with ReLU networks does better on those rows beyond noise. No certificate covers a blend.

    Parameters
    ----------
    alpha : float, optional
        The penalty of ReLU networks, for scaled inputs and target. With it the model is a blend
        of those alone, unless the additive network is asked for, whose penalty it then is.
    certify : {"auto", "additive", "neurons", "patterns", "global"}, default="auto"
        "auto" returns the additive network, unless a blend is better. "additive" asks for that
        network, and "neurons" for a blend of ReLU networks. The last two fit one ReLU network, on
        plain inputs, with a certificate of that scope.
    loss : str, default="auto"
        "squared_error", "huber" or "quantile"; or "poisson", "gamma" or "tweedie", which have a log
        link. "auto" predicts the mean: by "poisson" with an exposure, and else by the squared error
        or, in the additive network, a log link if that does better.
    exposure : str or int, optional
        The column that says how long each row was at risk. The model learns `y / exposure`,
        weighted by the exposure, and `predict` gives totals.
    offset : str or int, optional
        A column that is added to the model, on the link's scale.
    monotone : dict, optional
        From column to 1 for rising or -1 for falling. The model is then the additive network, in
        which that holds at every input.
    tweedie_power : float, default=1.5
        Between 1 and 2.
    quantile : float, default=0.5
        Between 0 and 1.
    huber_delta : float, optional
        The error past which the loss is linear. None sets it from the errors.
    categorical_features : list, optional
        Further columns to treat as categories: names, positions, or one boolean per column.
    time_column : str, int or None, default="auto"
        The column that says when rows happened, so that later rows are held out and a trend may go
        on. "auto" looks for one, and None turns that off.
    cv : int, splitter or list of (train, test) positions, optional
        None holds out later rows, the rows of some IDs, or random rows, as the table suggests, and
        a number sets the count of such splits. A splitter or a list turns off the search for a
        time column and an ID.
    max_time : float, optional
        Seconds for the whole fit, of which the search may take 60%. At the limit, or at Ctrl-C, the
        best model so far is kept, with a `ConvergenceWarning`.
    n_jobs : int, optional
        The most threads to use in the fit, or -1 for all. None leaves the numerical libraries' own
        setting. It does not change the result.
    random_state : int, RandomState or Generator, optional
        Seeds the held-out rows and the search for neurons.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    additive_ : AdditiveRegressor, AdditiveClassifier or None
        The whole model, with its `terms_` and `certificate_`, unless the model is a blend.
    choice_ : str
        One sentence on why it is or is not, with what the proved model would lose.
    proof_cost_ : float or None
        The share by which the additive network's held-out error passed the best blend's, if both
        were tried. The error is the root of the squared error, the Brier score or the given loss.
    estimators_ : list of estimators
        The additive one alone, or a blend's members: ReLU networks, and last any additive one.
    certificates_ : list of Certificate
        One for each. A ReLU network's is about its encoded rows and scaled target.
    estimator_weights_ : array
        Each network's share of its blend. A model with an `id_column_` has two blends.
    alpha_ : float
        The first network's penalty.
    alpha_path_ : list of PathStep
        The `style`, `alpha`, held-out `error` and `n_neurons` of each step of a ReLU network.
    feature_importances_ : array
        By training column. They sum to 1, unless the model is a constant.
    validation_scores_, baseline_scores_ : dict
        `rmse`, `mae`, `r2`, and any `deviance` or `pinball`, on the held-out rows: of the model and
        of a constant.
    validation_split_ : str
        Which rows were held out.
    time_column_, id_column_ : str, int or None
        The columns that were found to say when a row happened, and whom it is about.
    known_id_scores_ : dict
        The scores for IDs that training has met. `validation_scores_` are those for new IDs.
    known_id_split_ : str
        Which rows gave them.
    ignored_features_ : dict
        Each column that was left out, with the reason: "identifier" or "constant".
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of str
        Their names, if X had names.

    Examples
    --------
    >>> import pandas as pd
    >>> from surefit import TabularRegressor
    >>> X = pd.DataFrame({"area": range(30, 90), "town": ["Ayr", "Ely", None] * 20})
    >>> y = 3 * X["area"] + 80 * (X["town"] == "Ely")
    >>> model = TabularRegressor(cv=2, random_state=0).fit(X, y)
    >>> model.predict(pd.DataFrame({"area": [50], "town": ["Ely"]})).round(-1)
    array([230.])
    >>> print(model.validation_split_, model.certificates_[0].scope, sep=", ")
    random rows, additive
    """

    loss: str = "auto"
    exposure: Any = None
    tweedie_power: float = 1.5
    quantile: float = 0.5
    huber_delta: float | None = None

    _additive_type = AdditiveRegressor

    def _checked_kind(self) -> str:
        check_choice("loss", self.loss, ("auto", *loss_names(classifies=False)))
        return super()._checked_kind()
