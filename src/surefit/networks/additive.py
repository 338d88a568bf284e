"""Additive networks, whose subnetworks each read one, two or three columns::

    f(x) = b + sum_S features_S(x) W_S,        penalty = sum_S |W_S|

A *term* S is a column, a pair or a triple, and its *order* is 1, 2 or 3. A column's features are
*shapes*: curves that are piecewise linear on its knots, and so small ReLU networks. Those of a pair
or a triple are products of one shape from each column.
Each term's features are multiplied by its *gain*, which is one over its cost.

X holds numbers, with NaN for a missing cell. A category is the position of its level.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from itertools import combinations, product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, eye_array, vstack

from surefit.networks.formula import Formula, Tensor, Weights, as_float, as_index
from surefit.networks.interface import SMALLEST_WEIGHT, Network

# The most knots and shapes that each column has in a pair, in a finer pair, and in a triple.
PAIR_KNOTS, PAIR_SHAPES = 16, 8
FINE_KNOTS, FINE_SHAPES = 32, 16
TRIPLE_KNOTS, TRIPLE_SHAPES = 12, 6
MAX_IN_TRIPLES = 20  # The columns among which triples are priced.
OWN, BESIDE_MONOTONE = 0, 1

Term = tuple[int, ...]
Place = tuple[NDArray, NDArray]  # Each cell's node, and how far it is towards the next.

_ROWS_AT_ONCE = 8192
# Two monotone columns give ramp(x) ramp(z), and -(1 - ramp(x)) (1 - ramp(z)), for equal ranks only.
# Each such surface rises somewhere alone, so a sum is monotone just when no weight is negative.
CORNERS = np.diag(np.repeat([1.0, -1.0], PAIR_SHAPES // 2))


@dataclass(frozen=True, eq=False)
class Axis:
    """One column's knots and shapes. Its *nodes* are the knots, and then one for a missing cell.

    Attributes
    ----------
    knots : ndarray of shape (K,)
        Rising. A curve is flat outside them.
    shares : ndarray of shape (K + 1,)
        Of the training weight, at each node.
    shapes : ndarray of shape (K + 1, m), or None
        Their values at the nodes. None is for levels without an order: each has a weight of its
        own, and any other cell gets their mean.
    pair_knots : ndarray of shape (k,)
        Those of `knots` that pairs use. Later levels count as missing there.
    pair_shapes : ndarray of shape (2, k + 1, PAIR_SHAPES or FINE_SHAPES)
        Its `OWN`, and those that it shows `BESIDE_MONOTONE` columns. Spare ones are zero.
    direction : {0, 1, -1}
        If not 0 the model only rises, or only falls, along this column.
    n_ramps : int
        Such a column's first shapes are a ramp for each bin, whose weights must not be negative.
        So are its own in pairs, but for the last, which is for missing cells.
    triple_knots, triple_shapes : ndarray of shapes (t,) and (t + 1, TRIPLE_SHAPES)
        As for pairs. They are empty in a family without triples.
    """

    knots: NDArray
    shares: NDArray
    shapes: NDArray | None
    pair_knots: NDArray
    pair_shapes: NDArray
    direction: int = 0
    n_ramps: int = 0
    triple_knots: NDArray = field(default_factory=lambda: np.zeros(0))
    triple_shapes: NDArray = field(default_factory=lambda: np.zeros((0, TRIPLE_SHAPES)))

    @property
    def has_levels(self) -> bool:
        return self.shapes is None

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @cached_property
    def basis(self) -> Any:
        """`shapes`, or a sparse matrix for levels. Both have a total variance of about 1."""
        if self.shapes is not None:
            return self.shapes
        shares = self.shares[:-1] / self.shares[:-1].sum()
        # A lone level still differs from the rare ones that count as missing.
        mean = shares[None] * (len(shares) > 1)
        scale = max(1 - shares @ shares, 0.1) ** -0.5
        return scale * vstack([eye_array(len(shares)), csr_array(mean)], format="csr")

    @cached_property
    def bounded(self) -> NDArray:
        """Which weights of its curve must not be negative."""
        return np.arange(self.basis.shape[1]) < self.n_ramps

    def bounded_in_pairs(self, side: int) -> NDArray:
        is_ramp = np.arange(self.pair_shapes.shape[2]) < PAIR_SHAPES - 1
        return (is_ramp | (side == BESIDE_MONOTONE)) & (self.direction != 0)

    def knots_in(self, order: int) -> NDArray:
        return (self.knots, self.pair_knots, self.triple_knots)[order - 1]

    def locate(self, x: NDArray, order: int = 1) -> Place:
        """Among its nodes in terms of this order."""
        knots = self.knots_in(order)
        if self.has_levels:
            return np.where(x < len(knots), x, len(knots)).astype(np.intp), np.zeros(len(x))
        is_missing = np.isnan(x)
        x = np.where(is_missing, knots[0], x.clip(knots[0], knots[-1]))
        nodes = np.searchsorted(knots, x, side="right") - 1
        fractions = (x - knots[nodes]) / np.append(np.diff(knots), 1)[nodes]
        return np.where(is_missing, len(knots), nodes), fractions

    def to_nodes(self, order: int) -> NDArray:
        """(K + 1, k + 1): it takes values at its nodes in such terms to values at all nodes."""
        place = self.locate(np.append(self.knots, np.nan), order)
        return interpolate(np.eye(len(self.knots_in(order)) + 1), place)


@dataclass(frozen=True, eq=False)
class TermFamily:
    """All terms that a network may use.

    `gains` is (d, d): the columns' on its diagonal, and the pairs' above. A triple's is the
    product of its columns' `in_triples`, (d,), if there are any. A term of gain 0 is outside the
    family.
    """

    axes: tuple[Axis, ...]
    gains: NDArray
    in_triples: NDArray | None = None

    # What a certificate asks of any family.
    bias, widths, discount = True, None, 1.0

    def has_form_of(self, network: "AdditiveNetwork") -> bool:
        """Whether it uses only these terms, and keeps their constraints."""
        return network.family is self and all(
            term == tuple(sorted(set(term)))
            and len(term) <= 3
            and min(term) >= 0
            and self.gain(term) > 0
            and bool(np.all(own[self.bounded(term)] >= 0))
            for term, own in network.weights.items()
        )

    def is_measurable(self, network: "AdditiveNetwork") -> bool:
        sizes = (np.abs(own).max(initial=0) for own in network.weights.values())
        return not any(0 < size < SMALLEST_WEIGHT for size in sizes)

    def reach(self, X: NDArray) -> NDArray:
        """For each row, a bound on the length of any term's features."""
        return np.full(len(X), self._reach)

    @cached_property
    def _reach(self) -> float:
        curves = [(axis.basis**2).sum(axis=1).max() for axis in self.axes]
        pairs = [np.square(axis.pair_shapes).sum(axis=2).max() for axis in self.axes]
        squares = np.triu(np.outer(pairs, pairs), 1) + np.diag(curves)
        reach = float(np.max(self.gains * np.sqrt(squares), initial=0))
        if self.in_triples is None:
            return reach
        lengths = [np.linalg.norm(axis.triple_shapes, axis=1).max() for axis in self.axes]
        return max(reach, float(np.sort(self.in_triples * lengths)[-3:].prod()))

    def allowed(self, order: int) -> NDArray:
        """(P, order): the pairs, or the triples, that are in the family."""
        if order == 2:
            return self._pairs
        columns = () if self.in_triples is None else np.flatnonzero(self.in_triples).tolist()
        return np.array(list(combinations(columns, 3)), int).reshape(-1, 3)

    @cached_property
    def _pairs(self) -> NDArray:
        return np.argwhere(np.triu(self.gains, 1) > 0)

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def gain(self, term: Term) -> float:
        return float(self.gains_of(term))

    def gains_of(self, columns: Any) -> Any:
        """Of terms of one order. `columns` has their first columns, their second, and so on."""
        if len(columns) < 3:
            return self.gains[columns[0], columns[-1]]
        factors = np.zeros(len(self.axes)) if self.in_triples is None else self.in_triples
        return factors[columns[0]] * factors[columns[1]] * factors[columns[2]]

    def factors(self, term: Term) -> tuple[list[NDArray], NDArray]:
        """Of a pair or triple: each column's shapes, and the sign of each product, or 0."""
        axes = [self.axes[j] for j in term]
        shapes = [axis.triple_shapes for axis in axes]
        if len(term) == 2:
            shapes = [a.pair_shapes[abs(b.direction)] for a, b in (axes, axes[::-1])]
        signs: Any = reduce(np.multiply.outer, [own.any(axis=0) for own in shapes])
        return shapes, signs * (CORNERS if all(axis.direction for axis in axes) else 1.0)

    def basis(self, term: Term) -> Any:
        """(nodes, m): the term's features at its nodes, or at each two or three of them."""
        if len(term) == 1:
            return self.gain(term) * self.axes[term[0]].basis
        shapes, signs = self.factors(term)
        products = self.gain(term) * signs[None, signs != 0]
        for own, ranks in zip(shapes[::-1], np.nonzero(signs)[::-1], strict=True):
            products = np.vstack(own[:, None, ranks] * products)
        return products

    def bounded(self, term: Term) -> NDArray:
        """Which of the term's weights must not be negative."""
        if len(term) == 1:
            return self.axes[term[0]].bounded
        is_used = self.factors(term)[1] != 0
        if len(term) == 3:  # No triple has a monotone column.
            return np.zeros(is_used.sum(), bool)
        a, b = (self.axes[j] for j in term)
        left, right = a.bounded_in_pairs(abs(b.direction)), b.bounded_in_pairs(abs(a.direction))
        return (left[:, None] | right)[is_used]

    def node_counts(self, term: Term) -> tuple[int, ...]:
        return tuple(len(self.axes[j].knots_in(len(term))) + 1 for j in term)

    def tables(self, weights: dict[Term, NDArray]) -> dict[Term, NDArray]:
        return {
            term: (self.basis(term) @ own).reshape(*self.node_counts(term), own.shape[1])
            for term, own in weights.items()
        }

    def centred(self, tables: dict[Term, NDArray]) -> tuple[NDArray, dict[Term, NDArray]]:
        """An intercept and tables for the same function, in which each table averages to zero.

        A pair does so along either column, since its marginal effects go into the columns' curves.
        A triple's shapes have none. The averages are under each column's own `shares`.
        """
        axes, tables, intercept = self.axes, dict(tables), np.zeros(1)
        for term in [term for term in tables if len(term) == 2]:
            for at, j in enumerate(term):
                other = axes[term[1 - at]]
                marginal = np.tensordot(other.shares @ other.to_nodes(2), tables[term], (0, 1 - at))
                tables[term] = tables[term] - np.expand_dims(marginal, 1 - at)
                tables[j,] = tables.get((j,), 0.0) + axes[j].to_nodes(2) @ marginal
        for curve in (term for term in tables if len(term) == 1):
            mean = axes[curve[0]].shares @ tables[curve]
            tables[curve], intercept = tables[curve] - mean, intercept + mean
        return intercept, dict(sorted(tables.items(), key=lambda item: (len(item[0]), item[0])))

    def features(self, X: NDArray, term: Term) -> NDArray:
        """(n, m). The term adds these times its weights to the outputs."""
        if len(term) == 3 and self.in_triples is None:
            return np.zeros((len(X), 0))
        places = [self.axes[j].locate(X[:, j], len(term)) for j in term]
        if (basis := self.basis(term)).shape[1] and not isinstance(basis, np.ndarray):
            return basis[places[0][0]].toarray()
        return interpolate(basis.reshape(*self.node_counts(term), basis.shape[1]), *places)


