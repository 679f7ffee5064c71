"""Small networks fitted to convergence by Levenberg–Marquardt, one set for each target."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from caveat.io.progress import Advance, part
from caveat.methods.gp.kernel import to_unit
from caveat.methods.gp.screening import screen, strongest
from caveat.methods.learner import AskedRows, Cut, Fitted, Task, cut_masks
from caveat.methods.pooled import Pooled
from caveat.methods.race import Outrun, Race
from caveat.methods.small.judge import Judge
from caveat.methods.small.levenberg import fit_weights
from caveat.methods.small.network import Layout, SmallNetworks
from caveat.training.streams import Stream, torch_generator
from caveat.training.threads import side_by_side
from caveat.training.transplant import transplant

MAX_WEIGHTS = 380
MEMBERS_WITH_VARIANCE = 2
MAX_VALUES = 3000
"""Rows times targets. In a larger table, each member trains on a sample of its own."""
MAX_INPUTS, SCREENED_INPUTS, SCREENING_ROWS = 40, 12, 250
"""With more than the first, each member picks a few inputs, on some of its own rows."""
RACERS = 2
REHEARSAL_ROWS = 750
OUTRUN_STEPS = 4
"""For a target on which the first members gave up, while another keeps the kind in the race."""


class Problem(NamedTuple):
    """One target's, for some members. Each field has a leading axis of members."""

    weights: Tensor
    x: Tensor
    y: Tensor
    used: Tensor
    """Zero for padding; else the root of the row's weight."""
    columns: Tensor

    def first(self, rows: int) -> Problem:
        return self._replace(x=self.x[:, :rows], y=self.y[:, :rows], used=self.used[:, :rows])


