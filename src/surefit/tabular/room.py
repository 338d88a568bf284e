"""How many inputs a member may have. Its certificate needs them all in memory, for every row."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from surefit.tabular.cells import Kind
from surefit.tabular.columns import MAX_LEVELS
from surefit.tabular.encoder import Cells
from surefit.tabular.frames import Name

_MOST_INPUTS = 4096
_MOST_CELLS = 2**26
_LEVELS_SHARE = 0.75


def room_for_inputs(n_rows: int) -> int:
    """Curves and rarer levels are added up to this. Every column gets its plain inputs anyway."""
    return min(_MOST_INPUTS, _MOST_CELLS // n_rows)


def levels_that_fit(cells: Cells, kinds: Mapping[Name, Kind], room: int) -> int:
    """The most levels that any one column may keep."""
    counts = [len(pd.unique(cells[name])) for name, kind in kinds.items() if kind is Kind.CATEGORY]
    limits = np.arange(MAX_LEVELS, _MOST_INPUTS)
    inputs = sum((np.minimum(count, limits) for count in counts), start=np.zeros_like(limits))
    return int(limits[inputs <= _LEVELS_SHARE * room].max(initial=MAX_LEVELS))
