"""One class of proof for each scope.

Every certificate rests on the same inequality: a feasible dual point whose price over a scope is at
most alpha bounds the objective of every network in that scope (see `dual_point`). Scopes differ
only in how that price is bounded. To add one, name it in `Scope`, subclass `Proof` and list the
class in `PROOFS`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from surefit.certificates import prices, terms
from surefit.certificates.claims import AGREEMENT, CHANGED, NetworkClaim, Refuted
from surefit.certificates.dual_point import EPSILON, Witness, rebuild_dual, rebuild_pooled_dual
from surefit.certificates.prices import Price
from surefit.core.rows import Block
from surefit.core.rows.arrays import row_lengths
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.wording import rounded_up
from surefit.networks.additive import PAIR_SHAPES, AdditiveNetwork
from surefit.networks.atoms import Atoms, Gates, unit_rows
from surefit.networks.convolutional import ConvolutionalNetwork
from surefit.networks.gated import SelectingNetwork
from surefit.networks.interface import AtomFamily, ConeConstraints, Network, steady_gates

if TYPE_CHECKING:
    from surefit.certificates.global_bounds.spectral import Subspace

WEAK_GAP = 0.1
_KINK_TOLERANCE = 1e-8

# Takes P cones, a point (P, size) to project on each, a point inside each, and a length that is
# short enough. Returns the projections' multipliers, (constraints, P), which are never trusted.
FindMultipliers = Callable[[ConeConstraints, NDArray, NDArray, float], csc_array]


class Scope(StrEnum):
    """The family of networks that a lower bound covers, from the weakest statement on.

    Each member equals its name in lower case.

    Attributes
    ----------
    NEURONS
        Networks with these hidden neurons. It is weak: only the output weights are covered.
    PATTERNS
        Networks with these activation patterns and output directions. It is a local statement.
    GATES
        All gated networks on these gates, which may be convolutional.
    GLOBAL
        All two-layer ReLU networks, or all parallel networks of these widths.
    ADDITIVE
        All additive networks on these knots and shapes, of any columns and pairs at their costs,
        whose terms each keep the monotone constraints.
    TRIPLES
        The same, and with any triples of the columns that the certificate's sentence counts.

    Examples
    --------
    >>> Scope.GLOBAL == "global"
    True
    """

    NEURONS = "neurons"
    PATTERNS = "patterns"
    GATES = "gates"
    GLOBAL = "global"
    ADDITIVE = "additive"
    TRIPLES = "triples"


@dataclass(frozen=True, eq=False)
class Proof(ABC):
    """How the dual point's price is bounded over one scope, and what that needs to store.

    A fit calls `covering`, `rebuild_dual`, `on_rows`, `price` and `scaled`. A recheck calls
    `applies_to`, `fits_witness`, the same steps but for `covering` and `price`, and then
    `check_evidence` and `check_price`. "The dual point" is the one in the blocks' `state["dual"]`.
    Only `price` and the sentence have no default.
    """

    scope: ClassVar[Scope]
    # The certificate's sentence: the networks that are covered, and what is left open.
    covers: ClassVar[str]
    covers_parallel: ClassVar[str]
    left_open: ClassVar[str]

    # The fields that are not matrices, and those that have an entry for each training row.
    n_axes: ClassVar[dict[str, tuple[int, ...]]] = {}
    per_row: ClassVar[tuple[str, ...]] = ()

    needs_whole_rows: ClassVar[bool] = False  # In one dense array, on this machine.
    repeats_search: ClassVar[bool] = False  # So a recheck takes about as long as the fit.

    @abstractmethod
    def price(self, claim: NetworkClaim) -> Price:
        """An upper bound on the dual point's price over the scope."""

    def applies_to(self, claim: NetworkClaim) -> bool:
        """Whether the argument is valid for this kind of network."""
        return isinstance(claim.family, AtomFamily) and not claim.network.is_gated

    def wording(self, widths: tuple[int, ...] | None, gap: float) -> tuple[str, str]:
        covers = self.covers if widths is None else self.covers_parallel.format(widths=widths)
        return covers, self.left_open

    def covering(self, claim: NetworkClaim, witness: Witness) -> tuple[Self, Witness]:
        """The proof and its witness, widened if need be until the scope holds the network."""
        return self, witness

    def rebuild_dual(self, claim: NetworkClaim, witness: Witness) -> None:
        """Make the witness's point the dual point."""
        rebuild_dual(claim.problem, claim.family, witness, claim.network.fixed_gates())

    def on_rows(
        self, claim: NetworkClaim, witness: Witness, find_multipliers: FindMultipliers
    ) -> Self:
        """The proof with its per-row fields, for the claim's rows and the dual point."""
        return self

    def scaled(self, shrink: float) -> Self:
        """What a certificate keeps, once the dual point has been multiplied by `shrink`."""
        return self

    def unmerged(self, inverse: NDArray | None) -> Self:
        """From merged rows to the user's, of which row i is merged row `inverse[i]`."""
        return self

    def lifted(self, subspace: "Subspace", family: AtomFamily) -> Self:
        """From the problem inside the subspace to the whole one."""
        return self

    def without_rows(self) -> Self:
        """What may leave this process."""
        return replace(self, **dict.fromkeys(self.per_row))

    def fits_witness(self, claim: NetworkClaim, witness: Witness) -> bool:
        """Whether the shapes allow a dual point to be rebuilt."""
        family, rows = claim.family, claim.problem.rows
        gates, count = witness.gates or claim.network.fixed_gates(), len(witness.weights)
        size, c = family.slots * rows.n_columns, rows.n_outputs
        return (
            gates is not None
            and (gates.hidden.shape, gates.signs.shape) == ((count, size), (count, family.n_signs))
            and witness.weights.shape in ((count, c), (count, size, c))
            and witness.intercept.shape == (c,)
        )

    def check_evidence(self, claim: NetworkClaim) -> None:
        """Raise `Refuted` unless the fields are valid, and the scope holds the network."""
        return

    def check_price(self, claim: NetworkClaim, deadline: Deadline) -> None:
        """Raise `Refuted` or `Inconclusive` unless the dual point's price is at most alpha."""
        price, alpha = self.price(claim), claim.problem.alpha
        if not (highest := price.value + price.rounding) <= alpha:
            raise Refuted(
                f"The dual point's price over the scope '{self.scope}' may be "
                f"{rounded_up(highest, 10):.10g}, above alpha={alpha:g}. {CHANGED}"
            )


