"""The parts of the data that a rehearsal removes, and how far outside the rest they lie."""

from typing import Self

import numpy as np
from torch import Tensor

from caveat.domain.applicability import Position
from caveat.domain.support import ABOVE, BELOW, HOLE
from caveat.io.records import Record

REHEARSED_INPUTS = 3
FURTHEST = 0.9
"""The quantile of a cut's rows, and then of the cuts, that counts: no one of either vouches for all."""


class Rehearsed(Record):
    """How far outside the data a row can be "extrapolated"."""

    gap: float
    """As a share of the input's range."""
    leverage: float
    by_edges: float
    """The leverage that cuts of one input reached. Their growth of the bars speaks for no more."""
    beyond: str
    """Ends the reason of a row that is further out."""

    @classmethod
    def of(cls, gaps: list[np.ndarray], leverages: list[np.ndarray], of_clusters: list[np.ndarray]) -> Self:
        """From the removed rows of each cut."""
        # The factor lets in the next level of a grid, whatever the round-off.
        gap, by_edges, leverage = (
            1.001
            * float(np.quantile([np.quantile(each, FURTHEST) for each in cuts or [np.zeros(1)]], FURTHEST))
            for cuts in (gaps, leverages, of_clusters)
        )
        return cls(
            gap=gap,
            leverage=max(leverage, by_edges),
            by_edges=by_edges,
            beyond="further than the fit rehearsed",
        )

    def exceeded(self, position: Position) -> Tensor:
        too_far = (position.gaps.share > self.gap).any(dim=1) | (position.leverage > self.leverage)
        too_far = too_far if position.unrelated is None else too_far | position.unrelated
        return position.outside & too_far


NOT_REHEARSED = Rehearsed(gap=0, leverage=0, by_edges=0, beyond="and the fit did not rehearse extrapolation")


def removals(points: Tensor, importance: np.ndarray, sample: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """The rows that each cut removes, by its input and side. `importance` is that of the number inputs."""
    found: dict[tuple[int, int], np.ndarray] = {}
    for column in np.argsort(-importance, kind="stable")[:REHEARSED_INPUTS].tolist():
        values = points[:, column].numpy()
        found |= {(column, side): removed for side, removed in _slices(values, values[sample]).items()}
    return found


def _slices(values: np.ndarray, sample: np.ndarray) -> dict[int, np.ndarray]:
    """The outer quarters and the middle third. Equal values go together, so a grid loses whole levels."""
    levels, counts = np.unique(sample, return_counts=True)
    if len(levels) < 2:
        return {}
    below = np.cumsum(counts)[:-1] / len(sample)

    def boundary(share: float) -> int:
        return int(np.abs(below - share).argmin())

    removals = {BELOW: values <= levels[boundary(1 / 4)], ABOVE: values > levels[boundary(3 / 4)]}
    if len(levels) > 2:
        first = min(boundary(1 / 3), len(levels) - 3)
        removals[HOLE] = (values > levels[first]) & (values <= levels[max(boundary(2 / 3), first + 1)])
    return removals
