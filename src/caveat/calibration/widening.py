"""What the rehearsal showed: how fast errors grow with distance from the data."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat.calibration.domain import Position
from caveat.calibration.rehearsal import Scene
from caveat.methods.blend import Blended
from caveat.records import Array, Record


class Widening(Record):
    rates: Array
    max_distance: float
    max_gap: float

    def squared_scale(self, position: Position, blended: Blended, inside: Tensor) -> Tensor:
        return inside + (position.distance[:, None] * torch.from_numpy(self.rates)).square()

    @classmethod
    def fit(cls, scenes: list[Scene], span: np.ndarray, dof: np.ndarray) -> Self:
        rates = []
        for scene in scenes:
            error, distance = scene.error.numpy(), scene.position.distance.numpy()
            rates.append(
                np.sqrt(
                    np.nanmean(error[scene.controls :] ** 2, axis=0)
                    / (np.mean(distance[scene.controls :] ** 2) + 1e-9)
                )
            )
        return cls(rates=np.nanmedian(rates, axis=0), max_distance=1.0, max_gap=0.3)
