"""Pictures of fits, drawn with matplotlib.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes. None shows the figure.
"""

from surefit.plot.alphas import path
from surefit.plot.features import feature
from surefit.plot.fits import fit
from surefit.plot.history import bounds

__all__ = ["bounds", "feature", "fit", "path"]
