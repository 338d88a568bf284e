"""Frozen weights with a forward pass, and the atoms that they are made of."""

from surefit.networks.gated import GatedNetwork
from surefit.networks.relu import ReLUNetwork

Network = GatedNetwork | ReLUNetwork

__all__ = ["GatedNetwork", "Network", "ReLUNetwork"]
