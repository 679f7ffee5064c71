"""How far rows are from the data in the inputs that matter: the bars' measure, not the verdicts'."""

import torch
from torch import Tensor

from caveat.domain.anchors import Anchors
from caveat.domain.support import HOLE, SIDES, Gaps

WELL_BETWEEN = 0.03
"""A weighted distance from the nearest level of a grid, in standard deviations."""


def covariates(points: Tensor, anchors: Anchors, distance: Tensor) -> Tensor:
    """What the size of the errors may follow: how thin the data are nearby, and each input."""
    return torch.cat([anchors.sparsity(distance)[:, None], points.double()], dim=1)


def squared_distances(gaps: Gaps, anchors: Anchors, distance: Tensor) -> Tensor:
    """(rows, directions): through each side of each number input, then what is left of the `distance`."""
    along = _weighted(gaps, anchors).square()
    elsewhere = ((distance - anchors.radius).relu().square() - along.sum(dim=1)).relu()
    by_side = along[..., None] * (gaps.side[..., None] == torch.arange(len(SIDES)))
    return torch.cat([by_side.flatten(1), elsewhere[:, None]], dim=1)


def off_levels(gaps: Gaps, anchors: Anchors) -> Tensor:
    """From 0 on the levels of the inputs to 1 well between them."""
    in_holes = _weighted(gaps, anchors) * (gaps.side == HOLE)
    return (torch.linalg.vector_norm(in_holes, dim=1) / WELL_BETWEEN).clamp(max=1)


def _weighted(gaps: Gaps, anchors: Anchors) -> Tensor:
    return gaps.size * torch.from_numpy(anchors.weights[: gaps.size.shape[1]])
