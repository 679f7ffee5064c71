"""The test of whether a row is among the training data. It knows nothing of the targets or of any model."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from caveat.domain.anchors import Anchors
from caveat.domain.categories import SeenCategories
from caveat.domain.leverage import Leverage
from caveat.domain.relations import Relation, find_relations
from caveat.domain.support import Gaps, Support
from caveat.io.records import Record


class Position(NamedTuple):
    """A row is outside if it is in a gap of one input, or too far or of too much leverage in all together."""

    gaps: Gaps
    distance: Tensor
    leverage: Tensor
    outside: Tensor


class ApplicabilityDomain(Record):
    """Points are the standardised number inputs, then a column for each category."""

    support: Support
    anchors: Anchors
    leverage: Leverage
    categories: list[SeenCategories]

    @classmethod
    def fit(
        cls,
        points: Tensor,
        support: Support,
        categories: list[SeenCategories],
        inputs: int,
        groups: np.ndarray,
    ) -> Self:
        """`points` are distinct, and in random order."""
        anchors, _ = Anchors.fit(points, np.ones(points.shape[1]), groups)
        leverage = Leverage.fit(points, inputs, groups)
        return cls(support=support, anchors=anchors, leverage=leverage, categories=categories)

    def locate(self, points: Tensor) -> Position:
        gaps = self.support.gaps(points[:, : len(self.support.ends)])
        distance, leverage = self.anchors.distance(points), self.leverage(points)
        outside = (
            (gaps.share.sum(dim=1) > 0) | (distance > self.anchors.radius) | (leverage > self.leverage.limit)
        )
        return Position(gaps, distance, leverage, outside)

    @cached_property
    def relations(self) -> list[Relation]:
        return find_relations(self.anchors.points[:, : len(self.support.ends)])
