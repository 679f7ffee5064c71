"""Training, validation and test rows, 80/10/10 by group."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from caveat.errors import CaveatError
from caveat.preparation import Source, read_censored
from caveat.tables.columns import Columns
from caveat.tables.frames import refuse_cells, to_labels
from caveat.tables.groups import distinct_rows, join_groups
from caveat.tables.targets import read_targets

SCORED = ("validation", "test")
MIN_GROUPS = 50
MAX_SCORED_ROWS = 20_000
"""In each set. More would add time and no precision, so a large table gives whole groups back to training."""


@dataclass(frozen=True)
class Split:
    source: Source
    y: np.ndarray
    exact: np.ndarray
    groups: np.ndarray
    part: np.ndarray

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any, censored: Any, representative: Any, seed: int) -> Self:
        source = Source.of(X, y, groups, censored, representative)
        if source.outputs.shape[1] != 1:
            raise CaveatError(f"A comparison is of one target; got {source.outputs.shape[1]}.")
        values = read_targets(source.outputs)
        exact = np.isfinite(values[:, 0])
        exact[exact] = ~read_censored(censored, values.shape, np.flatnonzero(exact))[:, 0]
        ids = _designs(source.frame, values)
        if source.groups is not None:
            codes = [to_labels(column)[0] for _, column in source.groups.items()]
            for (_, column), code in zip(source.groups.items(), codes, strict=True):
                refuse_cells(column, (code < 0) & exact, "Every row needs a group")
            ids = join_groups(ids, distinct_rows(np.column_stack(codes)))
        chosen_ids = [] if representative is None else ids[~np.asarray(representative, bool)]
        usable = np.random.default_rng(seed).permutation(np.setdiff1d(ids[exact], chosen_ids))
        if len(usable) < MIN_GROUPS:
            raise CaveatError(
                f"A comparison needs {MIN_GROUPS} groups or distinct rows with a target; got {len(usable)}."
            )
        size = min(round(len(np.unique(ids[exact])) / 10), len(usable) // 4)
        size = min(size, max(200, (ids.max() + 1) * MAX_SCORED_ROWS // len(ids)))
        part = np.full(len(ids), "training", object)
        for name, chosen in zip(SCORED, (usable[:size], usable[size : 2 * size]), strict=True):
            part[np.isin(ids, chosen)] = name
        return cls(source, values[:, 0], exact, ids, part)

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


def _designs(frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Numbers the rows by their inputs as a fit sees them, so that a running ID cannot part equal ones."""
    rows = np.flatnonzero(np.isfinite(y[:, 0]))
    inputs = Columns.infer(frame.iloc[rows], y[rows], rows, (), ()).needed
    return distinct_rows(np.column_stack([pd.factorize(frame[name])[0] for name in inputs or frame]))
