"""The kinds of member. Importing one registers it under the name by which a model file refers to it."""

from caveat.networks.base import Members, Network
from caveat.networks.mlp import Perceptrons
from caveat.networks.process import Processes
from caveat.networks.small import SmallNetworks

__all__ = ["Members", "Network", "Perceptrons", "Processes", "SmallNetworks"]
