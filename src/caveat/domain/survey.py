"""What the training inputs are like. The domain of a fit, or of a rehearsal, is drawn from this."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from caveat._util.rows import distinct_rows, first_rows
from caveat.domain.anchors import Anchors, are_many
from caveat.domain.applicability import ApplicabilityDomain
from caveat.domain.categories import SeenCategories
from caveat.domain.clusters import Clustering, find_clusters, has_levels
from caveat.domain.configurations import SeenConfigurations
from caveat.domain.points import as_points, point_owners
from caveat.domain.support import Support
from caveat.encoding.groups import find_configurations
from caveat.encoding.inputs import Cells, InputEncoder

MAX_SUPPORT_VALUES = 50_000
SAMPLE_ROWS = 12_000
PROBES = 300
GRIDDED_SHARE = 0.25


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
        """`x` is the `cells` encoded. With `detect`, looks for rows that belong together."""
        self.inputs, self.cells, self.rng, self.groups = inputs, cells, rng, groups
        self.points, self.owners = as_points(x, inputs), point_owners(inputs)
        self.distinct = first_rows(designs)
        numbers = [cells.numbers[name].numpy() for name in inputs.columns.numbers]
        columns = [*numbers, *(codes.numpy() for codes in cells.codes.values())]
        self.configuration = find_configurations(columns, self.distinct, len(numbers), rng) if detect else []
        """The inputs that rows share."""
        self.clusters: np.ndarray | None = None
        """Each row's configuration, or its cluster where those are few. They are rehearsed whole."""
        self.fold_groups: np.ndarray | None = None
        """Many clusters, or the stretches of paths, which the folds should keep whole."""
        if self.configuration:
            self.clusters = distinct_rows(np.column_stack([columns[j] for j in self.configuration]))
            self.groups = self.clusters if are_many(self.clusters) else groups
        elif detect:
            clusters, stretches = self._find_clusters(numbers)
            if clusters is not None and not are_many(clusters):
                self.clusters, clusters = clusters[designs], None
            if clusters is not None:
                self.groups = self.fold_groups = clusters[designs]
            elif stretches is not None:
                # A gap in a path is easier than a step off it. So only rows as near as its own are trusted.
                self.fold_groups = stretches[designs]
        # An input that is set once for each group was drawn once for each, however many rows repeat it.
        leaders = first_rows(self.groups)
        self.draws = [
            leaders if np.array_equal(column[leaders][self.groups], column) else self.distinct
            for column in numbers
        ]
        self.sample = rng.permutation(self.distinct)[:SAMPLE_ROWS]
        self.domain = ApplicabilityDomain.fit(
            self.points[self.sample],
            inputs,
            Support.fit([self.points[:, j].numpy()[rows] for j, rows in enumerate(self.draws)]),
            SeenCategories.find(cells, self.groups),
            self.groups[self.sample],
        )

    def _find_clusters(self, numbers: list[np.ndarray]) -> Clustering:
        """Of the distinct rows. An input of levels would make a cluster, or a path, of each level."""
        kept = [j for j, column in enumerate(numbers) if not has_levels(column[self.distinct])]
        if len(kept) < 2:
            return Clustering(None, None)
        points = self.points[self.distinct][:, kept]
        alike = distinct_rows(points.numpy())
        found = find_clusters(points[first_rows(alike)], self.rng)
        return Clustering(*(None if ids is None else ids[alike] for ids in found))

    def probes(self) -> Tensor:
        """Encoded points on lines between training rows, if many lie in holes, as between a grid's levels."""
        first, second = (self.cells.rows(self.rng.choice(self.distinct, PROBES)) for _ in range(2))
        share = torch.from_numpy(self.rng.random(PROBES))
        numbers = {name: values.lerp(second.numbers[name], share) for name, values in first.numbers.items()}
        x = self.inputs.encode(replace(first, numbers=numbers))
        x = x[~x.isnan().any(dim=1)]
        in_holes = self.domain.support.gaps(x[:, : len(self.draws)]).size > 0
        gridded = in_holes.numel() > 0 and in_holes.double().mean() > GRIDDED_SHARE
        return x[in_holes.any(dim=1) & gridded]

    def weighted_anchors(self, importance: np.ndarray) -> tuple[Anchors, np.ndarray]:
        """With each input weighed by its `importance`; and the rows that they are."""
        weights = importance[self.owners]
        # However little a category matters on average, rows of another are no neighbours.
        if any(len(seen.columns) == len(self.cells.codes) for seen in self.domain.categories):
            weights[len(self.draws) :] = 1.0
        anchors, chosen = Anchors.fit(self.points[self.sample], weights, self.groups[self.sample])
        return anchors, self.sample[chosen]

    def seen_configurations(self) -> SeenConfigurations | None:
        if not self.configuration or self.clusters is None:
            return None
        coordinates = np.flatnonzero(np.isin(self.owners, self.configuration)).tolist()
        return SeenConfigurations.fit(
            coordinates, self.points[self.rng.permutation(first_rows(self.clusters))]
        )

    def support_of(self, kept: np.ndarray) -> Support:
        columns, leaders = [], first_rows(np.where(kept, self.groups, -1))
        for j, rows in enumerate(self.draws):
            rows = rows if rows is self.distinct else leaders
            rows = rows[kept[rows]] if kept[rows].sum() > 1 else np.flatnonzero(kept)
            columns.append(self.points[:, j].numpy()[rows[:: 1 + len(rows) // MAX_SUPPORT_VALUES]])
        return Support.fit(columns)
