"""Compiled work on a table of values at a box's corners.

Bit k of a corner's number says on which side of the centre it lies along axis k. The last
coordinate is fixed, so it has no bit. `sides[k]` is that side, -1 or 1, for each corner in a
vector.
"""

import numpy as np
from numpy.typing import NDArray

from surefit.rows.lanes import (
    absolute,
    add,
    filled,
    inlined,
    kernel,
    lane_count,
    larger,
    largest,
    load,
    minus,
    store,
    times,
    total,
)

# The corners must fill a vector, and a section must have eight. Flat axes make up the number.
LEAST_RANK = 5


def lane_sides(lanes: int) -> NDArray:
    return 2 * (np.arange(lanes) >> np.arange(LEAST_RANK - 1)[:, None] & 1) - 1


@inlined
def section_values(
    planes: NDArray,
    n_blocks: int,
    linear: NDArray,
    centre: NDArray,
    half: NDArray,
    axis: int,
    scratch: NDArray,
    out: NDArray,
) -> None:
    """`linear . v + sum |row . v|` at the corners v of the box's middle section across `axis`."""
    lanes, rank = lane_count(planes), planes.shape[1] - 2
    stride, level = (rank + 2) * lanes, 0.0
    # The corners come in eights, which span the first three axes that remain.
    x, y, z = int(axis <= 0), 1 + int(axis <= 1), 2 + int(axis <= 2)
    for block in range(n_blocks):
        store(scratch, block * lanes, filled(planes, 0))
    for k in range(rank):
        start = centre[k] - half[k] * (k > z and k != axis)
        level += linear[k] * start
        for block in range(n_blocks):
            term = times(load(planes, block * stride + k * lanes), filled(planes, start))
            store(scratch, block * lanes, add(load(scratch, block * lanes), term))
    p, q, r = linear[x] * half[x], linear[y] * half[y], linear[z] * half[z]
    corner, flipped, move = 0, 0, 0.0
    for step in range(1 << (rank - LEAST_RANK)):
        if step:
            # In Gray's order, one axis flips between one eight and the next.
            bit = 3
            while not step >> (bit - 3) & 1:
                bit += 1
            corner, flipped = corner ^ 1 << bit, bit + int(axis <= bit)
            move = 2 * half[flipped] if corner >> bit & 1 else -2 * half[flipped]
            level += move * linear[flipped]
        along_x, along_y = filled(planes, half[x]), filled(planes, half[y])
        along_z, moved = filled(planes, half[z]), filled(planes, move)
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = filled(planes, 0)
        for block in range(n_blocks):
            at = block * stride
            change = times(load(planes, at + flipped * lanes), moved)
            middle = add(load(scratch, block * lanes), change)
            store(scratch, block * lanes, middle)
            a = times(load(planes, at + x * lanes), along_x)
            b = times(load(planes, at + y * lanes), along_y)
            c = times(load(planes, at + z * lanes), along_z)
            low, high, both, either = minus(middle, c), add(middle, c), add(a, b), minus(b, a)
            s0, s1 = add(s0, absolute(minus(low, both))), add(s1, absolute(minus(low, either)))
            s2, s3 = add(s2, absolute(add(low, either))), add(s3, absolute(add(low, both)))
            s4, s5 = add(s4, absolute(minus(high, both))), add(s5, absolute(minus(high, either)))
            s6, s7 = add(s6, absolute(add(high, either))), add(s7, absolute(add(high, both)))
        out[corner] = total(s0) + (level - r - q - p)
        out[corner + 1] = total(s1) + (level - r - q + p)
        out[corner + 2] = total(s2) + (level - r + q - p)
        out[corner + 3] = total(s3) + (level - r + q + p)
        out[corner + 4] = total(s4) + (level + r - q - p)
        out[corner + 5] = total(s5) + (level + r - q + p)
        out[corner + 6] = total(s6) + (level + r + q - p)
        out[corner + 7] = total(s7) + (level + r + q + p)


@kernel
def place(section: NDArray, axis: int, side: int, corners: NDArray) -> None:
    """Make a section the box's lower (0) or upper (1) face across `axis`."""
    lanes, low = lane_count(corners), (1 << axis) - 1
    if low + 1 >= lanes:
        for i in range(0, len(section), lanes):
            store(corners, (i & ~low) << 1 | side << axis | i & low, load(section, i))
    else:
        for i in range(len(section)):
            corners[np.uintp((i & ~low) << 1 | side << axis | i & low)] = section[i]


@kernel
def highest(corners: NDArray, sides: NDArray, tilt: NDArray, scratch: NDArray) -> float:
    """The largest value, once each corner has lost `tilt[k]` times its side along every axis k."""
    lanes, size, n_axes = lane_count(corners), len(corners), len(tilt) - 1
    for i in range(0, size, lanes):
        store(scratch, i, load(corners, i))
    while size > lanes:
        size, n_axes = size // 2, n_axes - 1
        step = filled(corners, tilt[n_axes])
        for i in range(0, size, lanes):
            low, high = add(load(scratch, i), step), minus(load(scratch, size + i), step)
            store(scratch, i, larger(low, high))
    values = load(scratch, 0)
    for k in range(n_axes):
        values = minus(values, times(load(sides, k * lanes), filled(corners, tilt[k])))
    return largest(values)


@kernel
def best_plane(corners: NDArray, sides: NDArray, scratch: NDArray, tilt: NDArray) -> float:
    """The least-squares plane through the values: writes its `tilt`, and returns their mean."""
    lanes, size, n_axes = lane_count(corners), len(corners), len(tilt) - 1
    for i in range(0, size, lanes):
        store(scratch, i, load(corners, i))
    while size > lanes:
        size, n_axes, rise = size // 2, n_axes - 1, filled(corners, 0)
        for i in range(0, size, lanes):
            low, high = load(scratch, i), load(scratch, size + i)
            store(scratch, i, add(low, high))
            rise = add(rise, minus(high, low))
        tilt[n_axes] = total(rise) / len(corners)
    for k in range(n_axes):
        tilt[k] = total(times(load(scratch, 0), load(sides, k * lanes))) / len(corners)
    return total(load(scratch, 0)) / len(corners)
