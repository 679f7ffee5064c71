"""From machine settings to the rows of the hazard network, and through it to apertures."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from caveat.aperture.surrogate.data import EMITTANCE, TUNES, ApertureData
from caveat.aperture.surrogate.hazard import ANY_SEED, OWN_COLUMNS, Hazards
from caveat.io import Array, Record

RAYS_AT_ONCE = 1024
"""Counting each member's."""
FARTHEST = 100.0
DETUNING = ["dqx_djx", "dqx_djy", "dqx_djy", "dqy_djy"]


class Encoding(Record):
    numbers: list[str]
    centre: Array
    scale: Array
    beams: list[float]
    seeds: list[tuple[float, float]]
    """Each (beam, seed) of training. Without the column, either is 0."""
    radius: float
    """In σ: the network's radius 1."""

    @classmethod
    def fit(cls, data: ApertureData) -> Self:
        values, labels = data.settings[data.numbers], set(_labels(data.settings))
        return cls(
            numbers=data.numbers,
            centre=values.mean().to_numpy(),
            scale=values.std(ddof=0).to_numpy(),
            beams=sorted({beam for beam, _ in labels}),
            seeds=sorted(labels) if "seed" in data.settings else [],
            radius=1.1 * float(np.nanmax(data.da)),
        )

    def seed_indices(self, settings: pd.DataFrame) -> np.ndarray:
        """`ANY_SEED` where the seed is not given, or was not seen."""
        known = {pair: index for index, pair in enumerate(self.seeds, ANY_SEED + 1)}
        return np.array([known.get(pair, ANY_SEED) for pair in _labels(settings)], int)

    def configurations(self, settings: pd.DataFrame) -> Tensor:
        """The network's rows, at an angle of zero."""
        tunes = settings.reindex(columns=list(TUNES), fill_value=0.3).to_numpy(float, copy=True)
        # Counted from the integer below the training data, so that a row past the next one is not wrapped.
        for column, name in zip(tunes.T, TUNES, strict=True):
            column -= np.floor(self.centre[self.numbers.index(name)] if name in self.numbers else column)
        numbers = (settings[self.numbers].to_numpy(float) - self.centre) / self.scale
        beams = _column(settings, "beam", 0.0)[:, None] == np.array(self.beams)
        values = np.column_stack([np.zeros(len(tunes)), tunes, numbers, beams]).clip(-FARTHEST, FARTHEST)
        return torch.tensor(np.column_stack([self.seed_indices(settings), values]), dtype=torch.float32)

    def detuning(self, data: ApertureData) -> Tensor:
        """The network's first guess, from a scan's anharmonicities. From zero it learns nearly as well."""
        settings = self.configurations(data.settings)[:, OWN_COLUMNS:].numpy()
        design = np.column_stack([np.ones(len(data)), settings])
        if not {*DETUNING, EMITTANCE} <= set(data.optics):
            return torch.zeros(design.shape[1], 2, 2)
        shifts = data.optics[DETUNING].to_numpy() * data.optics[[EMITTANCE]].to_numpy() * self.radius**2 / 2
        weights = np.ones((len(data), 1))
        # Least absolute deviations, as the anharmonicities diverge at resonances.
        for _ in range(20):
            fitted = np.linalg.lstsq(design * weights, shifts * weights)[0]
            weights = (np.abs(shifts - design @ fitted).sum(axis=1, keepdims=True) + 1e-3) ** -0.5
        return torch.from_numpy(fitted).reshape(-1, 2, 2)


def rays_of(configurations: Tensor, angles: np.ndarray) -> Tensor:
    rays = configurations[:, None].repeat(1, len(angles), 1)
    rays[..., 1] = torch.from_numpy(angles.astype(np.float32))
    return rays.flatten(0, 1)


@torch.no_grad()
def log_survivals(
    network: Hazards, configurations: Tensor, angles: np.ndarray, turns: Sequence[int]
) -> Iterator[tuple[slice, Tensor]]:
    """Some configurations at a time, with their (members, configurations, angles, turns, cells)."""
    size = max(RAYS_AT_ONCE // (network.count * len(angles)), 1)
    for start in range(0, len(configurations), size):
        rows = slice(start, start + size)
        found = network.log_survival(rays_of(configurations[rows], angles), tuple(turns))
        yield rows, found.unflatten(1, (-1, len(angles)))


def _labels(settings: pd.DataFrame) -> Iterator[tuple[float, float]]:
    """Each row's beam and seed."""
    return zip(
        _column(settings, "beam", 0.0).tolist(), _column(settings, "seed", np.nan).tolist(), strict=True
    )


def _column(settings: pd.DataFrame, name: str, absent: float) -> np.ndarray:
    return settings[name].to_numpy(float) if name in settings else np.full(len(settings), absent)
