"""Finds the values that cannot be results: codes for a failed run, and others that dwarf their column."""

import math
import re

import numpy as np
import pandas as pd

GROSS = 100.0
"""How many times further from the median than all that are kept."""
MAX_SHARE = 0.1
MIN_VALUES = 8
"""Among the rest. Fewer are the levels of a scan, which may well be decades apart."""
CODE = re.compile(r"-1|-9{1,}(\.9+)?|9{3,}(\.9+)?")


def find_outliers(values: np.ndarray, coded: bool) -> np.ndarray:
    """Flags some of the `values`, of which those that are not finite are ignored.

    If they may be `coded`, any number of rows can hold a usual code, such as −1, that stands well apart.
    """
    ordered = np.sort(values[np.isfinite(values)])
    flags = np.zeros(len(values), bool)
    for end in ordered[[0, -1]] if coded and len(ordered) else ():
        rest = ordered[ordered != end]
        if CODE.fullmatch(f"{end:.10g}") and _is_varied(rest) and _stands_apart(end, rest):
            flags |= values == end
            ordered = rest
    if not _is_varied(ordered):
        return flags
    median = ordered[len(ordered) // 2]
    distances = np.sort(np.abs(ordered / 2 - median / 2))
    first = len(distances) - 1 - math.ceil(MAX_SHARE * len(distances))
    for last in first + np.flatnonzero(distances[first + 1 :] / GROSS > distances[first:-1]):
        known = np.isfinite(values) & ~flags
        far = known & (np.abs(values / 2 - median / 2) > distances[last])
        rest = values[known & ~far]
        if _is_varied(rest) and not (_on_log(values[far], rest) or _in_tail(distances[: last + 2])):
            return flags | far
    return flags


def _on_log(far: np.ndarray, rest: np.ndarray) -> bool:
    """A positive quantity that spans decades is judged by its logarithm."""
    if min(far.min(), rest.min()) <= 0:
        return False
    return bool(np.abs(np.log(far) - np.log(rest.max())).min() < np.ptp(np.log(rest)))


def _in_tail(distances: np.ndarray) -> bool:
    """As on a peak's flanks, these sorted distances span a larger factor than their last step."""
    logs = np.log(distances[distances > 0])
    return bool(logs[-1] - logs[-2] < logs[-2] - logs[len(logs) // 10])


def _is_varied(values: np.ndarray) -> bool:
    return len(pd.unique(values[:: 1 + len(values) // 1000])) >= MIN_VALUES


def _stands_apart(code: float, rest: np.ndarray) -> bool:
    """By more than the range of the rest, or by its sign and far more than their spacing."""
    gap = np.abs(rest[[0, -1]] - code).min()
    return bool(
        gap > np.ptp(rest)
        or (code < 0 <= rest[0] and rest[min(MIN_VALUES, len(rest) - 1)] - rest[0] < gap and (rest % 1).any())
    )
