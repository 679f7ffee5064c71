"""What the rehearsal showed: how much error to add, by direction and distance from the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn.functional import embedding

from caveat._util.position import HOLE, SIDES, Position
from caveat.io.records import Array, Record
from caveat.uncertainty.scale import MATCHED_LEVEL

OWN_SHARE = 0.8
"""How far a rehearsed direction goes by its own result, and not by that of all directions."""
CAUTION = 0.15
"""The share by which the squared scale grows outside, whatever the rehearsal showed."""
COVERED = 0.85
"""Of a scene's rows. Short of 0.9, as the real members have more data and training than a rehearsal's."""
MAX_ADDED_TO_LOG = 0.2
"""For a target on a log scale, in units of its variance. Exponentiated, more gives absurd upper bounds."""


@dataclass(frozen=True)
class Scene:
    """One cut's outcome. Its first `controls` rows were held out at random, to show the usual error."""

    input: int
    side: int
    controls: int
    position: Position
    variance: Tensor
    """What the members themselves claimed."""
    error: Tensor

    @property
    def distances(self) -> np.ndarray:
        """Of the removed rows."""
        return self.position.distance[self.controls :].numpy()


class Widening(Record):
    """At distance d, the squared scale is at least its typical value plus rate · d² / (1 + d / reference).

    So the bar grows in a straight line at first, and then as a square root. Where the members' own
    spread grows faster, that holds: the two are measures of one error, and are not added.
    """

    rates: Array
    """(number inputs, sides, targets)"""
    remote_rate: Array
    """For a row that is remote in no one input. Like `typical` and `limit`, one for each target."""
    typical: Array
    limit: Array
    reference: float
    """A typical rehearsed distance."""

    def widen(self, position: Position, own: Tensor) -> Tensor:
        """From the members' `own` calibrated squared scale, (rows, targets)."""
        distance, gaps = position.distance[:, None], position.weighted_gaps
        squared, along = distance * distance, gaps * gaps
        first = torch.from_numpy(len(SIDES) * np.arange(len(self.rates)))
        rates = embedding(
            first + position.gaps.side, torch.from_numpy(self.rates.reshape(-1, len(self.limit)))
        )
        elsewhere = (squared - along.sum(dim=1, keepdim=True)).relu()
        added = (along[..., None] * rates).sum(dim=1) + elsewhere * torch.from_numpy(self.remote_rate)
        added = added / (1 + distance / self.reference)
        added = added / (1 + added / torch.from_numpy(self.limit))
        rehearsed = own.clamp(max=torch.from_numpy(self.typical)) + added
        return torch.maximum(own, rehearsed) + own * CAUTION * squared / (squared + self.reference**2)

    @classmethod
    def fit(
        cls, scenes: list[Scene], inputs: int, typical: np.ndarray, dof: np.ndarray, log: np.ndarray
    ) -> Self:
        reference = float(np.median([np.median(d[d > 0]) for d in (scene.distances for scene in scenes)]))
        found = np.array([_rates(scenes, reference, target, dof[target]) for target in range(len(dof))]).T
        rates = np.empty((inputs, len(SIDES), len(dof)))
        for side in SIDES:
            alike = np.array([(scene.side == HOLE) == (side == HOLE) for scene in scenes])
            rates[:, side] = _pool(found[alike] if alike.any() else found)
        for scene, rate in zip(scenes, found, strict=True):
            usual = rates[scene.input, scene.side]
            mixed = (OWN_SHARE * np.sqrt(rate) + (1 - OWN_SHARE) * np.sqrt(usual)) ** 2
            rates[scene.input, scene.side] = np.where(np.isnan(rate), usual, mixed)
        return cls(
            rates=rates,
            remote_rate=_pool(found),
            typical=typical,
            limit=np.where(log, MAX_ADDED_TO_LOG, np.inf),
            reference=reference,
        )


def _pool(rates: np.ndarray) -> np.ndarray:
    """Rates span decades and are often zero; this mean lies between the geometric and the arithmetic."""
    counted = np.count_nonzero(~np.isnan(rates), axis=0)
    return np.where(counted > 0, np.nansum(rates**0.25, axis=0) / np.maximum(counted, 1), 1.0) ** 4


def _rates(scenes: list[Scene], reference: float, target: int, dof: float) -> list[float]:
    """For each scene, the least rate with which its intervals would have covered, far rows counting most."""
    wanted = special.stdtrit(dof, (1 + MATCHED_LEVEL) / 2)
    needed = [(scene.error[:, target].numpy() / wanted) ** 2 for scene in scenes]
    claimed = [scene.variance[:, target].numpy() + 1e-30 for scene in scenes]
    # The rehearsal's members are cheaper than the real ones, so they get a calibration of their own.
    ratios = np.concatenate(
        [(n / c)[: scene.controls] for n, c, scene in zip(needed, claimed, scenes, strict=True)]
    )
    factor = np.nanquantile(ratios, MATCHED_LEVEL) if np.isfinite(ratios).any() else 0.0
    rates = []
    for need, claim, scene in zip(needed, claimed, scenes, strict=True):
        usual = factor * np.median(claim[: scene.controls]) if scene.controls else 0.0
        distance, lacking = scene.distances, need[scene.controls :] - usual
        rows = (distance > 0) & np.isfinite(lacking)
        shape = distance[rows] ** 2 / (1 + distance[rows] / reference)
        rate = np.nan
        if rows.sum() > 1:
            rate = np.quantile(lacking[rows] / shape, COVERED, weights=np.sqrt(shape), method="inverted_cdf")
        rates.append(float(np.maximum(rate, 0.0)))
    return rates
