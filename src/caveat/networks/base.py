"""What every kind of network has in common: members along a leading axis, and a name to load it by."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn


class Members(NamedTuple):
    """Predictions of standardised targets. Each field broadcasts to (members, rows, targets)."""

    mean: Tensor
    noise: Tensor
    """Variance of the data about the true function."""
    variance: Tensor
    """A member's own doubt about the true function; zero for a point estimate."""


class Network(nn.Module):
    """A set of members that is rebuilt from its state dictionary alone, so that loading needs no pickle."""

    kind: ClassVar[str]
    registry: ClassVar[dict[str, type["Network"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Network.registry[cls.kind] = cls

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, tensor in state.items():
            self.register_buffer(name, tensor)

    def forward(self, x: Tensor) -> Members:
        """Maps (rows, inputs), or (members, rows, inputs) for a member's own rows, to `Members`."""
        raise NotImplementedError

    def means(self, x: Tensor) -> Tensor:
        """The members' means alone, for a kind whose variances are most of its cost."""
        return self(x).mean

    def covariance(self, x: Tensor, other: Tensor) -> Tensor:
        """Covariance of the model's doubt between paired rows of `x` and `other`: (rows, targets)."""
        first, second = self.means(x), self.means(other)
        return torch.mean((first - first.mean(0)) * (second - second.mean(0)), dim=0)
