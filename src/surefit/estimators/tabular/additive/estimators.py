"""The two additive estimators."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from surefit.certificates.record import Certificate, Status
from surefit.core.losses import (
    Gamma,
    Huber,
    Logistic,
    Loss,
    Poisson,
    SquaredError,
    chosen_loss,
    loss_names,
)
from surefit.core.rows.arrays import is_dask
from surefit.core.rows.parts import Parts
from surefit.core.runtime.arguments import check_choice, check_positive, on_host
from surefit.core.runtime.deadline import Deadline, Report
from surefit.core.runtime.validation import warn_if_indexes_differ
from surefit.estimators.tabular.additive import encoding, fitting
from surefit.estimators.tabular.additive.choosing import ENOUGH_HELD_OUT, Choice, choose_penalty
from surefit.estimators.tabular.additive.given_rows import Given, checked_rows, in_parts
from surefit.estimators.tabular.additive.sampling import draw_sample
from surefit.estimators.tabular.encoding.cells import Name, chosen_columns
from surefit.estimators.tabular.encoding.targets import NO_LIMITS
from surefit.estimators.tabular.encoding.training_data import (
    TrainingData,
    encode_rows,
    require_few_columns,
    without_case_variants,
)
from surefit.estimators.tabular.prediction.additive import AdditivePredictor, Response
from surefit.estimators.tabular.selection.validation import names_its_splits, plan_validation
from surefit.estimators.tabular.table_model import (
    SEARCH_SHARE,
    TableClassifier,
    TableModel,
    TableRegressor,
    warn_if_unfinished,
)
from surefit.networks.additive import AdditiveNetwork
from surefit.solvers.stopping import Monitor

_MOST_ROUNDS = 200
_CALLER = 3  # The `stacklevel` of whoever called `fit`, from one of its steps.
_LEAST_SKEW = 0.3  # Below it, a log link is not worth a try.
_LARGEST_LOG = 50.0  # A larger offset is no logarithm.


@dataclass(eq=False, repr=False, kw_only=True)
class AdditiveEstimator(TableModel[AdditivePredictor]):
    """Encodes a raw table, chooses the penalty on held-out rows, and solves on all of them."""

    interactions: Any = "auto"
    widen: bool = False
    monotone: Any = None
    offset: Any = None
    tol: float = 1e-4

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty on held-out rows, find the optimum on all rows, and certify it.

        Above 100,000 rows, the knots and the penalty are chosen on a sample of about 80,000.

        Parameters
        ----------
        X : frame, array, list of rows or Dask frame
            Raw cells: numbers, text, booleans, dates and missing values. A Dask frame stays on the
            current client's workers, or without a client is read into a temporary file.
        y : array-like of shape (n,)
            Numbers for the regressor and labels for the classifier, with none missing.
        sample_weight : array-like of shape (n,), optional
            Weights of 0 or more. A weight of 2 makes the row count twice, on one side of any split.
        groups : array-like of shape (n,), optional
            Rows of one group are held out together.

        Returns
        -------
        self
            Fitted. A fit that fails leaves an earlier one whole.
        """
        (alpha, seed), deadline = self._checked_alpha_and_seed(), Deadline(self.max_time)
        check_positive("tol", self.tol)
        seed = 0 if self.random_state is None else seed
        warn_if_indexes_differ(X, y=y, sample_weight=sample_weight, groups=groups, stacklevel=2)
        with self._fitting() as report:
            plan = self._read(X, in_parts(X, y, sample_weight, groups), seed).plan(widen=self.widen)
            search = deadline.share(SEARCH_SHARE)
            choice = choose_penalty(plan, alpha, search, report)
            self._finish(plan, choice, deadline, report, is_cut_short=search.expired)
            warn_if_unfinished(self.certificates_, interrupted=deadline.interrupted)
        return self

    def _read(
        self,
        X: Any,
        given: Given,
        seed: int,
        enough: int = ENOUGH_HELD_OUT,
        *,
        cuts_outputs: bool = False,
        is_minimal: bool = False,
        effort: float = 1.0,
    ) -> encoding.Reading:
        """With `cuts_outputs`, predictions keep to the target's natural range.

        The other options are those of `plan_validation`, `encode_rows` and `draw_sample`.
        """
        names, has_classes = list(given.parts.columns), is_classifier(self)
        require_few_columns(len(names))
        check_choice("widen", self.widen, (True, False))
        response = Response.from_arguments(self._loss(), self, names)
        directions = encoding.checked_directions(self.monotone, names)
        interactions = encoding.checked_interactions(self.interactions, names, len(given.parts))
        encoding.require_features(response, directions, interactions)
        categorical = chosen_columns(self.categorical_features, names)
        task = {"has_classes": has_classes, "class_weight": getattr(self, "class_weight", None)}

        table = checked_rows(response, given)
        if has_classes:
            table = replace(table, rows=without_case_variants(table.rows, stacklevel=_CALLER))
        sample = draw_sample(table, given.groups, categorical, effort=effort, **task)
        data = encode_rows(
            sample.rows,
            categorical_features=self.categorical_features,
            time_column=self.time_column,
            find_roles=not names_its_splits(self.cv),
            is_minimal=is_minimal,
            set_aside=response.columns,
            whole=sample.whole,
            stacklevel=_CALLER,
            **task,
        )
        encoding.require_order(directions, data)
        responses = self._responses(response, data)
        has_log_link = any(each.loss.link == "log" for each in responses)
        limits = data.limits if cuts_outputs and not response.columns else NO_LIMITS
        data = replace(data, limits=limits, needs_events=has_log_link)

        if is_dask(X) or isinstance(X, Parts):  # A splitter gets only their number of rows.
            X = np.empty((len(given.parts), 0))
        validations = plan_validation(
            data, self.cv, on_host(X), given.y, given.groups, seed, enough
        )
        return encoding.Reading(sample, data, responses, validations, directions, interactions)

    def _finish(
        self,
        plan: encoding.Plan,
        choice: Choice,
        deadline: Deadline,
        report: Report,
        *,
        is_cut_short: bool,
    ) -> None:
        if self.alpha is None and not plan.sample.is_all:
            choice = choice.for_longer_table(plan.sample.noise)
        monitor = Monitor(self.tol, _MOST_ROUNDS, deadline, report=report)
        limit = Status.TIME_LIMIT if is_cut_short else None
        result = fitting.fit_all_rows(plan, choice, monitor, limit)
        predictor, data = result.predictor, plan.table.data
        self._set_predictor(predictor)
        self._keep_splits(plan.validations, is_sample=not plan.sample.is_all)
        self.certificate_, self.history_ = result.certificate, result.history
        self.alpha_, self.alpha_path_ = choice.alpha, [trial.step for trial in choice.trials]
        self.validation_scores_, self.known_id_scores_ = [*result.scores, {}, {}][:2]
        self.baseline_scores_ = result.baseline
        self.importances_ = predictor.importances(data.cells, data.weight)

    @property
    def certificates_(self) -> list[Certificate]:
        """`certificate_` alone, for code that also takes the tabular estimators."""
        return [self.certificate_]

    @property
    def network_(self) -> AdditiveNetwork:
        """The weights, which go with `term_features`."""
        return self.predictor_.network

    @property
    def loss_(self) -> str:
        """The name of the loss that was used."""
        return self.predictor_.response.loss.name

    @property
    def link_(self) -> str:
        """ "identity", "log" or "logit"."""
        return self.predictor_.response.loss.link

    @property
    def intercept_(self) -> float | NDArray:
        """What `terms_` add to. There is one for each class, if they are more than two."""
        intercept = self.predictor_.centred[0]
        return intercept.copy() if len(intercept) > 1 else float(intercept[0])

    @property
    def terms_(self) -> dict[tuple[Name, ...], Any]:
        """Each term in use, by its columns, as a table over their knots or levels."""
        predictor = self.predictor_
        tables = predictor.centred[1].items()
        return {predictor.labels(term): predictor.readable(term, table) for term, table in tables}

    @property
    def bands_(self) -> dict[tuple[Name, ...], Any]:
        """For each curve of `terms_`, the half-width of its pointwise 95% band."""
        predictor, tables = self.predictor_, self.predictor_.centred[1]
        return {
            predictor.labels(term): predictor.readable(term, band, like=tables[term])
            for term, band in predictor.bands.items()
        }

    def term_features(self, X: Any, columns: Any) -> NDArray:
        """The design of any term, in use or not, with its cost folded in.

        A term adds these features times its weights to the model, and alpha times the weights' norm
        to the objective. So anyone can state the certified problem again, and solve it.

        Parameters
        ----------
        X : frame, array or list of rows
            As for `predict`.
        columns : name or tuple of names
            One column, two or three.

        Returns
        -------
        ndarray of shape (rows, weights)
            All zero for a term that the certificate does not cover.
        """
        predictor = self._fitted_predictor()
        term = predictor.term_named(columns)
        return predictor.network.family.features(predictor.encode(predictor.schema.read(X)), term)

    @property
    def term_columns_(self) -> list[Name]:
        """What a term can read: the columns that are not left out, and the cycles of dates."""
        return [each.label for each in self.predictor_.inputs]

    def term_bounds(self, columns: Any) -> NDArray:
        """The least value of each weight that goes with `term_features`: 0 or minus infinity.

        A term keeps the `monotone` constraints just when its weights keep these bounds.

        Parameters
        ----------
        columns : name or tuple of names
            One of `term_columns_`, two or three.
        """
        predictor = self._fitted_predictor()
        is_bounded = predictor.network.family.bounded(predictor.term_named(columns))
        return np.where(is_bounded, 0.0, -np.inf)

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _responses(self, response: Response, data: TrainingData) -> list[Response]:
        """Those among which the held-out rows choose."""
        raise NotImplementedError


