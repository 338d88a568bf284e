"""The one `fit` that all convex estimators share.

It checks the input, states a `Problem` on the distinct rows, lets the subclass's `_search` solve
it, and certifies the result on the rows as the user gave them.
"""

import math
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from array_api_compat import is_torch_array
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from surefit.certificates.record import Certificate, Status, Step
from surefit.certificates.scopes import Scope
from surefit.core.losses import Loss
from surefit.core.problem import Problem
from surefit.core.response import Cells, Name, Response
from surefit.core.rows import Array
from surefit.core.runtime import arguments, validation
from surefit.core.runtime.deadline import Deadline, interruptible, progress
from surefit.core.runtime.digests import digest
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.threads import one_blas_thread
from surefit.core.runtime.warning_filters import is_muted, warn
from surefit.core.runtime.wording import rounded_up
from surefit.estimators.convex import training_set
from surefit.estimators.convex.choosing import AlphaStep, choose_alpha
from surefit.estimators.convex.containers import (
    cluster_for,
    column,
    computed,
    local_table,
    without_columns,
)
from surefit.estimators.convex.diagnosis import why_below_linear, why_empty
from surefit.estimators.convex.scaling import Scaling
from surefit.estimators.convex.training_set import GivenRows, MergedSet, Objective, TrainingSet
from surefit.networks.interface import AtomFamily, Network
from surefit.networks.patches import Patches
from surefit.networks.relu import ReLUFamily, ReLUNetwork
from surefit.solvers.stopping import Fit, Monitor

DEFAULT_MAX_ITER = 200
_ROUGH_TOL, _CHOOSING_SHARE = 0.03, 0.5  # For the path of alphas; of the time limit.

Search = Callable[[Problem, Monitor, np.random.Generator, Any], Fit]


