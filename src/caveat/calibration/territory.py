"""The training rows as points, from which the domain of a fit, or of a rehearsal, is drawn."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from caveat.calibration.categories import Familiar
from caveat.calibration.domain import Domain, Region
from caveat.calibration.support import Support
from caveat.methods.learner import Task
from caveat.tables.groups import distinct_rows, find_configurations, first_rows
from caveat.tables.inputs import Cells, InputEncoder

IMPORTANCE_ROWS = 4096
MIN_IMPORTANCE = 0.02
MAX_SUPPORT_VALUES = 50_000
SAMPLE_ROWS = 12_000
PROBES = 300
GRIDDED_SHARE = 0.25
MIN_LACKING_SHARE = 0.02
MAX_REGIONS = 8
MAX_SEPARATE_COMBINATIONS = 100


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
    names = inputs.columns.varying
    count = int(np.clip(IMPORTANCE_ROWS // len(names), 16, 256))
    sample, donors = (cells.rows(rng.integers(len(cells), size=count)) for _ in range(2))
    usual = predict(inputs.encode(sample))
    shifts = []
    for name in names:
        if name in sample.numbers:
            swapped = replace(sample, numbers=sample.numbers | {name: donors.numbers[name]})
        else:
            swapped = replace(sample, codes=sample.codes | {name: donors.codes[name]})
        # A feature may be undefined for a combination that the data do not hold.
        x = inputs.encode(swapped)
        shift = (predict(x.nan_to_num()) - usual)[~x.isnan().any(dim=1)]
        shifts.append(float(shift.square().clamp(max=25).mean().sqrt().nan_to_num(1.0)))
    importance = np.maximum(shifts, MIN_IMPORTANCE * max(shifts) + 1e-12)
    return importance / np.linalg.norm(importance)


class Territory:
    def __init__(
        self, task: Task, inputs: InputEncoder, cells: Cells, designs: np.ndarray, detect: bool
    ) -> None:
        """With `detect`, looks for configurations that many rows share."""
        self.inputs, self.cells, self.rng = inputs, cells, task.rng(9)
        self.points, self.owners = as_points(task.data.x, inputs), point_owners(inputs)
        self.designs, self.distinct = designs, first_rows(designs)
        numbers = [cells.numbers[name].numpy() for name in inputs.columns.numbers]
        columns = [*numbers, *(codes.numpy() for codes in cells.codes.values())]
        self.configuration = (
            find_configurations(columns, self.distinct, len(numbers), self.rng) if detect else []
        )
        self.groups = task.folds.groups
        if self.configuration:
            self.groups = distinct_rows(np.column_stack([columns[j] for j in self.configuration]))
        # An input that is set once for each group was drawn once for each, however many rows repeat it.
        leaders = first_rows(self.groups)
        self.draws = [
            leaders if np.array_equal(column[leaders][self.groups], column) else self.distinct
            for column in numbers
        ]
        self.support = Support.fit([self.points[:, j].numpy()[rows] for j, rows in enumerate(self.draws)])

    @cached_property
    def familiar(self) -> list[Familiar]:
        return Familiar.find(self.cells, self.groups)

    def probes(self) -> Tensor:
        """Encoded points on lines between training rows, if many lie in holes, as between a grid's levels."""
        first, second = (self.cells.rows(self.rng.choice(self.distinct, PROBES)) for _ in range(2))
        share = torch.from_numpy(self.rng.random(PROBES))
        numbers = {name: values.lerp(second.numbers[name], share) for name, values in first.numbers.items()}
        x = self.inputs.encode(replace(first, numbers=numbers))
        x = x[~x.isnan().any(dim=1)]
        in_holes = self.support.gaps(x[:, : len(self.draws)]).size > 0
        gridded = in_holes.numel() > 0 and in_holes.double().mean() > GRIDDED_SHARE
        return x[in_holes.any(dim=1) & gridded]

    def domain(self, importance: np.ndarray, kept: np.ndarray | None = None) -> tuple[Domain, np.ndarray]:
        """Of all rows or the `kept` ones, with the rows that are its anchors."""
        rows = self.distinct if kept is None else np.flatnonzero(kept)[first_rows(self.designs[kept])]
        rows = self.rng.permutation(rows)[:SAMPLE_ROWS]
        support = self.support if kept is None else self._support_of(kept)
        weights = importance[self.owners]
        for familiar in self.familiar:
            # However little a category matters on average, rows of another are no neighbours.
            if (
                len(familiar.columns) == len(self.cells.codes)
                and len(familiar.codes) <= MAX_SEPARATE_COMBINATIONS
            ):
                weights[len(self.draws) :] = 1.0
        domain, anchors = Domain.fit(self.points[rows], support, weights, self.groups[rows])
        return domain, rows[anchors]

    def without(self, removed: np.ndarray, domain: Domain, anchor_rows: np.ndarray) -> Domain:
        """`domain` as it would be had the `removed` rows never been simulated."""
        kept = ~removed[anchor_rows]
        anchors = domain.anchors[kept] if kept.any() else domain.anchors
        return Domain(
            support=self._support_of(~removed), weights=domain.weights, anchors=anchors, radius=domain.radius
        )

    def regions(self, importance: np.ndarray, exact: np.ndarray, whole: Domain) -> list[Region]:
        """Where each target is known. `exact` is (rows, targets); runs often fail in one part of the inputs.

        The first region is the whole domain, even if it has no targets.
        """
        sample = exact[self.rng.permutation(len(exact))[:SAMPLE_ROWS]]
        lacking = exact.mean(axis=0) < 1 - MIN_LACKING_SHARE
        regions = [Region(targets=np.flatnonzero(~lacking).tolist(), domain=whole)]
        sets = np.zeros(lacking.sum(), int)
        if len(sets) > 1:
            sets = fcluster(linkage(sample[:, lacking].T, "complete", "hamming"), MAX_REGIONS, "maxclust")
        for index in np.unique(sets):
            targets = np.flatnonzero(lacking)[sets == index]
            counts = exact[:, targets].sum(axis=1)
            domain, _ = self.domain(importance, counts >= min(counts.max(), (len(targets) + 1) / 2))
            regions.append(Region(targets=targets.tolist(), domain=domain))
        return regions

    def _support_of(self, kept: np.ndarray) -> Support:
        columns, leaders = [], first_rows(np.where(kept, self.groups, -1))
        for j, rows in enumerate(self.draws):
            rows = rows if rows is self.distinct else leaders
            rows = rows[kept[rows]] if kept[rows].sum() > 1 else np.flatnonzero(kept)
            columns.append(self.points[:, j].numpy()[rows[:: 1 + len(rows) // MAX_SUPPORT_VALUES]])
        return Support.fit(columns)
