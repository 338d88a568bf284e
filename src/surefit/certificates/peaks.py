"""The search for a landscape's high points. They refute a bound, but never prove one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.landscape import Landscape
from surefit.networks.atoms import Atoms, unit_rows
from surefit.runtime.deadline import Deadline
from surefit.runtime.threads import in_threads

_TASK_WORK = 2e7


@dataclass(frozen=True)
class Peaks:
    """Unit hidden weights (k, d), each up to its sign, with their sides and heights."""

    points: NDArray
    sides: NDArray
    heights: NDArray

    @classmethod
    def none(cls, size: int) -> "Peaks":
        return cls(np.zeros((0, size)), np.zeros(0, dtype=np.intp), np.zeros(0))

    @classmethod
    def of(cls, atoms: Atoms) -> "Peaks":
        """A network's neurons, as starts."""
        sides = (atoms.output[:, 0] < 0).astype(np.intp)
        return cls(unit_rows(atoms.hidden), sides, np.zeros(len(atoms)))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def top(self) -> float:
        return float(self.heights.max(initial=0))

    def take(self, chosen: NDArray) -> "Peaks":
        return Peaks(self.points[chosen], self.sides[chosen], self.heights[chosen])

    def highest(self, count: int) -> "Peaks":
        return self.take(np.argsort(-self.heights, kind="stable")[:count])

    def joined(self, *others: "Peaks") -> "Peaks":
        fields = zip(*(vars(peaks).values() for peaks in (self, *others)), strict=True)
        return Peaks(*map(np.concatenate, fields))


def climbing_work(landscape: Landscape) -> float:
    """About the nanoseconds that one start takes."""
    return 12.0 * (len(landscape.rows) + 200) * (landscape.rank + 2)


def scattered(landscape: Landscape, count: int, rng: np.random.Generator) -> Peaks:
    """Random starts: half of them even on the sphere, and half even among the rows' kinks."""
    points = rng.standard_normal((count, landscape.rank))
    points[: count // 2] /= landscape.scales
    return Peaks(
        unit_rows(points @ landscape.basis.T), rng.integers(2, size=count), np.zeros(count)
    )


def jittered(
    landscape: Landscape, starts: Peaks, sizes: NDArray, rng: np.random.Generator
) -> Peaks:
    points = unit_rows(starts.points @ landscape.basis * landscape.scales)
    points += sizes[:, None] * unit_rows(rng.standard_normal(points.shape))
    points = unit_rows(points / landscape.scales @ landscape.basis.T)
    return Peaks(points, starts.sides, starts.heights)


def ascend(
    landscape: Landscape, starts: Peaks, strides: NDArray | float, deadline: Deadline
) -> Peaks:
    """Climb from each start, on its side. Starts that the time did not reach are left out."""
    from surefit.certificates.boxes.climb import climb
    from surefit.certificates.boxes.planes import in_blocks

    scales, strides = landscape.scales, np.broadcast_to(strides, len(starts))
    planes = [
        [in_blocks(rows / scales, landscape.rank, np.float64) for rows in side]
        for side in landscape.sides
    ]
    points = starts.points @ landscape.basis * scales
    inside = np.linalg.norm(points, axis=1) > 1e-100

    def climb_from(chosen: NDArray) -> Peaks:
        own, side = points[chosen], starts.sides[chosen]
        convex, concave = (part.copy() for part in planes[side[0]])
        heights = climb(convex, concave, 1 / scales, own, strides[chosen])
        return Peaks(unit_rows(own / scales @ landscape.basis.T), side, heights)

    size = max(int(_TASK_WORK / climbing_work(landscape)), 1)
    by_side = [np.flatnonzero(inside & (starts.sides == side)) for side in range(2)]
    tasks = [own[at : at + size] for own in by_side for at in range(0, len(own), size)]
    return Peaks.none(len(landscape.basis)).joined(*in_threads(climb_from, tasks, deadline))


def first_look(
    landscape: Landscape, atoms: Atoms, rng: np.random.Generator, deadline: Deadline
) -> Peaks:
    """The peaks near a network's neurons, and some others, for a second or two of work at most."""
    count = int(np.clip(1e9 / climbing_work(landscape), 2, 200))
    strongest = Peaks.of(atoms.take(np.argsort(-atoms.strengths)[:count]))
    strides = np.repeat([0.03, 0.5], [len(strongest), count])
    return ascend(landscape, strongest.joined(scattered(landscape, count, rng)), strides, deadline)
