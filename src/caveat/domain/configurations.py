"""How new a row's configuration is, where rows share configurations and the user named no group."""

from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from caveat.domain.neighbours import Neighbours
from caveat.io.records import Array, Record

MAX_REMEMBERED = 4096
"""Configurations beyond these count as new, which errs on the wide side."""


class SeenConfigurations(Record):
    coordinates: list[int]
    seen: Array
    near: float
    """The distance from a seen configuration at which one counts as wholly new."""

    @classmethod
    def fit(cls, coordinates: list[int], points: Tensor) -> Self:
        """`points` has a row for each configuration."""
        seen = points[:MAX_REMEMBERED, coordinates].double()
        apart = Neighbours(seen).nearest(seen[:500], 2)[0][:, 1]
        return cls(coordinates=coordinates, seen=seen.numpy(), near=max(float(apart.quantile(0.1)) / 2, 1e-4))

    def novelty(self, points: Tensor) -> Tensor:
        """From 0 to 1."""
        distance, _ = self._neighbours.nearest(points[:, self.coordinates], 1)
        return (distance[:, 0] / self.near).clamp(max=1).square()

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(torch.from_numpy(self.seen))
