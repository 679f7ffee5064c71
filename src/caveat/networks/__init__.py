"""The kinds of member. Importing one registers it under the name by which a model file refers to it."""

from caveat.networks.base import Members, Network
from caveat.networks.custom import Custom
from caveat.networks.mlp import Perceptrons
from caveat.networks.process import Processes
from caveat.networks.relu import Rectifiers
from caveat.networks.small import SmallNetworks
from caveat.networks.transformer import Transformers

__all__ = [
    "Custom",
    "Members",
    "Network",
    "Perceptrons",
    "Processes",
    "Rectifiers",
    "SmallNetworks",
    "Transformers",
]
