"""What a proof of a landscape's height will cost, in about nanoseconds. No bound rests on this."""

import math

import numpy as np

from surefit.arrangements import most_cells
from surefit.certificates.landscape import Landscape
from surefit.certificates.spectral import tail_bounds


class Forecast:
    """Branch and bound may search the leading directions only, up to `most_rank` of them.

    A unit vector's parts inside and outside their span are orthogonal, so the height is at most
    the hypotenuse of the height inside and the tail bound outside. `found` is a point's height.
    """

    def __init__(self, landscape: Landscape, found: float, most_rank: int) -> None:
        self._landscape, self._found = landscape, found
        self._tails = tail_bounds(landscape, most_rank)

    def inside(self, bound: float, rank: int) -> float:
        """The height inside that gives this bound on the whole."""
        return math.sqrt(max((bound - self._tails[rank]) * (bound + self._tails[rank]), 0))

    def whole(self, inside: float, rank: int) -> float:
        return math.hypot(inside, self._tails[rank]) * (1 + 1e-15)

    def best_rank(self, bound: float) -> int | None:
        """None if the directions that are left out are too much for every rank."""
        rank = min(range(1, len(self._tails)), key=lambda rank: self.work(bound, rank))
        return rank if self.work(bound, rank) < math.inf else None

    def work(self, bound: float, rank: int | None = None) -> float:
        if rank is None:
            return min(self.work(bound, rank) for rank in range(1, len(self._tails)))
        inside = self.inside(bound, rank)
        if not inside > max((bound + self._found) / 2, self._found):
            return math.inf
        # A box's error grows with the square of its width, and must fit under a typical height.
        room = inside - 0.6 * self._found
        per_axis = 1 + 1.0 * np.sqrt(self._landscape.scales[1:rank] / room)
        per_box = 400 + len(self._landscape.rows) * (0.6 + 2.0**rank / 200)
        crowding = 1 + 0.02 * math.sqrt(self._found / (inside - self._found))
        return 2 * rank * per_box * crowding * math.prod(per_axis.tolist())

    def reach(self, work: float, low: float, high: float, rank: int | None = None) -> float:
        """The least bound between `low` and `high` that this much work proves."""
        if self.work(low, rank) <= work:
            return low
        for _ in range(30):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self.work(middle, rank) <= work else (middle, high)
        return high


def work_of_cells(landscape: Landscape) -> float:
    rank = landscape.rank
    return sum(
        min(most_cells(len(convex), rank), 10**100) * (5e3 + 3 * rank * len(concave) + 12 * rank**3)
        for convex, concave in landscape.sides
    )
