"""Distances to the nearest of a bounded set of points."""

import torch
from torch import Tensor

ROWS_AT_ONCE = 128
"""Few enough for their distances to stay in the cache, which is several times faster."""


def nearest(
    points: Tensor, others: Tensor, count: int, ignored: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The distances to, and positions of, each point's `count` nearest `others`, nearest first.

    Pairs that are `ignored`, (points, others), are infinitely far apart.
    """
    points, norms, found = points.double(), others.square().sum(dim=1), []
    for start in range(0, max(len(points), 1), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        partial = torch.addmm(norms, points[rows], others.T, alpha=-2)
        if ignored is not None:
            partial[ignored[rows]] = torch.inf
        found.append(partial.topk(min(count, len(others)), dim=1, largest=False))
    partial, positions = map(torch.cat, zip(*found, strict=True))
    return (partial + points.square().sum(dim=1, keepdim=True)).clamp(min=0).sqrt(), positions
