"""The gradient training loop: every member takes its step in the same batched products."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from caveat.networks.base import Network
from caveat.progress import Advance, ignore
from caveat.training.data import TrainingSet
from caveat.training.losses import LOSSES
from caveat.training.soap import Soap

CHECKS = 20
STEPS_DRAWN_AT_ONCE = 100


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    optimizer: str = "soap"
    loss: str = "likelihood"
    patience: int = 6
    """Checks without improvement before training stops; a full run has `CHECKS` of them."""


def train(
    network: Network,
    data: TrainingSet,
    weights: Tensor,
    schedule: Schedule,
    rng: np.random.Generator,
    score: Callable[[Network], float] | None = None,
    advance: Advance = ignore,
) -> list[tuple[int, float]]:
    """Trains `network` in place, on its device, and returns the (step, score) of each check.

    `weights` is (members, rows); a member never sees a row of weight zero. With a `score` (lower is
    better), the members end at the best check. They all stop together: a member that chose its own
    moment by its held-out rows would have learned from them.
    """
    parameters = [tensor.requires_grad_() for tensor in network.buffers()]
    device = parameters[0].device
    x, y, censored = (
        data.x.to(device, torch.float32),
        data.y.to(device, torch.float32),
        data.censored.to(device),
    )
    known, y = ~y.isnan(), y.nan_to_num()
    optimizers = _optimizers(parameters, schedule)
    # Scoring a running average takes the optimiser's jitter out of the choice of when to stop.
    averaged = type(network)({name: tensor.detach().clone() for name, tensor in network.named_buffers()})
    averages = list(averaged.buffers())
    check_every = math.ceil(schedule.steps / CHECKS)
    history: list[tuple[int, float]] = []
    best, best_check, best_score = averages, 0, math.inf

    batches = _batches(weights, schedule.batch_size, rng)
    for step in range(1, schedule.steps + 1):
        rows, row_weights = (tensor.to(device) for tensor in next(batches))
        losses = LOSSES[schedule.loss](network(x[rows]), y[rows], censored[rows])
        (losses * (known[rows] * row_weights[..., None])).mean(dim=(1, 2)).sum().backward()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = schedule.learning_rate * _rate_factor(step / schedule.steps)
            optimizer.step()
            optimizer.zero_grad()
        with torch.no_grad():
            for average, parameter in zip(averages, parameters, strict=True):
                average.lerp_(parameter, max(1 / step, min(1.0, 2 / check_every)))
            advance(1 / schedule.steps)
            if score is not None and (step % check_every == 0 or step == schedule.steps):
                history.append((step, score(averaged)))
                if history[-1][1] < best_score:
                    best = [average.clone() for average in averages]
                    best_check, best_score = len(history), history[-1][1]
                elif len(history) - best_check >= schedule.patience:
                    break

    for parameter, value in zip(parameters, best, strict=True):
        parameter.requires_grad_(False).copy_(value)
    return history


def _rate_factor(progress: float) -> float:
    """A short warm-up, then a straight line to zero."""
    return min(progress / 0.03, (1 - progress) / 0.97) + 1e-3


def _optimizers(parameters: list[Tensor], schedule: Schedule) -> list[torch.optim.Optimizer]:
    rate = schedule.learning_rate
    if schedule.optimizer == "sgd":
        return [torch.optim.SGD(parameters, rate, momentum=0.9)]
    if schedule.optimizer == "adam":
        return [torch.optim.Adam(parameters, rate, fused=True)]
    matrices = [tensor for tensor in parameters if tensor.ndim == 3]
    others = [tensor for tensor in parameters if tensor.ndim != 3]
    return [Soap(matrices, rate), torch.optim.Adam(others, rate, (0.9, 0.99), fused=True)]


def _batches(weights: Tensor, size: int, rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
    """Each member's next rows and their weights, (members, size), in shuffled passes over its own rows."""
    streams = [_shuffled_passes(member.numpy(), size * STEPS_DRAWN_AT_ONCE, rng) for member in weights]
    while True:
        rows = torch.from_numpy(np.stack([next(stream) for stream in streams])).long()
        yield from zip(rows.split(size, dim=1), weights.gather(1, rows).split(size, dim=1), strict=True)


def _shuffled_passes(weights: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    waiting = np.empty(0, np.int32)
    while True:
        if len(waiting) < count:
            rows = np.flatnonzero(weights).astype(np.int32)
            passes = np.tile(rows, (math.ceil(count / len(rows)), 1))
            waiting = np.concatenate([waiting, rng.permuted(passes, axis=1).ravel()])
        yield waiting[:count]
        waiting = waiting[count:]
