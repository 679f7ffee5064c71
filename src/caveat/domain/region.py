"""How far a row lies from the training data, with each input weighed by how much it matters."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat._util.neighbours import Neighbours
from caveat._util.position import Position
from caveat.domain.support import Support
from caveat.io.records import Array, Record
from caveat.uncertainty.conformal import conformal_quantile

ALL_ROWS_UP_TO = 3000
ANCHORS = 1024
NEAREST = 4
INSIDE_LEVEL = 0.97


class Region(Record):
    """Points are the standardised number inputs, then a column for each category, and no features."""

    targets: list[int]
    """Those that are known in this region and no wider one."""
    support: Support
    weights: Array
    anchors: Array
    """A bounded set of weighted training points, so that the cost does not grow with the table."""
    radius: float

    @classmethod
    def fit(
        cls, targets: list[int], points: Tensor, support: Support, weights: np.ndarray, groups: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Also gives the rows that became anchors. `points` are distinct, and in random order."""
        weighted = points.double() * torch.from_numpy(weights)
        chosen = np.arange(len(points)) if len(points) <= ALL_ROWS_UP_TO else _spread_out(weighted.float())
        own_group = groups[:ALL_ROWS_UP_TO, None] == groups[chosen]
        usual = _mean_of_nearest(weighted[:ALL_ROWS_UP_TO], Neighbours(weighted[chosen]), own_group).numpy()
        radius = min(conformal_quantile(usual, INSIDE_LEVEL), 1.2 * usual.max())
        # On a grid, most rows are exactly as far from their neighbours as the radius.
        return cls(
            targets=targets,
            support=support,
            weights=weights,
            anchors=weighted[chosen].numpy(),
            radius=1.001 * radius,
        ), chosen

    def locate(self, points: Tensor, ignored: np.ndarray | None = None) -> Position:
        """`ignored` is (rows, anchors), for training rows that are to be seen as new."""
        weights, numbers = torch.from_numpy(self.weights), len(self.support.ends)
        gaps = self.support.gaps(points[:, :numbers])
        apart = _mean_of_nearest(points * weights, self._neighbours, ignored)
        sparsity = ((apart + 1e-12) / (self.radius + 1e-12)).log()
        weighted_gaps, remoteness = gaps.size * weights[:numbers], (apart - self.radius).relu()
        distance = torch.maximum(_length(weighted_gaps), remoteness)
        return Position(gaps, weighted_gaps, remoteness, sparsity, distance)

    def offsets(self, points: Tensor) -> Tensor:
        """From the nearest anchor to each point, in weighted units."""
        weighted = points.double() * torch.from_numpy(self.weights)
        return weighted - torch.from_numpy(self.anchors)[self._neighbours.nearest(weighted, 1)[1][:, 0]]

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(torch.from_numpy(self.anchors))


def _length(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1)


def _mean_of_nearest(points: Tensor, anchors: Neighbours, ignored: np.ndarray | None) -> Tensor:
    """Several neighbours, because a row just past the edge has one as near as a row inside does."""
    if ignored is None:
        return anchors.nearest(points, NEAREST)[0].mean(dim=1)
    distances, _ = anchors.nearest(points, NEAREST, torch.from_numpy(ignored))
    return distances.nan_to_num(posinf=torch.nan).nanmean(dim=1).nan_to_num()


def _spread_out(points: Tensor) -> np.ndarray:
    """Farthest-point sampling, which leaves no corner of the data without an anchor."""
    chosen, norms = [0], points.square().sum(dim=1)
    gap = torch.full((len(points),), torch.inf)
    for _ in range(ANCHORS - 1):
        gap = torch.minimum(gap, torch.addmv(norms + norms[chosen[-1]], points, points[chosen[-1]], alpha=-2))
        chosen.append(int(gap.argmax()))
    return np.unique(chosen)