class NeuronProof(Proof):
    """Each of the network's own neurons is priced."""

    scope = Scope.NEURONS
    covers = "network with these hidden neurons"
    covers_parallel = "network with these subnetworks' hidden layers"
    left_open = (
        "this weak statement covers only the output weights and is no measure of quality, since "
        "random neurons would earn it too"
    )

    def price(self, claim: NetworkClaim) -> Price:
        neurons = claim.family.atoms(claim.network).gates
        return prices.price_of_neurons(claim.problem, claim.family, neurons)


class GateProof(Proof):
    """Each of a gated network's gates is priced, whether in use or not."""

    scope = Scope.GATES
    covers = "gated network on these gates"
    covers_parallel = "gated parallel network on these gates"
    left_open = "other gates may do better"

    @staticmethod
    def of(network: Network) -> "GateProof":
        """The kind that prices the groups of this network's penalty."""
        if isinstance(network, ConvolutionalNetwork):
            return FilterProof()
        return FeatureProof() if isinstance(network, SelectingNetwork) else GateProof()

    def applies_to(self, claim: NetworkClaim) -> bool:
        return claim.network.is_gated and type(self) is type(self.of(claim.network))

    def price(self, claim: NetworkClaim) -> Price:
        gates = claim.network.fixed_gates()
        assert gates is not None
        return prices.price_of_gates(claim.problem, claim.family, gates)


