"""The test of whether a row is among the training data. It knows nothing of the targets or of any model."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from caveat.domain.anchors import ALL_ROWS_UP_TO, Anchors
from caveat.domain.categories import SeenCategories
from caveat.domain.leverage import Leverage
from caveat.domain.relations import Relation, Relations, find_relations
from caveat.domain.support import Gaps, Support
from caveat.encoding.inputs import InputEncoder
from caveat.io.records import Record


class Position(NamedTuple):
    """A row is outside if it is in a gap of one input, too far, of too much leverage, or off a relation."""

    gaps: Gaps
    distance: Tensor
    leverage: Tensor
    unrelated: Tensor | None
    """Whether it breaks a relation, if there is any."""
    outside: Tensor


class ApplicabilityDomain(Record):
    """Points are the standardised number inputs, then a column for each category."""

    support: Support
    anchors: Anchors
    leverage: Leverage
    relations: list[Relation]
    categories: list[SeenCategories]

    @classmethod
    def fit(
        cls,
        points: Tensor,
        inputs: InputEncoder,
        support: Support,
        categories: list[SeenCategories],
        groups: np.ndarray,
    ) -> Self:
        """`points` are distinct, and in random order."""
        anchors, _ = Anchors.fit(points, np.ones(points.shape[1]), groups)
        leverage = Leverage.fit(points, groups)
        numbers, log_stds = len(support.ends), inputs.std * (inputs.log_floor > 0)
        relations = find_relations(points[:ALL_ROWS_UP_TO, :numbers].double(), log_stds[:numbers])
        return cls(
            support=support, anchors=anchors, leverage=leverage, relations=relations, categories=categories
        )

    def locate(self, points: Tensor) -> Position:
        gaps = self.support.gaps(points[:, : len(self.support.ends)])
        distance, leverage = self.anchors.distance(points), self.leverage(points)
        outside = (gaps.share.sum(dim=1) > 0) | (distance > self.anchors.radius)
        outside = outside | (leverage > self.leverage.limit)
        unrelated = None
        if self.relations:
            broken = self.all_relations.violations(points) > 1
            # Inputs that seldom move can form a cross by chance, so that alone puts no row outside.
            unrelated, outside = (
                broken.any(dim=1),
                outside | (broken & ~self.all_relations.is_cross).any(dim=1),
            )
        return Position(gaps, distance, leverage, unrelated, outside)

    @cached_property
    def all_relations(self) -> Relations:
        return Relations(self.relations, len(self.support.ends))
