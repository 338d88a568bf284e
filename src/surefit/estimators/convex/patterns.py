"""How `patterns` and `certify` choose a search, for every family of ReLU networks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.arrangements import Planes, require_few_cells
from surefit.certificates.global_bounds import max_cut
from surefit.certificates.record import Status
from surefit.certificates.scopes import Scope
from surefit.core.problem import Problem
from surefit.core.runtime.arguments import check_choice
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.errors import InputError
from surefit.core.runtime.validation import CERTIFY_CHOICES
from surefit.estimators.convex.base import ConvexEstimator
from surefit.estimators.convex.gated import gate_matrix
from surefit.networks.atoms import Gates
from surefit.solvers.cones.solver import finish_locally
from surefit.solvers.group_lasso.fits import gated_design, largest_price
from surefit.solvers.growth.heuristic import largest_price_found
from surefit.solvers.growth.search import PatternSearch
from surefit.solvers.stopping import Fit, Monitor

MOST_UNTIMED_RANK = 8
UNTIMED_SECONDS = 600.0  # What a proof gets without `max_time`.
_ROUGH_ROUNDS, _ROUGH_GAIN = 2, 0.5
_GAIN_AT_A_CHOSEN_ALPHA = 0.1  # Held-out rows fix alpha only roughly, so finer growing is lost.
_FEW_CELLS = 10**6
_WITHOUT_A_LIST = 'Use patterns="grow" with certify="global", which proves the same without a list.'


class PatternEstimator(ConvexEstimator):
    """Grows, lists or draws the activation patterns of `_family`'s neurons, and certifies them."""

    patterns: Any
    certify: str

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("certify", self.certify, self._scopes())
        if not (self._family().has_cones or isinstance(self.patterns, str)):
            raise InputError('Given patterns need cones, which this family lacks. Use "grow".')
        if isinstance(self.patterns, str):
            choices = ("grow", "all") if self._family().tree else ("grow",)
            check_choice("patterns", self.patterns, choices)

    def _scopes(self) -> Sequence[str]:
        family = self._family()
        provable = {"patterns": family.has_cones, "global": family.tree is not None}
        return tuple(scope for scope in CERTIFY_CHOICES if provable.get(scope, True))

    def _roughly(self) -> Self:
        rough = super()._roughly()
        rough.certify = "neurons" if "neurons" in self._scopes() else self.certify
        rough.patterns = "grow" if self._lists_patterns else self.patterns
        if isinstance(rough.patterns, str):
            rough.max_iter, rough.tol = _ROUGH_ROUNDS, _ROUGH_GAIN
        return rough

    def _scope(self) -> Scope | None:
        if self.certify != "auto":
            return Scope(self.certify)
        return None if self._family().has_cones else Scope.NEURONS

    @property
    def _lists_patterns(self) -> bool:
        return isinstance(self.patterns, str) and self.patterns == "all"

    def _needs_whole_rows(self) -> str | None:
        if not (isinstance(self.patterns, str) and self.patterns == "grow"):
            return 'patterns other than "grow"'
        return f'certify="{self.certify}"' if self.certify in ("patterns", "global") else None

    def _gates(self, problem: Problem, rng: np.random.Generator) -> Gates:
        return Gates.unsigned(gate_matrix("patterns", self.patterns, problem, self.bias, rng).T)

    def _search(
        self, problem: Problem, monitor: Monitor, rng: np.random.Generator, start: Any
    ) -> Fit:
        gates = None if isinstance(self.patterns, str) else self._gates(problem, rng)
        return self._search_patterns(problem, gates, self._scope(), monitor, rng, start)

    def _search_patterns(
        self,
        problem: Problem,
        gates: Gates | None,
        scope: Scope | None,
        monitor: Monitor,
        rng: np.random.Generator,
        start: Any,
    ) -> Fit:
        family = self._family()
        atoms = None if start is None else family.atoms(start).balanced()
        if self._lists_patterns or scope == Scope.GLOBAL:
            self._require_provable(problem)
            if self.max_time is None:
                monitor = replace(monitor, deadline=Deadline(UNTIMED_SECONDS))
        least_tol = _GAIN_AT_A_CHOSEN_ALPHA * isinstance(self.alpha, str)
        search = PatternSearch(problem, family, atoms, rng, monitor, least_tol)
        if self._lists_patterns:
            return search.listed(scope)
        return search.grown(scope) if gates is None else search.given(gates, scope)

    def _keep_neurons(
        self, problem: Problem, monitor: Monitor, rng: np.random.Generator, start: Any
    ) -> Fit:
        """In place of `_search`: solve for the output weights of the warm start's neurons."""
        family = self._family()
        return finish_locally(problem, family, family.atoms(start), Scope.NEURONS, monitor)

    def _require_provable(self, problem: Problem) -> None:
        X, n_outputs = problem.rows.gather(lambda block: block.X), problem.rows.n_outputs
        if self._lists_patterns:
            require_one_output('patterns="all"', n_outputs)
            require_few_cells(X, _WITHOUT_A_LIST)
        else:
            require_provable(X, self.max_time)

    def _cause_and_remedy(self, interrupted: bool) -> tuple[str, str]:
        scope, status = self.certificate_.scope, self.certificate_.status
        if status == Status.TIME_LIMIT and not interrupted:
            if self.max_time is None:
                remedy = "Set max_time to go further."
                return f"could prove no more in {UNTIMED_SECONDS:g} s", remedy
            if scope == Scope.GLOBAL:
                remedy = "More time, fewer columns or a larger alpha would narrow it."
                return f"could prove no more within max_time={self.max_time:g}", remedy
        if status == Status.STALLED and scope == Scope.GLOBAL:
            if not isinstance(self.patterns, str):
                return "kept to the given patterns, and ended", 'patterns="grow" may do better.'
            if self.network_.n_features >= MOST_UNTIMED_RANK:
                return (
                    "stalled",
                    "With this many columns, a global bound is only so tight. Raise tol.",
                )
        return super()._cause_and_remedy(interrupted)

    def _largest_alpha(self, problem: Problem, rng: np.random.Generator) -> float:
        if isinstance(self.patterns, str):
            return largest_price_found(problem, self._family(), rng)
        return largest_price(gated_design(problem, self._family(), self._gates(problem, rng)))


def require_one_output(request: str, n_outputs: int) -> None:
    if n_outputs > 1:
        raise InputError(
            f"{request} needs a network with one output, and this one would have {n_outputs}. Fit "
            'one target, or two classes, or else grow the patterns with certify="patterns".'
        )


def require_provable(X: NDArray, max_time: float | None) -> None:
    """X holds the network's inputs, with the column of ones if there is a bias."""
    if max_time is not None or X.shape[1] <= MOST_UNTIMED_RANK:
        return
    planes = Planes(X, balance=True)
    is_wide = len(X) <= min(2 * planes.rank, max_cut.MOST_ROWS)
    if planes.rank > MOST_UNTIMED_RANK and planes.most_cells > _FEW_CELLS and not is_wide:
        raise InputError(
            f'certify="global" needs max_time above rank {MOST_UNTIMED_RANK}, and these inputs '
            f"have rank {planes.rank}, counting any bias. The proof's cost is exponential in "
            "the rank: set max_time to get the best bound that fits, or use fewer columns."
        )
