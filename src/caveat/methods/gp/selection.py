"""Races the families of kernel by their evidence, and finds the hyperparameters of those that are left."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from caveat._util.rows import distinct_rows
from caveat.io.progress import Advance, part
from caveat.methods.gp.families import Family, Start, logarithmic_warps, mixed_families, simple_families
from caveat.methods.gp.kernel import among_inputs, to_unit
from caveat.methods.gp.likelihood import Sample
from caveat.methods.gp.network import GaussianProcesses
from caveat.methods.gp.screening import SCREENED_ABOVE, screen, strongest
from caveat.methods.gp.search import Search
from caveat.methods.learner import Task, padded_rows
from caveat.training.streams import Stream

FEW_ROWS = 300
"""Up to here, hyperparameters can overfit, so each fold has its own. Larger tables begin on this many."""
FIRST_ROWS, FIRST_SHARE = 128, 0.4
"""That share of the steps only finds the orders of magnitude, for which so many rows do."""
MAX_SEARCH_ROWS, LATER_SHARE = 800, 0.4
REVIVED = 1.2
"""In the logarithm of an inverse length, below the largest."""
MAX_KERNELS = 6
CLUSTERED_ROWS = 3000
MAX_INPUTS, HEDGED_INPUTS = 200, 50
SEARCH_STEPS = 42
HEAT_SHARE, HEAT_MARGIN = 0.55, 0.25
"""After that share of the steps, a family may lag by this much log evidence a row, and by this share of
the best one's, since a precise fit is still gaining fast."""
FINAL_MARGIN = 0.3
UNSCREENED = "process on all inputs"


def share_kernels(y: np.ndarray) -> np.ndarray:
    """Numbers the sets of targets that share a kernel: correlated ones, known on the same rows."""
    kernel_of, step = np.zeros(y.shape[1], int), 1 + len(y) // CLUSTERED_ROWS
    patterns = distinct_rows(np.isnan(y).T) if y.shape[1] > 1 else kernel_of.copy()
    for pattern in range(patterns.max() + 1):
        targets = np.flatnonzero(patterns == pattern)
        clusters = np.arange(len(targets))
        if len(targets) > MAX_KERNELS:
            tree = linkage(np.nan_to_num(y[::step, targets]).T, "ward")
            clusters = fcluster(tree, MAX_KERNELS, "maxclust") - 1
        kernel_of[targets] = pattern * y.shape[1] + clusters
    return np.unique(kernel_of, return_inverse=True)[1]


class Heat(NamedTuple):
    """The outcome for one kernel, with a leading axis of families."""

    start: Start
    """Its values are those that were reached."""
    behind: Tensor
    """In log evidence a row; infinite for a family that was stopped."""


