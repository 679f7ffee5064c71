"""Losses, value by value. Where a target is only a lower bound, a prediction above it costs nothing."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from caveat.training.network import Members

Loss = Callable[[Members, Tensor, Tensor | None], Tensor]


def residual(mean: Tensor, y: Tensor, censored: Tensor | None) -> Tensor:
    difference = y - mean
    return difference if censored is None else torch.where(censored, difference.relu(), difference)


def stopping_score(error: Tensor) -> float:
    """On a log scale, so that every target counts; with the mean error, so that no row decides."""
    return float((error.square().nanmean(0).sqrt() * error.abs().nanmean(0) + 1e-12).log().nanmean() / 2)


def _with_noise_loss(loss: Tensor, members: Members, error: Tensor) -> Tensor:
    """Teaches the noise output, if there is one, the size of `error` without moving the mean."""
    if members.noise.ndim == 0:
        return loss
    fit = 0.5 * (members.noise.log() + error.detach().square() / members.noise)
    return loss + fit * members.noise.detach()


def mse(members: Members, y: Tensor, censored: Tensor | None) -> Tensor:
    error = residual(members.mean, y, censored)
    return _with_noise_loss(error * error, members, error)


def mae(members: Members, y: Tensor, censored: Tensor | None) -> Tensor:
    error = residual(members.mean, y, censored)
    return _with_noise_loss(error.abs(), members, error)


def likelihood(members: Members, y: Tensor, censored: Tensor | None) -> Tensor:
    """The Gaussian's negative log-likelihood, weighted as in β-NLL (Seitzer et al., arXiv 2203.09168).

    Unweighted, it gives up on rows that are hard to fit by calling them noisy. With no noise output, it
    is the squared error.
    """
    if members.noise.ndim == 0:
        return mse(members, y, censored)
    scale = members.noise.sqrt()
    z = (y - members.mean) / scale
    loss = scale.log() + 0.5 * (z.square() + math.log(2 * math.pi))
    if censored is not None:
        loss = torch.where(censored, -torch.special.log_ndtr(-z.clamp(max=30)), loss)
    weight = scale.detach()
    return loss * weight / weight.mean(dim=1, keepdim=True)


LOSSES: dict[str, Loss] = {"likelihood": likelihood, "mse": mse, "mae": mae}
