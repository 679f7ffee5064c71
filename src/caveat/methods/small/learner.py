"""Small networks fitted to convergence by Levenberg–Marquardt, one set for each target."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from caveat.io.progress import Advance, part
from caveat.methods.learner import AskedRows, Cut, Fitted, Task, cut_masks, padded_rows
from caveat.methods.pooled import Pooled
from caveat.methods.small.levenberg import fit_weights
from caveat.methods.small.network import Layout, SmallNetworks
from caveat.training.streams import Stream, torch_generator
from caveat.training.threads import side_by_side
from caveat.training.transplant import transplant

MAX_WEIGHTS = 380
MEMBERS_WITH_VARIANCE = 2


class SmallLearner:
    label = "small networks"

    def __init__(self, task: Task, steps: int | None) -> None:
        self.task = task
        rows, inputs, targets = task.distinct.sum(), task.data.x.shape[1], task.data.y.shape[1]
        size = min(MAX_WEIGHTS, 130 + rows / 2)
        layouts = [Layout(inputs, width, math.ceil(0.75 * width)) for width in range(6, 18)]
        self.layout = min(layouts, key=lambda layout: abs(layout.size - size))
        previous = task.previous.get(self.label)
        self.previous = previous if isinstance(previous, SmallNetworks) else None
        # Keeping the number of members keeps every row in its fold.
        self.fold_count = self.previous.weights.shape[1] // 2 if self.previous else 6 if rows <= 300 else 4
        usual = round(np.interp(rows * targets, [100, 300, 1000, 3000], [60, 100, 110, 60]))
        self.steps = min(usual, steps or usual)
        self.cost = targets * self.steps * rows * self.layout.size**2 / 3e9

    def fit(self, advance: Advance) -> Fitted:
        folds = self.task.folds
        left_out = folds.left_out(self.fold_count, repeats=2)
        network = self._train(~left_out, self.steps, self.task.rng(Stream.SMALL), advance, self.previous)
        held_out = AskedRows(self.task.data.x[folds.rows], left_out[:, folds.rows]).predict(network)
        network.root = network.root[:, :MEMBERS_WITH_VARIANCE].clone()
        return Fitted(network, held_out, 1 / 2 - 1 / len(left_out))

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Pooled:
        used, asked = cut_masks(cuts, 2 if thorough else 1, self.task.data.x)
        steps = self.steps if thorough else math.ceil(self.steps / 2)
        return asked.predict(self._train(used, steps, self.task.rng(Stream.SMALL_REHEARSAL), advance))

    def _train(
        self,
        used: np.ndarray,
        steps: int,
        rng: np.random.Generator,
        advance: Advance,
        previous: SmallNetworks | None = None,
    ) -> SmallNetworks:
        x, targets = self.task.data.x.double(), self.task.data.y.double().T
        solutions = []
        for target, y in enumerate(targets):
            rows, real = padded_rows(used & self.task.distinct & ~y.isnan().numpy())
            start = self.layout.initial(len(used), torch_generator(rng))
            warm = previous is not None and self._resume(previous, target, start)
            pieces = (each.chunk(torch.get_num_threads()) for each in (start, x[rows], y[rows], real))
            jobs = [
                partial(fit_weights, self.layout, weights, inputs, values.nan_to_num(), own, steps, warm=warm)
                for weights, inputs, values, own in zip(*pieces, strict=True)
            ]
            solutions += side_by_side(jobs, [1] * len(jobs), part(advance, 1 / len(targets)))
        fields = (torch.cat(field).unflatten(0, (len(targets), -1)) for field in zip(*solutions, strict=True))
        return SmallNetworks.of(self.layout, *fields)

    def _resume(self, previous: SmallNetworks, target: int, start: Tensor) -> bool:
        old = Layout(*previous.sizes.tolist()).matrices(previous.weights[target])
        return transplant(old, self.layout.matrices(start))
