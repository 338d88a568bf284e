"""Estimators for path-regularised parallel networks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.certificates.global_bounds.subnetworks import SubnetworkPricing
from surefit.certificates.record import Status
from surefit.certificates.scopes import Scope
from surefit.core.problem import Problem
from surefit.core.runtime.arguments import check_choice, is_count
from surefit.core.runtime.errors import InputError, require_memory
from surefit.core.runtime.validation import CERTIFY_CHOICES, check_finite
from surefit.estimators.convex.patterns import PatternEstimator, require_one_output
from surefit.estimators.convex.tasks import ConvexClassifier, ConvexRegressor
from surefit.networks.atoms import Gates
from surefit.networks.parallel import MAX_DEPTH, ParallelNetwork, SubnetworkFamily
from surefit.networks.tree import Tree
from surefit.solvers.group_lasso.fits import fit_gated, require_room_for_gates, without_lone_rows
from surefit.solvers.growth.heuristic import HeuristicColumnGeneration
from surefit.solvers.low_rank import LowRank, RowSpace
from surefit.solvers.objective import most_atoms
from surefit.solvers.standard_columns import StandardColumns
from surefit.solvers.stopping import Fit, Monitor

# Gates need only be roughly right, since the relaxation frees their weights.
_GATE_GROWING_TOL = 0.1
_PRICED_AT_ONCE = 144


class _ParallelEstimator(PatternEstimator):
    widths: Sequence[int]
    rank: int | None
    gated: bool

    _network_type = ParallelNetwork
    low_rank_: LowRank | None

    def _check_parameters(self) -> None:
        check_choice("gated", self.gated, (True, False))
        check_widths(self.widths)
        if not (self.rank is None or is_count(self.rank)):
            raise InputError(f"rank={self.rank!r}. Give a positive whole number, or None.")
        super()._check_parameters()

    def _scopes(self) -> Sequence[str]:
        return ("auto", "gates") if self.gated else CERTIFY_CHOICES

    def _needs_whole_rows(self) -> str | None:
        if self.rank is not None:
            return "a rank"
        return None if self.gated and not self._lists_patterns else super()._needs_whole_rows()

    def _family(self) -> SubnetworkFamily:
        return SubnetworkFamily(bool(self.bias), check_widths(self.widths))

    def _gates(self, problem: Problem, rng: np.random.Generator) -> Gates:
        family = self._family()
        return family.gates(*first_layers_and_links(self.patterns, problem, family, rng))

    def _start(self, problem: Problem) -> ParallelNetwork | None:
        start: Any = super()._start(problem)
        if start is None or not self._family().has_form_of(start):
            return None
        if start.gates is None:
            return None if self.gated else start
        return start if self.gated and start.gates.shape[1] == problem.rows.n_columns else None

    def _search(
        self,
        problem: Problem,
        monitor: Monitor,
        rng: np.random.Generator,
        start: ParallelNetwork | None,
    ) -> Fit:
        family, scope, self.low_rank_ = self._family(), self._scope(), None
        require_room_for_widths(problem, family)
        if self._lists_patterns or scope == Scope.GLOBAL:
            request = 'patterns="all"' if self._lists_patterns else 'certify="global"'
            require_one_output(request, problem.rows.n_outputs)
        space, gates = self._row_space(problem, rng), None
        if not isinstance(self.patterns, str):
            first, links = first_layers_and_links(self.patterns, problem, family, rng)
            gates = family.gates(first if space is None else space.project(first), links)
        if space is not None:
            problem, start = space.inside, start and space.project_network(start)
            if space.loses_something and scope is None and not self._lists_patterns:
                # The patterns' cones reach into the directions that the search never saw.
                scope = Scope.NEURONS

        if self.gated:
            fit = self._relax(problem, gates, monitor, rng, start)
        else:
            fit = self._search_patterns(problem, gates, scope, monitor, rng, start)
        if self.rank is not None:
            whole = LowRank(fit.network.n_features, 0.0, 0.0)
            self.low_rank_ = whole if space is None else space.guarantee(gated=bool(self.gated))
        return fit if space is None else space.lift(fit)

    def _row_space(self, problem: Problem, rng: np.random.Generator) -> RowSpace | None:
        """A listing works in the span of the rows, even if no rank is asked for."""
        family, n_features = self._family(), problem.rows.n_columns - self.bias
        rank = min(int(self.rank or n_features), n_features)
        lists = (self._lists_patterns or self.certify == "global") and family.slots > 1
        if rank == n_features and not lists:
            return None
        space = RowSpace(problem, family, rank, rng)
        return space if space.rank < n_features else None

    def _relax(
        self,
        problem: Problem,
        gates: Gates | None,
        monitor: Monitor,
        rng: np.random.Generator,
        start: ParallelNetwork | None,
    ) -> Fit:
        family, weights, limit = self._family(), None, None
        if gates is not None and is_count(self.patterns):
            gates = without_lone_rows(problem, family, gates, rng)
        earlier = start and start.fixed_gates()
        if start and earlier and gates and earlier.hidden.shape == gates.hidden.shape:
            if is_count(self.patterns):
                gates = earlier
            if all(map(np.allclose, earlier, gates)):
                weights = family.slot_weights(start), start.output_bias
        if self._lists_patterns:
            listed = SubnetworkPricing.of(problem, family.tree, monitor.deadline.share(0.5))
            gates, limit = (listed.listing.gates, None) if listed else (None, Status.TIME_LIMIT)
        if gates is None:
            growing = replace(monitor, tol=_GATE_GROWING_TOL, deadline=monitor.deadline.share(0.5))
            grown = HeuristicColumnGeneration(problem, family, None, rng, growing).run()
            atoms, limit = grown.best, limit or grown.limit
            gates = atoms.gates
            weights = atoms.hidden[:, :, None] * atoms.output[:, None, :], atoms.intercept
        require_room_for_gates(problem, len(gates.hidden) * family.n_nodes)
        fit = fit_gated(problem, family, gates, monitor, weights)
        return replace(fit, limit=limit or fit.limit)

    def _require_provable(self, problem: Problem) -> None:
        # With one first-layer unit a subnetwork is a neuron. Otherwise the listing checks its size.
        if self._family().slots == 1:
            super()._require_provable(problem)

    def _cause_and_remedy(self, interrupted: bool) -> tuple[str, str]:
        certificate, low_rank = self.certificate_, self.low_rank_
        limited = low_rank is not None and low_rank.rank < self.network_.n_features
        if limited and certificate.status == Status.STALLED and certificate.scope != Scope.NEURONS:
            return (
                f"kept to rank={self.rank}, and ended",
                "The bound covers all directions of X, so a higher rank would narrow the gap.",
            )
        return super()._cause_and_remedy(interrupted)


class ParallelReLURegressor(_ParallelEstimator, ConvexRegressor):
    """A sum of small, deep ReLU subnetworks under a path penalty, trained as a convex program.

    A subnetwork's penalty is the root of the sum, over its paths, of the squared product of the
    weights on the path. The number of subnetworks is not a parameter: the penalty decides it.

    Parameters
    ----------
    alpha : float or "auto", default=1e-3
        The weight of the penalty, above 0. "auto" chooses it on held-out rows.
    widths : sequence of int, default=(2, 1)
        A subnetwork's hidden layers. The last width only divides alpha by its root. With more than
        two, subnetworks are trees: each unit has its own children, as many as the width before.
    patterns : "grow", "all", int, array or (array, array), default="grow"
        Where the activation patterns come from: a search, a list of all that there are, this many
        random subnetworks, or first-layer gates (K, features, m1), with a last row if `bias`. The
        later weights' signs alternate, unless the gates come in a pair with signs (K, m1).
    rank : int, optional
        Train on this many leading directions of the features. The certificate is still about X.
    gated : bool, default=False
        Fix which units are on by the patterns, and free the weights. That is faster to solve, and
        optimal for those gates, but the network can jump where a gate flips.
    certify : {"auto", "neurons", "patterns", "global", "gates"}, default="auto"
        The certificate's scope. "global" lists every pattern, so it needs one output and few rows.
        A gated network always has the scope "gates".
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
    network_ : ParallelNetwork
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
    low_rank_ : LowRank or None
        With `rank`: the `residual` that it leaves, and the `delta` of its guarantee.

    Examples
    --------
    >>> import numpy as np
    >>> from surefit import ParallelReLURegressor, verify
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> y = np.abs(X[:, 0] - X[:, 1])
    >>> model = ParallelReLURegressor(alpha=0.01, widths=(2, 1), random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.99, model.certificate_.gap <= model.tol
    (True, True)
    >>> verify(model, X, y).ok
    True
    """

    def __init__(
        self,
        alpha: float | str = 1e-3,
        *,
        widths: Sequence[int] = (2, 1),
        patterns: str | int | ArrayLike = "grow",
        rank: int | None = None,
        gated: bool = False,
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


class ParallelReLUClassifier(_ParallelEstimator, ConvexClassifier):
    """A path-regularised parallel classifier, trained as a convex program.

    Its scores are those of the network that `ParallelReLURegressor` describes.

    Parameters
    ----------
    alpha : float or "auto", default=1e-3
        The weight of the penalty, above 0. "auto" chooses it on held-out rows.
    widths : sequence of int, default=(2, 1)
        A subnetwork's hidden layers. The last width only divides alpha by its root. With more than
        two, subnetworks are trees: each unit has its own children, as many as the width before.
    patterns : "grow", "all", int, array or (array, array), default="grow"
        Where the activation patterns come from: a search, a list of all that there are, this many
        random subnetworks, or first-layer gates (K, features, m1), with a last row if `bias`. The
        later weights' signs alternate, unless the gates come in a pair with signs (K, m1).
    rank : int, optional
        Train on this many leading directions of the features. The certificate is still about X.
    gated : bool, default=False
        Fix which units are on by the patterns, and free the weights. That is faster to solve, and
        optimal for those gates, but the network can jump where a gate flips.
    certify : {"auto", "neurons", "patterns", "global", "gates"}, default="auto"
        The certificate's scope. "global" lists every pattern, so it needs one output and few rows.
        A gated network always has the scope "gates".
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
    network_ : ParallelNetwork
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
    low_rank_ : LowRank or None
        With `rank`: the `residual` that it leaves, and the `delta` of its guarantee.
    classes_ : ndarray
        The sorted labels.

    Examples
    --------
    >>> import numpy as np
    >>> from surefit import ParallelReLUClassifier
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "other")
    >>> model = ParallelReLUClassifier(alpha=0.01, random_state=0).fit(X, y)
    >>> model.predict([[1, 1], [1, -1]]).tolist()
    ['same', 'other']
    """

    def __init__(
        self,
        alpha: float | str = 1e-3,
        *,
        widths: Sequence[int] = (2, 1),
        patterns: str | int | ArrayLike = "grow",
        rank: int | None = None,
        gated: bool = False,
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


def check_widths(widths: Any) -> Tree:
    is_listed = isinstance(widths, Sequence) or np.ndim(widths) == 1
    if not (is_listed and 2 <= len(widths) <= MAX_DEPTH and all(map(is_count, widths))):
        raise InputError(
            f"widths={widths!r}. Give from 2 to {MAX_DEPTH} positive whole numbers, one for each "
            "hidden layer of a subnetwork, such as (2, 1)."
        )
    return Tree(tuple(map(int, widths)))


def require_room_for_widths(problem: Problem, family: SubnetworkFamily) -> None:
    rows, tree, count = problem.rows, family.tree, most_atoms(family)
    sizes = [*tree.sizes[:-1], tree.widths[-1], rows.n_outputs]
    later = sum(size * above for size, above in pairwise(sizes))
    search = max(count, _PRICED_AT_ONCE) * tree.n_nodes * 4 * min(rows.n_rows, 4224)
    search += 16 * (count * tree.n_leaves) ** 2
    require_memory(
        search + 24 * count * (later + 512 * max(sizes)),
        purpose=f"Subnetworks of widths {tree.widths}",
        remedy="Use smaller widths: the number of subnetworks grows by itself.",
    )


def first_layers_and_links(
    patterns: Any, problem: Problem, family: SubnetworkFamily, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Gates (K, d, leaves), and the sign of each later weight, (K, nodes - 1)."""
    tree, d = family.tree, problem.rows.n_columns
    if is_count(patterns):
        require_room_for_gates(problem, int(patterns) * tree.n_nodes)
        columns = StandardColumns.of(problem, family.bias).draw_gates(patterns * family.slots, rng)
        return _in_groups(columns, family.slots), family.draw_links(patterns, rng)

    is_pair = isinstance(patterns, tuple) and len(patterns) == 2 and np.ndim(patterns[0]) >= 2
    given, links = patterns if is_pair else (patterns, None)
    first = np.array(given, dtype=np.float64) if np.ndim(given) > 1 else np.zeros(0)
    if first.ndim == 2 and not first.shape[1] % family.slots:
        first = _in_groups(first, family.slots)
    if first.shape[1:] != (d, family.slots) or not first.size:
        shown = f" has shape {np.shape(given)}" if np.ndim(given) else f"={given!r}"
        raise InputError(
            f'patterns{shown}. Give "grow", "all", a positive count, or gates of shape (K, {d}, '
            f"{family.slots}) or ({d}, K * {family.slots}): a row for each feature"
            f"{', and a last one for the bias' * family.bias}."
        )
    check_finite(first.reshape(len(first), -1), "patterns", "Gates must be finite.")
    require_room_for_gates(problem, len(first) * tree.n_nodes)
    if links is None:
        place = np.arange(tree.n_nodes - 1) - np.searchsorted(tree.parents, tree.parents)
        return first, np.tile((-1.0) ** place, (len(first), 1))
    if np.shape(links) != (len(first), tree.n_nodes - 1) or not np.isin(links, (-1, 1)).all():
        raise InputError(
            f"The signs in patterns must be 1 or -1, in the shape ({len(first)}, "
            f"{tree.n_nodes - 1}): one for each unit before the last hidden layer."
        )
    return first, np.array(links, dtype=np.float64)


def _in_groups(columns: NDArray, size: int) -> NDArray:
    return columns.reshape(len(columns), columns.shape[1] // size, size).swapaxes(0, 1)
