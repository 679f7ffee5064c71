"""Dropout masks: new for every row in training, and fixed for each pass at prediction."""

import math
from collections.abc import Mapping
from functools import lru_cache
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

BANK_USES = 32
MIN_SPARE = 256
REMEMBERED_NUMBERS = 2**16
"""Masks up to this size are kept between calls, as drawing them would cost more than a few rows do."""


def to_masks(uniform: np.ndarray, rate: float, exact: bool) -> np.ndarray:
    """From (masks, units). Kept units are scaled up, so that the mean stays. `exact` fixes how many drop."""
    if not exact:
        return (uniform >= rate) * np.float32(1 / (1 - rate))
    units = uniform.shape[1]
    dropped = min(max(round(rate * units), 1), units - 1)
    kept = uniform >= np.partition(uniform, dropped, axis=1)[:, dropped, None]
    return kept * np.float32(units / (units - dropped))


class TrainingMasks:
    """Drawing masks would cost as much as the step, so each is a random stretch of a bank, often redrawn."""

    def __init__(
        self,
        rates: Mapping[str, float],
        exact: bool,
        batch: tuple[int, int],
        rng: np.random.Generator,
        device: str,
    ) -> None:
        self.rates, self.exact, self.batch, self.rng, self.device = rates, exact, batch, rng, device
        self.waiting: dict[tuple[str, int], list[Tensor]] = {}

    def __call__(self, site: str, shape: tuple[int, ...], layer: int = 0) -> Tensor | None:
        if not self.rates.get(site):
            return None
        if not self.waiting.get((site, layer)):
            count = math.prod(self.batch)
            spare = max(count // 2, MIN_SPARE)
            uniform = self.rng.random((count + spare, math.prod(shape)), dtype=np.float32)
            bank = torch.from_numpy(to_masks(uniform, self.rates[site], self.exact)).to(self.device)
            starts = self.rng.integers(spare, size=BANK_USES).tolist()
            self.waiting[site, layer] = [bank[at : at + count].view(*self.batch, *shape) for at in starts]
        return self.waiting[site, layer].pop()


class PassMasks:
    """One member's masks. They follow from the seed alone, so a row's prediction is the same in any batch."""

    def __init__(self, rates: Mapping[str, float], exact: bool, passes: int, seed: tuple[int, int]) -> None:
        self.rates, self.exact, self.passes, self.seed = rates, exact, passes, seed
        self.drawn: dict[tuple[str, int], Tensor] = {}

    def of(self, passes: slice, site: str, shape: tuple[int, ...], layer: int = 0) -> Tensor | None:
        if not self.rates.get(site):
            return None
        if (site, layer) not in self.drawn:
            size = (self.passes, math.prod(shape))
            draw = _remembered if math.prod(size) <= REMEMBERED_NUMBERS else _draw
            masks = draw((*self.seed, crc32(site.encode()), layer), size, self.rates[site], self.exact)
            self.drawn[site, layer] = torch.from_numpy(masks).view(-1, 1, *shape)
        return self.drawn[site, layer][passes]


def _draw(seed: tuple[int, ...], size: tuple[int, int], rate: float, exact: bool) -> np.ndarray:
    # NumPy promises that the raw stream never changes, and saved models rest on that.
    return to_masks(np.random.PCG64(seed).random_raw(size) / 2.0**64, rate, exact)


_remembered = lru_cache(maxsize=64)(_draw)
