"""Distances to a zonotope by Wolfe's method, which needs only the vertices that it asks for."""

import numpy as np
from numpy.typing import NDArray

from surefit.arrangements.active_set import hull_point_length, project_one
from surefit.rows.lanes import kernel

_KEPT_PER_DIMENSION = 6
_RELATIVE_GAP = 1e-11
# As a share of the size of the problem.
_NOISE = 1e-14


class Zonotope:
    """All `theta' generators` with theta in [-1, 1]. Recent vertices start the next search."""

    def __init__(self, generators: NDArray) -> None:
        r = generators.shape[1]
        self._columns = np.ascontiguousarray(generators.T)
        self._radius = float(np.linalg.norm(generators, axis=1).sum())
        self._members = np.zeros((r, _KEPT_PER_DIMENSION * (r + 1)))
        self._cursor = 0

    def distances(self, points: NDArray, enough: float) -> tuple[NDArray, NDArray]:
        """Each point's distance to some member, and the unit direction from there.

        The member is the nearest, unless one within `enough` was met first.
        """
        r = points.shape[1]
        distances, directions = np.empty(len(points)), np.zeros(points.shape)
        scale = self._radius + np.linalg.norm(points, axis=1).max(initial=0) or 1.0
        self._cursor = _search(
            self._columns,
            points,
            scale,
            min(enough, scale) / scale,
            self._members,
            self._cursor,
            np.ones((r + 1, self._members.shape[1])),
            distances,
            directions,
        )
        return scale * distances, directions


@kernel
def _search(
    columns: NDArray,
    points: NDArray,
    scale: float,
    enough: float,
    members: NDArray,
    cursor: int,
    offsets: NDArray,
    distances: NDArray,
    directions: NDArray,
) -> int:
    """Find the shortest convex combination of each point's offsets from members, over `scale`."""
    (r, n_members), size = members.shape, len(offsets)
    active, mu, towards = np.empty(size, dtype=np.intp), np.empty(size), np.empty(size)
    basis, triangle, work = np.empty((size, size)), np.empty((size, size)), np.empty((2, size))
    target, slacks, theta = np.empty(size), np.empty(n_members), np.empty(columns.shape[1])
    # The lifted projection is a little shorter than the distance.
    least_length = max(enough / np.sqrt(1 + enough**2) - _NOISE, 0.0)
    for j in range(len(points)):
        for i in range(size):
            target[i] = -1.0 if i == r else 0.0
            for k in range(size):
                basis[i, k] = 1.0 if i == k else 0.0
        for k in range(r):
            for i in range(n_members):
                offsets[k, i] = (points[j, k] - members[k, i]) / scale
        a, distances[j] = np.intp(0), 1.0
        for _ in range(200 * size):
            a = project_one(
                target,
                least_length,
                _NOISE,
                offsets,
                n_members,
                a,
                active,
                mu,
                basis,
                triangle,
                slacks,
                work,
                towards,
            )
            distance = hull_point_length(offsets, a, active, mu)
            if distance < distances[j]:
                distances[j] = distance
            length = 0.0
            for k in range(r):
                length += towards[k] ** 2
            if distance <= enough or not length > 0:
                break
            cursor = _next_inactive(cursor, n_members, active, a)
            _farthest_vertex(columns, towards, theta, members, cursor)
            attained = 0.0
            for k in range(r):
                directions[j, k] = towards[k] / np.sqrt(length)
                offsets[k, cursor] = (points[j, k] - members[k, cursor]) / scale
                attained += directions[j, k] * offsets[k, cursor]
            if distance - attained <= _RELATIVE_GAP * distance + 3 * _NOISE:
                break
    return cursor


@kernel
def _next_inactive(cursor: int, n_members: int, active: NDArray, a: int) -> int:
    taken = True
    while taken:
        cursor, taken = (cursor + 1) % n_members, False
        for i in range(a):
            taken |= active[i] == cursor
    return cursor


@kernel
def _farthest_vertex(
    columns: NDArray, direction: NDArray, theta: NDArray, members: NDArray, place: int
) -> None:
    r, q = columns.shape
    for i in range(q):
        theta[i] = 0.0
    for k in range(r):
        for i in range(q):
            theta[i] += direction[k] * columns[k, i]
    for i in range(q):
        theta[i] = 1.0 if theta[i] > 0 else -1.0
    for k in range(r):
        total = 0.0
        for i in range(q):
            total += theta[i] * columns[k, i]
        members[k, place] = total
