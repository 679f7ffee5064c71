"""The families of kernel: where the search for each one's hyperparameters starts, and what it may change."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import skew
from torch import Tensor

from caveat.methods.gp.kernel import MAX_LOG_WARP, OFF

LESS_SKEW = 0.5
FIRST_NOISE = -5.0
"""Its logarithm. A search that starts with more is apt to take a weak input's effect for noise."""


class Start(NamedTuple):
    """Each field is (members, hyperparameters)."""

    values: Tensor
    free: Tensor
    centre: Tensor
    """Of the prior, for the warps and the Matérn part's rate."""


@dataclass(frozen=True, eq=False)
class Family:
    label: str
    warps: Tensor
    """The most likely warp of each input."""
    additive: bool = False
    matern: bool = False
    """A plain Matérn kernel, whose warps are fixed."""

    def start(self, active: Tensor) -> Start:
        """For members that each use the `active` ones of the inputs: (members, inputs)."""
        members, off = len(active), torch.full(active.shape, -OFF, dtype=torch.float64)
        length = -0.5 * active.sum(dim=1, keepdim=True).double().log()
        warps, additive = self.warps * active, active & self.additive
        shared = off.new_tensor([OFF if self.matern else -1.0, 0.0, FIRST_NOISE]).expand(members, 3)
        values = torch.cat(
            [torch.where(active, length, off), warps, off.masked_fill(additive, -2), shared], dim=1
        )
        mixed = torch.tensor([not self.matern, not self.matern, True]).expand(members, 3)
        free = torch.cat([active, active & (not self.matern), additive, mixed], dim=1)
        return Start(values, free, torch.cat([0 * off, warps, 0 * off, 0 * shared], dim=1))


def logarithmic_warps(low: Tensor, high: Tensor, origins: Tensor | None) -> Tensor:
    """Those that turn each positive input into its logarithm; zero for the others."""
    if origins is None:
        return torch.zeros_like(low)
    warps = 0.5 * ((high - origins) / (low - origins)).log()
    return torch.where(low > origins, warps, 0.0).clamp(max=MAX_LOG_WARP)


def mixed_families(logarithmic: Tensor) -> list[Family]:
    """On the inputs as they are, and on their logarithms, in which a power law is smoothest."""
    plain = Family("Gaussian process", torch.zeros_like(logarithmic))
    # The prior allows a slighter warp anyway.
    return [plain, Family("power-law process", logarithmic)] if logarithmic.max() > 0.3 else [plain]


def simple_families(x: Tensor, logarithmic: Tensor) -> list[Family]:
    """A Matérn kernel, and one with an additive part. They take the logarithm of a skewed input."""
    candidates, warps = (logarithmic > 0) & (x.amax(dim=0) > x.amin(dim=0)), torch.zeros_like(logarithmic)
    if candidates.any():
        values = x[:, candidates]
        logarithms = (logarithmic[candidates].tanh() * values).log1p()
        evened = np.abs(skew(logarithms.numpy())) < skew(values.numpy()) - LESS_SKEW
        warps[candidates] = logarithmic[candidates] * torch.from_numpy(evened)
    return [Family("Matérn process", warps, matern=True), Family("additive process", warps, additive=True)]
