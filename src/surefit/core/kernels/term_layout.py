"""What the passes over an additive network's rows are given. Importing it loads no compiler.

A cell's *code* is its node, followed for a curve by `FRACTION_BITS` bits that say how far it is
towards the next. *Grid* 0 has a column's nodes in pairs, and grid 1 those in triples.
"""

from typing import NamedTuple

from numpy.typing import NDArray

FRACTION_BITS = 24
UNIT = 2.0**-FRACTION_BITS


class Layout(NamedTuple):
    """Where each term's table lies in one array (cells, c). All but `positions` are uint64.

    Column j's starts at `starts[j]`, and ends with a spare cell. Those of the `pairs` (P, 2) and
    the `triples` (T, 3) follow the last, with their grid's entry in `sides` along each axis.
    `positions` (2, cells) has each of the columns' cells as a position on each grid.
    """

    starts: NDArray
    shifts: NDArray
    positions: NDArray
    sides: NDArray
    pairs: NDArray
    triples: NDArray


class Sets(NamedTuple):
    """Sets of shapes, to be written side by side: the first `widths[v]` of `shapes[v]`."""

    columns: NDArray
    grids: NDArray
    widths: NDArray
    shapes: NDArray


class Leading(NamedTuple):
    """Some features: each column's first `counts` of the `curves` (cells, shapes), then products.

    The three `factors` of a product are places among some `Sets`, after which comes a 1.
    """

    curves: NDArray
    counts: NDArray
    factors: tuple[NDArray, NDArray, NDArray]
