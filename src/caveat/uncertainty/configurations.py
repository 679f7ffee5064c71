"""Error bars for a configuration that the training data do not hold, where the user named no group.

Folds then split each configuration's rows, and so measure only how well its other rows are filled in.
Members that never saw some configurations show what must be added for a new one.
"""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import special
from scipy.optimize import brentq
from torch import Tensor

from caveat._util.neighbours import Neighbours
from caveat.io.records import Array, Record
from caveat.uncertainty.conformal import conformal_quantile, highest_level
from caveat.uncertainty.scale import MATCHED_LEVEL

MAX_REMEMBERED = 4096
"""Configurations beyond these count as new, which errs on the wide side."""


class NewConfigurations(Record):
    coordinates: list[int]
    seen: Array
    near: float
    """The distance from a seen configuration at which one counts as wholly new."""
    extra: Array
    """Added to each target's squared scale."""

    def squared_scale(self, points: Tensor) -> Tensor:
        distance, _ = self._neighbours.nearest(points[:, self.coordinates], 1)
        return (distance / self.near).clamp(max=1).square() * torch.from_numpy(self.extra)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(torch.from_numpy(self.seen))

    @classmethod
    def fit(
        cls,
        coordinates: list[int],
        seen: Tensor,
        errors: np.ndarray,
        inside: np.ndarray,
        groups: np.ndarray,
        dof: np.ndarray,
    ) -> Self:
        """`errors`, (rows, targets), are of members that never saw a row's configuration.

        `inside` are the squared scales that the calibration gives those rows.
        """
        extra = [_extra_needed(abs(errors[:, j]), inside[:, j], groups, dof[j]) for j in range(len(dof))]
        seen = seen[:MAX_REMEMBERED, coordinates].double()
        apart = Neighbours(seen).nearest(seen[:500], 2)[0][:, 1]
        near = max(float(apart.quantile(0.1)) / 2, 1e-4)
        return cls(coordinates=coordinates, seen=seen.numpy(), near=near, extra=np.array(extra))


def _extra_needed(error: np.ndarray, inside: np.ndarray, ids: np.ndarray, dof: float) -> float:
    known = ~np.isnan(error)
    if not known.any():
        return 1.0
    error, inside, count = error[known], inside[known], len(np.unique(ids[known]))
    # Rows of one configuration miss neither all together nor independently.
    count = round(np.sqrt(count * len(error)))
    level = min(MATCHED_LEVEL, float(highest_level(count)))
    wanted = special.stdtrit(dof, (1 + MATCHED_LEVEL) / 2)

    def shortfall(scale: float) -> float:
        return conformal_quantile(error / np.sqrt(inside + scale**2), level, count) - wanted

    return 0.0 if shortfall(0.0) <= 0 else brentq(shortfall, 0.0, error.max(), xtol=1e-15, rtol=1e-6) ** 2
