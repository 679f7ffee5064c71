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
    complete, unweighted = bool(known.all()), all(np.isin(each.numpy(), (0, 1)).all() for each in weights)
    streams = [_shuffled_passes(member.numpy(), size * STEPS_DRAWN_AT_ONCE, rng) for member in weights]
    at_once = max(NUMBERS_GATHERED_AT_ONCE // (len(weights) * size * (x.shape[1] + y.shape[1])), 1)
    members, share = torch.arange(len(weights))[:, None], x.new_tensor(1 / (size * y.shape[1]))

    def gather(values: Tensor, rows: Tensor) -> Tensor:
        return values.index_select(0, rows.flatten().to(device)).unflatten(0, rows.shape)

    while True:
        drawn = np.stack([next(stream).reshape(-1, size) for stream in streams], axis=1)
        for rows in torch.from_numpy(drawn).split(at_once):
            flags = [None] * len(rows) if censored is None else gather(censored, rows)
            shares = share if complete else share * gather(known, rows)
            if not unweighted:
                shares = shares * weights[members, rows][..., None].to(x)
            yield from map(
                Batch, gather(x, rows), gather(y, rows), flags, shares.expand(*rows.shape, y.shape[1])
            )


def _shuffled_passes(weights: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    waiting = np.empty(0, np.int32)
    while True:
        if len(waiting) < count:
            rows = np.flatnonzero(weights)
            passes = np.tile(rows, (math.ceil(count / len(rows)), 1))
            # NumPy shuffles 64-bit numbers fastest; 32 bits halve what a large table keeps waiting.
            waiting = np.concatenate(
                [waiting, rng.permuted(passes, axis=1, out=passes).ravel()], dtype=np.int32
            )
        yield waiting[:count]
        waiting = waiting[count:]
