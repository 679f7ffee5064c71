"""Losses, value by value. Where a target is only a lower bound, a prediction above it costs nothing."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from caveat.networks.base import Members

Loss = Callable[[Members, Tensor, Tensor], Tensor]


def residual(mean: Tensor, y: Tensor, censored: Tensor) -> Tensor:
    difference = y - mean
    return torch.where(censored, difference.relu(), difference)


def _spread_loss(members: Members, error: Tensor) -> Tensor:
    """Teaches the noise output the size of `error` without moving the mean."""
    fit = 0.5 * (members.noise.log() + error.detach().square() / members.noise)
    return fit * members.noise.detach()


def mse(members: Members, y: Tensor, censored: Tensor) -> Tensor:
    error = residual(members.mean, y, censored)
    return error.square() + _spread_loss(members, error)


def mae(members: Members, y: Tensor, censored: Tensor) -> Tensor:
    error = residual(members.mean, y, censored)
    return error.abs() + _spread_loss(members, error)


def likelihood(members: Members, y: Tensor, censored: Tensor) -> Tensor:
    """The Gaussian's negative log-likelihood, weighted as in β-NLL (Seitzer et al., arXiv 2203.09168).

    Unweighted, it gives up on rows that are hard to fit by calling them noisy.
    """
    scale = members.noise.sqrt()
    z = (y - members.mean) / scale
    loss = scale.log() + 0.5 * (z.square() + math.log(2 * math.pi))
    if censored.any():
        loss = torch.where(censored, -torch.special.log_ndtr(-z.clamp(max=30)), loss)
    weight = scale.detach()
    return loss * weight / weight.mean(dim=1, keepdim=True)


LOSSES: dict[str, Loss] = {"likelihood": likelihood, "mse": mse, "mae": mae}
