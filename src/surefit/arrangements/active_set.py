"""Compiled projection on polyhedral cones `N u >= 0`, warm-started from the last one.

The projection of v is `v + N' mu` for the `mu >= 0` that makes it shortest, which Lawson and
Hanson's active-set method finds. For each cone, with `a` active constraints:

- `active[:a]` are their places among the cone's candidate normals, and `mu[:a]` their multipliers;
- `basis` is orthogonal, its first a rows span their normals, and the rest span the current face;
- `triangle[i]` holds the coordinates of the i-th active normal in that basis.

With normals `(x_i, 1)` and `v = (0, -1)` this is Wolfe's method: `mu` weighs the point of the x_i's
convex hull that is nearest to zero, and the projection, less its last entry, points towards it.
"""

import numpy as np
from numpy.typing import NDArray

from surefit.rows.lanes import kernel

# How far a unit point may lie outside a unit constraint.
VIOLATION = 1e-12


@kernel
def project(
    cones: NDArray,
    points: NDArray,
    least_length: float,
    normals: NDArray,
    n_active: NDArray,
    active: NDArray,
    mu: NDArray,
    basis: NDArray,
    triangle: NDArray,
    out: NDArray,
) -> None:
    """Project each listed cone's point, stopping early once it is no longer than `least_length`.

    `normals` is (cones, size, candidates).
    """
    size, n_candidates = normals.shape[1:]
    slacks, work = np.empty(n_candidates), np.empty((2, size))
    for j in cones:
        n_active[j] = project_one(
            points[j],
            least_length,
            VIOLATION,
            normals[j],
            n_candidates,
            n_active[j],
            active[j],
            mu[j],
            basis[j],
            triangle[j],
            slacks,
            work,
            out[j],
        )


@kernel
def project_one(
    v: NDArray,
    least_length: float,
    violation: float,
    normals: NDArray,
    n_candidates: int,
    a: int,
    active: NDArray,
    mu: NDArray,
    basis: NDArray,
    triangle: NDArray,
    slacks: NDArray,
    work: NDArray,
    p: NDArray,
) -> int:
    """Project v into p, under the first `n_candidates` columns of `normals`. Returns the new `a`.

    `slacks` (candidates,) and `work` (2, size) are scratch space.
    """
    size = len(v)
    for _ in range(20 * size + 20):
        a = _settle(v, a, active, mu, basis, triangle, work)
        length = 0.0
        for k in range(size):
            p[k] = 0.0
        for i in range(a, size):
            length += work[0, i] ** 2
            for k in range(size):
                p[k] += work[0, i] * basis[i, k]
        length = np.sqrt(length)
        if not length > least_length:
            return a
        for row in range(n_candidates):
            slacks[row] = 0.0
        for k in range(size):
            for row in range(n_candidates):
                slacks[row] += p[k] * normals[k, row]
        worst, depth = -1, -violation * length
        for row in range(n_candidates):
            if slacks[row] < depth:
                worst, depth = row, slacks[row]
        if worst < 0:
            return a
        for k in range(size):
            work[1, k] = normals[k, worst]
        _add(work[1], a, basis, triangle)
        active[a], mu[a] = worst, 0.0
        a += 1
    # Rounding made the method cycle. Zero is in every cone.
    for k in range(size):
        p[k] = 0.0
    return a


@kernel
def hull_point_length(normals: NDArray, a: int, active: NDArray, mu: NDArray) -> float:
    """The length of the mean of the active x_i, weighted by `mu`, for normals `(x_i, 1)`.

    It bounds the distance from zero to their convex hull, however `mu` was found.
    """
    weight, squared = 0.0, 0.0
    for i in range(a):
        if not mu[i] >= 0:
            return np.inf
        weight += mu[i]
    # For x_i of length near 1 so is the weight, and then nothing below can overflow or vanish.
    if not 0.1 < weight < 10:
        return np.inf
    for k in range(len(normals) - 1):
        total = 0.0
        for i in range(a):
            total += mu[i] * normals[k, active[i]]
        squared += total**2
    return np.sqrt(squared) / weight