@dataclass(frozen=True, eq=False)
class AdditiveNetwork(Network):
    """`weights` has an array (m, c) for each term in use, and `output_bias` is the intercept."""

    family: TermFamily
    weights: dict[Term, NDArray]
    output_bias: NDArray

    kind = "additive"
    atom_name = "term"

    @property
    def n_features(self) -> int:
        return len(self.family.axes)

    def terms(self, order: int) -> list[Term]:
        """Those in use."""
        return [term for term in self.weights if len(term) == order]

    @property
    def penalty(self) -> float:
        return float(sum(np.linalg.norm(own) for own in self.weights.values()))

    @property
    def n_neurons(self) -> int:
        """The weights in use."""
        return sum(int(np.count_nonzero(own.any(axis=1))) for own in self.weights.values())

    @property
    def n_atoms(self) -> int:
        return len(self.weights)

    def fits_bias(self, bias: bool) -> bool:
        return bias

    def formula(self) -> Formula:
        """All terms in one look-up: a row weighs on two nodes for each column of a term."""
        if not (tables := self.tables):
            return Formula(_constant, len(self.output_bias), {"output_bias": self.output_bias})
        sides = list(dict.fromkeys((j, len(term)) for term in tables for j in term))
        # Side k has the hats 2 k and 2 k + 1, on its two nodes. The last hat is always 1.
        hats = {side: (2 * k, 2 * k + 1) for k, side in enumerate(sides)}
        corners, start, most, c = [], 0, max(map(len, tables)), len(self.output_bias)
        for term, table in tables.items():
            spare = most - len(term)
            strides = *(table[(0,) * (at + 1)].size // c for at in range(len(term))), *[0] * spare
            ends = *(hats[j, len(term)] for j in term), *[[2 * len(sides)]] * spare
            corners += [(start, *own, *strides) for own in product(*ends)]
            start += table.size // c
        columns = np.array(corners).T
        fixed = {"table_starts": columns[0]} | _bins(self.family.axes, sides)
        for at in range(most):
            fixed |= {f"hats_{at}": columns[1 + at], f"strides_{at}": columns[1 + most + at]}
        nodes = np.vstack([table.reshape(-1, c) for table in tables.values()])
        trained = {"node_values": nodes, "output_bias": self.output_bias}
        return Formula(_forward, c, trained, fixed, fixed["bin_starts"].size + c * len(corners))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tables"}

    @cached_property
    def tables(self) -> dict[Term, NDArray]:
        """What each term adds at its nodes: an axis for each of its columns, and then c."""
        tables = self.family.tables(self.weights)
        for term, table in tables.items():
            for at, j in enumerate(term):
                if sign := self.family.axes[j].direction:
                    # Rounding must not tilt a flat stretch the wrong way.
                    along = np.moveaxis(table, at, 0)[:-1]
                    along[:] = sign * np.maximum.accumulate(sign * along)
        return tables

    def predict(self, X: ArrayLike) -> NDArray:
        """The raw outputs, (n, c), in float64."""
        return self.sum_of_terms(np.asarray(X, dtype=np.float64)) + self.output_bias

    def sum_of_terms(self, X: NDArray) -> NDArray:
        outputs = np.zeros((len(X), len(self.output_bias)))
        for start in range(0, len(X), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            for _, values in self.look_up(self.tables, X[rows]):
                outputs[rows] += values
        return outputs

    def look_up(self, tables: dict[Term, NDArray], X: NDArray) -> Iterator[tuple[Term, NDArray]]:
        """What each of these tables adds to the rows' outputs."""
        places: dict[tuple[int, int], Place] = {}
        for term, table in tables.items():
            keys = [(j, len(term)) for j in term]
            for j, order in set(keys).difference(places):
                places[j, order] = self.family.axes[j].locate(X[:, j], order)
            yield term, interpolate(table, *(places[key] for key in keys))

    def with_gains(self, gains: NDArray, in_triples: NDArray | None = None) -> Self:
        """The same function under other gains, less any term that they forbid."""
        old, new = self.family, TermFamily(self.family.axes, gains, in_triples)
        kept = (item for item in self.weights.items() if new.gain(item[0]) > 0)
        weights = {term: own * (old.gain(term) / new.gain(term)) for term, own in kept}
        return replace(self, family=new, weights=weights)


def _bins(axes: tuple[Axis, ...], sides: list[tuple[int, int]]) -> dict[str, NDArray]:
    """A ramp for each bin of each side, whose sum is a cell's place among the nodes."""
    knots = [axes[j].knots_in(order) for j, order in sides]
    has_levels = np.array([axes[j].has_levels for j, _ in sides])
    counts = np.array([len(own) for own in knots], np.float64)
    shape = len(sides), int(counts[~has_levels].max(initial=2)) - 1
    starts, widths, tops = np.zeros(shape), np.ones(shape), np.zeros(shape)
    for k, own in enumerate(knots):
        if has_levels[k]:  # Its one ramp is the identity.
            tops[k, 0] = len(own) - 1
        else:
            bins = k, slice(len(own) - 1)
            starts[bins], widths[bins], tops[bins] = own[:-1], np.diff(own), 1
    return {
        "side_columns": np.array([j for j, _ in sides]),
        "last_levels": np.where(has_levels, counts - 1, np.inf),
        "missing_nodes": counts,
        **{"bin_starts": starts, "bin_widths": widths, "bin_tops": tops},
    }


def _forward(xp: Any, w: Weights, X: Tensor) -> Tensor:
    x = xp.index_select(X, 1, w["side_columns"])
    ramps = (xp.unsqueeze(x, 2) - w["bin_starts"]) / w["bin_widths"]
    places = xp.sum(xp.clamp(ramps, 0 * w["bin_tops"], w["bin_tops"]), 2)
    places = xp.unsqueeze(xp.where(x <= w["last_levels"], places, w["missing_nodes"]), 2)
    low = xp.floor(places)
    fractions, width = places - low, 2 * len(w["missing_nodes"])
    nodes = xp.cat([low, low + as_float(fractions > 0, low)], 2).reshape(-1, width)
    nodes = as_index(xp.constant_pad_nd(nodes, (0, 1)))
    hats = xp.constant_pad_nd(xp.cat([1 - fractions, fractions], 2).reshape(-1, width), (0, 1), 1.0)
    cells, shares = w["table_starts"], 1.0
    for at in (at for at in range(3) if f"hats_{at}" in w):
        cells = cells + xp.index_select(nodes, 1, w[f"hats_{at}"]) * w[f"strides_{at}"]
        shares = xp.index_select(hats, 1, w[f"hats_{at}"]) * shares
    values = xp.embedding(w["node_values"], cells)
    return xp.sum(xp.unsqueeze(shares, 1) @ values, 1) + w["output_bias"]


def _constant(xp: Any, w: Weights, X: Tensor) -> Tensor:
    """X only counts the rows."""
    return xp.sum(as_float(xp.isnan(X), w["output_bias"]), 1, keepdim=True) * 0.0 + w["output_bias"]


def interpolate(table: NDArray, *places: Place) -> NDArray:
    """(n, c): linear along each leading axis of `table`. A flat stretch stays exactly flat."""
    flat = table.reshape(-1, table.shape[-1])

    def along(at: int, cells: NDArray | int) -> NDArray:
        if at == len(places):
            return flat.take(cells, axis=0)
        nodes, fractions = places[at]
        cells = cells * table.shape[at] + nodes
        low = along(at + 1, cells)
        if not fractions.any():
            return low
        return low + fractions[:, None] * (along(at + 1, cells + (fractions > 0)) - low)

    return along(0, 0)


def node_sums(place: Place, values: NDArray, n_nodes: int) -> NDArray:
    """The histogram of `values`, each shared between its two nodes."""
    nodes, fractions = place
    far = np.bincount(nodes, fractions * values, n_nodes)
    return np.bincount(nodes, (1 - fractions) * values, n_nodes) + np.append(0, far[:-1])
