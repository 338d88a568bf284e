"""Frozen weights with a forward pass, and the atoms that they are made of."""

from surefit.networks.gated import GatedNetwork
from surefit.networks.parallel import ParallelNetwork
from surefit.networks.relu import ReLUNetwork

Network = GatedNetwork | ParallelNetwork | ReLUNetwork

__all__ = ["GatedNetwork", "Network", "ParallelNetwork", "ReLUNetwork"]
