"""The compiled search tree. A node is a cone, and is split by a plane that cuts it.

A cone's thickness is the most that a unit point can be inside all its walls. By Gordan's theorem
it is at most the length of any convex combination of their normals, and the shortest of these
points to the centre, which attains it. A cone is dropped only when such a length is tiny.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surefit.arrangements.active_set import hull_point_length, project_one
from surefit.rows.lanes import kernel


class Path(NamedTuple):
    """The way from the root to the node at some depth.

    `order[:depth]` are the node's walls, and the planes `order[depth:stop[depth]]` may still cut
    it. `signs` holds its side of the walls and of all later planes. `untried` counts, for each
    node above, the children not yet entered.
    """

    order: NDArray
    stop: NDArray
    signs: NDArray
    untried: NDArray


class Cones(NamedTuple):
    """The walls as columns `(normal, 1)`, and the active-set method's state at each depth."""

    walls: NDArray
    n_active: NDArray
    active: NDArray
    mu: NDArray
    basis: NDArray
    triangle: NDArray
    centre: NDArray
    target: NDArray
    slacks: NDArray
    work: NDArray


def at_root(m: int, rank: int) -> tuple[Path, Cones]:
    # A path can be as long as m, but the memory of depths never reached is never touched.
    depths, size = m + 2, rank + 1
    stop, untried, n_active = np.zeros((3, depths), dtype=np.intp)
    basis, triangle = np.zeros((2, depths, size, size))
    mu, centre = np.zeros((2, depths, size))
    stop[0], basis[0] = m, np.eye(size)
    path = Path(np.arange(m), stop, np.zeros(m, dtype=np.int8), untried)
    active = np.zeros((depths, size), dtype=np.intp)
    solver = n_active, active, mu, basis, triangle, centre, -basis[0, rank]
    return path, Cones(np.ones((size, m)), *solver, np.empty(m), np.empty((2, size)))


@kernel
def enter(normals: NDArray, n_walls: int, thin: float, path: Path, cones: Cones) -> float:
    """Start in the cone inside the first walls, with no way back. Bounds its thickness."""
    for plane in range(n_walls):
        _set_wall(cones.walls, plane, normals, plane, 1)
        path.signs[plane] = 1
    path.stop[n_walls] = len(normals)
    for k in range(cones.basis.shape[1]):
        cones.basis[n_walls - 1, k, k] = 1
    return _narrow(cones, n_walls - 1, n_walls, thin)


@kernel
def advance(
    normals: NDArray,
    thin: float,
    operations: int,
    depth: int,
    cursor: int,
    path: Path,
    cones: Cones,
    out_signs: NDArray,
    out_centres: NDArray,
) -> tuple[int, int, int, float]:
    """Walk on until the output is full, the operations are spent, or the depth falls below 0.

    The planes `order[depth:cursor]` are known to cut the node. Returns the new depth and cursor,
    the number of cells found, and the largest thickness among the cones dropped.
    """
    order, stop, signs, untried = path
    walls, centre = cones.walls, cones.centre
    m, rank = normals.shape
    found, thickest = 0, 0.0
    while depth >= 0 and found < len(out_signs) and operations > 0:
        operations -= (rank + 1) * (rank + 1 + depth) + 50
        if cursor < stop[depth]:
            # The centre is on one side of the plane. Is there anything on the other?
            plane = order[cursor]
            side = 1 if _dot(normals, plane, centre, depth) > 0 else -1
            _set_wall(walls, depth, normals, plane, -side)
            thickness = _narrow(cones, depth, depth + 1, thin)
            if thickness <= thin:
                thickest, signs[plane] = max(thickest, thickness), side
                stop[depth] -= 1
                order[cursor], order[stop[depth]] = order[stop[depth]], plane
            else:
                cursor += 1
            continue

        if depth < stop[depth]:
            for place in range(depth + 1, stop[depth]):
                if order[place] < order[depth]:
                    order[depth], order[place] = order[place], order[depth]
            untried[depth] = 2 if depth else 1
        else:
            margin, thickness, solved = np.inf, np.inf, depth
            for plane in order[:depth]:
                margin = min(margin, signs[plane] * _dot(normals, plane, centre, depth))
            # A plane that misses the cone can be nearer than its walls, by at most twice `thin`.
            if not margin > 3 * thin:
                for place in range(depth, m):
                    _set_wall(walls, place, normals, order[place], signs[order[place]])
                thickness, solved = _narrow(cones, depth, m, thin), depth + 1
                operations -= m * rank
            if thickness <= thin:
                thickest = max(thickest, thickness)
            else:
                for plane in range(m):
                    out_signs[found, plane] = signs[plane]
                for k in range(rank):
                    out_centres[found, k] = centre[solved, k]
                found += 1

        while depth >= 0:
            if untried[depth] == 0:
                depth -= 1
                continue
            untried[depth] -= 1
            plane = order[depth]
            signs[plane] = -1 if untried[depth] else 1
            _set_wall(walls, depth, normals, plane, signs[plane])
            thickness = _narrow(cones, depth, depth + 1, thin)
            if thickness <= thin:
                thickest = max(thickest, thickness)
                continue
            depth += 1
            stop[depth], cursor = stop[depth - 1], depth
            break
    return depth, cursor, found, thickest


@kernel
def _narrow(cones: Cones, depth: int, n_walls: int, thin: float) -> float:
    """Bound the thickness within `n_walls` walls, starting from the solution at `depth`.

    The next depth receives the new solution and its unit centre.
    """
    walls, n_active, active, mu, basis, triangle, centre, target, slacks, work = cones
    child, size, a = depth + 1, len(target), n_active[depth]
    for i in range(size):
        active[child, i], mu[child, i] = active[depth, i], mu[depth, i]
        for k in range(size):
            basis[child, i, k], triangle[child, i, k] = basis[depth, i, k], triangle[depth, i, k]
    a = n_active[child] = project_one(
        target,
        thin / 2,
        thin / 10,
        walls,
        n_walls,
        a,
        active[child],
        mu[child],
        basis[child],
        triangle[child],
        slacks,
        work,
        centre[child],
    )
    length = np.sqrt(_dot(centre[:, : size - 1], child, centre, child))
    for k in range(size - 1):
        # Should the method fail, the cone is kept, and its parent's centre has to serve.
        centre[child, k] = centre[child, k] / length if length > 0 else centre[depth, k]
    return hull_point_length(walls, a, active[child], mu[child])


@kernel
def _set_wall(walls: NDArray, place: int, normals: NDArray, plane: int, side: int) -> None:
    for k in range(normals.shape[1]):
        walls[k, place] = side * normals[plane, k]


@kernel
def _dot(left: NDArray, i: int, right: NDArray, j: int) -> float:
    total = 0.0
    for k in range(left.shape[1]):
        total += left[i, k] * right[j, k]
    return total
