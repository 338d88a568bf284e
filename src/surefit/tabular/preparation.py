"""What stands between the raw table and one member."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from surefit.tabular.encoder import Cells, Encoder
from surefit.tabular.targets import Member, Target

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Preparation:
    """A member's encoder and target, and a flag for each training row that it was fitted on."""

    encoder: Encoder
    target: Target
    fitted_on: NDArray

    def predict(self, member: Member, cells: Cells, n_rows: int) -> NDArray:
        """Values in the target's units, or probabilities. Only a few rows are encoded at a time."""
        blocks = np.split(np.arange(n_rows), range(_ROWS_AT_ONCE, n_rows, _ROWS_AT_ONCE))
        outputs = [self.target.outputs(member, self.encoder.encode(cells, b)) for b in blocks]
        return self.target.decode(np.concatenate(outputs))
