"""Finds the rows that belong together, so that no split puts a row on one side and its twin on the other."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from caveat._util.rows import first_rows

SAMPLE_ROWS = 50_000
MAX_COLUMNS = 40
MAX_STARTS = 6
MIN_CONFIGURATIONS = 3
MIN_LONE_VALUES = 10
"""Fewer values of one column are the levels of a grid."""
TIED_BELOW = 0.7
"""Columns vary together if they take fewer combinations than this share of what chance would give."""


def join_groups(designs: np.ndarray, named: np.ndarray) -> np.ndarray:
    """The user's groups, with those that share a design joined.

    Where most groups share designs, as when each repeats one scan, joining would leave nothing to
    hold out, and the groups stay as they are.
    """
    count = named.max() + 1
    links = coo_array(
        (np.ones(len(named), bool), (named, named[first_rows(designs)][designs])), (count, count)
    )
    joined, component = connected_components(links, directed=False)
    return pd.factorize(component[named] if 2 * joined > count else named)[0]


def find_configurations(
    table: list[np.ndarray], distinct: np.ndarray, numbers: int, rng: np.random.Generator
) -> list[int]:
    """The columns that define a configuration shared by many rows; none if rows do not share any.

    `distinct` lists a row for each design, and the first `numbers` columns are numbers. A
    configuration's columns repeat their values together, while the rest are scanned or drawn within it.
    """
    rows = rng.permutation(distinct)[:SAMPLE_ROWS]
    codes = [pd.factorize(column[rows])[0] for column in table]
    levels = np.array([column.max() + 1 for column in codes])
    repeating = [int(j) for j in np.argsort(-levels) if 1 < levels[j] <= len(rows) / 2][:MAX_COLUMNS]
    shuffled = {j: rng.permutation(codes[j]) for j in repeating}
    best: list[int] = []
    most = MIN_CONFIGURATIONS - 1
    for start in [j for j in repeating if j < numbers][:MAX_STARTS]:
        if start in best:
            continue
        columns, ids = [start], codes[start]
        for _ in range(2):
            for j in repeating:
                joint = pd.factorize(ids * levels[j] + codes[j])[0]
                by_chance = len(pd.unique(ids * levels[j] + shuffled[j]))
                if j not in columns and joint.max() + 1 <= min(TIED_BELOW * by_chance, len(rows) / 2):
                    columns, ids = [*columns, j], joint
        if most <= ids.max() and (len(columns) > 1 or _stands_alone(table[start][rows])):
            best, most = sorted(columns), ids.max() + 1
    return best


def _stands_alone(values: np.ndarray) -> bool:
    """One column also repeats because it is rounded, or scanned in even steps. Then it is just an input."""
    steps = np.diff(np.unique(values))
    even = np.mean(np.isclose(steps, np.median(steps), rtol=1e-3, atol=0)) >= 0.5
    return MIN_LONE_VALUES <= len(steps) + 1 < len(values) / 5 and not even
