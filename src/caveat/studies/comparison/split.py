"""Training, validation and test rows, 80/10/10 by group."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from caveat.errors import CaveatError
from caveat.model.arguments import FitArguments
from caveat.model.preparation import Prepared
from caveat.options import Options

SCORED = ("validation", "test")
MIN_GROUPS = 50
MIN_SCORED_GROUPS = 200
MAX_SCORED_ROWS = 20_000
"""In each set, once it has `MIN_SCORED_GROUPS`. More would add time and no precision."""


@dataclass(frozen=True)
class Split:
    source: FitArguments
    y: np.ndarray
    exact: np.ndarray
    groups: np.ndarray
    part: np.ndarray

    @classmethod
    def of(cls, source: FitArguments, options: Options) -> Self:
        """The groups are those of a fit: the user's, joined wherever inputs are equal."""
        if source.outputs.shape[1] != 1:
            raise CaveatError(f"A comparison is of one target; got {source.outputs.shape[1]}.")
        table = Prepared.of(source, options)
        values, ids = np.full(len(source.frame), np.nan), np.full(len(source.frame), -1)
        exact = np.zeros(len(ids), bool)
        values[table.rows], ids[table.rows] = table.y[:, 0], table.task.folds.groups
        exact[table.rows] = ~table.task.data.censored[:, 0].numpy()
        chosen_ids = table.task.folds.groups[~table.representative]
        usable = np.random.default_rng(options.random_state).permutation(np.setdiff1d(ids[exact], chosen_ids))
        if len(usable) < MIN_GROUPS:
            raise CaveatError(
                f"A comparison needs {MIN_GROUPS} groups or distinct rows with a target; got {len(usable)}."
            )
        size = min(round(len(np.unique(ids[exact])) / 10), len(usable) // 4)
        size = min(size, max(MIN_SCORED_GROUPS, (ids.max() + 1) * MAX_SCORED_ROWS // len(ids)))
        part = np.full(len(ids), "training", object)
        for name, chosen in zip(SCORED, (usable[:size], usable[size : 2 * size]), strict=True):
            part[np.isin(ids, chosen)] = name
        return cls(source, values, exact, ids, part)

    @property
    def target(self) -> str:
        return str(self.source.outputs.columns[0])

    def training(self) -> tuple[Any, ...]:
        """The arguments of `fit`. Other rows only lose their target, so that messages count rows rightly."""
        y = pd.Series(np.where(self.part == "training", self.y, np.nan), name=self.target)
        return self.source.frame, y, self.source.groups, self.source.censored, self.source.representative

    def scored(self) -> pd.DataFrame:
        """The validation and test rows with an exact target, by position: `part`, `group` and `truth`."""
        rows = pd.DataFrame({"part": self.part, "group": self.groups, "truth": self.y})
        return rows[self.exact & (self.part != "training")]
