"""Decides whether small networks stay in the race."""

import numpy as np
import torch
from torch import Tensor

from caveat.methods.blend import LEAST_GAIN
from caveat.methods.learner import Task, padded_rows
from caveat.methods.race import Race, is_hopeless
from caveat.methods.small.network import Layout

ALLOWED_LAGS = {0.12: 14.0, 0.2: 6.0, 0.3: 2.6, 0.5: 1.8}
SETTLED = 0.4
"""From this share of the steps on, the members must also add something to their rivals' blend."""


class Judge:
    """Scores a few members of one target, as they train, on the rows that they leave out."""

    def __init__(
        self, task: Task, layout: Layout, target: int, left_out: np.ndarray, columns: Tensor, race: Race
    ) -> None:
        self.layout, self.race, self.targets = layout, race, slice(target, target + 1)
        positions, self.real = padded_rows(left_out[:, task.folds.rows])
        rows = torch.from_numpy(task.folds.rows)[positions]
        self.x, self.y = task.data.x[rows[..., None], columns[:, None]].double(), task.data.y[rows, target]
        self.positions, self.gave_up = positions[self.real].numpy(), False

    def __call__(self, progress: float, weights: Tensor) -> bool:
        error = (self.y - self.layout.predict(weights, self.x))[self.real][:, None]
        lag = float(self.race.lag(error, self.positions, self.targets))
        self.gave_up = is_hopeless(lag, progress, ALLOWED_LAGS) or (
            progress >= SETTLED
            and self.race.gain(error[:, 0], self.positions, self.targets.start) < LEAST_GAIN
        )
        return self.gave_up
