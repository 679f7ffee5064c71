"""Follows the members' errors through training, on rows that they have and rows that they lack."""

import numpy as np
import torch
from torch import Tensor

from caveat.methods.learner import Task
from caveat.methods.sampling import Sampling
from caveat.training.body import Body
from caveat.training.losses import residual, stopping_score

WATCHED_ROWS = 2048


class ErrorCurve:
    """Scores a network for the training loop, and keeps the (training, held-out) RMS error of each call."""

    def __init__(self, task: Task, counts: np.ndarray, rng: np.random.Generator) -> None:
        self.data, self.counts = task.data, counts
        self.seen = rng.permutation(np.flatnonzero(counts.any(axis=0)))[:WATCHED_ROWS]
        self.held_out = rng.permutation(task.folds.rows)[:WATCHED_ROWS]
        self.errors: list[list[float]] = []

    def __call__(self, network: Body) -> float:
        errors = [self._error(network, self.seen, True), self._error(network, self.held_out, False)]
        self.errors.append([float(error.square().nanmean().sqrt()) for error in errors])
        return stopping_score(errors[1])

    def _error(self, network: Body, rows: np.ndarray, seen: bool) -> Tensor:
        data, asked = self.data.rows(rows), torch.from_numpy((self.counts[:, rows] > 0) == seen)
        x = data.x.to(next(network.buffers()).device)
        means = Sampling(targets=data.y.shape[1]).members(network, x).mean.cpu()
        mean = means.where(asked[..., None], torch.nan).nanmean(dim=0)
        return residual(mean, data.y, data.censored)
