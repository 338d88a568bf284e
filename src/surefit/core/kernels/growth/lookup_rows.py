"""What a `LookupLayer` is given. Importing it loads no compiler."""

from dataclasses import dataclass

from numpy.typing import NDArray

WIDTH_STEP = 64  # Four vectors of neurons share each lookup.


@dataclass(frozen=True, eq=False)
class LookupRows:
    """n rows with k dense inputs, and then D inputs that come from L columns of lookups.

    `dense` (n, k + 1) ends in a column of ones. A row lies at `fractions` (n, L) of the way from
    its `nodes` (n, L) to the next ones. Nodes are numbered from k + 1.

    Input i sets the node `links[i, 0]`: to its own weight, plus `shares[i]` of the two earlier
    nodes `links[i, 1:]`. It is then centred by `means[i]`. Column l has the inputs up to `ends[l]`,
    and its last node, `blanks[l]`, is the cell that is 0 in all of them.
    """

    dense: NDArray
    nodes: NDArray
    fractions: NDArray
    links: NDArray
    shares: NDArray
    means: NDArray
    ends: NDArray
    blanks: NDArray

    @property
    def n_nodes(self) -> int:
        return int(self.blanks[-1]) + 1 if len(self.blanks) else self.dense.shape[1]


def in_slabs(matrix: NDArray) -> NDArray:
    """A view of `matrix` (k, width) as (slabs, k, 64)."""
    return matrix.reshape(len(matrix), -1, WIDTH_STEP).swapaxes(0, 1)
