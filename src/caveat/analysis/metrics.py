"""Scores of predictions and of their error bars. Lower is better, except for R² and coverage."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from caveat._util.numbers import r_squared, root_mean_square
from caveat.estimate import DEFAULT_LEVEL, VERDICTS, Estimate

COVERAGE_LEVELS = (0.68, 0.9, 0.95)
CRPS_QUANTILES = 200


def interval_score(y: np.ndarray, lower: np.ndarray, upper: np.ndarray, level: float) -> np.ndarray:
    """Winkler's score of each row: the width, and a penalty for a miss."""
    return upper - lower + 2 / (1 - level) * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0))


def crps(y: np.ndarray, quantile: Callable[[float], np.ndarray]) -> np.ndarray:
    """The continuous ranked probability score of each row, as twice the mean pinball loss of its quantiles.

    That form serves targets on a log scale too, which have no closed one.
    """
    total = np.zeros(y.shape)
    for probability in (np.arange(CRPS_QUANTILES) + 0.5) / CRPS_QUANTILES:
        error = y - quantile(probability).reshape(y.shape)
        total += np.maximum(probability * error, (probability - 1) * error)
    return 2 * total / CRPS_QUANTILES


def score(estimate: Estimate, y: Any, level: float = DEFAULT_LEVEL) -> pd.DataFrame:
    """A line for each target on all rows, then on the rows of each verdict that occurs.

    Rows with no true value or no prediction are not scored. `level` is that of the interval score.
    """
    y = estimate.as_truth(y)
    mean = estimate.mean.reshape(y.shape)
    scored = np.isfinite(y) & np.isfinite(mean)
    y = np.where(scored, y, np.nan)
    by_row = {
        "mae": np.abs(y - mean),
        "nll": -estimate.log_prob(y).reshape(y.shape),
        "crps": crps(y, estimate.quantile),
        "interval_score": interval_score(y, *estimate.bounds(level), level),
    }
    for nominal in COVERAGE_LEVELS:
        lower, upper = estimate.bounds(nominal)
        by_row[f"coverage_{100 * nominal:.0f}"] = (lower <= y) & (y <= upper)
    selections = {"all": np.ones(len(y), bool)} | {verdict: estimate.trust == verdict for verdict in VERDICTS}
    lines = []
    for position, target in enumerate(estimate.targets):
        for verdict, selected in selections.items():
            rows = selected & scored[:, position]
            if rows.any():
                truth, predicted = y[rows, position], mean[rows, position]
                means = {name: values[rows, position].mean() for name, values in by_row.items()}
                accuracy = {
                    "rmse": root_mean_square(truth - predicted),
                    "mae": means.pop("mae"),
                    "r2": r_squared(truth, predicted),
                }
                lines.append(
                    {"target": target, "verdict": verdict, "rows": int(rows.sum()), **accuracy, **means}
                )
    return pd.DataFrame(lines, columns=None if lines else ["target", "verdict"]).set_index(
        ["target", "verdict"]
    )
