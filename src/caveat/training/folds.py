"""Which rows each member leaves out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from caveat.training.streams import DEALING, GROUP_PRIORITY, ROW_PRIORITY

MAX_HELD_OUT_ROWS = 8192
MIN_HELD_OUT_GROUPS = 500


@dataclass(frozen=True)
class Folds:
    groups: np.ndarray
    """Each row's group, numbered in order of first appearance."""
    withheld: np.ndarray
    """Whether each group is ever left out. In a large table most are not, so members train on nearly all."""
    rows: np.ndarray
    """The sample of withheld rows on which members are scored and calibrated."""
    seed: int

    @classmethod
    def plan(cls, groups: np.ndarray, known: np.ndarray, seed: int) -> Self:
        """`known` is (rows, targets). A target that is seldom known still gets its share of the sample."""
        priority = np.random.default_rng([seed, GROUP_PRIORITY]).random(groups.max() + 1)
        row_priority = np.random.default_rng([seed, ROW_PRIORITY]).random(len(groups))
        withheld, sampled = np.zeros(len(priority), bool), np.zeros(len(groups), bool)
        for rows in known.T:
            if np.count_nonzero(rows & sampled) >= min(rows.sum(), MAX_HELD_OUT_ROWS / 2):
                continue
            share = max(
                MAX_HELD_OUT_ROWS / rows.sum(),
                MIN_HELD_OUT_GROUPS / np.count_nonzero(np.bincount(groups[rows])),
            )
            rows = rows & (priority < share)[groups]
            withheld[groups[rows]] = True
            sampled |= rows & (row_priority < 1.2 * MAX_HELD_OUT_ROWS / rows.sum())
        return cls(groups, withheld, np.flatnonzero(sampled), seed)

    def left_out(self, folds: int, repeats: int) -> np.ndarray:
        """(repeats · folds, rows): in each repeat, every withheld group is left out by one member.

        Successive groups are dealt to the folds in shuffled rounds. So the folds are of equal size, and
        a row keeps its fold when more rows are appended.
        """
        count = len(self.withheld)
        folds = min(folds, count)
        masks = []
        for repeat in range(repeats):
            rng = np.random.default_rng([self.seed, DEALING, folds, repeat])
            dealt = rng.random((-(-count // folds), folds)).argsort(axis=1).ravel()[:count]
            masks += [((dealt == fold) & self.withheld)[self.groups] for fold in range(folds)]
        return np.array(masks)
