"""The neural tangent kernel of a two-layer ReLU network, through gated networks.

Rows are used as given, with no bias. Append a column of ones for one.
"""

from surefit.ntk.gate_cones import cones
from surefit.ntk.kernels import kernel
from surefit.ntk.twins import train_twins

__all__ = [
    "cones",
    "kernel",
    "train_twins",
]
