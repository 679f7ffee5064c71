"""Dropout masks: new for every row in training, and fixed for each pass at prediction."""

import math
from collections.abc import Mapping
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

BANK_USES = 32
MIN_SPARE = 256


def to_masks(uniform: np.ndarray, rate: float, exact: bool) -> Tensor:
    """From (masks, units). Kept units are scaled up, so that the mean stays. `exact` fixes how many drop."""
    if not exact:
        return torch.from_numpy((uniform >= rate) * np.float32(1 / (1 - rate)))
    units = uniform.shape[1]
    dropped = min(max(round(rate * units), 1), units - 1)
    kept = uniform >= np.partition(uniform, dropped, axis=1)[:, dropped, None]
    return torch.from_numpy(kept * np.float32(units / (units - dropped)))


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
            bank = to_masks(uniform, self.rates[site], self.exact).to(self.device)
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
            # NumPy promises that the raw stream never changes, and saved models rest on that.
            bits = np.random.PCG64([*self.seed, crc32(site.encode()), layer])
            uniform = bits.random_raw((self.passes, math.prod(shape))) / 2.0**64
            self.drawn[site, layer] = to_masks(uniform, self.rates[site], self.exact).view(-1, 1, *shape)
        return self.drawn[site, layer][passes]