class FeatureProof(GateProof):
    """Each column is priced, behind all the gates together."""

    covers = "gated network on these gates, under the penalty on features,"

    def price(self, claim: NetworkClaim) -> Price:
        gates = claim.network.fixed_gates()
        assert gates is not None
        return prices.price_of_columns(claim.problem, claim.family, gates)


class FilterProof(GateProof):
    """Each convolutional gate is priced, in all regions together."""

    covers = "convolutional gated network on these gates and regions"
    needs_whole_rows = True

    def fits_witness(self, claim: NetworkClaim, witness: Witness) -> bool:
        network = self._network(claim)
        shapes = witness.weights.shape, witness.intercept.shape
        return shapes == (network.weights.shape, network.output_bias.shape)

    def rebuild_dual(self, claim: NetworkClaim, witness: Witness) -> None:
        rebuild_pooled_dual(claim.problem, self._network(claim), witness)

    def price(self, claim: NetworkClaim) -> Price:
        return prices.price_of_filters(claim.problem, self._network(claim))

    @staticmethod
    def _network(claim: NetworkClaim) -> ConvolutionalNetwork:
        assert isinstance(claim.network, ConvolutionalNetwork)
        return claim.network


@dataclass(frozen=True, eq=False)
class PatternProof(Proof):
    """Each activation pattern is priced over its cone, by way of Lagrange multipliers.

    A solver gives only `directions`, and `on_rows` fills in the rest. See `Certificate` for shapes.
    """

    directions: NDArray | None = None
    masks: NDArray | None = None
    multipliers: csc_array | None = None
    signs: NDArray | None = None
    basis: NDArray | None = None

    scope = Scope.PATTERNS
    covers = "ReLU network with these activation patterns and output directions"
    covers_parallel = "parallel network with these activation patterns, signs and output directions"
    left_open = "this is a local statement, and other patterns may do better"
    n_axes: ClassVar = {"masks": (2, 3)}
    per_row = "masks", "multipliers"
    needs_whole_rows = True

    def applies_to(self, claim: NetworkClaim) -> bool:
        return super().applies_to(claim) and claim.family.has_cones

    def price(self, claim: NetworkClaim) -> Price:
        return prices.price_of_patterns(claim.problem, claim.family, *self._arrays())

    def wording(self, widths: tuple[int, ...] | None, gap: float) -> tuple[str, str]:
        if self.directions is not None and not len(self.directions):
            return "constant prediction", "the search kept no neuron, so nothing more is proved"
        return super().wording(widths, gap)

    def covering(self, claim: NetworkClaim, witness: Witness) -> tuple[Self, Witness]:
        """On badly scaled columns, rounding can carry a neuron out of its cone.

        The scope then gains that neuron's true pattern, at the bound's expense.
        """
        gates, directions = witness.pattern_gates, np.asarray(self.directions)
        masks = _pattern_masks(claim, gates)
        outside = _atoms_outside(claim, masks, gates.signs, directions, _KINK_TOLERANCE / 10)
        if not len(outside):
            return self, witness
        X = claim.problem.rows.gather(lambda block: block.X)
        witness = witness.with_patterns(steady_gates(claim.family, X, outside.gates))
        return replace(self, directions=np.vstack([directions, unit_rows(outside.output)])), witness

    def on_rows(
        self, claim: NetworkClaim, witness: Witness, find_multipliers: FindMultipliers
    ) -> Self:
        """With a `basis`, the multipliers are found from its directions alone."""
        problem, family, gates = claim.problem, claim.family, witness.pattern_gates
        masks, directions = _pattern_masks(claim, gates), np.asarray(self.directions)
        multipliers = csc_array((len(masks) * family.n_nodes, 0))
        if count := len(directions):
            X = problem.rows.gather(lambda block: block.X * (block.weight > 0))
            cones, inside = family.cones(X, masks, gates.signs), gates.hidden
            points = prices.pattern_correlations(problem, family, cones, directions)
            if (basis := self.basis) is not None:
                cones = family.cones(X @ basis, masks, gates.signs)
                points, inside = (
                    (u.reshape(-1, len(basis)) @ basis).reshape(count, -1) for u in (points, inside)
                )
            multipliers = find_multipliers(cones, points, inside, (1 - 1e-3) * problem.alpha)
        signs = gates.signs if family.widths else None
        return replace(self, masks=masks, multipliers=multipliers, signs=signs)

    def scaled(self, shrink: float) -> Self:
        assert self.multipliers is not None
        return replace(self, multipliers=shrink * self.multipliers)

    def lifted(self, subspace: "Subspace", family: AtomFamily) -> Self:
        return replace(self, basis=subspace.basis)

    def fits_witness(self, claim: NetworkClaim, witness: Witness) -> bool:
        owners, basis, rows = witness.owners, self.basis, claim.problem.rows
        return (
            super().fits_witness(claim, witness)
            and owners is not None
            and bool(np.isin(owners, np.arange(len(witness.weights))).all())
            and np.asarray(self.directions).shape == (len(owners), rows.n_outputs)
            and (
                not claim.family.widths
                or np.array_equal(np.asarray(self.signs), witness.pattern_gates.signs)
            )
            and (basis is None or len(basis) == rows.n_columns >= np.shape(basis)[1] > 0)
        )

    def check_evidence(self, claim: NetworkClaim) -> None:
        masks, signs, directions, multipliers = self._arrays()
        rows, family = claim.problem.rows, claim.family
        n, count, nodes = rows.n_rows, len(directions), family.n_nodes
        shapes = masks.shape, directions.shape, multipliers.shape, signs.shape
        mask_shape = (n, count, nodes) if family.widths else (n, count)
        wanted = mask_shape, (count, rows.n_outputs), (n * nodes, count), (count, family.n_signs)
        if masks.dtype != bool or shapes != wanted:
            raise Refuted(
                "The masks, directions and multipliers do not have the shape of these data."
            )
        if not (np.all(np.abs(signs) == 1) and np.all(signs[:, -1:] == 1)):
            raise Refuted("The patterns' signs must be 1 or -1, and the last one 1.")
        if not np.all(multipliers.data >= 0):
            raise Refuted("Some multipliers are negative, so they do not bound the price.")
        weightless = rows.gather(lambda block: block.weight[:, 0] == 0)
        if multipliers[np.repeat(weightless, nodes)].count_nonzero():
            raise Refuted("A row of weight zero has a multiplier, but such rows constrain nothing.")
        if not np.all(np.abs(np.linalg.norm(directions, axis=1) - 1) <= AGREEMENT):
            raise Refuted("Some output directions do not have length 1.")
        if n_outside := len(_atoms_outside(claim, masks, signs, directions, _KINK_TOLERANCE)):
            raise Refuted(
                f"{n_outside} of the neurons have none of the certified patterns and output "
                "directions, so the network is outside the certificate's scope."
            )

    def _arrays(self) -> tuple[NDArray, NDArray, NDArray, csc_array]:
        """The masks, signs, directions and multipliers."""
        if self.masks is None or self.directions is None or self.multipliers is None:
            raise Refuted(
                "The scope 'patterns' needs masks, directions and multipliers; some are missing."
            )
        masks, directions = np.asarray(self.masks), np.asarray(self.directions)
        signs = np.zeros((len(directions), 0)) if self.signs is None else np.asarray(self.signs)
        return masks, signs, directions, csc_array(self.multipliers, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class GlobalProof(Proof):
    """All atoms are priced, by a search of the sphere: see `global_bounds`.

    A solver gives the dual point that it `searched`, (n, c) and unweighted, and the bound on its
    price. A certificate keeps neither, since a recheck searches again.
    """

    basis: NDArray | None = None
    searched: NDArray | None = None
    searched_price: float | None = None

    scope = Scope.GLOBAL
    covers = "two-layer ReLU network of any width"
    covers_parallel = "parallel network of widths {widths}, with any number of subnetworks,"
    left_open = "test error is not covered"
    n_axes: ClassVar = {"searched_price": (0,)}
    per_row = ("searched",)
    needs_whole_rows = repeats_search = True

    def applies_to(self, claim: NetworkClaim) -> bool:
        return super().applies_to(claim) and claim.family.tree is not None

    def price(self, claim: NetworkClaim) -> Price:
        assert self.searched_price is not None
        problem, slots = claim.problem, claim.family.slots
        # The search priced its own copy of the point, which differs from this one by rounding.
        problem.rows.assign("searched", self.searched)
        price = self.searched_price + 2 * math.sqrt(slots) * problem.rows.sum(_distance_to_searched)
        # It saw merged rows. A recheck sums all of them, and allows for that.
        price += 4 * slots * problem.rows.n_rows * EPSILON * prices.size_of_terms(problem)
        return prices.with_rounding(problem, np.array([price]), claim.family.n_nodes)

    def wording(self, widths: tuple[int, ...] | None, gap: float) -> tuple[str, str]:
        covers, left_open = super().wording(widths, gap)
        if gap > WEAK_GAP:
            left_open = "this bound is weak, so it says little about how good the network is"
        return covers, left_open

    def scaled(self, shrink: float) -> Self:
        return type(self)(self.basis)

    def unmerged(self, inverse: NDArray | None) -> Self:
        assert self.searched is not None and inverse is not None
        return replace(self, searched=self.searched[inverse])

    def lifted(self, subspace: "Subspace", family: AtomFamily) -> Self:
        assert self.searched_price is not None
        subspace.problem.rows.assign("dual", self.searched)
        price = subspace.price_of_whole(self.searched_price, family.slots)
        return replace(self, basis=subspace.basis, searched_price=(1 + 1e-9) * price)

    def check_price(self, claim: NetworkClaim, deadline: Deadline) -> None:
        # Late, so that opening a model does not load the search.
        from surefit.certificates.global_bounds.price_check import check_global_price

        atoms = claim.family.atoms(claim.network)
        check_global_price(claim.problem, claim.family, atoms, self.basis, deadline)


@dataclass(frozen=True, eq=False)
class TermProof(Proof):
    """Every column and every allowed pair is priced. The network is its own witness."""

    has_all_pairs: bool = True
    has_pairs: bool = True
    is_monotone: bool = False
    is_fine: bool = False

    scope = Scope.ADDITIVE
    left_open = (
        "the knots, the shapes and each term's cost were set from the data, and test error is not "
        "covered"
    )
    n_axes: ClassVar = dict.fromkeys(("has_all_pairs", "has_pairs", "is_monotone", "is_fine"), (0,))

    @staticmethod
    def of(network: AdditiveNetwork) -> "TermProof":
        d, family = network.n_features, network.family
        n_pairs, n_in_triples = len(family.allowed(2)), len(np.unique(family.allowed(3)))
        is_monotone = any(axis.direction for axis in family.axes)
        is_fine = any(axis.pair_shapes.shape[2] > PAIR_SHAPES for axis in family.axes)
        facts = 2 * n_pairs == d * (d - 1), n_pairs > 0, is_monotone, is_fine
        return TripleProof(*facts, n_in_triples, d) if n_in_triples else TermProof(*facts)

    def wording(self, widths: tuple[int, ...] | None, gap: float) -> tuple[str, str]:
        within = ", with each term inside the monotone constraints," if self.is_monotone else ","
        covers = f"of any columns and {self._products()}{within}"
        return f"additive network on these knots and shapes, {covers}", self.left_open

    def _products(self) -> str:
        pairs = "finely gridded pairs" if self.is_fine else "pairs"
        return (
            "no pair" if not self.has_pairs else "the allowed " * (not self.has_all_pairs) + pairs
        )

    def applies_to(self, claim: NetworkClaim) -> bool:
        network = claim.network
        return isinstance(network, AdditiveNetwork) and vars(self) == vars(self.of(network))

    def fits_witness(self, claim: NetworkClaim, witness: Witness) -> bool:
        return True

    def check_evidence(self, claim: NetworkClaim) -> None:
        assert isinstance(claim.network, AdditiveNetwork)
        terms.check_family(claim.network)

    def rebuild_dual(self, claim: NetworkClaim, witness: Witness) -> None:
        assert isinstance(claim.network, AdditiveNetwork)
        terms.rebuild_dual(claim.problem, claim.network, witness)

    def price(self, claim: NetworkClaim) -> Price:
        assert isinstance(claim.network, AdditiveNetwork)
        return terms.price_of_terms(claim.problem, claim.network.family)


@dataclass(frozen=True, eq=False)
class TripleProof(TermProof):
    """So is every triple of `n_in_triples` of the `n_columns`."""

    n_in_triples: int = 0
    n_columns: int = 0

    scope = Scope.TRIPLES
    n_axes: ClassVar = TermProof.n_axes | dict.fromkeys(("n_in_triples", "n_columns"), (0,))

    def _products(self) -> str:
        some = f" among {self.n_in_triples} of the {self.n_columns} inputs"
        return (
            f"{super()._products()}, and any triples{some * (self.n_in_triples < self.n_columns)}"
        )


_KINDS = NeuronProof, PatternProof, GateProof, GlobalProof, TermProof, TripleProof
PROOFS: dict[Scope, type[Proof]] = {kind.scope: kind for kind in _KINDS}


def proof_of(scope: Scope, stored: dict[str, Any]) -> Proof:
    """The scope's proof, with those of the `stored` arrays that it has fields for."""
    kind = PROOFS[scope]
    return kind(**{f.name: stored.get(f.name) for f in fields(kind)})


def _pattern_masks(claim: NetworkClaim, gates: Gates) -> NDArray:
    """A row of weight zero is in no pattern."""
    patterns = claim.family.patterns
    return claim.problem.rows.gather(lambda block: patterns(block.X * (block.weight > 0), *gates))


def _atoms_outside(
    claim: NetworkClaim, masks: NDArray, signs: NDArray, directions: NDArray, tolerance: float
) -> Atoms:
    """The network's atoms that have none of the patterns, with that pattern's output direction.

    Rows sit on kinks, so an atom may disagree with its mask by a share of its own output.
    """
    family, rows = claim.family, claim.problem.rows
    atoms = family.atoms(claim.network)
    atoms = atoms.take(atoms.strengths > 0)
    rows.assign("masks", masks)
    mismatch, size = rows.sum(_mismatch, family, *atoms.gates)
    cosines = unit_rows(atoms.output) @ directions.T
    fits = (mismatch <= tolerance * size) & (cosines >= 1 - 1e-12)
    fits &= atoms.signs @ signs.T == family.n_signs
    return atoms.take(~fits.any(axis=1))


def _mismatch(block: Block, family: AtomFamily, *atoms: NDArray) -> tuple[NDArray, NDArray]:
    """For each atom and pattern, the summed sizes of the inputs where they disagree; and of all."""
    inputs = family.inputs(block.X * (block.weight > 0), *atoms)
    agreement = np.tensordot(inputs, np.atleast_3d(block.state["masks"]), axes=([0, 2], [0, 2]))
    active, size = (part.sum(axis=(0, 2)) for part in (np.maximum(inputs, 0), np.abs(inputs)))
    return active[:, None] - agreement, size[:, None]


def _distance_to_searched(block: Block) -> float:
    moves = block.weight * np.abs(block.state["dual"] - block.state.pop("searched"))
    return row_lengths(block.X) @ moves.sum(axis=1)
