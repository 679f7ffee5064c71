"""What earlier simulations say about a candidate: whether it repeats one, and whether it may fail."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestRegressor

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
        self.model, domain = model, model.domain.whole
        constants = len(model.inputs.columns.constants)
        self.succeeded = np.pad(domain.anchors / domain.weights, ((0, 0), (0, constants)))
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
        if not len(self.failed):
            return np.ones(len(cells))
        success = self._forest.predict(coordinates(cells, self.model.inputs).clip(-1e6, 1e6))
        return np.clip(2 * success - 1, 0, 1) ** 2 + MIN_PROMISE * success

    @cached_property
    def _forest(self) -> RandomForestRegressor:
        summary, sizes = self.model.summary, np.array([len(self.succeeded), len(self.failed)])
        # Both sets may be samples.
        weights = np.array([summary.rows - summary.skipped, summary.skipped]) / sizes
        forest = RandomForestRegressor(30, min_samples_leaf=2, random_state=0)
        points = np.vstack([self.succeeded, self.failed]).clip(-1e6, 1e6)
        return forest.fit(points, np.repeat([1.0, 0.0], sizes), np.repeat(weights, sizes))
