"""Error bars for a configuration that the training data do not hold, where the user named no group.

Folds then split each configuration's rows, and so measure only how well its other rows are filled in.
Members that never saw some configurations show what must be added for a new one.
"""

import math
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import special
from scipy.optimize import brentq
from torch import Tensor

from caveat.calibration.inside import Calibration
from caveat.calibration.neighbours import Neighbours
from caveat.calibration.quantile import conformal_quantile, highest_level
from caveat.calibration.scale import MATCHED_LEVEL
from caveat.calibration.territory import Territory
from caveat.methods.ensemble import Training
from caveat.methods.learner import Cut, Task
from caveat.progress import Advance
from caveat.records import Array, Record
from caveat.tables.groups import first_rows
from caveat.training.losses import residual

MAX_REMEMBERED = 4096
"""Configurations beyond these count as new, which errs on the wide side."""
MIN_REHEARSED = 8


class Configurations(Record):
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
        task: Task,
        training: Training,
        territory: Territory,
        calibration: Calibration,
        sparsity: Tensor,
        advance: Advance,
    ) -> Self:
        """`sparsity` is that of the held-out rows, each seen without its configuration."""
        rng, ids, sample = task.rng(7), territory.groups, task.folds.rows
        count = ids.max() + 1
        quarter = rng.permutation(count)[ids] % 4
        # Few configurations need more of the quarters rehearsed. A large table's sample may miss one.
        quarters = np.unique(quarter[sample])[: math.ceil(4 * MIN_REHEARSED / count)]
        positions = {part: np.flatnonzero(quarter[sample] == part) for part in quarters}
        cuts = [Cut(np.flatnonzero(quarter != part), sample[positions[part]]) for part in quarters]
        asked = np.concatenate(list(positions.values()))
        rows = task.data.rows(sample[asked])
        predicted = training.rehearse(cuts, True, advance)
        errors = residual(predicted.mean, rows.y, rows.censored).abs().numpy()
        # Members doubt a new configuration more by themselves, and that need not be added again.
        as_new = training.held_out.rows(asked)._replace(
            doubt=predicted.doubt, disagreement=predicted.disagreement
        )
        inside = calibration.squared_scale(as_new, sparsity[asked]).numpy()
        extra = [
            _extra_needed(errors[:, target], inside[:, target], ids[sample[asked]], dof)
            for target, dof in enumerate(calibration.dof)
        ]
        coordinates = np.flatnonzero(np.isin(territory.owners, territory.configuration)).tolist()
        seen = territory.points[rng.permutation(first_rows(ids))[:MAX_REMEMBERED]][:, coordinates].double()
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
