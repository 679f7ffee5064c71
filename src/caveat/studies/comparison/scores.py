"""The paper's Tables 1 and 2. Each `± ` column is a standard error, from resampling whole groups."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from caveat.analysis.metrics import COVERAGE_LEVELS, interval_score
from caveat.methods.published.search import agreement
from caveat.studies.comparison.bars import against_error
from caveat.studies.comparison.split import SCORED

DRAWS = 200
LEVEL = 0.9
ERRORS = ("absolute", "relative")
NAMES = {"pearson": "Pearson", "log_pearson": "Pearson of logs", "rmse": "log-RMSE"}


def with_errors(figures: Callable[[np.ndarray], Mapping[str, float]], groups: pd.Series) -> dict[str, float]:
    """`figures` takes a weight for each row. All methods meet the same resamples."""
    codes, labels = pd.factorize(groups)
    counts = np.random.default_rng(0).multinomial(len(labels), np.full(len(labels), 1 / len(labels)), DRAWS)
    spread = pd.DataFrame([figures(count[codes].astype(float)) for count in counts])
    spread = spread.where(np.isfinite(spread)).std()
    line = {}
    for name, value in figures(np.ones(len(codes))).items():
        line[name], line[f"± {name}"] = value, spread[name]
    return line


def means_with_errors(by_row: pd.DataFrame, groups: pd.Series) -> dict[str, float]:
    values = by_row.to_numpy()
    with np.errstate(invalid="ignore"):
        return with_errors(
            lambda weights: dict(zip(by_row, weights @ values / weights.sum(), strict=True)), groups
        )


def coverages(truth: pd.Series, bars: pd.DataFrame | Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A column for each level: 100 where the row is covered, and else 0."""
    return pd.DataFrame(
        {
            f"{100 * level:.0f} %": 100.0 * truth.between(bars[f"lower {level}"], bars[f"upper {level}"])
            for level in COVERAGE_LEVELS
        }
    )


def agreement_table(bars: Mapping[str, pd.DataFrame], rows: pd.DataFrame) -> pd.DataFrame:
    """Table 1: how well each bar follows the plain network's error."""

    def line(method: str, part: pd.DataFrame, error: str) -> dict[str, float]:
        sigma, miss = against_error(bars[method], part, error)
        return with_errors(
            lambda weights: {NAMES[name]: value for name, value in agreement(sigma, miss, weights).items()},
            part.group,
        )

    return pd.DataFrame(
        {"error": error, "set": part, "method": method, **line(method, rows[rows.part == part], error)}
        for error in ERRORS
        for part in SCORED
        for method in bars
    )


def coverage_table(bars: Mapping[str, pd.DataFrame], rows: pd.DataFrame) -> pd.DataFrame:
    """Table 2, on the test rows, with scores of the 90 % interval.

    The rescaled one is stretched to cover 90 % of the validation rows, which shows what calibration can buy.
    """
    validation, test = (rows[rows.part == part] for part in SCORED)

    def line(method: pd.DataFrame) -> dict[str, float]:
        own = method.loc[test.index]
        by_row = coverages(test.truth, own)
        by_row["interval score"] = interval_score(
            test.truth, own[f"lower {LEVEL}"], own[f"upper {LEVEL}"], LEVEL
        )
        needed = ((validation.truth - method["mean"]).abs() / method.sigma).loc[validation.index]
        half = np.quantile(needed.fillna(0), LEVEL, method="higher") * own.sigma
        by_row["rescaled score"] = interval_score(test.truth, own["mean"] - half, own["mean"] + half, LEVEL)
        by_row["MAE"] = (test.truth - own["mean"]).abs()
        return means_with_errors(by_row, test.group)

    return pd.DataFrame({"method": name, **line(method)} for name, method in bars.items())
