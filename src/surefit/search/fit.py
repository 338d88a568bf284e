"""What a search hands to the certificate."""

import math
from dataclasses import dataclass

from numpy.typing import NDArray

from surefit.certificates import Scope, Status
from surefit.certificates.prices import PatternProof
from surefit.networks import Network


@dataclass(frozen=True)
class Fit:
    """A network and the scope that the dual point in the blocks' state is meant for.

    `limit` is what cut the fit short, if anything did. The scope `global` needs `proved_price`,
    and the `basis` of the directions that were searched, if they were not all.
    """

    network: Network
    scope: Scope
    limit: Status | None
    patterns: PatternProof | None = None
    proved_price: float = math.inf
    basis: NDArray | None = None
