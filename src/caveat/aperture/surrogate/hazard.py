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
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from caveat.training import Body, Dropout, Members, no_dropout, point_estimates, product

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
    knots: Tensor
    """Some of those. Between them the odds are straight in ln ln N, as the scaling law is."""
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
            "knots": torch.from_numpy(_knots(turns)),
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
        ray = _dense(self.of_ray, torch.cat([settings, (angle - math.pi / 4) / 0.4, learned], dim=2).mT)

        # From here the rays are the last axis, where even two tunes fill the processor's vectors.
        radius = ((torch.arange(RADII, device=x.device) + 0.5) / RADII)[:, None]
        slopes = functional.pad(settings, (1, 0), value=1.0) @ self.detuning.flatten(2)
        shift = slopes[..., 0::2] * angle.cos().square() + slopes[..., 1::2] * angle.sin().square()
        shifted = tunes.mT.contiguous()[:, :, None] + shift.mT.contiguous()[:, :, None] * radius.square()
        hidden = self._of_points(shifted, radius) + ray[:, :, None]
        hidden = functional.silu(hidden.flatten(2), inplace=True)
        for name in self.hidden:
            hidden = functional.silu(_dense(self.get_buffer(name), hidden), inplace=True)
        first, later = _dense(self.output, hidden).unflatten(2, (RADII, -1)).tensor_split([1], dim=1)

        # Each later knot can only add to the odds of a loss, so the aperture never rises with the turns.
        knots = torch.cat([2 * first + 8 * radius - 8, functional.softplus(later)], dim=1)
        ramps = _ramps(self.knots.tolist(), turns)
        odds = _left(_interpolation(), _left(ramps, knots.flatten(2)).unflatten(2, (RADII, -1)))
        return _left(-torch.ones(CELLS, CELLS).tril(), functional.softplus(odds)).permute(0, 3, 1, 2)

    def _of_points(self, tunes: Tensor, radius: Tensor) -> Tensor:
        """What the first layer takes from each point's tunes, (members, 2, radii, rays), and its radius."""
        pairs = _resonances().to(tunes.device).repeat(2, 1)
        # The second copy is a quarter turn on, and so gives the cosines. Higher orders start fainter.
        quarters = (torch.arange(len(pairs), device=tunes.device) >= len(pairs) / 2)[:, None] * (math.pi / 2)
        waves = product(quarters, 2 * math.pi * pairs[None], tunes.flatten(2)).sin_()
        of_waves, of_radius, of_tunes = self.of_point.mT.split([len(pairs), 1, 2], dim=2)
        summed = (of_waves * pairs.abs().sum(dim=1).rsqrt()) @ waves
        summed.baddbmm_(of_tunes, ((tunes.flatten(2) - 0.3) / 0.2).clamp(-4, 4))
        return summed.unflatten(2, (RADII, -1)).add_(of_radius[..., None] * (3.5 * radius - 1.75))


def _dense(layer: Tensor, values: Tensor) -> Tensor:
    weights, bias = layer.mT.tensor_split([-1], dim=2)
    return torch.baddbmm(bias, weights, values)


def _left(matrix: Tensor, values: Tensor) -> Tensor:
    """matrix @ values, as a batched product: torch would otherwise transpose and copy `values`."""
    batch = values.flatten(0, -3)
    return torch.bmm(matrix.to(values.device).expand(len(batch), -1, -1), batch).unflatten(
        0, values.shape[:-2]
    )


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
        return functional.interpolate(torch.eye(RADII)[None], CELLS, mode="linear")[0].T


def _knots(turns: np.ndarray) -> np.ndarray:
    """Drops the bin whose neighbours are closest, until few are left."""
    while len(turns) > MAX_TURN_KNOTS:
        places = _places(turns)
        turns = np.delete(turns, 1 + np.argmin(places[2:] - places[:-2]))
    return turns


def _ramps(knots: list[int], turns: tuple[int, ...]) -> Tensor:
    """(turns, knots): how much of each knot's rise a turn count has."""
    rises = [(_places(turns) - low) / (high - low) for low, high in pairwise(_places(knots))]
    return torch.tensor(np.clip([np.ones(len(turns)), *rises], 0, 1).T, dtype=torch.float32)


def _places(turns: ArrayLike) -> np.ndarray:
    return np.log(np.log(np.add(turns, 2.0)))