@dataclass(eq=False, repr=False, kw_only=True)
class AdditiveRegressor(TableRegressor, AdditiveEstimator):
    """Curves and pairwise surfaces for a raw table with a numeric target, proved optimal.

    The model is `link(mean) = intercept + offset + sum of terms`, where a term reads one column or
    two. One convex program finds it, and one certificate covers the very model that predicts.

    Parameters
    ----------
    alpha : float, optional
        The penalty on the terms' norms, in the units of the loss. None chooses it.
    loss : str, default="auto"
        "squared_error", "huber" or "quantile"; or "poisson", "gamma" or "tweedie", which have a log
        link. "auto" is "poisson" with an exposure. Without one it is "squared_error", unless alpha
        is None and a log link predicts held-out rows better: "gamma", or "poisson" if y has zeros.
    exposure : str or int, optional
        The column that says how long each row was at risk. The model learns `y / exposure`,
        weighted by the exposure, and `predict` gives totals.
    offset : str or int, optional
        A column that is added to the terms, on the link's scale.
    monotone : dict, optional
        From column to 1 for rising or -1 for falling. It holds at every input, pairs included.
    interactions : "auto", int or list of pairs, default="auto"
        The most pairs to use, or the pairs that are allowed. "auto" uses no more than there are
        columns, unless more lower the held-out error by over 1%.
    widen : bool, default=False
        Where pairs gain much, also try finer ones, and triples. Each is kept if it lowers the
        held-out error by over 1%. It needs interactions="auto", and no monotone column.
    tweedie_power : float, default=1.5
        Between 1 and 2.
    quantile : float, default=0.5
        Between 0 and 1.
    huber_delta : float, optional
        The error past which the loss is linear. None sets it from the held-out errors.
    tol : float, default=1e-4
        The relative gap at which to stop.
    categorical_features : list, optional
        Further columns to treat as categories: names, positions, or one boolean per column.
    time_column : str, int or None, default="auto"
        The column that says when rows happened, so that later rows are held out and a trend may go
        on. "auto" looks for one, and None turns that off.
    cv : int, splitter or list of (train, test) positions, optional
        As for `TabularRegressor`.
    max_time : float, optional
        Seconds for the whole fit, of which the search may take 60%. At the limit, or at Ctrl-C, the
        best model so far is kept and certified, with a `ConvergenceWarning`.
    n_jobs : int, optional
        The most threads to use in the fit, or -1 for all. It does not change the result.
    random_state : int, RandomState or Generator, optional
        Picks other held-out rows. Without it, the same rows always give the same model.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    terms_ : dict
        From a tuple of columns to a Series, or for a pair a DataFrame, over knots or levels. A
        triple's has its first two columns as the index. Interpolating and adding these gives the
        link of `predict`.
    intercept_ : float
        What they add to.
    bands_ : dict
        Half-widths of the curves' pointwise 95% bands: credible ones, widened by the shrinkage.
    certificate_ : Certificate
        For the whole model, with the scope "additive", or "triples" if it may use those.
    loss_, link_ : str
        The loss that was used, and its link.
    alpha_ : float
        The penalty that was used.
    alpha_path_ : list of SearchStep
        The `stage`, `loss`, `alpha`, held-out `error` and `n_pairs` of each step that was scored.
    feature_importances_ : array
        By training column. They sum to 1, unless the model is a constant.
    validation_scores_, baseline_scores_ : dict
        `rmse`, `mae`, `r2`, and any `deviance` or `pinball`, on the held-out rows: of the model and
        of a constant.
    validation_split_, known_id_split_, known_id_scores_ : str, str, dict
        As for `TabularRegressor`.
    time_column_, id_column_, ignored_features_, n_features_in_, feature_names_in_
        As for `TabularRegressor`.

    Examples
    --------
    >>> import pandas as pd
    >>> from surefit import AdditiveRegressor
    >>> X = pd.DataFrame({"area": range(30, 90), "town": ["Ayr", "Ely", "Rye"] * 20})
    >>> y = 3 * X["area"] + 90 * (X["town"] == "Ely")
    >>> model = AdditiveRegressor(monotone={"area": 1}, interactions=0).fit(X, y)
    >>> model.terms_["town",].round().to_dict()
    {'Ayr': -30.0, 'Ely': 60.0, 'Rye': -30.0}
    >>> print(model.certificate_.scope, model.certificate_.status)
    additive converged
    """

    loss: Any = "auto"
    exposure: Any = None
    tweedie_power: float = 1.5
    quantile: float = 0.5
    huber_delta: float | None = None

    def _loss(self) -> Loss:
        if not isinstance(self.loss, Loss):
            check_choice("loss", self.loss, ("auto", *loss_names(classifies=False)))
        if self.loss == "auto":
            return SquaredError()
        if self.loss == "huber" and self.huber_delta is None:
            return Huber(np.inf)
        return chosen_loss(self, classifies=False)

    def _responses(self, response: Response, data: TrainingData) -> list[Response]:
        y, counts = data.merged.y, replace(response, loss=Poisson())
        is_log = response.offset is None or np.abs(data.cells[response.offset]).max() < _LARGEST_LOG
        if self.loss != "auto" or y.min() < 0 or not y.any() or not is_log:
            return [response]
        if response.exposure is not None:
            return [counts]
        amounts = replace(response, loss=Gamma()) if y.min() > 0 else counts
        is_skewed = np.average(data.y**3, weights=data.weight) > _LEAST_SKEW
        return [response, amounts] if is_skewed and self.alpha is None else [response]


