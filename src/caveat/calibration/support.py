"""The stretches of each number input that the training data cover."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from caveat.records import Array, Record

NEIGHBOURS = 8
"""The local spacing of values is measured over this many."""
HOLE_SPACINGS = 9.0
MIN_HOLE = 0.04
"""As a share of the input's range."""
FALSE_ALARMS = 0.03
"""The share of ordinary new rows that may fall past an edge by chance."""
SIDES = BELOW, ABOVE, HOLE = range(3)


class Gaps(NamedTuple):
    """Each field is (rows, inputs), in standardised units."""

    size: Tensor
    """How far a value is from the covered stretches."""
    side: Tensor
    before: Tensor
    """The end of the data below the value; −∞ if there is none."""
    after: Tensor


class Support(Record):
    ends: Array
    """(inputs, 2 · stretches): the first and last value of each stretch, padded with the very last."""
    margins: Array
    """How far past each end a new row from the same source may well fall."""

    @property
    def span(self) -> np.ndarray:
        return self.ends[:, -1] - self.ends[:, 0]

    @classmethod
    def fit(cls, columns: list[np.ndarray]) -> Self:
        """Each column has one value for each independent draw of that input."""
        found = [_stretches(np.sort(column).astype(float), len(columns)) for column in columns]
        width = max((stretches.shape[1] for stretches in found), default=2)
        padded = [np.pad(stretches, ((0, 0), (0, width - stretches.shape[1])), "edge") for stretches in found]
        ends, margins = np.reshape(padded, (-1, 2, width)).transpose(1, 0, 2).copy()
        return cls(ends=ends, margins=margins)

    def gaps(self, x: Tensor) -> Gaps:
        ends = torch.from_numpy(np.pad(self.ends, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf)))
        margins = torch.from_numpy(np.pad(self.margins, ((0, 0), (1, 1))))
        x = x.T.double().contiguous()
        upper = torch.searchsorted(ends, x).clamp(1, ends.shape[1] - 1)
        before, after = ends.gather(1, upper - 1), ends.gather(1, upper)
        size = torch.minimum(x - before - margins.gather(1, upper - 1), after - margins.gather(1, upper) - x)
        size = torch.where(upper % 2 == 1, size.clamp(min=0), 0.0)
        side = torch.where(before.isinf(), BELOW, torch.where(after.isinf(), ABOVE, HOLE))
        return Gaps(size.T, side.T, before.T, after.T)


def _stretches(values: np.ndarray, inputs: int) -> np.ndarray:
    count, span = len(values), values[-1] - values[0]
    reach = max(min(NEIGHBOURS, count - 1), 1)

    def spacing(start: np.ndarray | int, direction: int) -> np.ndarray:
        other = np.clip(start + direction * reach, 0, count - 1)
        return np.abs(values[other] - values[start]) / np.maximum(np.abs(other - start), 1)

    wide = np.flatnonzero(np.diff(values) > MIN_HOLE * span)
    behind, ahead = spacing(wide, -1), spacing(wide + 1, 1)
    is_hole = values[wide + 1] - values[wide] > HOLE_SPACINGS * (behind + ahead)
    holes = wide[is_hole]
    # A new value passes an edge with probability 1/count, and then by k spacings with (1 + k/reach)^−reach.
    spacings = reach * (max(2 * inputs / (count * FALSE_ALARMS), 1) ** (1 / reach) - 1)
    ends = [0, *np.column_stack([holes, holes + 1]).ravel(), count - 1]
    inner = np.column_stack([behind[is_hole], ahead[is_hole]]).ravel()
    margins = [spacings * spacing(0, 1), *inner, spacings * spacing(count - 1, -1)]
    # The last term lets through values that were rounded on their way to a file.
    return np.array([values[ends], np.array(margins) + 1e-5 * span])
