"""The price over all ReLU neurons, as a maximum on the sphere, and the search for local maxima.

For a dual point z with one column, and `c = X' z`, since `relu(t) = (t + |t|) / 2`:

    price  =  max over unit u of  |sum_i z_i relu(x_i . u)|
           =  max over unit u and both signs of z of  (|c . u| + sum_i z_i |x_i . u|) / 2
           =  max over unit u and both *sides* of  |convex u|_1 - |concave u|_1

The better of u and -u turns `c . u` into `|c . u|`, so half of the sphere is enough. On each side
`convex` holds c / 2 and the rows `|z_i| x_i / 2` of one sign, and `concave` those of the other.

A local maximum can refute a bound on the price, but never prove one.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.dual_point import EPSILON
from surefit.core.problem import Problem
from surefit.core.rows.distinct import distinct_rows
from surefit.core.runtime.deadline import Deadline
from surefit.core.runtime.threads import in_threads
from surefit.networks.atoms import Atoms, unit_rows

_NEGLIGIBLE = 1e-13
_REWEIGHTINGS = 4

_TASK_WORK = 2e7


@dataclass(frozen=True)
class LocalMaxima:
    """Unit hidden weights (k, d), each up to its sign, with their sides and prices."""

    points: NDArray
    sides: NDArray
    prices: NDArray

    @classmethod
    def none(cls, size: int) -> "LocalMaxima":
        return cls(np.zeros((0, size)), np.zeros(0, dtype=np.intp), np.zeros(0))

    @classmethod
    def of(cls, atoms: Atoms) -> "LocalMaxima":
        """A network's neurons, as starts."""
        sides = (atoms.output[:, 0] < 0).astype(np.intp)
        return cls(unit_rows(atoms.hidden), sides, np.zeros(len(atoms)))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def max_price(self) -> float:
        return float(self.prices.max(initial=0))

    def take(self, chosen: NDArray) -> "LocalMaxima":
        return LocalMaxima(self.points[chosen], self.sides[chosen], self.prices[chosen])

    def highest(self, count: int) -> "LocalMaxima":
        return self.take(np.argsort(-self.prices, kind="stable")[:count])

    def joined(self, *others: "LocalMaxima") -> "LocalMaxima":
        fields = zip(*(vars(maxima).values() for maxima in (self, *others)), strict=True)
        return LocalMaxima(*map(np.concatenate, fields))


