"""Estimators for two-layer ReLU networks."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surefit.certificates import Scope, Status
from surefit.certificates.problem import Problem
from surefit.estimators.base import ConvexEstimator
from surefit.estimators.gated import gate_matrix
from surefit.estimators.global_limits import (
    MOST_UNTIMED_RANK,
    UNTIMED_SECONDS,
    require_listable,
    require_provable,
)
from surefit.estimators.tasks import ConvexClassifier, ConvexRegressor
from surefit.estimators.validation import CERTIFY_CHOICES, check_choice
from surefit.networks import ReLUNetwork
from surefit.networks.relu_atoms import ReLUFamily
from surefit.runtime.deadline import Deadline
from surefit.search.fit import Fit
from surefit.search.gated_fit import largest_gate_price
from surefit.search.global_fit import fit_all_patterns, fit_globally, judge_patterns
from surefit.search.grow import largest_price_found
from surefit.search.relu_fit import fit_grown, fit_patterns
from surefit.solvers.monitor import Monitor


class _ReLUEstimator(ConvexEstimator):
    patterns: Any
    certify: str

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("certify", self.certify, CERTIFY_CHOICES)
        if isinstance(self.patterns, str):
            check_choice("patterns", self.patterns, ("grow", "all"))

    def _search(
        self,
        problem: Problem,
        monitor: Monitor,
        rng: np.random.Generator,
        start: ReLUNetwork | None,
    ) -> Fit:
        family = ReLUFamily(bool(self.bias))
        scope = None if self.certify == "auto" else Scope(self.certify)
        atoms = None if start is None else family.atoms(start).balanced()
        named = self.patterns if isinstance(self.patterns, str) else None
        if named == "all" or scope == Scope.GLOBAL:
            X, n_outputs = problem.rows.gather(lambda block: block.X), problem.rows.n_outputs
            if named == "all":
                require_listable(X, n_outputs)
            else:
                require_provable(X, n_outputs, self.max_time)
            if self.max_time is None:
                monitor = replace(monitor, deadline=Deadline(UNTIMED_SECONDS))
        if named == "all":
            return fit_all_patterns(problem, family, scope, monitor, rng, atoms)
        if named and scope == Scope.GLOBAL:
            return fit_globally(problem, family, monitor, rng, atoms)
        if named:
            return fit_grown(problem, family, scope, monitor, rng, atoms)
        gates = gate_matrix("patterns", self.patterns, problem, family.bias, rng)
        if scope == Scope.GLOBAL:
            return judge_patterns(problem, family, gates, monitor, rng, atoms)
        return fit_patterns(problem, family, gates, scope, monitor, atoms)

    def _cause_and_remedy(self, interrupted: bool) -> tuple[str, str]:
        scope, status = self.certificate_.scope, self.certificate_.status
        if status == Status.TIME_LIMIT and not interrupted:
            if self.max_time is None:
                return (
                    f"could prove no more in {UNTIMED_SECONDS:g} s",
                    "Set max_time to go further.",
                )
            if scope == Scope.GLOBAL:
                remedy = "More time, fewer columns or a larger alpha would narrow it."
                return f"could prove no more within max_time={self.max_time:g}", remedy
        if status == Status.STALLED and scope == Scope.GLOBAL:
            if not isinstance(self.patterns, str):
                return "kept to the given patterns, and ended", 'patterns="grow" may do better.'
            if self.n_features_in_ >= MOST_UNTIMED_RANK:
                return "stalled", "A tight global bound needs fewer columns, or a larger alpha."
        return super()._cause_and_remedy(interrupted)

    def _largest_alpha(self, problem: Problem, rng: np.random.Generator) -> float:
        if isinstance(self.patterns, str):
            return largest_price_found(problem, ReLUFamily(bool(self.bias)), rng)
        gates = gate_matrix("patterns", self.patterns, problem, self.bias, rng)
        return largest_gate_price(problem, gates)


class ReLURegressor(_ReLUEstimator, ConvexRegressor):
    """A two-layer ReLU network, trained as a convex program and returned with a certificate.

    It minimises the mean loss plus `alpha * sum_j |u_j| |a_j|`, which equals weight decay. The
    width is not a parameter: the penalty decides it.

    Parameters
    ----------
    alpha : float, default=1e-3
        The weight of the penalty, above 0. Columns are never rescaled.
    patterns : "grow", "all", int or array, default="grow"
        Where the neurons' activation patterns come from: a search, a list of all that there are,
        this many random gates, or a matrix with a column for each gate and a row for each feature,
        plus a last row if `bias`. "all" needs one output and small data.
    certify : {"auto", "neurons", "patterns", "global"}, default="auto"
        The certificate's scope. "auto" gives "global" for `patterns="all"`, "patterns" where its
        cost is in proportion to the fit's, and otherwise the weaker "neurons". "global" needs one
        output, and `max_time` above rank 8.
    loss : {"squared_error", "huber"}, default="squared_error"
    huber_delta : float, default=1.0
        The error at which the Huber loss turns linear.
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
    history_ : list of (seconds, objective, lower_bound)
        One entry for each step; `n_iter_` is their number.
    """

    def __init__(
        self,
        alpha: float = 1e-3,
        *,
        patterns: str | int | ArrayLike = "grow",
        certify: str = "auto",
        loss: str = "squared_error",
        huber_delta: float = 1.0,
        tol: float = 1e-4,
        bias: bool = True,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.alpha, self.loss, self.huber_delta = alpha, loss, huber_delta
        self.patterns, self.certify = patterns, certify
        self.tol, self.bias, self.fit_intercept = tol, bias, fit_intercept
        self.max_iter, self.max_time, self.warm_start = max_iter, max_time, warm_start
        self.random_state, self.verbose = random_state, verbose


class ReLUClassifier(_ReLUEstimator, ConvexClassifier):
    """A two-layer ReLU classifier, trained as a convex program and returned with a certificate.

    `loss` is "log_loss" (logistic, or softmax for more than two classes) or "squared_hinge" (one
    class against the rest). The other parameters and the attributes are those of
    `ReLURegressor`, with `classes_` added.
    """

    def __init__(
        self,
        alpha: float = 1e-3,
        *,
        patterns: str | int | ArrayLike = "grow",
        certify: str = "auto",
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
        self.alpha, self.loss = alpha, loss
        self.patterns, self.certify = patterns, certify
        self.tol, self.bias, self.fit_intercept = tol, bias, fit_intercept
        self.max_iter, self.max_time, self.warm_start = max_iter, max_time, warm_start
        self.random_state, self.verbose = random_state, verbose
