"""The cells of a hyperplane arrangement."""

from surefit.arrangements.arrangement import Arrangement, Cells
from surefit.arrangements.counts import most_cells

__all__ = ["Arrangement", "Cells", "most_cells"]
