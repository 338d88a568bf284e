"""The classifier that needs no preparation or tuning."""

from dataclasses import dataclass
from typing import Any

from surefit.estimators.tabular.additive.estimators import AdditiveClassifier
from surefit.estimators.tabular.base import TabularEstimator
from surefit.estimators.tabular.table_model import TableClassifier


@dataclass(eq=False, repr=False, kw_only=True)
class TabularClassifier(TableClassifier, TabularEstimator):
    """The best model for a raw table with labels, proved whole where that costs nothing.

    It works as `TabularRegressor` does, and has all its attributes. A blend averages its members'
    class scores, each times a temperature that is fitted on the held-out rows, and applies softmax.

    Parameters
    ----------
    alpha : float, optional
        The penalty of ReLU networks, for scaled inputs. With it the model is a blend of
        those alone, unless the additive network is asked for, whose penalty it then is.
    certify : {"auto", "additive", "neurons", "patterns", "global"}, default="auto"
        "auto" returns the additive network, unless a blend is better. "additive" asks for that
        network, and "neurons" for a blend of ReLU networks. The last two fit one ReLU network, on
        plain inputs, with a certificate of that scope.
    monotone : dict, optional
        From column to 1 if the chance of `classes_[1]` may only rise, or -1. For two classes. The
        model is then the additive network, in which that holds at every input.
    offset : str or int, optional
        A column that is added to the log-odds of two classes. The model is then additive too.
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
    class_weight : dict or "balanced", optional
        A positive weight per label, 1 where left out. "balanced" gives each class the same total.

    Attributes
    ----------
    classes_ : array
        The sorted labels, of the type that was given.
    validation_scores_, baseline_scores_ : dict
        `accuracy`, `log_loss`, `brier` and, for two classes, `roc_auc` on the held-out rows, of the
        model and of the training shares of the classes.

    Examples
    --------
    >>> import pandas as pd
    >>> from surefit import TabularClassifier
    >>> X = pd.DataFrame({"income": range(60), "home": ["owns", "rents"] * 30})
    >>> y = ["repaid" if income > 25 else "late" for income in X["income"]]
    >>> model = TabularClassifier(cv=2, random_state=0).fit(X, y)
    >>> model.predict(pd.DataFrame({"income": [5, 50], "home": "rents"})).tolist()
    ['late', 'repaid']
    """

    class_weight: Any = None

    _additive_type = AdditiveClassifier
