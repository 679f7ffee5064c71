"""The quantile that conformal prediction needs."""

import math

import numpy as np


def highest_level(groups: int | np.ndarray) -> float | np.ndarray:
    """No interval from this many exchangeable groups can promise more."""
    return groups / (groups + 1)


def conformal_quantile(scores: np.ndarray, level: float, groups: int | None = None) -> float:
    """A bound on a new score that holds with probability `level`; infinite if the scores are too few.

    Where scores come in `groups`, those are what is counted.
    """
    count = groups or len(scores)
    rank = math.ceil((count + 1) * level - 1e-9)
    if rank > count:
        return math.inf
    return float(np.sort(scores)[math.ceil(rank * len(scores) / count - 1e-9) - 1])
