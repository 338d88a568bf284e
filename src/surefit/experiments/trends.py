"""How one measurement scales with another."""

import numpy as np
import pandas as pd


def log_log_slope(table: pd.DataFrame, x: str, y: str) -> float:
    """Through the medians over seeds. NaN if one is missing or not positive, so its claim fails."""
    medians = table.groupby(x)[y].agg(lambda values: values.median(skipna=False))
    if len(medians) < 2 or not (np.isfinite(medians) & (medians > 0)).all():
        return np.nan
    return float(np.polyfit(np.log(medians.index), np.log(medians), 1)[0])
