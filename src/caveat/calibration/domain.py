"""How far a row lies from the training data, with each input weighed by how much it matters."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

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
        distances = torch.cdist(weighted[:ALL_ROWS_UP_TO], weighted[chosen])
        distances[groups[:ALL_ROWS_UP_TO, None] == groups[chosen]] = torch.inf
        usual = _mean_of_nearest(distances).numpy()
        radius = min(conformal_quantile(usual, INSIDE_LEVEL), 1.2 * usual.max())
        # On a grid, most rows are exactly as far from their neighbours as the radius.
        return cls(
            support=support, weights=weights, anchors=weighted[chosen].numpy(), radius=1.001 * radius
        ), chosen

    def locate(self, points: Tensor, ignored: np.ndarray | None = None) -> Position:
        """`ignored` is (rows, anchors), for training rows that are to be seen as new."""
        weights, numbers = torch.from_numpy(self.weights), len(self.support.ends)
        gaps = self.support.gaps(points[:, :numbers])
        distances = torch.cdist(points.double() * weights, torch.from_numpy(self.anchors))
        if ignored is not None:
            distances[ignored] = torch.inf
        nearest = _mean_of_nearest(distances)
        sparsity = ((nearest + 1e-12) / (self.radius + 1e-12)).log()
        return Position(gaps, gaps.size * weights[:numbers], (nearest - self.radius).clamp(min=0), sparsity)

    def offsets(self, points: Tensor) -> Tensor:
        """From the nearest anchor to each point, in weighted units."""
        weighted, anchors = points.double() * torch.from_numpy(self.weights), torch.from_numpy(self.anchors)
        return weighted - anchors[torch.cdist(weighted, anchors).argmin(dim=1)]


class Region(Record):
    """Where some of the targets are known."""

    targets: list[int]
    domain: Domain


def _mean_of_nearest(distances: Tensor) -> Tensor:
    """Several neighbours, because a row just past the edge has one as near as a row inside does."""
    nearest = distances.topk(min(NEAREST, distances.shape[1]), dim=1, largest=False, sorted=False).values
    return nearest.nan_to_num(posinf=torch.nan).nanmean(dim=1).nan_to_num()


def _spread_out(points: Tensor) -> np.ndarray:
    """Farthest-point sampling, which leaves no corner of the data without an anchor."""
    chosen, norms = [0], points.square().sum(dim=1)
    nearest = torch.full((len(points),), torch.inf)
    for _ in range(ANCHORS - 1):
        nearest = torch.minimum(
            nearest, torch.addmv(norms + norms[chosen[-1]], points, points[chosen[-1]], alpha=-2)
        )
        chosen.append(int(nearest.argmax()))
    return np.unique(chosen)
