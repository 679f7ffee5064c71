"""A surrogate as a torch module, in the user's units."""

from torch import nn

from caveat.model import Model
from caveat.verdicts import Tolerance


def as_module(model: Model, inputs: list[str], tolerance: Tolerance, level: float) -> nn.Module:
    raise NotImplementedError
