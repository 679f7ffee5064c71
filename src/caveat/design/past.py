"""What earlier simulations say about a candidate: whether it repeats one, and whether it may fail."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from caveat.domain.points import as_points
from caveat.encoding.inputs import Cells
from caveat.model.simulated import ROWS_AT_ONCE, coordinates, row_keys
from caveat.model.state import Model

NEAR = 1e-4
"""In standard deviations: a row that was written with six digits, or in single precision, is still itself."""
NEAR_SHARE = 0.01
"""Of the spacing of the rows, where that is less."""
MIN_PROMISE = 1e-6


class Past:
    def __init__(self, model: Model) -> None:
        self.model = model
        constants = len(model.inputs.columns.constants)
        self.succeeded = np.pad(model.domain.anchors.points, ((0, 0), (0, constants)))
        self.failed = model.simulated.failed

    def screen(self, pool: Cells, pending: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Each row's key, and whether the row is complete, and neither simulated nor pending."""
        inputs, simulated = self.model.inputs, self.model.simulated
        keys = row_keys(pool, inputs)
        new = ~pd.Index(keys).isin(row_keys(pending, inputs))
        new &= ~simulated.includes(keys)
        known = np.vstack([self.succeeded, self.failed, coordinates(pending, inputs)])
        tree = KDTree(known[np.isfinite(known).all(axis=1)])
        near = min(NEAR, NEAR_SHARE * tree.n ** (-1 / tree.m))
        for start in range(0, len(pool), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            points = coordinates(pool.rows(rows), inputs)
            complete = (
                np.isfinite(points).all(axis=1) & ~inputs.encode(pool.rows(rows)).isnan().any(1).numpy()
            )
            distances, _ = tree.query(np.nan_to_num(points), p=np.inf, distance_upper_bound=near)
            new[rows] &= complete & np.isinf(distances)
        return keys, new

    def promise(self, cells: Cells) -> np.ndarray:
        """From 1 where simulations succeed to nearly 0 where half of them fail.

        The model's doubt is greatest where it has no results, so it would send every batch there.
        """
        points = as_points(self.model.inputs.encode(cells), self.model.inputs).nan_to_num()
        # A run is worth having where any target is to be had.
        success = np.ones((len(cells), len(self.model.targets.names)))
        for region in self.model.failures:
            success[:, region.targets] = (-region.log_odds(points)).sigmoid().numpy()[:, None]
        best = success.max(axis=1)
        return np.clip(2 * best - 1, 0, 1) ** 2 + MIN_PROMISE * best