class ConvexEstimator(BaseEstimator, metaclass=ABCMeta):
    """A task (regression or classification) and a kind of network each supply their half."""

    alpha: float | str
    standardize: bool
    tol: float
    bias: bool
    fit_intercept: bool
    max_iter: int | None
    max_time: float | None
    warm_start: bool
    random_state: Any
    verbose: bool | int

    _network_type: type[Network] = ReLUNetwork  # What a model file's weights are read as.
    network_: Network
    certificate_: Certificate
    history_: list[Step]
    alpha_path_: list[AlphaStep]
    _scaling: Scaling | None = None
    _chosen_alpha = 1.0  # It stands in until "auto" has chosen.

    @property
    def alpha_(self) -> float:
        check_is_fitted(self, "network_")
        return self._alpha

    @property
    def scaling_(self) -> Scaling | None:
        check_is_fitted(self, "network_")
        return self._scaling

    @property
    def _alpha(self) -> float:
        return self._chosen_alpha if isinstance(self.alpha, str) else float(self.alpha)

    def _store_arguments(self, given: dict[str, Any]) -> None:
        """From the locals of `__init__`, unchecked and unchanged, as scikit-learn requires."""
        for name in given:
            if name != "self":
                setattr(self, name, given[name])

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on numeric rows, and certify the result.

        Ctrl-C or `max_time` ends the fit early with the best network so far. A fit that fails
        leaves an earlier one in place.

        Parameters
        ----------
        X : array-like of shape (n, features)
            An array, frame, memory map, sparse matrix, torch tensor or Dask collection.
        y : array-like of shape (n,)
            Labels, or numbers. A regressor also takes the shape (n, outputs).
        sample_weight : array-like of shape (n,), optional
            Weights of 0 or more. A weight of 2 counts as two copies of the row.

        Returns
        -------
        self
        """
        validation.warn_if_indexes_differ(X, y=y, sample_weight=sample_weight, stacklevel=2)
        before = vars(self).copy()
        try:
            self._fit(X, y, sample_weight)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        search: Search | None = None,
    ) -> None:
        is_own, search = search is None, search or self._search
        self._check_parameters()
        deadline = Deadline(self.max_time)
        max_iter = self.max_iter or DEFAULT_MAX_ITER
        with interruptible(), progress(type(self).__name__, verbose=self.verbose) as report:
            monitor = Monitor(self.tol, max_iter, deadline, report=report)
            given = self._scaled_training_set(X, y, sample_weight)
            if isinstance(given, TrainingSet) and given.objective.loss.quadratic:
                rows = np.flatnonzero(given.weight)
                for targets in given.Y.T:
                    validation.warn_of_wild_targets(targets[rows], rows, stacklevel=3)
            merged = given.merged()
            rng = np.random.default_rng(self._seed())
            # The solvers test their own results, and the certificate is rechecked from scratch.
            with np.errstate(all="ignore"), one_blas_thread():
                start, self.alpha_path_ = self._start(merged.problem), []
                if isinstance(self.alpha, str):
                    merged, start = self._choose_alpha(merged, monitor, rng)
                fit = search(merged.problem, monitor, rng, start)
                certificate = merged.certify(fit, self.tol)
            interrupted = deadline.interrupted

        last = Step(monitor.clock.elapsed, certificate.objective, certificate.lower_bound)
        self._keep(fit.network, certificate)
        self.history_ = [*monitor.history[:-1][: max_iter - 1], last]
        self.n_iter_ = len(self.history_)
        if certificate.status != Status.CONVERGED:
            message = self._why_unfinished(merged.problem, interrupted)
            warn(message, ConvergenceWarning, stacklevel=3)
        elif is_own and not is_muted() and (flaw := self._why_useless(merged.problem)):
            warn(flaw, UserWarning, stacklevel=3)

    def _scaled_training_set(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, *, whole: bool = False
    ) -> GivenRows:
        """For a new fit. With `standardize` the rows are read twice, first for their scaling."""
        self._scaling = None
        given = self._training_set(X, y, sample_weight, reset=True, whole=whole)
        if not self.standardize:
            return given
        problem = given.merged().problem
        is_sparse = issparse(X) and not problem.rows.whole
        self._scaling = Scaling.of(problem, bool(self.bias), is_sparse=is_sparse)
        del given, problem
        return self._training_set(X, y, sample_weight, reset=True, whole=whole)

    def _choose_alpha(
        self, merged: MergedSet, monitor: Monitor, rng: np.random.Generator
    ) -> tuple[MergedSet, Network | None]:
        """The problem at the chosen alpha, and a network to start from."""
        rough, discount = self._roughly(), self._family().discount
        deadline, max_iter = monitor.deadline.share(_CHOOSING_SHARE), rough.max_iter

        def fit(problem: Problem, start: Network | None) -> Network:
            monitor.report(None, f"trying alpha {discount * problem.alpha:.2g}")
            own = Monitor(rough.tol, max_iter or DEFAULT_MAX_ITER, deadline)
            # A copy, so that every fit draws the gates that the last one will.
            return rough._search(problem, own, deepcopy(rng), start).network

        def largest(problem: Problem) -> float:
            return rough._largest_alpha(problem, deepcopy(rng))

        choice = choose_alpha(merged.problem, largest, fit, deepcopy(rng), deadline)
        self._chosen_alpha = max(discount * choice.alpha, validation.MIN_ALPHA)
        self.alpha_path_ = [step._replace(alpha=discount * step.alpha) for step in choice.path]
        return merged.at(self._chosen_alpha), choice.start

    def _roughly(self) -> Self:
        """A copy whose `_search` is quick, for fits that are only compared."""
        rough = copy(self)
        rough.tol = max(self.tol, _ROUGH_TOL)
        return rough

    def _why_useless(self, problem: Problem) -> str | None:
        if not self.network_.n_neurons:
            return why_empty(problem, self._alpha, was_chosen=bool(self.alpha_path_))
        return None if self.standardize else why_below_linear(problem, self.network_)

    def _keep(self, network: Network, certificate: Certificate) -> None:
        self.network_ = network
        self.certificate_ = replace(
            certificate, digest=self._digest(), standardized=bool(self._scaling)
        )

    def _digest(self) -> str:
        """Of all that `predict` computes with. Feature names are checked against X itself."""
        parts: list[Any] = []
        for value in vars(self.network_).values():
            value = ascii(value) if isinstance(value, Patches) else value
            parts += value if isinstance(value, tuple) else [value]
        parts += vars(self._scaling).values() if self._scaling else ()
        for name in ("classes_", "target_ndim_"):
            values = np.ravel(getattr(self, name, ()))
            parts.append(ascii([v.item() if isinstance(v, np.generic) else v for v in values]))
        response, names = self._response(), self._column_names()
        if response.columns or response.loss.link == "log":
            roles = response.exposure, response.offset
            places = [None if name is None else names.index(name) for name in roles]
            parts.append(ascii([response.loss.link, *places]))
        return digest(parts)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "history_" not in state:
            return state
        return state | {"history_": history_table(self.history_, self.certificate_.scope)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "history_" in state:
            self.history_ = history_steps(state["history_"])

    def _training_set(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        *,
        reset: bool,
        whole: bool = False,
    ) -> GivenRows:
        """Without `reset`, columns and classes must be those of the fit.

        With `whole`, the rows come to this machine as one dense array, whatever their container.
        """
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        need = self._needs_whole_rows()
        if (client := cluster_for(X)) and not (whole or (need and not reset)):
            if need:
                raise InputError(
                    f"With {need}, a fit needs all rows on one machine, and X is on a Dask "
                    "cluster. Leave that argument at its default, or pass X.compute()."
                )
            from surefit.estimators.convex.sharded_set import sharded_set

            return sharded_set(self, client, X, y, sample_weight, reset=reset)
        X, y, sample_weight = computed(X, y, sample_weight)
        rows, y = local_table(self, X, reset=reset), arguments.on_host(y)
        copied = training_set.is_copied(rows) or whole or need is not None
        n_targets = math.prod(getattr(y, "shape", ())[1:])
        training_set.require_room_for_rows(rows, n_targets, copied=copied)
        rows, cells = self._split(rows)
        weight = validation.check_weights(arguments.on_host(sample_weight), rows.shape[0])
        Y, weight, loss = self._coded(y, weight, cells, reset=reset)
        self._require_evidence(y, training_set.evidence(Y, weight, loss))
        training_set.require_room_for_rows(rows, Y.shape[1], copied=copied)  # Now with classes.
        tensor = rows if is_torch_array(rows) and not need else None
        rows = training_set.held(rows, bias=bool(self.bias), copied=copied)
        return TrainingSet(rows, Y, weight, self._objective(loss), tensor)

    def _column_names(self) -> list[Name]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _response(self) -> Response:
        return Response.from_arguments(self._loss(), self, self._column_names())

    def _split(self, X: Array, first_row: int = 0) -> tuple[Array, Cells]:
        """The network's features, and the cells of any exposure and offset. Both are checked."""
        response, names = self._response(), self._column_names()
        cells = {name: column(X, names.index(name)) for name in response.columns}
        if cells:
            response.check(cells, first_row + np.arange(X.shape[0]))
        validation.check_entries(X, first_row)
        features = without_columns(X, [names.index(name) for name in cells])
        return self._scaling(features) if self._scaling else features, cells

    def _coded(
        self, y: ArrayLike, weight: NDArray, cells: Cells, *, reset: bool
    ) -> tuple[NDArray, NDArray, Loss]:
        """The targets, the weights and the loss, as the solvers take them."""
        Y, loss = self._targets(y, weight, reset=reset)
        check_consistent_length(weight, Y)
        response = replace(self._response(), loss=loss)
        response.check_targets(Y, cells, _target_labels(y, Y.shape[1]))
        Y, weight = response.training_rows(Y, weight, cells)
        if cells:
            name = "y, over its exposure or less its offset,"
            validation.check_finite(Y, name, "Rescale it.", limit=validation.MAX_TARGET)
        return Y, weight, response.training_loss

    def _require_evidence(self, y: ArrayLike, evidence: NDArray) -> None:
        """See `training_set.evidence`."""
        has_events, labels = evidence[1:], _target_labels(y, len(evidence) - 1)
        self._response().require_evidence(has_events, labels, has_exposure=evidence[0])

    def _objective(self, loss: Loss) -> Objective:
        return Objective(loss, self._alpha, self._family(), bool(self.fit_intercept))

    def _needs_whole_rows(self) -> str | None:
        """The argument, if any, whose method needs all rows in one dense array."""
        return None

    def _family(self) -> AtomFamily:
        return ReLUFamily(bool(self.bias))

    def _outputs(self, X: ArrayLike) -> NDArray:
        """A regressor's predictions, or a classifier's scores, (n, c)."""
        check_is_fitted(self, "network_")
        (rows, cells), network = self._split(local_table(self, X, reset=False)), self.network_
        F = network.predict_tensor(rows) if is_torch_array(rows) else network.predict(rows)
        return self._response().outputs(F, cells)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        reason = ' is not "auto", and without a penalty no bound can be proved'
        is_auto = isinstance(self.alpha, str) and self.alpha == "auto"
        if (
            not is_auto
            and arguments.check_positive("alpha", self.alpha, reason) < validation.MIN_ALPHA
        ):
            raise InputError(
                f"alpha={self.alpha!r} is too small to use. Set {validation.MIN_ALPHA:g} or more."
            )
        arguments.check_positive("tol", self.tol)
        for name in ("bias", "fit_intercept", "standardize", "warm_start"):
            arguments.check_choice(name, getattr(self, name), (True, False))
        arguments.check_max_time(self.max_time)
        if not (self.max_iter is None or arguments.is_count(self.max_iter)):
            raise InputError(f"max_iter={self.max_iter!r}. Give a positive whole number, or None.")

    def _seed(self) -> Any:
        if isinstance(self.random_state, np.random.Generator):
            return self.random_state
        return check_random_state(self.random_state).randint(2**31 - 1)

    def _has_network_of_its_arguments(self) -> bool:
        """In what the certificate's own checks do not see."""
        is_scaled = self._scaling is not None
        return (
            type(self.network_) is self._network_type
            and is_scaled == self.standardize == self.certificate_.standardized
            and self._alpha >= validation.MIN_ALPHA
        )

    def _start(self, problem: Problem) -> Network | None:
        """The last fit's network, if it is wanted and has the shape that this fit needs."""
        network = getattr(self, "network_", None) if self.warm_start else None
        shape = problem.rows.n_columns - self.bias, problem.rows.n_outputs
        if network is None or (network.n_features, len(network.output_bias)) != shape:
            return None
        if self.fit_intercept:
            return network
        return type(network)(**{**vars(network), "output_bias": 0 * network.output_bias})

    def _cause_and_remedy(self, interrupted: bool) -> tuple[str, str]:
        status = self.certificate_.status
        if status == Status.TIME_LIMIT and interrupted:
            return "was interrupted", "Fit again with warm_start=True to go on."
        if status == Status.TIME_LIMIT:
            return f"reached max_time={self.max_time:g}", "Raise max_time to go further."
        if status == Status.ITERATION_LIMIT:
            return "ran out of iterations", "Raise max_iter to go further."
        return "stalled", "Check the scaling of X and y, or raise alpha or tol."

    def _why_unfinished(self, problem: Problem, interrupted: bool) -> str:
        cause, remedy = self._cause_and_remedy(interrupted)
        sizes = problem.column_sizes[problem.column_sizes > 0]
        if len(sizes) and sizes.max() > 1e3 * sizes.min():
            remedy += (
                f" The columns' sizes run from {sizes.min():.2g} to {sizes.max():.2g}: fix their "
                "scaling with standardize=True, or use the tabular estimators."
            )
        return (
            f"{type(self).__name__} {cause} with a gap of {rounded_up(self.certificate_.gap, 2):g} "
            f"(tol={self.tol:g}). Its certificate is still valid. {remedy}"
        )

    @abstractmethod
    def _loss(self) -> Loss: ...

    @abstractmethod
    def _targets(self, y: ArrayLike, weight: NDArray, *, reset: bool) -> tuple[NDArray, Loss]:
        """The coded targets, (n, c), and the loss that goes with them."""

    @abstractmethod
    def _typical_targets(self, y: NDArray, weight: NDArray) -> NDArray:
        """A few targets from which `_targets` learns all that it would from these."""

    @abstractmethod
    def _search(
        self, problem: Problem, monitor: Monitor, rng: np.random.Generator, start: Any
    ) -> Fit: ...

    @abstractmethod
    def _largest_alpha(self, problem: Problem, rng: np.random.Generator) -> float:
        """About the least `Problem.alpha` at which the network has no neurons."""


def _target_labels(y: Any, count: int) -> list[Any]:
    """What messages call each column of the coded targets."""
    if hasattr(y, "columns") and len(y.columns) == count:
        return list(y.columns)
    return list(range(count)) if count > 1 else [y.name if hasattr(y, "iloc") else None]


def history_table(history: list[Step], scope: Scope) -> NDArray:
    """`history_` as files and pickles hold it, (steps, 3).

    A gated model's is padded with -1, so that its arguments alone set its size.
    """
    table = np.array(history, dtype=np.float64).reshape(-1, 3)
    spare = -len(table) % DEFAULT_MAX_ITER if scope == Scope.GATES else 0
    return np.pad(table, ((0, spare), (0, 0)), constant_values=-1.0)


def history_steps(table: ArrayLike) -> list[Step]:
    return [Step(*step) for step in np.asarray(table).tolist() if step[0] >= 0]
