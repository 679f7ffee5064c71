"""Finds the rows that come in clusters or along paths, so that those can be held out together."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from caveat.domain.anchors import MANY, NEAREST, spread_out
from caveat.domain.neighbours import Neighbours
from caveat.domain.support import NEIGHBOURS
from caveat.encoding.groups import MIN_LONE_VALUES

MAX_ROWS = 4000
SEPARATION = 3.0
"""A ratio of distances that scattered rows do not reach, in any number of inputs above one."""


class Clustering(NamedTuple):
    """Each numbers the points, or is None."""

    clusters: np.ndarray | None
    """The gap around a typical one is far wider than the spacing of its rows."""
    stretches: np.ndarray | None
    """Of paths, which may cross."""


def find_clusters(points: Tensor, rng: np.random.Generator) -> Clustering:
    """`points` are distinct, and in the order of the table."""
    if points.shape[1] < 2 or len(points) <= 2 * NEIGHBOURS:
        return Clustering(None, None)
    sample = points[rng.permutation(len(points))[:MAX_ROWS]].double()
    neighbours = Neighbours(sample)
    distances, nearest = neighbours.nearest(sample, 1 + NEIGHBOURS)
    clusters, stretches = _components(sample, neighbours, distances[:, 1:], nearest[:, 1:]), None
    if clusters is not None:
        clusters = pd.factorize(clusters[_nearest(points, sample)])[0]
    count = max(round(2 * len(points) ** 0.5), MANY)
    if _in_order_of_travel(points, distances[:, 1]):
        stretches = np.arange(len(points)) * min(count, len(points)) // len(points)
    # Along a path the eighth neighbour is four times as far as the second; in a plane, twice.
    elif (distances[:, NEIGHBOURS] / distances[:, 2]).nanmedian() > SEPARATION:
        stretches = pd.factorize(_nearest(points, sample[np.unique(spread_out(sample, count))]))[0]
    return Clustering(clusters, stretches)


def has_levels(values: np.ndarray) -> bool:
    """A few, whose gaps the support judges; or a count's, with nothing between them and many rows on each."""
    levels = pd.unique(values)
    if len(levels) < MIN_LONE_VALUES:
        return True
    return len(levels) ** 2 <= len(values) and not (levels % 1).any() and np.ptp(levels) < len(levels)


def _in_order_of_travel(points: Tensor, spacing: Tensor) -> bool:
    """Each row follows a near one. A grid's do too, but its inputs take few values."""
    first = points[:MAX_ROWS]
    moving = sum(2 * len(column.unique()) > len(first) for column in first.T)
    step, apart = ((first - first.roll(rows, 0)).norm(dim=1).median() for rows in (1, len(first) // 2))
    return moving > 1 and bool(SEPARATION * step < apart and step < SEPARATION * spacing.median())


def _components(
    sample: Tensor, neighbours: Neighbours, distances: Tensor, nearest: Tensor
) -> np.ndarray | None:
    """Of the graph of nearest neighbours, with the fewest links at which they stand apart."""
    count, ranks = len(sample), torch.arange(nearest.shape[1]).expand_as(nearest)

    def joined(linked: Tensor) -> np.ndarray:
        ends = linked.nonzero()[:, 0].numpy(), nearest[linked].numpy()
        return connected_components(coo_array((np.ones(len(ends[0])), ends), (count, count)), False)[1]

    for links in range(1, NEAREST + 1):
        ids = joined(ranks < links)
        if 2 * np.bincount(ids).max() > count:
            break
        other = neighbours.nearest(sample, 1, torch.from_numpy(ids[:, None] == ids))[0][:, 0]
        by_cluster = pd.DataFrame({"gap": other, "spacing": distances[:, 0]}).groupby(ids)
        gap, spacing = by_cluster.gap.transform("min"), by_cluster.spacing.transform("median")
        if (gap / spacing).median() > SEPARATION:
            # So few links leave some clusters in pieces, whose gap is more like a spacing.
            return joined((ranks < links) | (distances < (gap.median() * spacing.median()) ** 0.5))
    return None


def _nearest(points: Tensor, others: Tensor) -> np.ndarray:
    return Neighbours(others).nearest(points, 1)[1][:, 0].numpy()
