"""The members of one kind, reduced to one prediction."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from caveat.training.network import Members


class Pooled(NamedTuple):
    """Of standardised targets; each field is float64, (rows, targets)."""

    mean: Tensor
    noise: Tensor
    between_members: Tensor
    own: Tensor
    """The mean of the members' own variances."""

    @classmethod
    def of(cls, members: Members) -> Self:
        mean = members.mean.double()
        centre = mean.mean(dim=0)
        between = (mean - centre).square().sum(dim=0) / max(len(mean) - 1, 1)
        noise, variance = (part.expand_as(mean).mean(dim=0).double() for part in members[1:])
        return cls(centre, noise, between, variance)

    @classmethod
    def join(cls, pieces: list[Self]) -> Self:
        return cls(*map(torch.cat, zip(*pieces, strict=True)))