class KernelSelection:
    """Shared by the learners of all families."""

    def __init__(self, task: Task, kernel_of: np.ndarray, steps: int | None, gridded: bool) -> None:
        self.task, self.kernel_of, self.gridded = task, torch.from_numpy(kernel_of), gridded
        self.steps = min(SEARCH_STEPS, steps or SEARCH_STEPS)
        self.low, self.high = task.data.x.amin(dim=0).double(), task.data.x.amax(dim=0).double()
        distinct = task.rng(Stream.KERNEL_SEARCH).permutation(np.flatnonzero(task.distinct))
        self.few = len(distinct) <= FEW_ROWS
        known = ~task.data.y.isnan().numpy()
        self.rows = [
            distinct[known[distinct, target]] for target in np.unique(kernel_of, return_index=True)[1]
        ]
        """For each kernel, the distinct rows on which its targets are known, in random order."""
        self.heats: list[Heat] = []
        self._screened: dict[tuple[int, bytes], Tensor] = {}

    @cached_property
    def families(self) -> list[Family]:
        logarithmic = logarithmic_warps(self.low, self.high, self.task.data.origins)
        matern, additive = simple_families(self.table(0, self.rows[0][:MAX_SEARCH_ROWS])[0], logarithmic)
        inputs = len(self.low)
        unscreened = Family(UNSCREENED, matern.warps, additive=self._hedges_screening)
        # With many scattered rows the mixed kernel finds the Matérn itself, if that suits. A few levels
        # cannot pin down the additive part between them.
        return [
            *mixed_families(logarithmic),
            *[matern] * (self.gridded or self.few),
            *[additive] * (not self.gridded),
            *[unscreened] * (inputs > SCREENED_ABOVE),
        ]

    @cached_property
    def _hedges_screening(self) -> bool:
        """With few rows to an input, screening may fail in a fold where a kernel on all inputs does not."""
        inputs, rows = len(self.low), max(map(len, self.rows))
        return SCREENED_ABOVE < inputs <= HEDGED_INPUTS and rows <= FIRST_ROWS and not self.gridded

    def table(self, kernel: int, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        x, y = self.task.data.x[rows], self.task.data.y[rows]
        return to_unit(x, self.low, self.high), y[:, self.kernel_of == kernel].double()

    def variances(self, kernel: int, rows: np.ndarray) -> Tensor:
        """Of the rows' noise. Targets that share a kernel share the geometric mean of theirs."""
        if (known := self.task.data.variances) is None:
            return torch.ones(len(rows), dtype=torch.float64)
        return known[rows][:, self.kernel_of == kernel].log().mean(dim=1).exp()

    def sample(self, kernel: int, rows: np.ndarray) -> Sample:
        return Sample.whole(*self.table(kernel, rows), self.variances(kernel, rows))

    def finalists(self, advance: Advance) -> list[Family]:
        """Each kernel's best family, and a second if it is close or its opinion is needed."""
        if not self.heats:
            share = part(advance, 1 / len(self.rows))
            self.heats = [self._race(kernel, share) for kernel in range(len(self.rows))]
        behind = torch.stack([heat.behind for heat in self.heats])
        chosen = set(behind.argmin(dim=1).tolist())
        if self.gridded:
            # The evidence is of the nodes. Between them, a smooth kernel and a rough one must both be heard.
            rough = torch.tensor([family.matern for family in self.families])
            chosen |= {
                int(behind.mean(dim=0).masked_fill(other, torch.inf).argmin()) for other in (rough, ~rough)
            }
        elif len(chosen) == 1 and self.few:
            lags, best = behind.amin(dim=0).topk(2, largest=False)
            chosen |= set(best[lags <= FINAL_MARGIN].tolist())
        chosen |= {len(self.families) - 1} if self._hedges_screening else set()
        return [self.families[index] for index in sorted(chosen)]

    def of_all_rows(self, family: Family, kernel: int, advance: Advance) -> Tensor:
        """(1, hyperparameters)"""
        index, rows = self.families.index(family), self.rows[kernel][:MAX_SEARCH_ROWS]
        start = Start(*(field[index : index + 1] for field in self.heats[kernel].start))
        if len(rows) <= FEW_ROWS:
            return start.values
        # The weakest inputs may have been taken for noise. A second start gives them another hearing.
        start, inputs = Start(*(field.repeat(2, 1) for field in start)), len(self.low)
        lengths, sample = start.values[1, :inputs], self.sample(kernel, rows)
        lengths.copy_(
            torch.where(start.free[1, :inputs], lengths.clamp(min=lengths.max() - REVIVED), lengths)
        )
        start.values[1, -1] -= 2
        later = max(round(LATER_SHARE * self.steps), 1)
        search = Search(start, 6 * later, 4 * later)
        search.run(sample.first(FEW_ROWS), 5 / 6, part(advance, 3))
        search.keep(search.cost.argmin()[None])
        search.run(sample, advance=part(advance, 3))
        return search.hyperparameters

    def of_folds(self, family: Family, kernel: int, left_out: np.ndarray, advance: Advance) -> Tensor:
        """(folds, hyperparameters), each found from the start without the rows that it leaves out."""
        rows = self.rows[kernel]
        used = ~left_out[:, rows]
        active = torch.stack([self._active(family, kernel, rows[mask]) for mask in used])
        start = self._resumed(family, kernel, family.start(active), slice(1, None))
        (x, y), (positions, real) = self.table(kernel, rows), padded_rows(used)
        sample = Sample(x[positions], y[positions], real, self.variances(kernel, rows)[positions])
        search = Search(start, self.steps)
        search.run(sample.first(FIRST_ROWS), FIRST_SHARE, advance)
        search.run(sample, advance=advance)
        return search.hyperparameters

    def _race(self, kernel: int, advance: Advance) -> Heat:
        rows = self.rows[kernel][:MAX_SEARCH_ROWS]
        starts = [
            self._resumed(family, kernel, family.start(self._active(family, kernel, rows)[None]), slice(1))
            for family in self.families
        ]
        start = Start(*map(torch.cat, zip(*starts, strict=True)))
        sample = self.sample(kernel, rows[:FEW_ROWS])
        search, running = Search(start, self.steps), torch.arange(len(starts))
        search.run(sample.first(FIRST_ROWS), FIRST_SHARE, advance)
        # As in Akaike's criterion, though the priors hold back much of what each free number could gain.
        charge = 0.5 * start.free.sum(dim=1)
        for share in (HEAT_SHARE, 1.0):
            search.run(sample, share, advance)
            start.values[running] = search.hyperparameters
            costs = (search.cost + charge[running]).nan_to_num(1e300) / sample.used.sum()
            behind = torch.full_like(start.values[:, 0], torch.inf)
            behind[running] = costs - costs.min()
            if not (self.gridded or self._hedges_screening):
                search.keep(kept := behind[running] <= HEAT_MARGIN * (1 + costs.min().abs()))
                running = running[kept]
        return Heat(start, behind)

    def _active(self, family: Family, kernel: int, rows: np.ndarray) -> Tensor:
        """The inputs that a member with these rows uses."""
        if len(self.low) <= SCREENED_ABOVE or len(rows) < 2:
            return torch.arange(len(self.low)) < MAX_INPUTS
        x, y = self.table(kernel, rows)
        if (key := (kernel, rows.tobytes())) not in self._screened:
            self._screened[key] = screen(x, y)
        return self._screened[key] | (strongest(x, y, MAX_INPUTS) & (family.label == UNSCREENED))

    def _resumed(self, family: Family, kernel: int, start: Start, members: slice) -> Start:
        """With the last fit's values for the kernel's first target, for inputs that both use."""
        previous = self.task.previous.get(family.label)
        if not isinstance(previous, GaussianProcesses):
            return start
        earlier = previous.hyperparameters[previous.kernel_of[self.kernel_of == kernel][0], members]
        if len(earlier) != len(start.values):
            return start
        inputs = len(self.low)
        earlier = among_inputs(earlier, previous.columns, inputs)
        return start._replace(values=torch.where(start.free, earlier, start.values))
