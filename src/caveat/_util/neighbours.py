"""Distances to the nearest of a bounded set of points."""

import torch
from torch import Tensor

from caveat._util.pieces import in_pieces

ROWS_AT_ONCE = 128
"""Few enough for their distances to stay in the cache, which is several times faster."""


class Neighbours:
    def __init__(self, others: Tensor) -> None:
        self.norms, self.doubled = others.square().sum(dim=1), (-2 * others).T.contiguous()

    def nearest(self, points: Tensor, count: int, ignored: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The distances to, and positions of, each point's `count` nearest others, nearest first.

        Pairs that are `ignored`, (points, others), are infinitely far apart.
        """

        def search(points: Tensor, ignored: Tensor | None = None) -> tuple[Tensor, Tensor]:
            partial = torch.addmm(self.norms, points, self.doubled)
            if ignored is not None:
                partial[ignored] = torch.inf
            return partial.topk(min(count, len(self.norms)), dim=1, largest=False)

        points = points.double()
        arrays = (points,) if ignored is None else (points, ignored)
        partial, positions = in_pieces(search, *arrays, rows=ROWS_AT_ONCE)
        # Unlike a clamp, relu stops the square root's infinite slope at a point that is one of the others.
        return (partial + (points * points).sum(dim=1, keepdim=True)).relu().sqrt(), positions
