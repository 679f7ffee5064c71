"""Where rows lie from the training data: what the domain gives, and what the bars are widened by."""

from typing import NamedTuple

import torch
from torch import Tensor

WELL_BETWEEN = 0.03
"""A weighted distance from the nearest level of a grid, in standard deviations."""
SIDES = BELOW, ABOVE, HOLE = range(3)


class Gaps(NamedTuple):
    """Each field is (rows, inputs), in standardised units."""

    size: Tensor
    """How far a value is from the covered stretches."""
    share: Tensor
    """The same as a share of the input's range, and zero in a hole too narrow to count as outside."""
    side: Tensor
    slot: Tensor
    """Numbers the intervals into which the ends cut each input, through all inputs."""


class Position(NamedTuple):
    gaps: Gaps
    weighted_gaps: Tensor
    """(rows, number inputs)"""
    remoteness: Tensor
    """By how much the nearest data are further away than they are for ordinary held-out rows."""
    sparsity: Tensor
    """The logarithm of the ratio of those two distances."""
    distance: Tensor
    """From the data: through the gaps, or the remoteness if that is more."""

    @property
    def off_levels(self) -> Tensor:
        """From 0 on the levels of the inputs to 1 well between them."""
        return (
            torch.linalg.vector_norm(self.weighted_gaps * (self.gaps.side == HOLE), dim=1) / WELL_BETWEEN
        ).clamp(max=1)
