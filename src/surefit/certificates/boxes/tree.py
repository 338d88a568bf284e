"""The compiled proof that `|convex y|_1 - |concave y|_1 <= threshold |metric * y|` on a box.

The concave rows and the norm are replaced by one linear function that lies below their sum. What
remains is convex, so it is largest at a corner, where the convex rows are summed exactly. A box
that fails is halved, and only the corners of the cut are new.
"""

import numpy as np
from numpy.typing import NDArray

from surefit.certificates.boxes.corners import best_plane, highest, place, section_values
from surefit.certificates.boxes.planes import add_sloped, lean, retire
from surefit.rows.lanes import inlined, kernel, lane_count, load, store

# A box's vectors: its centre and half widths, the sums of its retired rows, the mean curvature
# along each axis, and the point where the linear function touches, measured from the centre.
_CENTRE, _HALF, _CONVEX, _CONCAVE, _BEND, _TOUCH = range(6)
# Its counts: the blocks in play, cuts since rows were last retired, its cut, and the half in hand.
_N_CONVEX, _N_CONCAVE, _AGE, _AXIS, _SIDE = range(5)


@kernel
def prove_box(
    convex: NDArray,
    concave: NDArray,
    metric: NDArray,
    root: NDArray,
    threshold: float,
    rounding: float,
    most_work: float,
    most_depth: int,
    sides: NDArray,
    summit: NDArray,
    left_open: NDArray,
) -> tuple[int, float, float]:
    """Search `root`, which holds a centre and half widths, depth first. Reorders the rows.

    Boxes are left open at `most_depth`, once the work is spent or a point is seen to lie above the
    threshold, and when too thin for `rounding`. Returns how many were written to `left_open`, the
    work in about nanoseconds, and the height of the highest point seen, which is in `summit`.
    """
    rank, lanes = len(metric), lane_count(convex)
    n_corners, n_levels = 1 << (rank - 1), most_depth + 1
    boxes, counts = np.zeros((n_levels, 6, rank)), np.zeros((n_levels, 5), dtype=np.intp)
    corners = np.empty((n_levels, n_corners), dtype=convex.dtype)
    sections = np.empty((n_levels, n_corners // 2), dtype=convex.dtype)
    scratch = np.empty(2 * lanes * (len(convex) + len(concave)) + n_corners, dtype=convex.dtype)
    tangent, tilt = np.zeros(rank), np.zeros(rank)
    # Values are handed down from larger boxes, so the root sets the allowance for all.
    allowance = 0.0
    for k in range(rank):
        boxes[0, _CENTRE, k], boxes[0, _HALF, k] = root[0, k], root[1, k]
        allowance += rounding * (1 + threshold * metric[k]) * (abs(root[0, k]) + root[1, k])
    counts[0, _N_CONVEX], counts[0, _N_CONCAVE] = len(convex), len(concave)
    n_open, work, best, depth = 0, 0.0, -np.inf, 0

    while True:
        box, count = boxes[depth], counts[depth]
        if depth == 0:
            best = _retire_rows(convex, concave, metric, threshold, box, count, scratch)
            work += 12 * rank * (len(convex) + len(concave)) + 20_000
            for side in range(2):
                for k in range(rank):
                    summit[k] = tangent[k] = root[0, k]
                tangent[0] += (2 * side - 1) * root[1, 0]
                section_values(
                    convex,
                    count[_N_CONVEX],
                    box[_CONVEX],
                    tangent,
                    root[1],
                    0,
                    scratch,
                    sections[0],
                )
                place(sections[0], 0, side, corners[0])
        excess, n_tried = _excess(
            concave, count[_N_CONCAVE], metric, threshold, allowance, box, corners[depth], sides,
            scratch, tangent, tilt
        )  # fmt: skip
        work += n_tried * (2 * rank * count[_N_CONCAVE] + 150) + 200

        axis = -1
        if not excess <= 0:
            # Retiring rows pays only if many boxes will follow, which a large excess foretells.
            if count[_AGE] >= (2 if excess > 0.25 else rank - 1):
                work += 12 * rank * (count[_N_CONVEX] + count[_N_CONCAVE])
                height = _retire_rows(convex, concave, metric, threshold, box, count, scratch)
                if height > best:
                    best = height
                    for k in range(rank):
                        summit[k] = box[_CENTRE, k]
            if depth < most_depth and (depth == 0 or work < most_work) and best <= threshold:
                axis = _most_bent_axis(box, rounding)
            if axis < 0:
                for k in range(rank):
                    left_open[n_open, 0, k] = box[_CENTRE, k]
                    left_open[n_open, 1, k] = box[_HALF, k]
                n_open += 1
                if n_open + n_levels >= len(left_open):
                    most_work = 0.0

        if axis >= 0:
            count[_AXIS], count[_SIDE] = axis, 0
            section_values(
                convex, count[_N_CONVEX], box[_CONVEX], box[_CENTRE], box[_HALF], axis, scratch,
                sections[depth]
            )  # fmt: skip
            work += count[_N_CONVEX] * (n_corners + rank) + 2 * n_corners + 200
        else:
            depth -= 1
            while depth >= 0 and counts[depth, _SIDE]:
                depth -= 1
            if depth < 0:
                return n_open, work, best
            counts[depth, _SIDE] = 1
        _enter_half(boxes, counts, corners, sections[depth], depth)
        depth += 1


@inlined
def _enter_half(
    boxes: NDArray, counts: NDArray, corners: NDArray, section: NDArray, depth: int
) -> None:
    axis, side, n_corners = counts[depth, _AXIS], counts[depth, _SIDE], corners.shape[1]
    parent, child = boxes[depth], boxes[depth + 1]
    for vector in range(6):
        for k in range(boxes.shape[2]):
            child[vector, k] = parent[vector, k]
    child[_HALF, axis] /= 2
    move = (2 * side - 1) * child[_HALF, axis]
    child[_CENTRE, axis] += move
    child[_TOUCH, axis] -= move
    counts[depth + 1, _N_CONVEX] = counts[depth, _N_CONVEX]
    counts[depth + 1, _N_CONCAVE] = counts[depth, _N_CONCAVE]
    counts[depth + 1, _AGE] = counts[depth, _AGE] + 1
    for i in range(depth * n_corners, (depth + 1) * n_corners, lane_count(corners)):
        store(corners, i + n_corners, load(corners, i))
    place(section, axis, 1 - side, corners[depth + 1])


@kernel
def _most_bent_axis(box: NDArray, rounding: float) -> int:
    """-1 if every axis is too short for its midpoint to be exact."""
    axis, most = -1, -1.0
    for k in range(box.shape[1]):
        sag = box[_BEND, k] * box[_HALF, k] ** 2
        if box[_HALF, k] > rounding and sag > most:
            axis, most = k, sag
    return axis


@inlined
def _retire_rows(
    convex: NDArray,
    concave: NDArray,
    metric: NDArray,
    threshold: float,
    box: NDArray,
    count: NDArray,
    scratch: NDArray,
) -> float:
    """Returns the height at the centre."""
    centre, half, bend, norm = box[_CENTRE], box[_HALF], box[_BEND], 0.0
    for k in range(len(metric)):
        bend[k] = 0
        norm += (metric[k] * centre[k]) ** 2
    n_convex, up = retire(convex, count[_N_CONVEX], centre, half, box[_CONVEX], bend, scratch)
    n_concave, down = retire(concave, count[_N_CONCAVE], centre, half, box[_CONCAVE], bend, scratch)
    count[_N_CONVEX], count[_N_CONCAVE], count[_AGE], norm = n_convex, n_concave, 0, np.sqrt(norm)
    for k in range(len(metric)):
        across = max(1 - (metric[k] * centre[k] / norm) ** 2, 0.1)
        bend[k] = bend[k] / 2 + across * threshold * metric[k] ** 2 / norm
    return (up - down) / norm


@inlined
def _excess(
    concave: NDArray,
    n_blocks: int,
    metric: NDArray,
    threshold: float,
    allowance: float,
    box: NDArray,
    corners: NDArray,
    sides: NDArray,
    scratch: NDArray,
    tangent: NDArray,
    tilt: NDArray,
) -> tuple[float, int]:
    """At most zero if the box is proved, and the number of linear functions that were tried.

    Any slopes and any touching point are valid. Primal-dual steps look for those that leave the
    corners level.
    """
    rank, centre, half, touch = len(metric), box[_CENTRE], box[_HALF], box[_TOUCH]
    mean, size = best_plane(corners, sides, scratch, tilt), 1e-30
    for k in range(rank):
        size += half[k] ** 2
        touch[k] = 0.7 * min(max(touch[k], -half[k]), half[k])
    gain, excess = 1.5 * np.sqrt(rank / size), np.inf
    # Round a peak few rows are left, and slopes that have settled save very many boxes.
    for n_tried in range(1, 5 if n_blocks > 2 else 21):
        norm = level = 0.0
        for k in range(rank):
            tangent[k] = centre[k] + touch[k]
            norm += (metric[k] * tangent[k]) ** 2
        norm = np.sqrt(norm)
        lean(concave, n_blocks, tangent, gain, 0.5 if n_tried == 1 else 1.0)
        for k in range(rank):
            tangent[k] = box[_CONCAVE, k] + threshold / norm * metric[k] ** 2 * tangent[k]
        add_sloped(concave, 0, n_blocks, 1.0, tangent)
        for k in range(rank):
            level += tangent[k] * centre[k]
            tangent[k] *= half[k]
        above = highest(corners, sides, tangent, scratch) - level + allowance
        excess = min(excess, above / (threshold * norm))
        if excess <= 0:
            break
        at_touch = mean - level
        for k in range(rank - 1):
            if half[k] > 0:
                slope = (tilt[k] - tangent[k]) / half[k]
                at_touch += slope * touch[k]
                touch[k] = min(max(touch[k] + 0.5 * slope / box[_BEND, k], -half[k]), half[k])
        if at_touch > -0.3 * above:
            break
    return excess, n_tried
