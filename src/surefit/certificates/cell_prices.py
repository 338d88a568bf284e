"""The largest value of `f(u) = |convex @ u|_1 - |concave @ u|_1` on the sphere, cell by cell.

For signs s, the largest `s' convex u - |concave @ u|_1` in the unit ball is the distance from
`s' convex` to the zonotope of all `theta' concave` with theta in [-1, 1]. Each such distance is at
most f's maximum or zero, and the signs of some cell of the convex rows attain that.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.arrangements.planes import Planes
from surefit.arrangements.walk import Walk
from surefit.certificates.landscape import Landscape
from surefit.certificates.peaks import Peaks
from surefit.runtime.deadline import Deadline

MOST_POINTS = 100

_OPERATIONS_BETWEEN_CHECKS = 2**20


@dataclass(frozen=True)
class CellPrice:
    """A proved `bound` on max(0, f), and unit `points` (k, r) where f is high, highest first."""

    bound: float
    points: NDArray


def height_by_cells(
    landscape: Landscape, threshold: float, deadline: Deadline
) -> tuple[float, Peaks]:
    """A bound on the height, infinite if the time ran out, and the peaks above `threshold`."""
    bound, peaks = 0.0, Peaks.none(len(landscape.basis))
    for side, (convex, concave) in enumerate(landscape.sides):
        if (price := price_by_cells(convex, concave, threshold, deadline)) is None:
            return math.inf, peaks
        heights = _sum_of_sizes(convex, price.points) - _sum_of_sizes(concave, price.points)
        own = Peaks(price.points @ landscape.basis.T, np.full(len(heights), side), heights)
        bound, peaks = max(bound, price.bound), peaks.joined(own)
    return bound, peaks


def price_by_cells(
    convex: NDArray, concave: NDArray, threshold: float, deadline: Deadline
) -> CellPrice | None:
    """Bound f for `convex` (p, r) and `concave` (q, r). None if the deadline expires first.

    The bound is no more than the larger of `threshold` and f's maximum, but for an allowance for
    rounding. The points are the maximisers of the best cells whose value exceeds `threshold`.
    """
    from surefit.certificates.zonotope import Zonotope

    (p, r), q = convex.shape, len(concave)
    rows = np.vstack([convex, concave], dtype=float)
    if not np.isfinite(rows).all():
        raise ValueError("The rows to price hold NaN or infinity, so they have no bound.")
    if not convex.any():
        return CellPrice(0.0, np.empty((0, r)))
    # Bring the largest entry near 1, exactly, so that no square overflows.
    exponent = math.frexp(np.abs(rows).max())[1]
    planes, rows = _planes(convex), np.ldexp(rows, -exponent)
    convex, concave = rows[:p], rows[p:]
    # A cell has one sign for all the rows on a plane, so their sum can stand for them.
    sums = np.zeros((len(planes), r))
    np.add.at(sums, planes.plane, planes.orientation[:, None] * convex)
    # A sum of k of these rows is off by at most k times half an epsilon of their total length.
    rounding = (p + q + 4 * r + 16) * np.finfo(float).eps * np.linalg.norm(rows, axis=1).sum()

    with np.errstate(over="ignore"):
        threshold = float(np.ldexp(threshold, -exponent))
    walk, zonotope = Walk(planes.normals), Zonotope(concave)
    best, largest = _Best(max(threshold, rounding), r), 0.0
    step = max(_OPERATIONS_BETWEEN_CHECKS // (r * (q + r * r)), 1)
    for signs, _ in walk.in_turn(r):
        corners = signs.astype(float) @ sums
        for start in range(0, max(len(corners), 1), step):
            if deadline.expired:
                return None
            distances, directions = zonotope.distances(corners[start : start + step], best.bar)
            largest = max(largest, distances.max(initial=0))
            best.offer(distances, directions)

    # A row on the wrong side of the nearest listed cell counts against f instead of for it.
    hidden = 2 * planes.blur(walk.thickness).sum()
    bound = np.nextafter(np.ldexp(largest + rounding, exponent) + hidden, np.inf)
    values = _sum_of_sizes(convex, best.points) - _sum_of_sizes(concave, best.points)
    order = np.argsort(-values, kind="stable")
    return CellPrice(float(bound), best.points[order[values[order] > max(threshold, 0)]])


class _Best:
    """The best cells so far. One that cannot pass `bar` need not be solved."""

    def __init__(self, bar: float, r: int) -> None:
        self.bar, self.points, self._values = bar, np.empty((0, r)), np.empty(0)

    def offer(self, values: NDArray, points: NDArray) -> None:
        passed = values > self.bar
        values = np.concatenate([self._values, values[passed]])
        kept = np.argsort(-values, kind="stable")[:MOST_POINTS]
        self._values, self.points = values[kept], np.vstack([self.points, points[passed]])[kept]
        if len(kept) == MOST_POINTS:
            self.bar = float(self._values[-1])


def _planes(convex: NDArray) -> Planes:
    # The sphere is round in the columns as they are, so there the blur is least.
    return Planes(np.asarray(convex, dtype=float), balance=False)


def _sum_of_sizes(rows: NDArray, points: NDArray) -> NDArray:
    return np.array([np.abs(rows @ point).sum() for point in points])
