"""A footer that no label gives away, only its numbers."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

_ROWS = range(5, 2**20)  # Footers are added in spreadsheets, which hold no more.
_ROUNDING = 0.01  # In standard deviations.


def summary_in_last_row(columns: Iterable[pd.Series]) -> str | None:
    """Whether the last row holds the "sums" or "means" of all the columns that vary."""
    summaries, n_columns = {"sums", "means"}, 0
    for column in columns:
        if column.dtype.kind not in "if" or len(column) not in _ROWS:
            continue
        above, last = column.iloc[:-1].astype(float), column.iloc[-1]
        with np.errstate(all="ignore"):
            slack = _ROUNDING * above.std()
            if np.isnan(last) or not 0 < slack < np.inf:
                continue
            values = {"sums": above.sum(), "means": above.mean()}
            summaries = {name for name in summaries if abs(values[name] - last) <= slack}
        if not summaries:
            return None
        n_columns += 1
    return min(summaries) if n_columns > 1 else None
