"""Finds rows that repeat a design, exactly or but for rounding, as after a trip through another file."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from caveat._util.rows import distinct_rows, first_rows

MAX_SEARCHED_DESIGNS = 50_000
"""In a larger table only exact repeats are found; its networks have too few weights to memorise rows."""
NEAR = 0.01
"""As a share of the spacing that the designs would have if they were spread evenly."""
MAX_COPIES = 20
"""More designs than this in a chain are a fine scan, not copies."""
NEIGHBOURS = 4
SAME_TARGET = 1e-3


def find_designs(x: np.ndarray) -> np.ndarray:
    """Numbers the designs in the standardised inputs `x`, in order of first appearance."""
    exact = distinct_rows(x)
    count = exact.max() + 1
    if not 2 < count <= MAX_SEARCHED_DESIGNS:
        return exact
    points = x[first_rows(exact)]
    spacing = np.median(pdist(points[:: 1 + count // 300])) * count ** (-1 / x.shape[1])
    distances, others = KDTree(points).query(points, 1 + NEIGHBOURS, distance_upper_bound=NEAR * spacing)
    rows, ranks = np.nonzero(np.isfinite(distances))
    links = coo_array((np.ones(len(rows), bool), (rows, others[rows, ranks])), (count, count))
    cluster = connected_components(links, directed=False)[1]
    merged = np.where(np.bincount(cluster)[cluster] <= MAX_COPIES, cluster, count + np.arange(count))
    return pd.factorize(merged[exact])[0]


def find_originals(designs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row, the first of its design that has the same standardised targets `y`."""
    if designs.max() + 1 == len(designs):
        return designs
    leader = y[first_rows(designs)[designs]]
    rounded = np.isclose(y, leader, rtol=0, atol=SAME_TARGET, equal_nan=True).all(axis=1, keepdims=True)
    twins = distinct_rows(np.column_stack([designs, np.where(rounded, leader, y)]))
    return first_rows(twins)[twins]