class SmallLearner:
    label = "small networks"

    def __init__(self, task: Task, steps: int | None) -> None:
        self.task = task
        inputs, targets = task.data.x.shape[1], task.data.y.shape[1]
        self.max_rows, self.screens = max(MAX_VALUES // targets, MAX_WEIGHTS), inputs > MAX_INPUTS
        rows, inputs = min(task.distinct.sum(), self.max_rows), SCREENED_INPUTS if self.screens else inputs
        size = min(MAX_WEIGHTS, 130 + rows / 2)
        layouts = [Layout(inputs, width, math.ceil(0.75 * width)) for width in range(6, 18)]
        self.layout = min(layouts, key=lambda layout: abs(layout.size - size))
        previous = task.previous.get(self.label)
        self.previous = previous if isinstance(previous, SmallNetworks) and not self.screens else None
        # Keeping the number of members keeps every row in its fold.
        self.fold_count = self.previous.weights.shape[1] // 2 if self.previous else 6 if rows <= 300 else 4
        usual = round(np.interp(rows * targets, [100, 300, 1000, 3000], [60, 100, 110, 100]))
        self.steps = min(usual, steps or usual)
        self.cost = targets * self.steps * rows * self.layout.size**2 / 3e9

    def fit(self, advance: Advance, race: Race) -> Fitted:
        """The first members race. The others are trained only if those keep up."""
        folds, rng = self.task.folds, self.task.rng(Stream.SMALL)
        left_out, targets = folds.left_out(self.fold_count, repeats=2), range(self.task.data.y.shape[1])
        starts = [self.layout.initial(len(left_out), torch_generator(rng)) for _ in targets]
        warm = [self._resume(target, start) for target, start in enumerate(starts)]
        steps, parts = list[int](), list[list[tuple[Tensor, ...]]]()
        for target in targets:
            problem = self._problem(target, starts[target][:RACERS], ~left_out[:RACERS], rng)
            judge = Judge(self.task, self.layout, target, left_out[:RACERS], problem.columns, race)
            share = part(advance, RACERS / len(left_out) / len(targets))
            solution = fit_weights(self.layout, *problem[:4], self.steps, share, warm[target], judge)
            parts.append([(*solution, problem.columns)])
            steps.append(OUTRUN_STEPS if judge.gave_up else self.steps)
        if max(steps) < self.steps:
            raise Outrun
        for target in targets:
            problem = self._problem(target, starts[target][RACERS:], ~left_out[RACERS:], rng)
            share = part(advance, (1 - RACERS / len(left_out)) / len(targets))
            parts[target] += self._solve(problem, steps[target], share, warm[target])
        network = self._assemble(parts)
        held_out = AskedRows(self.task.data.x[folds.rows], left_out[:, folds.rows]).predict(network)
        network.root = network.root[:, :MEMBERS_WITH_VARIANCE].clone()
        self.columns = network.columns
        return Fitted(network, held_out, 1 / 2 - 1 / len(left_out))

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Pooled:
        used, asked = cut_masks(cuts, 2 if thorough else 1, self.task.data.x)
        steps, rng = (
            self.steps if thorough else math.ceil(self.steps / 2),
            self.task.rng(Stream.SMALL_REHEARSAL),
        )
        targets, parts = self.task.data.y.shape[1], []
        for target in range(targets):
            # Like a process's kernel, the choice of inputs is kept.
            columns = self.columns[target, :1].expand(len(used), -1) if self.screens else None
            problem = self._problem(
                target, self.layout.initial(len(used), torch_generator(rng)), used, rng, columns
            )
            problem = problem if thorough else problem.first(REHEARSAL_ROWS)
            parts.append(self._solve(problem, steps, part(advance, 1 / targets)))
        return asked.predict(self._assemble(parts))

    def _problem(
        self,
        target: int,
        start: Tensor,
        used: np.ndarray,
        rng: np.random.Generator,
        columns: Tensor | None = None,
    ) -> Problem:
        data = self.task.data
        allowed = used & self.task.distinct & ~data.y[:, target].isnan().numpy()
        drawn = [torch.from_numpy(rng.permutation(np.flatnonzero(mask))[: self.max_rows]) for mask in allowed]
        rows = pad_sequence(drawn, batch_first=True, padding_value=-1)
        if columns is None:
            every = torch.arange(data.x.shape[1])
            columns = torch.stack([self._screen(own, target) if self.screens else every for own in drawn])
        x, y = data.x[rows[..., None], columns[:, None]].double(), data.y[rows, target].double().nan_to_num()
        counted = rows >= 0 if data.weights is None else (rows >= 0) * data.weights[rows, target].sqrt()
        return Problem(start, x, y, counted, columns)

    def _screen(self, rows: Tensor, target: int) -> Tensor:
        """Where fewer inputs matter than a member reads, it reads them more than once."""
        x, y = self.task.data.x[rows[:SCREENING_ROWS]], self.task.data.y[rows[:SCREENING_ROWS], target, None]
        if len(x) < 2:
            return torch.arange(SCREENED_INPUTS)
        x, y = to_unit(x, x.amin(dim=0), x.amax(dim=0)), y.double()
        kept = screen(x, y).nonzero()[:, 0]
        kept = kept[strongest(x[:, kept], y, SCREENED_INPUTS)]
        return kept[torch.arange(SCREENED_INPUTS) % len(kept)]

    def _solve(
        self, problem: Problem, steps: int, advance: Advance, warm: bool = False
    ) -> list[tuple[Tensor, ...]]:
        pieces = list(zip(*(field.chunk(torch.get_num_threads()) for field in problem), strict=True))
        jobs = [
            partial(fit_weights, self.layout, weights, x, y, used, steps, warm=warm)
            for weights, x, y, used, _ in pieces
        ]
        solutions = side_by_side(jobs, [1] * len(jobs), advance)
        return [(*solution, piece[4]) for solution, piece in zip(solutions, pieces, strict=True)]

    def _assemble(self, parts: list[list[tuple[Tensor, ...]]]) -> SmallNetworks:
        """For each target, the solutions and columns of its members, some at a time."""
        by_target = (map(torch.cat, zip(*own, strict=True)) for own in parts)
        weights, noise, curvature, columns = map(torch.stack, zip(*by_target, strict=True))
        return SmallNetworks.of(self.layout, weights, noise, curvature, columns if self.screens else None)

    def _resume(self, target: int, start: Tensor) -> bool:
        if self.previous is None:
            return False
        old = Layout(*self.previous.sizes.tolist()).matrices(self.previous.weights[target])
        return transplant(old, self.layout.matrices(start))
