"""All that a fitted aperture model holds, and how its network's answers become each quantity."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from caveat.aperture.surrogate import survival
from caveat.aperture.surrogate.bars import Bars
from caveat.aperture.surrogate.encoding import Encoding, log_survivals
from caveat.aperture.surrogate.hazard import Hazards
from caveat.aperture.surrogate.scaling import ScalingLaw
from caveat.aperture.surrogate.survival import Moments
from caveat.io import Array, Record
from caveat.model import Contents
from caveat.training import stored_as

RAYS, MEAN, SMALLEST, ROUGH = "rays", "mean", "smallest", "rough mean"
ROUGH_ANGLES = 5
"""For maps and searches: the mean over the scan's angles, estimated from these few, with bars of its own."""


class State(Record):
    encoding: Encoding
    network: Annotated[Hazards, stored_as(Hazards)]
    angles: Array
    turns: Array
    threshold: str
    emittance: float
    edge: float | None
    """In σ: where the scan's grid ended, if a ray reached it."""
    independence: float
    bars: dict[str, Bars]
    law: ScalingLaw | None
    scouts: dict[int, Contents]
    """The domain models: ordinary surrogates of the mean aperture, by the last turn bin that each stands for.

    They hold the applicability domain, and rehearse leaving it.
    """
    fixed: dict[str, float]
    """The settings that never varied."""
    ranges: dict[str, tuple[float, float]]
    configurations: int


def rough_angles(angles: np.ndarray) -> np.ndarray:
    if len(angles) <= ROUGH_ANGLES:
        return angles
    places = (np.arange(ROUGH_ANGLES) + 0.5) / ROUGH_ANGLES * len(angles) - 0.5
    return np.interp(places, np.arange(len(angles)), angles)


def moments(
    network: Hazards,
    configurations: Tensor,
    angles: np.ndarray,
    turns: Sequence[int],
    independence: float | None,
    stretch: np.ndarray | None = None,
) -> dict[str, Moments]:
    """The mean; given the rays' `independence`, also each ray and the smallest.

    `stretch`, (configurations, angles), is 1 or more. It multiplies the radii in the mean and the smallest.
    """
    factors = (
        torch.ones(len(configurations), len(angles)) if stretch is None else torch.tensor(stretch).float()
    )
    pieces: dict[str, list[Moments]] = {}
    for rows, logs in log_survivals(network, configurations, angles, turns):
        chances = logs.exp()
        found = {MEAN: survival.of_mean(chances, factors[rows])}
        if independence is not None:
            logs = logs if stretch is None else survival.stretched(logs, factors[rows])
            found |= {RAYS: survival.of_rays(chances), SMALLEST: survival.of_smallest(logs, independence)}
        for name, each in found.items():
            pieces.setdefault(name, []).append(each)
    return {name: Moments(*map(torch.cat, zip(*each, strict=True))) for name, each in pieces.items()}
