"""The training rows as points, from which the domain of a fit, or of a rehearsal, is drawn."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from caveat.calibration.domain import Domain
from caveat.calibration.support import Support
from caveat.tables.groups import distinct_rows, find_configurations, first_rows
from caveat.tables.inputs import Cells, InputEncoder

IMPORTANCE_ROWS = 4096
MIN_IMPORTANCE = 0.02
MAX_REHEARSED_VALUES = 50_000


def as_points(x: Tensor, inputs: InputEncoder) -> Tensor:
    """Encoded rows without their derived features."""
    numbers, scaled = len(inputs.columns.numbers), len(inputs.scaled)
    return x if numbers == scaled else torch.cat([x[:, :numbers], x[:, scaled:]], dim=1)


def point_owners(inputs: InputEncoder) -> np.ndarray:
    """For each coordinate of a point, its input's place among the numbers and then the categories."""
    widths = [1] * len(inputs.columns.numbers) + [
        len(labels) for labels in inputs.columns.categories.values()
    ]
    return np.repeat(np.arange(len(widths)), widths)


def measure_importance(
    predict: Callable[[Tensor], Tensor], inputs: InputEncoder, cells: Cells, rng: np.random.Generator
) -> np.ndarray:
    """How far predictions move when each input is swapped between rows, as a vector of length one."""
    names = [*inputs.columns.numbers, *inputs.columns.categories]
    count = int(np.clip(IMPORTANCE_ROWS // len(names), 16, 256))
    sample, donors = (cells.rows(rng.integers(len(cells), size=count)) for _ in range(2))
    usual = predict(inputs.encode(sample))
    shifts = []
    for name in names:
        part = "numbers" if name in sample.numbers else "codes"
        swapped = replace(sample, **{part: {**getattr(sample, part), name: getattr(donors, part)[name]}})
        # A feature may be undefined for a combination that the data do not hold.
        x = inputs.encode(swapped)
        shift = (predict(x.nan_to_num()) - usual)[~x.isnan().any(dim=1)]
        shifts.append(float(shift.square().clamp(max=25).mean().sqrt().nan_to_num(1.0)))
    importance = np.maximum(shifts, MIN_IMPORTANCE * max(shifts) + 1e-12)
    return importance / np.linalg.norm(importance)


class Territory:
    def __init__(
        self,
        x: Tensor,
        inputs: InputEncoder,
        cells: Cells,
        designs: np.ndarray,
        groups: np.ndarray,
        detect: bool,
        rng: np.random.Generator,
    ) -> None:
        """With `detect`, looks for configurations that many rows share."""
        self.points, self.owners, self.rng = as_points(x, inputs), point_owners(inputs), rng
        self.numbers = len(inputs.columns.numbers)
        self.distinct = first_rows(designs)
        columns = [
            *(cells.numbers[name].numpy() for name in inputs.columns.numbers),
            *(c.numpy() for c in cells.codes.values()),
        ]
        self.configuration = find_configurations(columns, self.distinct, self.numbers, rng) if detect else []
        self.groups = (
            distinct_rows(np.column_stack([columns[j] for j in self.configuration]))
            if self.configuration
            else groups
        )
        # An input that is set once for each group was drawn once for each, however many rows repeat it.
        leaders = first_rows(self.groups)
        self.draws = [
            leaders if np.array_equal(column[leaders][self.groups], column) else self.distinct
            for column in columns[: self.numbers]
        ]

    def domain(self, importance: np.ndarray) -> Domain:
        support = Support.fit([self.points[:, j].numpy()[rows] for j, rows in enumerate(self.draws)])
        rows = self.distinct if len(self.distinct) < len(self.points) else slice(None)
        domain, anchors = Domain.fit(
            self.points[rows], support, importance[self.owners], self.groups[rows], self.rng
        )
        self.anchor_rows = self.distinct[anchors]
        return domain

    def without(self, removed: np.ndarray, domain: Domain) -> Domain:
        """`domain` as it would be had the `removed` rows never been simulated."""
        columns = []
        for j, rows in enumerate(self.draws):
            rows = rows[:: 1 + len(rows) // MAX_REHEARSED_VALUES]
            kept = rows[~removed[rows]] if not removed[rows].all() else np.flatnonzero(~removed)
            columns.append(self.points[:, j].numpy()[kept])
        kept = ~removed[self.anchor_rows]
        anchors = domain.anchors[kept] if kept.any() else domain.anchors
        return domain.model_copy(update={"support": Support.fit(columns), "anchors": anchors})
