"""What a model remembers of its rows: enough to suggest none again, and to keep each in its fold."""

import hashlib
from typing import Self

import numpy as np
import pandas as pd

from caveat.domain.points import as_points
from caveat.encoding.inputs import Cells, InputEncoder
from caveat.io.records import Array, Record
from caveat.training.folds import Folds

ROWS_AT_ONCE = 100_000
RESOLUTION = 2.0**-26
"""In standard deviations: far above round-off, and far below any step that a simulation can tell."""
CONSTANT_RESOLUTION = 1e-6
MAX_LONG_KEYS = 100_000
"""More rows get keys of half the length. A clash only passes over one candidate in thousands."""
MAX_FAILED = 3000


class Simulated(Record):
    keys: Array
    """Of every row, failed or not."""
    failed: Array
    """The coordinates of rows that have no target at all."""
    rows: int
    """How many have one. The rest is about these."""
    inputs_digest: str
    groups_digest: str
    withheld: Array
    """`Folds.withheld`, as packed bits."""
    seed: int

    @classmethod
    def of(
        cls, cells: Cells, inputs: InputEncoder, trained: np.ndarray, failed: np.ndarray, folds: Folds
    ) -> Self:
        """`cells` has every row; `trained` and `failed` are positions in it."""
        keys = row_keys(cells, inputs)
        points = coordinates(cells.rows(failed[:: 1 + len(failed) // MAX_FAILED]), inputs)
        distinct = pd.unique(keys)
        return cls(
            keys=distinct.astype(np.uint64 if len(distinct) <= MAX_LONG_KEYS else np.uint32),
            failed=points[np.isfinite(points).all(axis=1)],
            rows=len(trained),
            inputs_digest=digest(keys[trained]),
            groups_digest=digest(folds.groups),
            withheld=np.packbits(folds.withheld),
            seed=folds.seed,
        )

    def includes(self, keys: np.ndarray) -> np.ndarray:
        return np.asarray(pd.Index(keys.astype(self.keys.dtype)).isin(self.keys))

    def keeps_its_folds(self, folds: Folds) -> bool:
        """Whether each of these rows that `folds` holds out was held out before, by the same members."""
        groups = folds.groups[: self.rows]
        if folds.seed != self.seed or digest(groups) != self.groups_digest:
            return False
        before = np.unpackbits(self.withheld, count=groups.max() + 1)
        return bool((folds.withheld[: len(before)] <= before).all())


def coordinates(cells: Cells, inputs: InputEncoder) -> np.ndarray:
    """Each row as a point of the domain, then how far it departs from each input that was constant."""
    departures = []
    for name, value in inputs.columns.constants.items():
        relative = (cells.numbers[name].numpy() - value) / (abs(value) or 1.0)
        departures.append(np.where(np.abs(relative) < CONSTANT_RESOLUTION * bool(value), 0, relative))
    return np.column_stack([as_points(inputs.encode(cells), inputs).numpy(), *departures])


def row_keys(cells: Cells, inputs: InputEncoder) -> np.ndarray:
    """A hash of each row's inputs that round-off does not change."""
    keys = np.empty(len(cells), np.uint64)
    for start in range(0, len(cells), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        # Adding zero turns −0 into 0.
        steps = np.rint(coordinates(cells.rows(rows), inputs).clip(-1e100, 1e100) / RESOLUTION) + 0.0
        keys[rows] = pd.util.hash_pandas_object(pd.DataFrame(steps, copy=False), index=False)
    return keys


def digest(values: np.ndarray) -> str:
    return hashlib.sha256(values.astype("<u8").tobytes()).hexdigest()
