"""A bounded set of the training points, and how far rows are from the nearest of them."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat.domain.neighbours import Neighbours
from caveat.domain.support import FALSE_ALARMS
from caveat.io.records import Array, Record

ALL_ROWS_UP_TO = 3000
SPREAD_OUT = 1024
"""The anchors of a larger table."""
NEAREST = 4
MANY = 20
"""So many independent rows, clusters or configurations can calibrate the bars of another like them."""
SLACK = 1.1
"""On a grid most rows are equally far from their neighbours, and in many dimensions nearly so."""


class Anchors(Record):
    weights: Array
    """Of each coordinate, in the distance."""
    points: Array
    """With the weights applied."""
    radius: float
    """Ordinary new rows are within this distance."""

    @classmethod
    def fit(cls, points: Tensor, weights: np.ndarray, groups: np.ndarray) -> tuple[Self, np.ndarray]:
        """Also gives the rows that became anchors. `points` are distinct, and in random order."""
        weighted, many = points.double() * torch.from_numpy(weights), len(points) > ALL_ROWS_UP_TO
        chosen = np.unique(spread_out(weighted, SPREAD_OUT)) if many else np.arange(len(points))
        anchors = cls(weights=weights, points=weighted[chosen].numpy(), radius=0)
        usual = anchors.distance(points[:ALL_ROWS_UP_TO], groups[:ALL_ROWS_UP_TO, None] == groups[chosen])
        # A few sparse rows around a crowd, as an optimiser leaves them, cannot vouch for their spacing.
        vouched = 2 * float(usual.topk(min(MANY, len(usual) // 2 + 1)).values[-1])
        return anchors.model_copy(update={"radius": SLACK * min(usual_limit(usual.numpy()), vouched)}), chosen

    def only(self, kept: np.ndarray) -> Anchors:
        points = self.points[kept] if kept.any() else self.points
        return Anchors(weights=self.weights, points=points, radius=self.radius)

    def distance(self, points: Tensor, ignored: np.ndarray | None = None) -> Tensor:
        """To several anchors on average, since a row just past the edge has one as near as a row inside.

        `ignored` is (rows, anchors), for training rows that are to be seen as new.
        """
        weighted = points * torch.from_numpy(self.weights)
        if ignored is None:
            return self._neighbours.nearest(weighted, NEAREST)[0].mean(dim=1)
        distances, _ = self._neighbours.nearest(weighted, NEAREST, torch.from_numpy(ignored))
        return distances.nan_to_num(posinf=torch.nan).nanmean(dim=1).nan_to_num()

    def sparsity(self, distance: Tensor) -> Tensor:
        """The logarithm of a distance over the radius."""
        return ((distance + 1e-12) / (self.radius + 1e-12)).log()

    def offsets(self, points: Tensor) -> Tensor:
        """From the nearest anchor to each point, in weighted units."""
        weighted = points.double() * torch.from_numpy(self.weights)
        return weighted - torch.from_numpy(self.points)[self._neighbours.nearest(weighted, 1)[1][:, 0]]

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(torch.from_numpy(self.points))


def usual_limit(scores: np.ndarray) -> float:
    """Of the training rows' scores, each without its own group."""
    return float(np.quantile(scores, 1 - FALSE_ALARMS, method="higher"))


def spread_out(points: Tensor, count: int) -> np.ndarray:
    """Farthest-point sampling, which leaves no corner of the data out. It may repeat a row."""
    points = points.float()
    chosen, norms = [0], points.square().sum(dim=1)
    gap = torch.full((len(points),), torch.inf)
    for _ in range(count - 1):
        gap = torch.minimum(gap, torch.addmv(norms + norms[chosen[-1]], points, points[chosen[-1]], alpha=-2))
        chosen.append(int(gap.argmax()))
    return np.array(chosen)


def are_many(groups: np.ndarray) -> bool:
    """However many there are, not if a few hold most of the rows."""
    return bool(groups.max() + 1 >= MANY and np.bincount(groups).max() <= 4 * len(groups) / MANY)
