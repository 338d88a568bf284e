"""The neural tangent kernel of a two-layer ReLU network, through gated networks, and of any module.

Rows are used as given, with no bias. Append a column of ones for one.
"""

from surefit.ntk.eigenvalue import min_eigenvalue
from surefit.ntk.empirical import empirical_kernel
from surefit.ntk.gate_cones import cones, equivalent_network
from surefit.ntk.margins.bounds import margin
from surefit.ntk.margins.of_kernel import kernel_margin
from surefit.ntk.relu_form import to_relu
from surefit.ntk.tangent_kernel import kernel
from surefit.ntk.twins import train_twins
from surefit.ntk.widths import width_needed

__all__ = [
    "cones",
    "empirical_kernel",
    "equivalent_network",
    "kernel",
    "kernel_margin",
    "margin",
    "min_eigenvalue",
    "to_relu",
    "train_twins",
    "width_needed",
]
