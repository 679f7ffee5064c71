"""Gaussian processes: their kernels' settings, and honest predictions of their own training rows."""

import math

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from caveat.methods.learner import Cut, Fitted, Prediction, Task
from caveat.networks import Members, Processes
from caveat.networks.kernel import Kernel
from caveat.networks.process import to_unit
from caveat.progress import Advance, part
from caveat.tables.groups import distinct_rows
from caveat.training.evidence import fit_kernels

FEW_ROWS = 300
"""Up to here, settings can overfit, so each fold has its own. Larger tables begin on this many."""
MAX_SEARCH_ROWS = 1000
MAX_BUNDLES = 6
SEARCH_STEPS = 50
LABELS = {"smooth": "Gaussian process", "matern": "Matérn process", "additive": "additive process"}


def bundle_targets(y: np.ndarray) -> np.ndarray:
    """Numbers the sets of targets that share a kernel: correlated ones, known on the same rows."""
    bundle = np.zeros(y.shape[1], int)
    patterns = distinct_rows(np.isnan(y).T) if y.shape[1] > 1 else bundle.copy()
    for pattern in range(patterns.max() + 1):
        targets = np.flatnonzero(patterns == pattern)
        clusters = np.arange(len(targets))
        if len(targets) > MAX_BUNDLES:
            tree = linkage(np.nan_to_num(y[:, targets]).T, "ward")
            clusters = fcluster(tree, MAX_BUNDLES, "maxclust") - 1
        bundle[targets] = pattern * y.shape[1] + clusters
    return np.unique(bundle, return_inverse=True)[1]


class ProcessLearner:
    def __init__(self, task: Task, bundle: np.ndarray, flavour: str, steps: int | None) -> None:
        self.task, self.flavour, self.label = task, flavour, LABELS[flavour]
        self.steps = min(SEARCH_STEPS, steps or SEARCH_STEPS)
        self.x, self.y = task.data.x.double(), task.data.y.double()
        self.low, self.high = self.x.amin(dim=0), self.x.amax(dim=0)
        self.bundle = torch.from_numpy(bundle)
        self.rows = np.flatnonzero(task.distinct)
        previous = task.previous.get(self.label)
        self.previous = previous if isinstance(previous, Processes) else None
        self.cost = (bundle.max() + 1) * np.interp(
            len(self.rows), [50, FEW_ROWS, MAX_SEARCH_ROWS], [0.2, 1, 2]
        )

    def fit(self, advance: Advance) -> Fitted:
        task, rows = self.task, self.rows
        few = len(rows) <= FEW_ROWS
        # Keeping the number of members keeps every row in its fold.
        kept = self.previous.settings.shape[1] - 1 if self.previous else 0
        folds = kept or (8 if len(rows) <= 100 else 4)
        left_out = task.folds.left_out(folds, repeats=1) if few else np.empty((0, len(self.x)), bool)
        used = np.vstack([np.ones(len(self.x), bool), ~left_out])[:, rows]
        self.settings = self._search(torch.from_numpy(used), advance)
        network = self._condition(rows, self.settings)

        groups = torch.from_numpy(task.folds.groups[rows])
        members = network.merge([posterior.leave_out(groups) for posterior in network.posteriors])
        asked = task.folds.rows
        position = np.searchsorted(rows, task.originals[asked])
        member = 1 + left_out[:, asked].argmax(axis=0) if few else np.zeros(len(asked), int)
        mean, noise, variance = (field[member, position] for field in members)
        if not few:
            # The settings saw these rows. As in Akaike's criterion, each length flatters the error by 1/rows.
            mean += (mean - self.y[asked]) * self.x.shape[1] / len(rows)
        by_all = Prediction.of(Members(*(field[:, position] for field in members))) if few else None
        return Fitted(
            network, Prediction.of(Members(mean[None], noise[None], variance[None])), 0.0, by_all=by_all
        )

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Prediction:
        pieces = []
        for cut in cuts:
            network = self._condition(cut.train[self.task.distinct[cut.train]], self.settings[:, :1])
            pieces.append(Prediction.of(network(self.x[cut.test])))
            advance(1 / len(cuts))
        return Prediction.join(pieces)

    def _condition(self, rows: np.ndarray, settings: Tensor) -> Processes:
        state = {"low": self.low, "high": self.high, "bundle": self.bundle, "bends_on": torch.tensor([True])}
        return Processes({"x": self.x[rows], "y": self.y[rows], "settings": settings, **state})

    def _search(self, used: Tensor, advance: Advance) -> Tensor:
        """(bundles, members, settings), for members that each use some of the distinct rows."""
        x, y = to_unit(self.x[self.rows], self.low, self.high), self.y[self.rows]
        start, free = Kernel.start(x.shape[1], self.flavour)
        order = torch.from_numpy(self.task.rng(4).permutation(len(x)))
        stages = {FEW_ROWS: self.steps}
        if len(x) > FEW_ROWS:
            stages[MAX_SEARCH_ROWS] = math.ceil(self.steps / 2)
        bundles = self.bundle.unique()
        share = part(advance, 1 / len(bundles) / len(stages))
        found = []
        for bundle in bundles:
            values = y[:, self.bundle == bundle]
            known = order[~values[order, 0].isnan()]
            earlier = self._earlier(bundle, len(used))
            settings = start.expand(len(used), -1) if earlier is None else earlier
            for count, steps in stages.items():
                rows = known[:count]
                settings = fit_kernels(
                    settings, free, x[rows], values[None, rows], used[:, rows], steps, share
                )
            found.append(settings)
        return torch.stack(found)

    def _earlier(self, bundle: Tensor, members: int) -> Tensor | None:
        """The last fit's settings for the bundle's first target. The first member always sees every row."""
        if self.previous is None or members not in (1, self.previous.settings.shape[1]):
            return None
        return self.previous.settings[self.previous.bundle[self.bundle == bundle][0], :members]
