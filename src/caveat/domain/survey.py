"""What the training inputs are like. The domain of a fit, or of a rehearsal, is drawn from this."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from caveat._util.rows import distinct_rows, first_rows
from caveat.domain.applicability import ApplicabilityDomain
from caveat.domain.categories import SeenCategories
from caveat.domain.points import as_points, point_owners
from caveat.domain.region import Region
from caveat.domain.support import Support
from caveat.encoding.groups import find_configurations
from caveat.encoding.inputs import Cells, InputEncoder

MAX_SUPPORT_VALUES = 50_000
SAMPLE_ROWS = 12_000
PROBES = 300
GRIDDED_SHARE = 0.25
MIN_LACKING_SHARE = 0.02
MAX_REGIONS = 8
MAX_SEPARATE_COMBINATIONS = 100


class Survey:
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
        """`x` is the `cells` encoded. With `detect`, looks for configurations that many rows share."""
        self.inputs, self.cells, self.rng = inputs, cells, rng
        self.points, self.owners = as_points(x, inputs), point_owners(inputs)
        self.designs, self.distinct = designs, first_rows(designs)
        numbers = [cells.numbers[name].numpy() for name in inputs.columns.numbers]
        columns = [*numbers, *(codes.numpy() for codes in cells.codes.values())]
        self.configuration = (
            find_configurations(columns, self.distinct, len(numbers), self.rng) if detect else []
        )
        self.groups = groups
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
    def categories(self) -> list[SeenCategories]:
        return SeenCategories.find(self.cells, self.groups)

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

    def region(self, importance: np.ndarray, kept: np.ndarray | None = None) -> tuple[Region, np.ndarray]:
        """Of all rows or the `kept` ones, with the rows that are its anchors."""
        rows = self.distinct if kept is None else np.flatnonzero(kept)[first_rows(self.designs[kept])]
        rows = self.rng.permutation(rows)[:SAMPLE_ROWS]
        support = self.support if kept is None else self._support_of(kept)
        weights = importance[self.owners]
        for seen in self.categories:
            # However little a category matters on average, rows of another are no neighbours.
            if len(seen.columns) == len(self.cells.codes) and len(seen.codes) <= MAX_SEPARATE_COMBINATIONS:
                weights[len(self.draws) :] = 1.0
        region, anchors = Region.fit([], self.points[rows], support, weights, self.groups[rows])
        return region, rows[anchors]

    def without(self, removed: np.ndarray, region: Region, anchor_rows: np.ndarray) -> Region:
        """`region` as it would be had the `removed` rows never been simulated."""
        kept = ~removed[anchor_rows]
        anchors = region.anchors[kept] if kept.any() else region.anchors
        support = self._support_of(~removed)
        return Region(
            targets=[], support=support, weights=region.weights, anchors=anchors, radius=region.radius
        )

    def domain(self, importance: np.ndarray, exact: np.ndarray, whole: Region) -> ApplicabilityDomain:
        """`exact`, (rows, targets), says where each is known: runs often fail in one part of the inputs."""
        sample = exact[self.rng.permutation(len(exact))[:SAMPLE_ROWS]]
        lacking = exact.mean(axis=0) < 1 - MIN_LACKING_SHARE
        regions = [whole.model_copy(update={"targets": np.flatnonzero(~lacking).tolist()})]
        sets = np.zeros(lacking.sum(), int)
        if len(sets) > 1:
            sets = fcluster(linkage(sample[:, lacking].T, "complete", "hamming"), MAX_REGIONS, "maxclust")
        for index in np.unique(sets):
            targets = np.flatnonzero(lacking)[sets == index]
            counts = exact[:, targets].sum(axis=1)
            region, _ = self.region(importance, counts >= min(counts.max(), (len(targets) + 1) / 2))
            regions.append(region.model_copy(update={"targets": targets.tolist()}))
        return ApplicabilityDomain(regions=regions, categories=self.categories)

    def _support_of(self, kept: np.ndarray) -> Support:
        columns, leaders = [], first_rows(np.where(kept, self.groups, -1))
        for j, rows in enumerate(self.draws):
            rows = rows if rows is self.distinct else leaders
            rows = rows[kept[rows]] if kept[rows].sum() > 1 else np.flatnonzero(kept)
            columns.append(self.points[:, j].numpy()[rows[:: 1 + len(rows) // MAX_SUPPORT_VALUES]])
        return Support.fit(columns)
