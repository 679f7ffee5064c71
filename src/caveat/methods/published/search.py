"""The dynamic-aperture paper's search for where dropout should act at prediction, and at what rate."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd

from caveat.io.progress import Advance
from caveat.methods.recipe import Measure

RATES = np.geomspace(1e-6, 0.5, 13)
MAX_PLACEMENTS = 63
SEARCH_ROWS = 1000
SEARCH_PASSES = 16
FINALISTS = 3
FLOOR = 1e-6
"""Of the mean error. A logarithm needs it where no unit was dropped, or a prediction is exact."""


def placements(sites: list[str]) -> list[list[str]]:
    """Every non-empty set of up to six sites. Of more: each alone, all together, and a fixed sample."""
    if 2 ** len(sites) - 1 <= MAX_PLACEMENTS:
        return [list(chosen) for size in range(len(sites)) for chosen in combinations(sites, size + 1)]
    drawn = np.random.default_rng(0).random((4 * MAX_PLACEMENTS, len(sites))) < 0.5
    flags = [(True,) * len(sites), *map(tuple, np.eye(len(sites), dtype=bool)), *map(tuple, drawn)]
    sets = [[site for site, on in zip(sites, each, strict=True) if on] for each in dict.fromkeys(flags)]
    return list(filter(None, sets))[:MAX_PLACEMENTS]


def agreement(sigma: np.ndarray, error: np.ndarray, weights: np.ndarray | None = None) -> dict[str, float]:
    """How well bars follow absolute errors, both (rows, targets); NaN errors are skipped.

    Gives Pearson's r of the values and of their logarithms, and the RMS difference of their log₁₀.
    """
    weights = np.isfinite(error) * (1.0 if weights is None else weights[:, None])
    scored = weights.any(axis=0)
    weights = weights[:, scored] / weights[:, scored].sum(axis=0)
    pair = np.where(weights > 0, np.array([sigma, error])[..., scored], 0.0)
    pair = pair / ((weights * pair[1]).sum(axis=0) + 1e-300)
    logs = np.log10(np.maximum(pair, FLOOR))

    def pearson(values: np.ndarray) -> float:
        first, second = values - (weights * values).sum(axis=1, keepdims=True)
        size = np.sqrt((weights * first**2).sum(axis=0) * (weights * second**2).sum(axis=0))
        # A bar that never varies follows nothing.
        return float(np.mean((weights * first * second).sum(axis=0) / np.where(size > 1e-9, size, np.inf)))

    rmse = np.sqrt((weights * (logs[0] - logs[1]) ** 2).sum(axis=0)).mean()
    return {"pearson": pearson(pair), "log_pearson": pearson(logs), "rmse": float(rmse)}


Scorer = Callable[[list[str], float], dict[str, float]]
"""From sites and a rate to their `agreement`."""


def search(sites: list[str], rough: Scorer, advance: Advance) -> pd.DataFrame:
    """A line for each placement and rate."""
    lines, tried = [], placements(sites)
    for chosen in tried:
        lines += [{"sites": chosen, "rate": rate, **rough(chosen, rate)} for rate in RATES.tolist()]
        advance(1 / len(tried))
    return pd.DataFrame(lines)


def best(landscape: pd.DataFrame, measure: Measure, full: Scorer) -> tuple[list[str], float]:
    """A rough score favours the lucky, so the leaders are scored again in full."""
    sign = -1 if measure == "pearson" else 1
    leaders = landscape.loc[(sign * landscape[measure]).nsmallest(FINALISTS).index]
    finalists = [(list(sites), rate) for sites, rate in zip(leaders.sites, leaders.rate, strict=True)]
    return min(finalists, key=lambda finalist: sign * full(*finalist)[measure])
