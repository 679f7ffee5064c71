"""How errors grow away from the training data, as the members' rehearsals showed."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

from caveat.io.records import Array, Record
from caveat.uncertainty.scale import MATCHED_LEVEL

OWN_SHARE = 0.8
"""How far a rehearsed direction goes by its own result, and not by that of all directions."""


class Scene(NamedTuple):
    """Rows that were removed together, and predicted by members trained without them."""

    direction: int | None
    """None for whole clusters, which stand for new rows in any direction."""
    reach: np.ndarray
    """(rows,): how far each is in that direction, squared."""
    error: np.ndarray
    """(rows, targets), to which `inside` broadcasts."""
    inside: np.ndarray
    """The squared scale that the rows would get without any growth."""
    level: float = MATCHED_LEVEL
    """The share of the rows to cover."""


class Growth(Record):
    """The squared scale gains a rate times the squared distance in each direction.

    Past the `reference` distance it grows only with the distance itself, and so the bar as a square root.
    """

    rates: Array
    """(directions, targets)"""
    reference: float

    def added(self, squared_distances: Tensor) -> Tensor:
        """From (rows, directions) to (rows, targets)."""
        # The constant keeps the slope of the root finite among the data.
        distance = (squared_distances.sum(dim=1, keepdim=True) + 1e-30).sqrt()
        return squared_distances @ torch.from_numpy(self.rates) / (1 + distance / self.reference)

    @classmethod
    def fit(cls, scenes: list[Scene], families: np.ndarray, dof: np.ndarray) -> Self:
        """A direction that was not rehearsed goes by the others of its family, or else by all."""
        reference = float(np.median([np.median(np.sqrt(each.reach[each.reach > 0])) for each in scenes]))
        found = np.array(
            [least_rate(each, each.reach / (1 + np.sqrt(each.reach) / reference), dof) for each in scenes]
        )
        aimed = np.array([each.direction is not None for each in scenes])
        directions = np.array([each.direction for each in scenes if each.direction is not None], int)
        rates = np.empty((len(families), len(dof)))
        for family in np.unique(families):
            alike = families[directions] == family
            rates[families == family] = _pool(found[aimed][alike] if alike.any() else found)
        for direction, rate in zip(directions, found[aimed], strict=True):
            mixed = (OWN_SHARE * np.sqrt(rate) + (1 - OWN_SHARE) * np.sqrt(rates[direction])) ** 2
            rates[direction] = np.where(np.isnan(rate), rates[direction], mixed)
        for rate in found[~aimed]:
            rates = np.fmax(rates, rate)
        return cls(rates=rates, reference=reference)


def least_rate(scene: Scene, shape: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """For each target, the least multiple of `shape` with which the scene's intervals would have covered."""
    lacking = (scene.error / special.stdtrit(dof, (1 + MATCHED_LEVEL) / 2)) ** 2 - scene.inside
    rates = np.full(len(dof), np.nan)
    for target, values in enumerate(lacking.T):
        if (rows := (shape > 0) & np.isfinite(values)).sum() > 1:
            # Far rows count most.
            weights = np.sqrt(shape[rows])
            rates[target] = np.quantile(
                values[rows] / shape[rows], scene.level, weights=weights, method="inverted_cdf"
            )
    return np.maximum(rates, 0.0)


def _pool(rates: np.ndarray) -> np.ndarray:
    """Rates span decades and are often zero, so it is their roots that are averaged."""
    counted = np.count_nonzero(~np.isnan(rates), axis=0)
    return np.where(counted > 0, np.nansum(np.sqrt(rates), axis=0) / np.maximum(counted, 1), 1.0) ** 2
