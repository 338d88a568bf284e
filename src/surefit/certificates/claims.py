"""A network and its evidence, measured on the user's own rows, to certify or to recheck."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, hstack

from surefit.certificates.dual import (
    EPSILON,
    dual_value,
    imbalance,
    rows_outside_domain,
    shrinkage,
)
from surefit.certificates.prices import (
    PatternProof,
    Price,
    price_of_gates,
    price_of_neurons,
    price_of_patterns,
    size_of_terms,
    with_rounding,
)
from surefit.certificates.problem import Problem, score_outputs
from surefit.certificates.record import Certificate, Scope, Status
from surefit.losses import Loss, target_range
from surefit.networks import GatedNetwork, Network, ParallelNetwork
from surefit.networks.atoms import AtomFamily, Atoms, Gates, unit_rows
from surefit.rows import Array, Block

MAX_IMBALANCE = 1e-12
KINK_TOLERANCE = 1e-8
_NEGLIGIBLE_GAP = 1e-12


def checking_block_rows(n_rows: int) -> int:
    """Small blocks fit the cache, and short sums keep the allowance for rounding small."""
    return min(max(2 * math.isqrt(n_rows), 512), 4096)


@dataclass(frozen=True)
class Claim:
    """That `network` is near the best of `scope` on `problem`."""

    problem: Problem
    network: Network
    family: AtomFamily
    scope: Scope
    patterns: PatternProof | None = None
    proved_price: float = np.inf  # For the scope `global`, whose search is too costly to repeat.

    def objective(self) -> float:
        penalty = self.problem.alpha * self.family.discount * self.network.penalty
        return float(self.problem.rows.sum(_loss, self.problem.loss, self.network)) + penalty

    def use_dual(self, dual: Array) -> None:
        """Make z (n, c) the point that `price` and the functions of `dual` speak of."""
        self.problem.rows.assign("z", dual)
        self.problem.rows.each(_use_dual, 1.0)

    def price(self) -> Price:
        family = self.family
        if (gates := gates_of(self.network)) is not None:
            return price_of_gates(self.problem, family, gates)
        if self.scope == Scope.GLOBAL:
            # The search saw merged rows. A recheck sums all of them, and allows for that.
            room = 4 * family.slots * self.problem.rows.n_rows * EPSILON
            price = self.proved_price + room * size_of_terms(self.problem)
            return with_rounding(self.problem, np.array([price]), family.n_nodes)
        if self.patterns is not None:
            return price_of_patterns(self.problem, family, self.patterns)
        return price_of_neurons(self.problem, family, family.atoms(self.network).gates)

    def gap(self, objective: float, lower_bound: float) -> float:
        if objective - lower_bound <= _NEGLIGIBLE_GAP * objective or objective <= self.rounding():
            return 0.0
        return (objective - lower_bound) / objective

    def rounding(self) -> float:
        """The objective that counts as zero: none, unless every target is constant to rounding."""
        if not self.problem.loss.shift_invariant:
            return 0.0
        lows, highs = target_range(self.problem.rows)
        spread = highs - lows
        constant = np.all(spread <= 2 * EPSILON * np.maximum(np.abs(lows), np.abs(highs)))
        return float(spread @ spread) if constant else 0.0

    def strays(self, tolerance: float) -> Atoms:
        """The neurons that have none of the patterns, with that pattern's output direction.

        Rows sit on kinks, so a neuron may disagree with its mask by a share of its own output.
        """
        assert self.patterns is not None
        atoms, rows = self.family.atoms(self.network), self.problem.rows
        atoms = atoms.take(atoms.strengths > 0)
        rows.assign("masks", self.patterns.masks)
        mismatch, size = rows.sum(_mismatch, self.family, *atoms.gates)
        cosines = unit_rows(atoms.output) @ self.patterns.directions.T
        fits = (mismatch <= tolerance * size) & (cosines >= 1 - 1e-12)
        fits &= atoms.signs @ self.patterns.signs.T == self.family.n_signs
        return atoms.take(~fits.any(axis=1))

    def certify(self, dual: NDArray, *, tol: float, limit: Status | None) -> Certificate:
        """Shrink `dual` until it proves a bound. `limit` is what cut the fit short, if anything."""
        if self.patterns is not None and len(strays := self.strays(KINK_TOLERANCE / 10)):
            # On badly scaled columns, rounding can carry a neuron out of its cone. The scope must
            # hold the network, so it gains that neuron's true pattern, at the bound's expense.
            return replace(self, patterns=self._with(strays))._certify(dual, tol, limit)
        return self._certify(dual, tol, limit)

    def _with(self, atoms: Atoms) -> PatternProof:
        assert self.patterns is not None
        masks = self.problem.rows.gather(
            lambda block: self.family.inputs(block.X, *atoms.gates) > 0
        )
        unused = csc_array((len(masks) * self.family.n_nodes, len(atoms)))
        return PatternProof(
            np.hstack([self.patterns.masks, masks if self.family.widths else masks[:, :, 0]]),
            np.vstack([self.patterns.directions, unit_rows(atoms.output)]),
            hstack([self.patterns.multipliers, unused], format="csc"),
            np.vstack([self.patterns.signs, atoms.signs]),
        )

    def _certify(self, dual: NDArray, tol: float, limit: Status | None) -> Certificate:
        objective = self.objective()
        self.use_dual(dual)
        price = self.price()
        # More than the allowance, so that a recheck whose sums round the other way still passes.
        shrink = shrinkage(self.problem.alpha, price.value + 3 * price.rounding)
        self.problem.rows.each(_use_dual, shrink)
        bound = dual_value(self.problem)
        sound = imbalance(self.problem) <= MAX_IMBALANCE / 2
        if not (sound and bound > 0 and rows_outside_domain(self.problem) == 0):
            # The zero dual point proves that no objective is negative.
            dual, shrink, bound = np.zeros_like(dual), 0.0, 0.0
        bound = min(bound, objective)
        gap = self.gap(objective, bound)
        status = limit or (Status.CONVERGED if gap <= tol else Status.STALLED)
        figures, widths = (objective, bound, gap, self.scope, status), self.family.widths
        certificate = Certificate(*figures, shrink * dual, widths=widths)
        if self.patterns is None:
            return certificate
        return replace(
            certificate,
            masks=self.patterns.masks,
            directions=self.patterns.directions,
            multipliers=shrink * self.patterns.multipliers,
            signs=self.patterns.signs if widths else None,
        )


def gates_of(network: Network) -> Gates | None:
    if isinstance(network, GatedNetwork):
        return Gates.unsigned(network.gates.T)
    if isinstance(network, ParallelNetwork) and network.gates is not None:
        return Gates(*network.gate_atoms())
    return None


def _loss(block: Block, loss: Loss, network: Network) -> Array:
    return score_outputs(block, loss, network.predict(block.X[:, : network.n_features]))


def _use_dual(block: Block, shrink: float) -> None:
    block.state["dual"] = shrink * block.state["z"] / np.where(block.weight > 0, block.weight, 1)


def _mismatch(block: Block, family: AtomFamily, *atoms: NDArray) -> tuple[NDArray, NDArray]:
    """For each atom and pattern, the summed sizes of the inputs where they disagree; and of all."""
    inputs = family.inputs(block.X * (block.weight > 0), *atoms)
    agreement = np.tensordot(inputs, np.atleast_3d(block.state["masks"]), axes=([0, 2], [0, 2]))
    active, size = (part.sum(axis=(0, 2)) for part in (np.maximum(inputs, 0), np.abs(inputs)))
    return active[:, None] - agreement, size[:, None]
