"""What all estimators for raw tables share, whichever model they fit."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from surefit.certificates.record import Certificate, Status
from surefit.core.runtime.arguments import check_positive, is_count, on_host
from surefit.core.runtime.deadline import Report, interruptible, progress
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.scoring import Classifier, Regressor
from surefit.core.runtime.threads import one_blas_thread, own_threads
from surefit.core.runtime.validation import as_column
from surefit.core.runtime.wording import rounded_up
from surefit.estimators.tabular.encoding.cells import Cells, Kind, has_names, read_cells, spelled_as
from surefit.estimators.tabular.encoding.targets import ClassTarget
from surefit.estimators.tabular.encoding.training_data import (
    LabelledRows,
    labelled_rows,
)
from surefit.estimators.tabular.prediction.interface import Explanation, Predictor
from surefit.estimators.tabular.selection.validation import (
    Validation,
    lists_rows,
)

Fitted = TypeVar("Fitted", bound=Predictor)

SEARCH_SHARE = 0.6  # Of the time that is left after encoding.

_SEEDS = 2**31 - 1


@dataclass(eq=False, repr=False)
class TableModel(BaseEstimator, Generic[Fitted]):
    """A subclass's `fit` ends with `_set_predictor`, and sets `importances_`."""

    alpha: float | None = None
    _: KW_ONLY
    categorical_features: Any = None
    time_column: Any = "auto"
    cv: Any = None
    max_time: float | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | int = False

    @property
    def feature_importances_(self) -> NDArray:
        """Each column's share of the mean size of the contributions, on the training rows."""
        check_is_fitted(self)
        if self.importances_ is None:
            raise AttributeError("This model's file predates feature_importances_. Fit it again.")
        return self.importances_

    def predict(self, X: Any) -> NDArray:
        """Each row's expected target, or its likeliest label. Columns match by name."""
        predictor = self._fitted_predictor()
        return predictor.predictions(predictor.outputs(predictor.read(X)))

    def explain(self, X: Any) -> Explanation:
        """Each training column's contribution to each row, and the baseline that they add to.

        The sum is `predict` for a regressor, or its logarithm if `link_` is "log". For a classifier
        it is `decision_function`.

        Parameters
        ----------
        X : frame, array or list of rows
            As for `predict`.

        Returns
        -------
        Explanation
            `contributions` and `baseline`.
        """
        predictor = self._fitted_predictor()
        return predictor.explain(predictor.read(X))

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model's pickle holds nothing per row, and so no list of splits."""
        state = dict(super().__getstate__())
        return state | {"cv": None} if "predictor_" in state and lists_rows(self.cv) else state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _checked_alpha_and_seed(self) -> tuple[float | None, int]:
        alpha, cv, n_jobs, state = self.alpha, self.cv, self.n_jobs, self.random_state
        if alpha is not None:
            alpha = check_positive("alpha", alpha, ", but a certificate needs a penalty")
        if self.max_time is not None:
            check_positive("max_time", self.max_time)
        if not (n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0)):
            raise InputError(f"n_jobs={n_jobs!r}. Give a number of threads, -1 for all, or None.")
        has_splits = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
        if not (cv is None or has_splits or (is_count(cv) and cv > 1)):
            raise InputError(
                f"cv={cv!r}. Give a number of folds from 2, a splitter, a list of (train, test) "
                "positions, or None."
            )
        is_generator = isinstance(state, np.random.Generator)
        seed = state.integers(_SEEDS) if is_generator else check_random_state(state).randint(_SEEDS)
        return alpha, int(seed)

    @contextmanager
    def _fitting(self) -> Iterator[Report]:
        with (
            interruptible(),
            own_threads(_allowed_threads(self.n_jobs)),
            one_blas_thread(),
            np.errstate(over="ignore", invalid="ignore"),  # A trial step may overflow, and fail.
            progress("Fitting", verbose=self.verbose) as report,
        ):
            yield report

    def _keep_splits(self, validations: list[Validation], *, is_sample: bool) -> None:
        splits = [each.held_out.description if each.held_out else "" for each in validations]
        if splits[0] and is_sample:
            splits[0] += f", in a sample of {len(validations[0].data.rows.used):,} rows"
        self.validation_split_, self.known_id_split_ = [*splits, ""][:2]

    def _set_predictor(self, predictor: Fitted) -> None:
        """With the attributes that repeat what it knows of the columns."""
        self.predictor_, schema = predictor, predictor.schema
        self.time_column_, self.id_column_ = schema.time_column, schema.id_column
        self.ignored_features_, self.n_features_in_ = schema.ignored, len(schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if has_names(schema.names):
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def _fitted_predictor(self) -> Fitted:
        check_is_fitted(self)
        return self.predictor_


class TableRegressor(Regressor, TableModel[Any]):
    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray:
        """Lower and upper ends, (rows, 2), that hold about this share of new rows' targets.

        Widths follow the held-out errors of rows like each one. They grow for a new ID, an unknown
        level and a value outside the training range, and the ends stay in the target's natural
        range. The model was retrained on all rows, so the coverage is approximate.

        Parameters
        ----------
        X : frame, array or list of rows
            As for `predict`.
        coverage : float, default=0.9
            The share, between 0 and 1.
        """
        predictor = self._fitted_predictor()
        table = predictor.read(X)
        return predictor.intervals(table, predictor.outputs(table), coverage)


class TableClassifier(Classifier, TableModel[Any]):
    @property
    def classes_(self) -> NDArray:
        target = self.predictor_.target
        assert isinstance(target, ClassTarget)
        return target.classes

    def predict_proba(self, X: Any) -> NDArray:
        """One column for each of `classes_`. Columns of X match by name, in any order."""
        predictor = self._fitted_predictor()
        return predictor.probabilities(predictor.outputs(predictor.read(X)))

    def decision_function(self, X: Any) -> NDArray:
        """The log-odds of `classes_[1]`, or for more classes the scores that softmax takes."""
        predictor = self._fitted_predictor()
        outputs = predictor.outputs(predictor.read(X))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of labels that are predicted correctly, in whichever letter case."""
        check_is_fitted(self)
        return super().score(X, spelled_as(self.classes_, as_column(y)), sample_weight)


def training_cells(
    model: TableModel, X: Any, y: Any, sample_weight: Any = None
) -> tuple[LabelledRows, Cells]:
    """The rows that have weight, read as the fit read them.

    Raises InputError if this cannot be the training data.
    """
    predictor: Any = model._fitted_predictor()
    schema, frame = predictor.schema, predictor.schema.match(X)
    rows = labelled_rows(frame, on_host(y), on_host(sample_weight))
    if (name := predictor.response and predictor.response.exposure) is not None:
        # As in the fit, a row that was never at risk has no weight.
        is_empty = (read_cells(frame[name], Kind.NUMBER)[rows.used] == 0) & (rows.y == 0)
        weight = np.bincount(rows.used, rows.weight * ~is_empty, len(frame))
        rows = labelled_rows(frame, on_host(y), weight)
    cells = schema.read_matched(rows.frame, respell=False)
    schema.require_in_range(cells)
    return rows, cells


def _allowed_threads(n_jobs: int | None) -> int | None:
    """As in scikit-learn, -1 is every core and -2 all but one. None sets no limit."""
    if n_jobs is None:
        return None
    return int(n_jobs) if n_jobs > 0 else max((os.cpu_count() or 1) + 1 + int(n_jobs), 1)


def warn_if_unfinished(certificates: list[Certificate], *, interrupted: bool) -> None:
    certificate = max(certificates, key=lambda each: (each.status != Status.CONVERGED, each.gap))
    if certificate.status == Status.TIME_LIMIT:
        cause = "was interrupted" if interrupted else "reached max_time"
        remedy = "Give it more time to go further."
    elif certificate.status != Status.CONVERGED:
        cause = "stalled" if certificate.status == Status.STALLED else "ran out of iterations"
        remedy = "A larger alpha converges sooner."
    else:
        return
    warnings.warn(
        f"The fit {cause}, and kept the best model so far. The certificate is valid, with a gap "
        f"of {rounded_up(certificate.gap, 2):.2g}. {remedy}",
        ConvergenceWarning,
        stacklevel=3,
    )
