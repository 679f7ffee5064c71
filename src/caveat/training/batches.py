"""Each member's next rows, in shuffled passes over its own."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from caveat.training.data import TrainingSet

STEPS_DRAWN_AT_ONCE = 100
NUMBERS_GATHERED_AT_ONCE = 2**18


class Batch(NamedTuple):
    """Each field is (members, rows, inputs or targets)."""

    x: Tensor
    y: Tensor
    censored: Tensor | None
    weights: Tensor
    """Of each value's loss, so that a member's sum is its mean. Zero for a failed run."""


def batches(
    data: TrainingSet, weights: Tensor, size: int, rng: np.random.Generator, device: torch.device
) -> Iterator[Batch]:
    """`weights` is (members, rows). Many steps are gathered at once, as small ones cost only overhead."""
    x, y = data.x.to(device, torch.float32), data.y.to(device, torch.float32)
    censored = data.censored.to(device) if data.censored.any() else None
    known, y = ~y.isnan(), y.nan_to_num()
    streams = [_shuffled_passes(member.numpy(), size * STEPS_DRAWN_AT_ONCE, rng) for member in weights]
    at_once = max(NUMBERS_GATHERED_AT_ONCE // (len(weights) * size * (x.shape[1] + y.shape[1])), 1)

    def by_step(values: Tensor) -> tuple[Tensor, ...]:
        return values.unflatten(1, (-1, size)).transpose(0, 1).contiguous().to(device).split(at_once)

    def gather(values: Tensor, rows: Tensor) -> Tensor:
        return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)

    while True:
        drawn = torch.from_numpy(np.stack([next(stream) for stream in streams])).long()
        shares = weights.gather(1, drawn).float() / (size * y.shape[1])
        for rows, share in zip(by_step(drawn), by_step(shares), strict=True):
            flags = [None] * len(rows) if censored is None else gather(censored, rows)
            yield from map(
                Batch, gather(x, rows), gather(y, rows), flags, gather(known, rows) * share[..., None]
            )


def _shuffled_passes(weights: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    waiting = np.empty(0, np.int32)
    while True:
        if len(waiting) < count:
            rows = np.flatnonzero(weights).astype(np.int32)
            passes = np.tile(rows, (math.ceil(count / len(rows)), 1))
            waiting = np.concatenate([waiting, rng.permuted(passes, axis=1).ravel()])
        yield waiting[:count]
        waiting = waiting[count:]
