"""How far a row lies from the training data, with each input weighed by how much it matters."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from caveat.calibration.neighbours import nearest
from caveat.calibration.quantile import conformal_quantile
from caveat.calibration.support import HOLE, Gaps, Support
from caveat.records import Array, Record

ALL_ROWS_UP_TO = 3000
ANCHORS = 1024
NEAREST = 4
INSIDE_LEVEL = 0.97
WELL_BETWEEN = 0.03
"""A weighted distance from the nearest level of a grid, in standard deviations."""


class Position(NamedTuple):
    gaps: Gaps
    weighted_gaps: Tensor
    """(rows, number inputs)"""
    remoteness: Tensor
    """By how much the nearest data are further away than they are for ordinary held-out rows."""
    sparsity: Tensor
    """The logarithm of the ratio of those two distances."""

    @property
    def distance(self) -> Tensor:
        return torch.maximum(self.weighted_gaps.norm(dim=1), self.remoteness)

    @property
    def between(self) -> Tensor:
        """From 0 on the levels of the inputs to 1 well between them."""
        return ((self.weighted_gaps * (self.gaps.side == HOLE)).norm(dim=1) / WELL_BETWEEN).clamp(max=1)


class Domain(Record):
    """Points are the standardised number inputs, then a column for each category, and no features."""

    support: Support
    weights: Array
    anchors: Array
    """A bounded set of weighted training points, so that the cost does not grow with the table."""
    radius: float

    @classmethod
    def fit(
        cls, points: Tensor, support: Support, weights: np.ndarray, groups: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Also gives the rows that became anchors. `points` are distinct, and in random order."""
        weighted = points.double() * torch.from_numpy(weights)
        chosen = np.arange(len(points)) if len(points) <= ALL_ROWS_UP_TO else _spread_out(weighted.float())
        own_group = groups[:ALL_ROWS_UP_TO, None] == groups[chosen]
        usual = _mean_of_nearest(weighted[:ALL_ROWS_UP_TO], weighted[chosen], own_group).numpy()
        radius = min(conformal_quantile(usual, INSIDE_LEVEL), 1.2 * usual.max())
        # On a grid, most rows are exactly as far from their neighbours as the radius.
        return cls(
            support=support, weights=weights, anchors=weighted[chosen].numpy(), radius=1.001 * radius
        ), chosen

    def locate(self, points: Tensor, ignored: np.ndarray | None = None) -> Position:
        """`ignored` is (rows, anchors), for training rows that are to be seen as new."""
        weights, numbers = torch.from_numpy(self.weights), len(self.support.ends)
        gaps = self.support.gaps(points[:, :numbers])
        distance = _mean_of_nearest(points * weights, torch.from_numpy(self.anchors), ignored)
        sparsity = ((distance + 1e-12) / (self.radius + 1e-12)).log()
        return Position(gaps, gaps.size * weights[:numbers], (distance - self.radius).clamp(min=0), sparsity)

    def offsets(self, points: Tensor) -> Tensor:
        """From the nearest anchor to each point, in weighted units."""
        weighted, anchors = points.double() * torch.from_numpy(self.weights), torch.from_numpy(self.anchors)
        return weighted - anchors[nearest(weighted, anchors, 1)[1][:, 0]]


class Region(Record):
    """Where some of the targets are known."""

    targets: list[int]
    domain: Domain


def _mean_of_nearest(points: Tensor, anchors: Tensor, ignored: np.ndarray | None) -> Tensor:
    """Several neighbours, because a row just past the edge has one as near as a row inside does."""
    distances, _ = nearest(points, anchors, NEAREST, None if ignored is None else torch.from_numpy(ignored))
    return distances.nan_to_num(posinf=torch.nan).nanmean(dim=1).nan_to_num()


def _spread_out(points: Tensor) -> np.ndarray:
    """Farthest-point sampling, which leaves no corner of the data without an anchor."""
    chosen, norms = [0], points.square().sum(dim=1)
    gap = torch.full((len(points),), torch.inf)
    for _ in range(ANCHORS - 1):
        gap = torch.minimum(gap, torch.addmv(norms + norms[chosen[-1]], points, points[chosen[-1]], alpha=-2))
        chosen.append(int(gap.argmax()))
    return np.unique(chosen)
