"""The default's network: the chance that a particle is lost, given the tunes that its amplitude leads to.

A ray's aperture is its first loss, so the chances along it multiply to the aperture's whole distribution.
"""

import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from caveat.networks import Members
from caveat.networks.body import Body, Dropout, affine, no_dropout, point_estimates

ORDER = 5
"""Of the highest resonance m·Qx + n·Qy = p that the network is told of."""
RADII = 16
"""At which the network is asked. Its answers are interpolated to `CELLS`."""
CELLS = 32
MAX_TURN_KNOTS = 6
SEED_NUMBERS = 4
ANY_SEED = 0
OWN_COLUMNS = 4
"""A row is: the seed's index, the angle, both tunes' fractions, and then the standardised settings."""


class Hazards(Body):
    """Radii run from 0 to 1. `detuning` is (members, 1 + settings, 2, 2): each tune's shift by x² and y²."""

    kind = "aperture hazards"
    turns: Tensor
    """The turn bins of training."""
    detuning: Tensor
    seeds: Tensor
    """(members, 1, 1 + seeds, numbers): what the network has learned of each set of field errors."""
    of_ray: Tensor
    of_point: Tensor
    output: Tensor

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__(state)
        self.hidden = [name for name in state if name.startswith("hidden")]

    @classmethod
    def initial(
        cls,
        members: int,
        detuning: Tensor,
        seeds: int,
        turns: np.ndarray,
        width: int,
        generator: torch.Generator,
    ) -> Self:
        of_ray, of_point = len(detuning) + SEED_NUMBERS, 2 * len(_resonances()) + 3

        def dense(rows: int, columns: int, fan_in: float) -> Tensor:
            return torch.randn(members, rows, columns, generator=generator) / math.sqrt(fan_in)

        state = {
            "turns": torch.from_numpy(turns),
            "detuning": detuning.float().repeat(members, 1, 1, 1),
            "seeds": torch.zeros(members, 1, 1 + seeds, SEED_NUMBERS),
            "of_ray": dense(of_ray + 1, width, of_ray + of_point),
            "of_point": dense(of_point, width, of_ray + of_point),
            "hidden0": dense(width + 1, width, width),
            "hidden1": dense(width + 1, width, width),
            "output": dense(width + 1, min(len(turns), MAX_TURN_KNOTS), 100 * width),
        }
        return cls(state)

    def forward(self, x: Tensor, dropout: Dropout = no_dropout) -> Members:
        return point_estimates(self.log_survival(x, tuple(self.turns.tolist()), dropout).exp())

    def log_survival(self, x: Tensor, turns: tuple[int, ...], dropout: Dropout = no_dropout) -> Tensor:
        """(members, rays, turns, `CELLS`): the log of the chance that the aperture exceeds each cell."""
        x = x.float().expand(self.count, -1, -1)
        (seed, angle, tunes), settings = x[..., :OWN_COLUMNS].split([1, 1, 2], dim=2), x[..., OWN_COLUMNS:]
        if (mask := dropout("seed", (1,))) is not None:
            # Hiding the seed at times teaches the network what holds for any.
            seed = seed * (mask > 0)
        learned = self.seeds[:, 0].gather(1, seed.long().expand(-1, -1, SEED_NUMBERS))
        ray = affine(torch.cat([settings, (angle - math.pi / 4) / 0.4, learned], dim=2), self.of_ray)

        radius, resonances = (torch.arange(RADII, device=x.device) + 0.5) / RADII, _resonances().to(x.device)
        slopes = functional.pad(settings, (1, 0), value=1.0) @ self.detuning.flatten(2)
        shift = slopes[..., 0::2] * angle.cos().square() + slopes[..., 1::2] * angle.sin().square()
        # The points come last, where even two tunes fill the processor's vectors.
        shifted = (tunes.mT[..., None] + shift.mT[..., None] * radius.square()).flatten(2)
        phases, size = 2 * math.pi * resonances @ shifted, resonances.abs().sum(dim=1, keepdim=True).rsqrt()
        place = (3.5 * radius - 1.75).repeat(x.shape[1]).expand(self.count, 1, -1)
        point = torch.cat([phases.sin(), phases.cos(), place, ((shifted - 0.3) / 0.2).clamp(-4, 4)], dim=1)
        hidden = point.mT @ (self.of_point * torch.cat([size, size, size.new_ones(3, 1)]))
        hidden = functional.silu(hidden.unflatten(1, (-1, RADII)) + ray[:, :, None]).flatten(1, 2)
        for name in self.hidden:
            hidden = functional.silu(affine(hidden, self.get_buffer(name)))
        first, later = affine(hidden, self.output).unflatten(1, (-1, RADII)).mT.tensor_split([1], dim=2)

        # Each later knot can only add to the odds of a loss, so the aperture never rises with the turns.
        knots = torch.cat([2 * first + 8 * radius - 8, functional.softplus(later)], dim=2)
        ramps = _ramps(int(self.turns[0]), int(self.turns[-1]), knots.shape[2], turns).to(x.device)
        odds = (knots.mT @ ramps).mT @ _interpolation().to(x.device)
        return functional.softplus(odds) @ -odds.new_ones(CELLS, CELLS).triu()


def ranked_probability_loss(members: Members, y: Tensor, censored: Tensor | None) -> Tensor:
    """The squared difference between predicted and seen survival. Past a lower bound, nothing was seen."""
    seen = (CELLS * y[..., None] - torch.arange(CELLS, device=y.device)).clamp(0, 1)
    squares = (members.mean - seen).square()
    return (squares if censored is None else squares * ((seen == 1) | ~censored[..., None])).sum(dim=3)


@cache
def _resonances() -> Tensor:
    pairs = [(m, n) for m in range(ORDER + 1) for n in range(m - ORDER, ORDER - m + 1) if m > 0 or n > 0]
    with torch.inference_mode(False):
        return torch.tensor(pairs, dtype=torch.float32)


@cache
def _interpolation() -> Tensor:
    with torch.inference_mode(False):
        return functional.interpolate(torch.eye(RADII)[None], CELLS, mode="linear")[0]


def _ramps(first: int, last: int, knots: int, turns: tuple[int, ...]) -> Tensor:
    """(knots, turns). The knots are evenly spaced in ln ln N, in which the scaling law is a straight line."""
    start, end, *places = np.log(np.log(np.array([first, last, *turns]) + 2.0))
    rises = [(places - low) / (high - low) for low, high in pairwise(np.linspace(start, end, knots))]
    return torch.tensor(np.clip([np.ones(len(turns)), *rises], 0, 1), dtype=torch.float32)
