"""Readers of one-hidden-layer ReLU networks that were trained elsewhere."""

from surefit.io.foreign.files import read_network_file
from surefit.io.foreign.record import ForeignNetwork
from surefit.io.foreign.sources import read_network

__all__ = ["ForeignNetwork", "read_network", "read_network_file"]