@dataclass(frozen=True)
class Pricing(ABC):
    """The price of the dual point is at most this problem's maximum plus `error`.

    `rows` are in the coordinates of the orthonormal `basis` (d, rank). `scales` bounds the sum of
    each coordinate's absolute values, largest first.
    """

    basis: NDArray
    scales: NDArray
    error: float

    @property
    @abstractmethod
    def rows(self) -> NDArray: ...

    @abstractmethod
    def ascend(
        self, starts: LocalMaxima, steps: NDArray | float, deadline: Deadline
    ) -> LocalMaxima:
        """Subgradient ascent, from steps of these lengths on the scaled axes."""

    @property
    def rank(self) -> int:
        return len(self.scales)

    @property
    def ascent_work(self) -> float:
        """About the nanoseconds that one start takes."""
        return 12.0 * (len(self.rows) + 200) * (self.rank + 2)

    def random_starts(self, count: int, rng: np.random.Generator) -> LocalMaxima:
        """Half of them are uniform on the sphere, and half uniform once the axes are scaled."""
        points = rng.standard_normal((count, self.rank))
        points[: count // 2] /= self.scales
        return LocalMaxima(
            unit_rows(points @ self.basis.T), rng.integers(2, size=count), np.zeros(count)
        )

    def perturbed_starts(
        self, starts: LocalMaxima, sizes: NDArray, rng: np.random.Generator
    ) -> LocalMaxima:
        """Each start, moved by its size in a random direction of the scaled axes."""
        points = unit_rows(starts.points @ self.basis * self.scales)
        points += sizes[:, None] * unit_rows(rng.standard_normal(points.shape))
        points = unit_rows(points / self.scales @ self.basis.T)
        return LocalMaxima(points, starts.sides, starts.prices)

    def initial_maxima(
        self, atoms: Atoms, rng: np.random.Generator, deadline: Deadline
    ) -> LocalMaxima:
        """The maxima near a network's neurons, and some others, in a second or two at most."""
        count = int(np.clip(1e9 / self.ascent_work, 2, 200))
        strongest = LocalMaxima.of(atoms.take(np.argsort(-atoms.strengths)[:count]))
        steps = np.repeat([0.03, 0.5], [len(strongest), count])
        return self.ascend(strongest.joined(self.random_starts(count, rng)), steps, deadline)


@dataclass(frozen=True)
class PricingProblem(Pricing):
    """For one output. `sides` holds (convex, concave) for z and for -z."""

    sides: tuple[tuple[NDArray, NDArray], ...]

    @classmethod
    def of(cls, problem: Problem) -> "PricingProblem":
        """For the point in `state["dual"]`, which must have one column."""
        X = problem.rows.gather(lambda block: block.X)
        z = problem.rows.gather(lambda block: block.weight * block.state["dual"])[:, 0]
        return cls.of_rows(X, z, problem.alpha)

    @classmethod
    def of_rows(cls, X: NDArray, z: NDArray, alpha: float) -> "PricingProblem":
        size = float(np.abs(z) @ np.linalg.norm(X, axis=1))
        directions, weights = _merge_parallel(X, z / 2)
        rows = np.vstack([z @ X / 2, directions * np.abs(weights)[:, None]])
        basis, rotated, error = even_basis(rows, alpha, size)
        error += 2 * (len(X) - len(weights)) * EPSILON * size  # The rows that were merged.
        signs = np.append(0, np.sign(weights))
        sides = tuple((rotated[sign * signs >= 0], rotated[sign * signs < 0]) for sign in (1, -1))
        return cls(basis, np.abs(rotated).sum(axis=0) + alpha, error, sides)

    @cached_property
    def rows(self) -> NDArray:
        return np.vstack(self.sides[0])

    def leading(self, rank: int) -> "PricingProblem":
        """The neurons that lie in the span of the first few directions."""
        sides = tuple((convex[:, :rank], concave[:, :rank]) for convex, concave in self.sides)
        return PricingProblem(self.basis[:, :rank], self.scales[:rank], self.error, sides)

    def ascend(
        self, starts: LocalMaxima, steps: NDArray | float, deadline: Deadline
    ) -> LocalMaxima:
        """On each start's side. Starts that time did not reach are left out."""
        from surefit.core.kernels.bounds.absolute_sums import ascend_from, in_blocks

        scales, steps = self.scales, np.broadcast_to(steps, len(starts))
        planes = [
            [in_blocks(rows / scales, self.rank, np.float64) for rows in side]
            for side in self.sides
        ]
        points = starts.points @ self.basis * scales
        inside = np.linalg.norm(points, axis=1) > 1e-100

        def ascend_task(chosen: NDArray) -> LocalMaxima:
            own, side = points[chosen], starts.sides[chosen]
            convex, concave = (part.copy() for part in planes[side[0]])
            prices = ascend_from(convex, concave, 1 / scales, own, steps[chosen])
            return LocalMaxima(unit_rows(own / scales @ self.basis.T), side, prices)

        size = max(int(_TASK_WORK / self.ascent_work), 1)
        by_side = [np.flatnonzero(inside & (starts.sides == side)) for side in range(2)]
        tasks = [own[at : at + size] for own in by_side for at in range(0, len(own), size)]
        return LocalMaxima.none(len(self.basis)).joined(*in_threads(ascend_task, tasks, deadline))


def _merge_parallel(X: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Rows with one kink become one row, in which opposite signs cancel."""
    # A quotient is correctly rounded, so exact multiples give equal bits.
    pivots = X[np.arange(len(X)), np.abs(X).argmax(axis=1)]
    directions, weights = X / np.where(pivots == 0, 1, pivots)[:, None], weights * np.abs(pivots)
    if not weights.any():
        return X[:0], weights[:0]
    distinct = distinct_rows(directions, np.abs(weights))
    merged = np.bincount(distinct.inverse[weights != 0], weights[weights != 0])
    return directions[distinct.first[merged != 0]], merged[merged != 0]


def even_basis(rows: NDArray, alpha: float, size: float) -> tuple[NDArray, NDArray, float]:
    """A basis, the rows in it, and the error in a price, if the rows' lengths sum to `size`.

    It has axes along which the summed absolute products are about a round function, once scaled.
    These are the principal axes under Lewis weights, which long rows do not dominate. They need
    a third fewer boxes than plain ones on skewed columns.
    """
    lengths = np.linalg.norm(rows, axis=1)
    for _ in range(_REWEIGHTINGS if rows.shape[1] <= 100 else 1):
        weighted = rows / np.sqrt(np.maximum(lengths, 1e-300))[:, None]
        basis = np.linalg.svd(np.linalg.qr(weighted, mode="r"), full_matrices=False)[2].T
        rotated = rows @ basis
        sums = np.abs(rotated).sum(axis=0)
        lengths = np.linalg.norm(rotated / (sums + alpha), axis=1)
    order = np.argsort(-sums, kind="stable")
    basis = basis[:, order[: max(np.count_nonzero(sums > _NEGLIGIBLE * sums.max()), 1)]]
    rotated = rows @ basis
    # The basis need not be exact: what it misses, and how it stretches, is measured.
    missed = np.linalg.norm(rows - rotated @ basis.T, axis=1).sum()
    stretch = np.linalg.norm(basis.T @ basis - np.eye(basis.shape[1]))
    n_terms = 2 * len(rows) + 4 * rows.shape[1] * (basis.shape[1] + 2)
    return basis, rotated, float(missed + (stretch + n_terms * EPSILON) * size)
