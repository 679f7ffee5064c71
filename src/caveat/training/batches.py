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
    unweighted = all(np.isin(each.numpy(), (0, 1)).all() for each in weights)
    streams = [_shuffled_passes(member.numpy(), size * STEPS_DRAWN_AT_ONCE, rng) for member in weights]
    columns = data.x.shape[1] + data.y.shape[1]
    at_once = max(NUMBERS_GATHERED_AT_ONCE // (len(weights) * size * columns), 1)
    members, share = torch.arange(len(weights))[:, None], torch.tensor(1 / (size * data.y.shape[1]))
    table = _Table(data, device)
    while True:
        drawn = np.stack([next(stream).reshape(-1, size) for stream in streams], axis=1)
        for rows in torch.from_numpy(drawn).split(at_once):
            shares = share if unweighted else share * weights[members, rows][..., None].float()
            if data.augment is not None:
                table = _Table(data.augment(rows.flatten().numpy(), rng), device)
                rows = torch.arange(rows.numel()).view_as(rows)
            yield from table.steps(rows.to(device), shares.to(device))


class _Table:
    def __init__(self, data: TrainingSet, device: torch.device) -> None:
        self.x, y = data.x.to(device, torch.float32), data.y.to(device, torch.float32)
        self.censored = data.censored.to(device) if data.censored.any() else None
        self.counted, self.y = ~y.isnan() if y.isnan().any() else None, y.nan_to_num()
        if data.weights is not None:
            self.counted = data.weights.to(y) * ~y.isnan()

    def steps(self, rows: Tensor, shares: Tensor) -> Iterator[Batch]:
        """`rows` is (steps, members, size)."""

        def gather(values: Tensor) -> Tensor:
            return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)

        y, flags = gather(self.y), [None] * len(rows) if self.censored is None else gather(self.censored)
        shares = shares if self.counted is None else shares * gather(self.counted)
        return map(Batch, gather(self.x), y, flags, shares.expand_as(y), strict=False)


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
            del rows, passes
        yield waiting[:count]
        waiting = waiting[count:]
