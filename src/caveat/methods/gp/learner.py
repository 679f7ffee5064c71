"""Gaussian processes: their kernels' hyperparameters, and honest predictions of their own training rows."""

import math

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from caveat._util.rows import distinct_rows
from caveat.io.progress import Advance, part
from caveat.methods.gp.kernel import CURVED_PAST, Kernel
from caveat.methods.gp.likelihood import fit_kernels
from caveat.methods.gp.network import GaussianProcesses, to_unit
from caveat.methods.learner import Cut, Fitted, Task
from caveat.methods.pooled import Pooled
from caveat.training.network import Members
from caveat.training.streams import Stream

FEW_ROWS = 300
"""Up to here, hyperparameters can overfit, so each fold has its own. Larger tables begin on this many."""
MAX_SEARCH_ROWS = 1000
MAX_KERNELS = 6
SEARCH_STEPS = 50
LABELS = {"smooth": "Gaussian process", "matern": "Matérn process", "additive": "additive process"}


def share_kernels(y: np.ndarray) -> np.ndarray:
    """Numbers the sets of targets that share a kernel: correlated ones, known on the same rows."""
    kernel_of = np.zeros(y.shape[1], int)
    patterns = distinct_rows(np.isnan(y).T) if y.shape[1] > 1 else kernel_of.copy()
    for pattern in range(patterns.max() + 1):
        targets = np.flatnonzero(patterns == pattern)
        clusters = np.arange(len(targets))
        if len(targets) > MAX_KERNELS:
            tree = linkage(np.nan_to_num(y[:, targets]).T, "ward")
            clusters = fcluster(tree, MAX_KERNELS, "maxclust") - 1
        kernel_of[targets] = pattern * y.shape[1] + clusters
    return np.unique(kernel_of, return_inverse=True)[1]


class GaussianProcessLearner:
    def __init__(self, task: Task, kernel_of: np.ndarray, family: str, steps: int | None) -> None:
        self.task, self.family, self.label = task, family, LABELS[family]
        self.steps = min(SEARCH_STEPS, steps or SEARCH_STEPS)
        self.x, self.y = task.data.x.double(), task.data.y.double()
        self.low, self.high = self.x.amin(dim=0), self.x.amax(dim=0)
        self.kernel_of = torch.from_numpy(kernel_of)
        self.rows = np.flatnonzero(task.distinct)
        previous = task.previous.get(self.label)
        self.previous = previous if isinstance(previous, GaussianProcesses) else None
        self.cost = (kernel_of.max() + 1) * np.interp(
            len(self.rows), [50, FEW_ROWS, MAX_SEARCH_ROWS], [0.2, 1, 2]
        )

    def fit(self, advance: Advance) -> Fitted:
        task, rows = self.task, self.rows
        few = len(rows) <= FEW_ROWS
        # Keeping the number of members keeps every row in its fold.
        kept = self.previous.hyperparameters.shape[1] - 1 if self.previous else 0
        folds = kept or (8 if len(rows) <= 100 else 4)
        left_out = task.folds.left_out(folds, repeats=1) if few else np.empty((0, len(self.x)), bool)
        used = np.vstack([np.ones(len(self.x), bool), ~left_out])[:, rows]
        self.hyperparameters = self._search(torch.from_numpy(used), advance)
        network = self._condition(rows, self.hyperparameters)

        groups = torch.from_numpy(task.folds.groups[rows])
        members = network.merge([posterior.leave_out(groups) for posterior in network.posteriors])
        asked = task.folds.rows
        position = np.searchsorted(rows, task.originals[asked])
        member = 1 + left_out[:, asked].argmax(axis=0) if few else np.zeros(len(asked), int)
        mean, noise, variance = (field[member, position] for field in members)
        if not few:
            # The kernel saw these rows. As in Akaike's criterion, each length flatters the error by 1/rows.
            mean += (mean - self.y[asked]) * self.x.shape[1] / len(rows)
        by_all = Pooled.of(Members(*(field[:, position] for field in members))) if few else None
        return Fitted(
            network, Pooled.of(Members(mean[None], noise[None], variance[None])), 0.0, by_all=by_all
        )

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Pooled:
        pieces = []
        for cut in cuts:
            network = self._condition(cut.train[self.task.distinct[cut.train]], self.hyperparameters[:, :1])
            pieces.append(Pooled.of(network(self.x[cut.test])))
            advance(1 / len(cuts))
        return Pooled.join(pieces)

    def _condition(self, rows: np.ndarray, hyperparameters: Tensor) -> GaussianProcesses:
        curved_past = torch.tensor(CURVED_PAST, dtype=torch.float64)
        state = {"low": self.low, "high": self.high, "kernel_of": self.kernel_of, "curved_past": curved_past}
        return GaussianProcesses(
            {"x": self.x[rows], "y": self.y[rows], "hyperparameters": hyperparameters, **state}
        )

    def _search(self, used: Tensor, advance: Advance) -> Tensor:
        """(kernels, members, hyperparameters), for members that each use some of the distinct rows."""
        x, y = to_unit(self.x[self.rows], self.low, self.high), self.y[self.rows]
        start, free = Kernel.start(x.shape[1], self.family)
        order = torch.from_numpy(self.task.rng(Stream.KERNEL_SEARCH).permutation(len(x)))
        stages = {FEW_ROWS: self.steps}
        if len(x) > FEW_ROWS:
            stages[MAX_SEARCH_ROWS] = math.ceil(self.steps / 2)
        kernels = self.kernel_of.unique()
        share = part(advance, 1 / len(kernels) / len(stages))
        found = []
        for kernel in kernels:
            values = y[:, self.kernel_of == kernel]
            known = order[~values[order, 0].isnan()]
            earlier = self._earlier(kernel, len(used))
            hyperparameters = start.expand(len(used), -1) if earlier is None else earlier
            for count, steps in stages.items():
                rows = known[:count]
                hyperparameters = fit_kernels(
                    hyperparameters, free, x[rows], values[None, rows], used[:, rows], steps, share
                )
            found.append(hyperparameters)
        return torch.stack(found)

    def _earlier(self, kernel: Tensor, members: int) -> Tensor | None:
        """The last fit's values for the kernel's first target. The first member always sees every row."""
        if self.previous is None or members not in (1, self.previous.hyperparameters.shape[1]):
            return None
        return self.previous.hyperparameters[self.previous.kernel_of[self.kernel_of == kernel][0], :members]
