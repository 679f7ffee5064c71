"""The gradient training loop: every member takes its step in the same batched products."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from caveat.io.progress import Advance, ignore
from caveat.training.batches import batches
from caveat.training.body import Body, Dropout, no_dropout
from caveat.training.data import TrainingSet
from caveat.training.losses import LOSSES, Loss
from caveat.training.optimizers import make_optimizer


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    optimizer: str = "soap"
    loss: str | Loss = "likelihood"
    checks: int = 20
    patience: int | None = 6
    """Checks without improvement before training stops. With None it runs to the end, and stays there."""
    anneal: bool = True
    """If not, the learning rate is constant and the weights are not averaged."""

    @property
    def check_every(self) -> int:
        return math.ceil(self.steps / self.checks)


def train(
    network: Body,
    data: TrainingSet,
    weights: Tensor,
    schedule: Schedule,
    rng: np.random.Generator,
    score: Callable[[Body], float] | None = None,
    advance: Advance = ignore,
    dropout: Dropout = no_dropout,
) -> list[tuple[int, float]]:
    """Trains `network` in place, on its device, and returns the (step, score) of each check.

    `weights` is (members, rows); a member never sees a row of weight zero. With a `score` (lower is
    better), the members end at the best check. They all stop together: a member that chose its own
    moment by its held-out rows would have learned from them.
    """
    live = network.weights()
    # Scoring a running average takes the optimiser's jitter out of the choice of when to stop.
    scored = network.snapshot() if schedule.anneal else network.with_weights(live)
    averaged = [(tensor, live[name]) for name, tensor in scored.weights().items() if schedule.anneal]
    parameters = [tensor.requires_grad_() for tensor in network.trainable().values()]
    take_step = make_optimizer(schedule.optimizer, parameters)
    loss = LOSSES[schedule.loss] if isinstance(schedule.loss, str) else schedule.loss
    check_every = schedule.check_every
    history: list[tuple[int, float]] = []
    best, best_check, best_score = scored, 0, math.inf

    network.train()
    drawn = batches(data, weights, schedule.batch_size, rng, parameters[0].device)
    for step, batch in zip(range(1, schedule.steps + 1), drawn, strict=False):
        losses = loss(network.forward(batch.x, dropout), batch.y, batch.censored)
        # Given the weights as the gradient of the losses, torch would spend a second on importing SymPy.
        gradients = torch.autograd.grad((losses * batch.weights).sum(), parameters, materialize_grads=True)
        with torch.no_grad():
            factor = _rate_factor(step / schedule.steps) if schedule.anneal else 1.0
            take_step(gradients, schedule.learning_rate * factor)
            for average, tensor in averaged:
                if average.is_floating_point():
                    average.lerp_(tensor, max(1 / step, min(1.0, 2 / check_every)))
            advance(1 / schedule.steps)
            if score is None or (step % check_every and step < schedule.steps):
                continue
            history.append((step, score(scored)))
            if schedule.patience is None:
                continue
            if history[-1][1] < best_score:
                best, best_check, best_score = scored.snapshot(), len(history), history[-1][1]
            elif len(history) - best_check >= schedule.patience:
                break

    network.eval()
    for name, value in best.weights().items():
        live[name].requires_grad_(False).copy_(value.detach())
    return history


def _rate_factor(progress: float) -> float:
    """A short warm-up, then a straight line to zero."""
    return min(progress / 0.03, (1 - progress) / 0.97) + 1e-3
