"""The stretches of each number input that the training data cover."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from caveat.io.records import Array, Record

NEIGHBOURS = 8
"""The local spacing of values is measured over this many."""
MIN_HOLE = 0.04
"""As a share of the input's range."""
FALSE_ALARMS = 0.02
"""The share of ordinary new rows that each part of the domain's test may flag by chance."""
WIDE_HOLE = 0.105
"""As a share of an input's range: between the levels of a grid of eleven or more, a row is among the data."""
SIDES = BELOW, ABOVE, HOLE = range(3)


class Gaps(NamedTuple):
    """Each field is (rows, inputs), in standardised units."""

    size: Tensor
    """How far a value is from the covered stretches."""
    share: Tensor
    """The same as a share of the input's range less the hole; zero in a hole too narrow to count."""
    side: Tensor
    slot: Tensor
    """Numbers the intervals into which the ends cut each input, through all inputs."""


class Slots(NamedTuple):
    """A table of those intervals. Values from `start` to `stop` are in a gap; a covered one has none."""

    start: Tensor
    stop: Tensor
    share: Tensor
    """For a gap of size one."""
    side: Tensor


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

    def stretches(self, column: int) -> np.ndarray:
        """(stretches, 2), without the padding."""
        padded = self.ends[column].reshape(-1, 2)
        return padded[np.unique(padded[:, 1], return_index=True)[1]]

    @cached_property
    def has_holes(self) -> bool:
        return self.ends.shape[1] > 2

    def gaps(self, x: Tensor) -> Gaps:
        x, (ends, first, slots) = x.double(), self._table
        slot = (x[..., None] > ends).sum(dim=2) + first
        size = torch.minimum(x - slots.start.take(slot), slots.stop.take(slot) - x).relu()
        return Gaps(size, size * slots.share.take(slot), slots.side.take(slot), slot)

    def describe(self, slot: int) -> tuple[int, int, np.ndarray]:
        """The input and the side of a gap, with the ends of the hole or else of the whole range."""
        column, place = divmod(slot, self.ends.shape[1] + 1)
        side = int(self._table[2].side.numpy()[slot])
        return column, side, self.ends[column, [place - 1, place] if side == HOLE else [0, -1]]

    @cached_property
    def _table(self) -> tuple[Tensor, Tensor, Slots]:
        """The ends, each input's first slot, and the slots."""
        ends = np.pad(self.ends, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        margins, span = np.pad(self.margins, ((0, 0), (1, 1))), self.span[:, None]
        before, after = ends[:, :-1], ends[:, 1:]
        start, stop = before + margins[:, :-1], after - margins[:, 1:]
        start[:, 1::2] = np.inf
        side = np.where(np.isinf(before), BELOW, np.where(np.isinf(after), ABOVE, HOLE))
        # Between the only two levels of an input, no range is left, and so any gap is too large to rehearse.
        rest = span - np.where(side == HOLE, after - before, 0)
        share = (after - before >= WIDE_HOLE * span) / np.maximum(rest, 1e-12)
        slots = Slots(*(torch.from_numpy(field.flatten()) for field in (start, stop, share, side)))
        return torch.tensor(self.ends), torch.arange(len(side)) * side.shape[1], slots


def _stretches(values: np.ndarray, inputs: int) -> np.ndarray:
    count, span = len(values), values[-1] - values[0]
    reach = max(min(NEIGHBOURS, count - 1), 1)

    def spacing(start: np.ndarray | int, direction: int) -> np.ndarray:
        other = np.clip(start + direction * reach, 0, count - 1)
        return np.abs(values[other] - values[start]) / np.maximum(np.abs(other - start), 1)

    wide = np.flatnonzero(np.diff(values) > MIN_HOLE * span)
    behind, ahead = spacing(wide, -1), spacing(wide + 1, 1)
    counts = np.minimum(wide, reach), np.minimum(count - 2 - wide, reach)
    nearby = (behind * counts[0] + ahead * counts[1]) / np.maximum(sum(counts), 1)
    is_hole = values[wide + 1] - values[wide] > 2 * (NEIGHBOURS + 1) * nearby
    holes = wide[is_hole]
    # A new value passes an edge with probability 1/count, and then by k spacings with (1 + k/reach)^−reach.
    spacings = reach * (max(2 * inputs / (count * FALSE_ALARMS), 1) ** (1 / reach) - 1)
    ends = [0, *np.column_stack([holes, holes + 1]).ravel(), count - 1]
    inner = np.column_stack([behind[is_hole], ahead[is_hole]]).ravel()
    margins = [spacings * spacing(0, 1), *inner, spacings * spacing(count - 1, -1)]
    # The last term lets through values that were rounded on their way to a file.
    return np.array([values[ends], np.array(margins) + 1e-5 * span])