@dataclass(eq=False, repr=False, kw_only=True)
class AdditiveClassifier(TableClassifier, AdditiveEstimator):
    """Curves and pairwise surfaces for a raw table with labels, proved optimal.

    It works as `AdditiveRegressor` does, under the log loss, and has all its attributes. The terms
    add up to the log-odds of `classes_[1]`, or for more classes to a score for each.

    Parameters
    ----------
    alpha : float, optional
        The penalty on the terms' norms. None chooses it.
    monotone : dict, optional
        From column to 1 if the chance of `classes_[1]` may only rise, or -1. For two classes.
    interactions : "auto", int or list of pairs, default="auto"
        The most pairs to use, or the pairs that are allowed.
    widen : bool, default=False
        Where pairs gain much, also try finer ones, and triples. Each is kept if it lowers the
        held-out error by over 1%. It needs interactions="auto", and no monotone column.
    offset : str or int, optional
        A column that is added to the log-odds. For two classes.
    class_weight : dict or "balanced", optional
        A positive weight per label, 1 where left out. "balanced" gives each class the same total.
    tol : float, default=1e-4
        The relative gap at which to stop.
    categorical_features : list, optional
        Further columns to treat as categories: names, positions, or one boolean per column.
    time_column : str, int or None, default="auto"
        The column that says when rows happened, so that later rows are held out and a trend may go
        on. "auto" looks for one, and None turns that off.
    cv : int, splitter or list of (train, test) positions, optional
        As for `TabularRegressor`.
    max_time : float, optional
        Seconds for the whole fit, of which the search may take 60%. At the limit, or at Ctrl-C, the
        best model so far is kept and certified, with a `ConvergenceWarning`.
    n_jobs : int, optional
        The most threads to use in the fit, or -1 for all. It does not change the result.
    random_state : int, RandomState or Generator, optional
        Picks other held-out rows. Without it, the same rows always give the same model.
    verbose : bool, default=False
        Show progress on standard error.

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
    >>> from surefit import AdditiveClassifier
    >>> X = pd.DataFrame({"income": range(60), "home": ["owns", "rents"] * 30})
    >>> y = ["repaid" if income > 25 else "late" for income in X["income"]]
    >>> model = AdditiveClassifier(monotone={"income": 1}).fit(X, y)
    >>> model.predict(pd.DataFrame({"income": [5, 50], "home": "rents"})).tolist()
    ['late', 'repaid']
    """

    class_weight: Any = None

    def _loss(self) -> Loss:
        return Logistic()

    def _responses(self, response: Response, data: TrainingData) -> list[Response]:
        members = np.eye(data.target.width, dtype=bool)
        return [replace(response, loss=response.loss.code_classes(members)[1])]
