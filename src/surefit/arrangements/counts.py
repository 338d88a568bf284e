"""How many cells there can be."""

from decimal import Decimal


def most_cells(n_planes: int, rank: int) -> int:
    """The cells of distinct planes through the origin in general position; no others have more."""
    # NumPy's integers would overflow.
    n_planes, rank = int(n_planes), int(rank)
    if n_planes == 0 or rank == 0:
        return 1
    if rank >= n_planes:
        return 2**n_planes
    total, binomial = 0, 1
    for k in range(rank):
        total += binomial
        binomial = binomial * (n_planes - 1 - k) // (k + 1)
    return 2 * total


def readable(count: int) -> str:
    """A count for a message, even one too large for a float."""
    return f"{count:,}" if count < 10**12 else f"{Decimal(count):.1e}"
