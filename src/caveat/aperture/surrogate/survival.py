"""From the members' survival along each ray to a ray's, the mean and the smallest aperture."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from caveat.aperture.surrogate.hazard import CELLS


class Moments(NamedTuple):
    """Radii run from 0 to 1. The turn bins are the last axis."""

    centre: Tensor
    noise: Tensor
    """The variance that each member claims."""
    spread: Tensor
    """The variance between the members."""

    def by_row(self) -> Moments:
        return Moments(*(each.flatten(0, -2) for each in self))


def of_rays(survival: Tensor) -> Moments:
    """From (members, ..., cells). The centre is the median, which has the least absolute error."""
    means, variances = _mean_and_variance(survival)
    return Moments(_median(survival.mean(dim=0)), variances.mean(dim=0), _between(means))


def of_mean(survival: Tensor, weights: Tensor) -> Moments:
    """From (members, configurations, angles, turns, cells), with a weight for each ray."""
    means, variances = _mean_and_variance(survival)
    means = (means * weights[..., None]).mean(dim=2)
    return Moments(means.mean(dim=0), variances.mean(dim=(0, 2)), _between(means))


def of_smallest(log_survival: Tensor, independence: float) -> Moments:
    """Rays fail neither all together (`independence` 0) nor each by itself (1)."""
    return of_rays(log_survival.amin(dim=2).lerp(log_survival.sum(dim=2), independence).exp())


def stretched(log_survival: Tensor, factors: Tensor) -> Tensor:
    """As if each ray's radii were multiplied by its factor, of 1 or more."""
    places = ((torch.arange(CELLS) + 0.5) / factors[..., None, None] - 0.5).clamp(min=0)
    below = places.long().clamp(max=CELLS - 2).expand_as(log_survival)
    return log_survival.gather(4, below).lerp(log_survival.gather(4, below + 1), places - below)


def _mean_and_variance(survival: Tensor) -> tuple[Tensor, Tensor]:
    cells = torch.arange(CELLS) + 0.5
    mean, square = (survival @ torch.stack([torch.ones(CELLS), 2 * cells / CELLS], dim=1) / CELLS).unbind(-1)
    return mean, (square - mean.square()).clamp(min=0)


def _median(survival: Tensor) -> Tensor:
    fall = (survival - functional.pad(survival[..., 1:], (0, 1))).clamp(min=1e-12)
    return (survival[..., 0].clamp(max=0.5) + ((survival - 0.5) / fall).clamp(0, 1).sum(dim=-1)) / CELLS


def _between(means: Tensor) -> Tensor:
    """`Tensor.var` is many times slower along a first axis."""
    return (means - means.mean(dim=0)).square().sum(dim=0) / (len(means) - 1)
