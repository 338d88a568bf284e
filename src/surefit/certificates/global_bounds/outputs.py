"""The price over all neurons of a network with several outputs, and two bounds on it.

    price  =  max over unit u of  |Z' relu(X u)|  =  max over unit a of  P(a)

where P(a) is the price of the one column `Z a`. Both bounds cover a sphere by cones with a corner
for each dimension, and halve the cone whose bound is highest. On a cone with the corners v_k, a
function that is at most `sum_k lambda_k b_k` at `sum_k lambda_k v_k` is at most the largest
`b_k / (n . v_k)` on the sphere, for any unit n that has positive products with all the corners.

**Over u**, at a low rank and for any number of outputs. A row's activation is its corners' average,
less a gap that is 0 unless its kink crosses the cone. So `b_k` is the corner's value, with the most
that those gaps can add.

**Over a**, at any rank. P is convex and homogeneous, so `b_k` is any bound on `P(v_k)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.dual_point import EPSILON
from surefit.certificates.global_bounds import max_cut
from surefit.certificates.global_bounds.pricing_problem import (
    LocalMaxima,
    Pricing,
    PricingProblem,
    even_basis,
)
from surefit.certificates.global_bounds.spectral import spectral_bound
from surefit.core.problem import Problem
from surefit.core.runtime.deadline import Deadline
from surefit.networks.atoms import unit_rows

_ASCENT_STEPS = 80
_MOST_INPUT_RANK, _MOST_OUTPUT_RANK = 6, 6
_CONE_BYTES, _ENTRIES_AT_ONCE = 2**26, 2**16
_MOST_CONE_WORK = 4e9  # Rows times corners, over all cones.
_MOST_DIRECTIONS = 64
_SHORTEST_EDGE = 1e-8
_MAXIMA_KEPT = 200


@dataclass(frozen=True)
class OutputsPricing(Pricing):
    """X (n, rank) is in the basis, and holds the sizes of Z's rows, which have at most length 1.

    Z is on axes of its own, without those that it does not use. A point is a neuron with its
    sign, which its side only records.
    """

    X: NDArray
    Z: NDArray

    @classmethod
    def of(cls, problem: Problem) -> "OutputsPricing":
        """For the point in `state["dual"]`."""
        X = problem.rows.gather(lambda block: block.X)
        Z = problem.rows.gather(lambda block: block.weight * block.state["dual"])
        lengths, sizes = np.linalg.norm(X, axis=1), np.linalg.norm(Z, axis=1)
        rows, size = X * sizes[:, None], float(lengths @ sizes)
        # No alpha enters, so that a recheck of the shrunk point cuts the same cones.
        basis, rotated, error = even_basis(rows, 0.02 * size + 1e-300, size)
        _, turned, lost = even_basis(Z * lengths[:, None], size + 1e-300, size)
        scales, used = np.abs(rotated).sum(axis=0) + 0.02 * size + 1e-300, sizes * lengths > 0
        directions = turned[used] / (sizes * lengths)[used, None]
        return cls(basis, scales, 2 * (error + lost), rotated[used], directions)

    @property
    def rows(self) -> NDArray:
        return self.X

    def ascend(
        self, starts: LocalMaxima, steps: NDArray | float, deadline: Deadline
    ) -> LocalMaxima:
        points, X = unit_rows(starts.points @ self.basis * self.scales), self.X / self.scales
        lengths = np.broadcast_to(steps, len(points))[:, None]
        best, prices = points.copy(), np.zeros(len(points))
        for step in range(_ASCENT_STEPS):
            if deadline.expired:
                break
            inputs, raw = points @ X.T, points / self.scales
            sums, squares = np.maximum(inputs, 0) @ self.Z, np.vecdot(raw, raw) + 1e-300
            higher = (price := np.sqrt(np.vecdot(sums, sums) / squares)) > prices
            best[higher], prices[higher] = points[higher], price[higher]
            ascent = ((inputs > 0) * (unit_rows(sums) @ self.Z.T)) @ X
            ascent -= (price / np.sqrt(squares))[:, None] * raw / self.scales
            points = unit_rows(points + lengths * 0.9**step * unit_rows(ascent))
        return self.maxima_at(best, prices)

    def maxima_at(self, scaled: NDArray, prices: NDArray) -> LocalMaxima:
        points = unit_rows(scaled / self.scales @ self.basis.T)
        return LocalMaxima(points, (scaled[:, 0] < 0).astype(np.intp), prices).take(prices > 0)


def outputs_bound(
    pricing: OutputsPricing, enough: float, alpha: float, effort: float, deadline: Deadline
) -> tuple[float, LocalMaxima]:
    """An upper bound on the price, improved until it is `enough`, and neurons of a high price.

    Once a neuron above alpha is found, a bound a little above its price is enough.
    """
    search = _Search(pricing, enough, alpha, effort, deadline)
    bound = float(np.linalg.norm(pricing.X, axis=1).sum()) * (1 + search.rounding)
    if bound > enough and pricing.rank <= _MOST_INPUT_RANK:
        bound = min(bound, search.over_inputs())
    if bound > search.goal and pricing.rank >= _MOST_INPUT_RANK:
        bound = min(bound, search.over_outputs())
    return bound, search.maxima


class _Search:
    def __init__(
        self,
        pricing: OutputsPricing,
        enough: float,
        alpha: float,
        effort: float,
        deadline: Deadline,
    ) -> None:
        self._pricing, self._enough, self._alpha = pricing, enough, alpha
        self._effort, self._deadline = effort, deadline
        self.maxima, self._known = LocalMaxima.none(len(pricing.basis)), dict[bytes, float]()
        self.rounding = (
            4 * len(pricing.X) + 8 * (pricing.rank + pricing.Z.shape[1]) + 64
        ) * EPSILON

    @property
    def goal(self) -> float:
        found = self.maxima.max_price
        return max(self._enough, found + 0.5 * (found - self._alpha))

    def over_inputs(self) -> float:
        n, rank = self._pricing.X.shape
        most = self._effort * min(_CONE_BYTES / (8 * rank**2), _MOST_CONE_WORK / (n * rank))
        return self._cover(_orthants(rank), self._bound_inputs, lambda count: count > most)

    def over_outputs(self) -> float:
        rank = self._pricing.Z.shape[1]
        whole = float(np.linalg.norm([self._price_along(axis) for axis in np.eye(rank)]))
        if rank > _MOST_OUTPUT_RANK:
            return whole * (1 + self.rounding)
        most = self._effort * _MOST_DIRECTIONS
        # P is even, so half of the sphere is enough.
        half = _orthants(rank)[: 2 ** (rank - 1)]
        covered = self._cover(half, self._bound_outputs, lambda _: len(self._known) > most)
        return min(whole * (1 + self.rounding), covered)

    def _cover(
        self, cones: NDArray, bound: Callable[[NDArray], NDArray], is_spent: Callable[[int], bool]
    ) -> float:
        """`cones` is (count, corners, rank). Those with the highest bounds are halved first."""
        bounds, closed, count = bound(cones), 0.0, len(cones)
        while True:
            is_open = bounds > self.goal
            closed = max(closed, bounds[~is_open].max(initial=0))
            cones, bounds = cones[is_open], bounds[is_open]
            if not len(cones) or is_spent(count) or self._deadline.expired:
                return float(max(closed, bounds.max(initial=0)))
            worst = bounds >= np.quantile(bounds, 0.7, method="lower")
            if (halves := _halves(cones[worst])) is None:
                return float(bounds.max())
            inherited = np.tile(bounds[worst], 2)
            bounds = np.append(bounds[~worst], np.minimum(bound(halves), inherited))
            cones, count = np.concatenate([cones[~worst], halves]), count + len(halves)

    def _bound_inputs(self, cones: NDArray) -> NDArray:
        """The corners are on the scaled axes. Cones that the time did not reach get no bound."""
        pricing, bounds = self._pricing, np.full(len(cones), np.inf)
        X, Z, (n, rank) = pricing.X / pricing.scales, pricing.Z, pricing.X.shape
        prices, step = np.zeros(cones.shape[:2]), max(_ENTRIES_AT_ONCE // (n * rank), 1)
        for start in range(0, len(cones), step):
            if self._deadline.expired:
                break
            own = slice(start, start + step)
            corners = cones[own].swapaxes(0, 1)
            inputs = corners @ X.T
            above, below = inputs.max(axis=0, initial=0), -inputs.min(axis=0, initial=0)
            # The most by which a chord lies above a kink, between these ends.
            gaps = above * below / (above + below + 1e-300)
            sums = np.maximum(inputs, 0, out=inputs) @ Z
            squares = np.vecdot(sums, sums)
            against = -np.vecdot(np.minimum(sums @ Z.T, 0), gaps)
            values = np.sqrt(squares + 2 * against + gaps.sum(axis=1) ** 2)
            values += self.rounding * np.abs(corners).sum(axis=2)
            raw = corners / pricing.scales
            prices[own] = (np.sqrt(squares) / np.linalg.norm(raw, axis=2)).T
            bounds[own] = self._on_sphere(values.T, raw.swapaxes(0, 1))
        best = np.argsort(-prices.max(axis=1))[:_MAXIMA_KEPT]
        seen = pricing.maxima_at(cones[best, prices[best].argmax(axis=1)], prices[best].max(axis=1))
        self.maxima = self.maxima.joined(seen).highest(_MAXIMA_KEPT)
        return bounds

    def _bound_outputs(self, cones: NDArray) -> NDArray:
        values = np.array([[self._price_along(corner) for corner in cone] for cone in cones])
        return self._on_sphere(values, cones)

    def _on_sphere(self, values: NDArray, cones: NDArray) -> NDArray:
        centres = unit_rows(unit_rows(cones).sum(axis=1))[:, None, :]
        heights = np.vecdot(cones, centres) - self.rounding * np.linalg.norm(cones, axis=2)
        ratios = np.divide(values, heights, out=np.full(values.shape, np.inf), where=heights > 0)
        return np.where(np.isnan(ratios), np.inf, ratios).max(axis=1) * (1 + self.rounding)

    def _price_along(self, direction: NDArray) -> float:
        key = (direction * np.sign(direction[np.flatnonzero(direction)[0]]) + 0.0).tobytes()
        if key not in self._known:
            self._known[key] = self._bound_column(direction)
        return self._known[key]

    def _bound_column(self, direction: NDArray) -> float:
        pricing, deadline, length = self._pricing, self._deadline, np.linalg.norm(direction)
        column = PricingProblem.of_rows(pricing.X, pricing.Z @ direction, self._alpha)
        # Room is left for the cones' own error.
        enough = 0.995 * length * self.goal
        bound = np.inf
        if len(pricing.X) <= max_cut.MOST_ROWS:
            steps = int(self._effort * max_cut.FIT_STEPS / 4)
            sides, maxima = max_cut.max_cut_bound(column, enough, steps, deadline)
            bound, points = sides.max(), maxima.highest(8).points * pricing.scales
            starts = pricing.maxima_at(np.vstack([points, -points]), np.ones(2 * len(points)))
            seen = pricing.ascend(starts, 1e-3, deadline)
            self.maxima = self.maxima.joined(seen).highest(_MAXIMA_KEPT)
        if bound > enough and not max_cut.is_wide(column):
            bound = min(bound, spectral_bound(column, enough, deadline))
        return bound + column.error + self.rounding * self._size

    @cached_property
    def _size(self) -> float:
        return float(np.linalg.norm(self._pricing.X, axis=1).sum())


def _orthants(rank: int) -> NDArray:
    return np.array([np.diag(signs) for signs in product((1.0, -1.0), repeat=rank)])


def _halves(cones: NDArray) -> NDArray | None:
    """Each cone, cut at the middle of its longest edge. None if an edge is too short for that."""
    first, second = np.triu_indices(cones.shape[1], 1)
    unit, rows = unit_rows(cones), np.arange(len(cones))
    lengths = np.linalg.norm(unit[:, first] - unit[:, second], axis=2)
    if not lengths.size or lengths.max(axis=1).min() < _SHORTEST_EDGE:
        return None
    # Of edges that are equal but for rounding, the first is cut.
    longest = (lengths >= (1 - 1e-9) * lengths.max(axis=1, keepdims=True)).argmax(axis=1)
    a, b = cones[rows, first[longest]], cones[rows, second[longest]]
    middle, halves = (a + b) / 2, np.stack([cones, cones])
    # Only with an exact midpoint do two halves cover their cone.
    if not np.all((2 * middle - a == b) & (2 * middle - b == a)):
        return None
    halves[0, rows, first[longest]] = halves[1, rows, second[longest]] = middle
    return halves.reshape(-1, *cones.shape[1:])