@kernel
def _settle(
    v: NDArray,
    a: int,
    active: NDArray,
    mu: NDArray,
    basis: NDArray,
    triangle: NDArray,
    work: NDArray,
) -> int:
    """Drop constraints until the least-squares multipliers are non-negative.

    Returns how many remain, and leaves v's coordinates in `work[0]`.
    """
    while True:
        _coordinates(basis, v, work[0])
        for i in range(a):
            work[1, i] = -work[0, i]
        for i in range(a - 1, -1, -1):
            work[1, i] /= triangle[i, i]
            for k in range(i):
                work[1, k] -= work[1, i] * triangle[i, k]
        leaving, share = -1, 2.0
        for i in range(a):
            if work[1, i] < 0 and mu[i] / (mu[i] - work[1, i]) < share:
                leaving, share = i, mu[i] / (mu[i] - work[1, i])
        for i in range(a):
            moved = work[1, i] if leaving < 0 else mu[i] + share * (work[1, i] - mu[i])
            mu[i] = max(moved, 0.0)
        if leaving < 0:
            return a
        a -= 1
        for i in range(leaving, a):
            active[i], mu[i] = active[i + 1], mu[i + 1]
            for k in range(i + 2):
                triangle[i, k] = triangle[i + 1, k]
        for i in range(leaving, a):
            _rotate(basis, triangle, i, i, a)


@kernel
def _add(normal: NDArray, a: int, basis: NDArray, triangle: NDArray) -> None:
    _coordinates(basis, normal, triangle[a])
    for i in range(len(normal) - 2, a - 1, -1):
        _rotate(basis, triangle, i, a, a + 1)


@kernel
def _rotate(basis: NDArray, triangle: NDArray, i: int, first: int, stop: int) -> None:
    """Turn basis rows i and i + 1 to zero `triangle[first, i + 1]`; later normals turn too."""
    length = np.sqrt(triangle[first, i] ** 2 + triangle[first, i + 1] ** 2)
    if length == 0:
        return
    cos, sin = triangle[first, i] / length, triangle[first, i + 1] / length
    for row in range(first, stop):
        x, y = triangle[row, i], triangle[row, i + 1]
        triangle[row, i], triangle[row, i + 1] = cos * x + sin * y, cos * y - sin * x
    for k in range(len(basis)):
        x, y = basis[i, k], basis[i + 1, k]
        basis[i, k], basis[i + 1, k] = cos * x + sin * y, cos * y - sin * x


@kernel
def _coordinates(basis: NDArray, v: NDArray, out: NDArray) -> None:
    for i in range(len(v)):
        total = 0.0
        for k in range(len(v)):
            total += basis[i, k] * v[k]
        out[i] = total


@kernel
def admit(
    cones: NDArray,
    slacks: NDArray,
    n_active: NDArray,
    active: NDArray,
    candidates: NDArray,
    cursor: NDArray,
    places: NDArray,
) -> None:
    """Put each cone's most violated constraints among its candidates, in place of inactive ones.

    `places` (cones, most) receives the changed places, and keeps -1 elsewhere.
    """
    most, n_candidates = places.shape[1], candidates.shape[1]
    rows, depths = np.empty(most, dtype=np.intp), np.empty(most)
    for index, j in enumerate(cones):
        found, bar = 0, -2 * VIOLATION
        for row in range(slacks.shape[1]):
            if slacks[index, row] < bar:
                found = min(found + 1, most)
                place = found - 1
                while place > 0 and depths[place - 1] > slacks[index, row]:
                    rows[place], depths[place] = rows[place - 1], depths[place - 1]
                    place -= 1
                rows[place], depths[place] = row, slacks[index, row]
                if found == most:
                    bar = depths[most - 1]
        for new in range(found):
            taken = True
            while taken:
                cursor[j] = (cursor[j] + n_candidates - 1) % n_candidates
                taken = False
                for i in range(n_active[j]):
                    taken |= active[j, i] == cursor[j]
            candidates[j, cursor[j]], places[index, new] = rows[new], cursor[j]
