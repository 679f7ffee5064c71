"""Each method's predictions and bars on the scored rows, as a table."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from caveat.analysis.metrics import COVERAGE_LEVELS
from caveat.io.progress import Advance, ignore
from caveat.surrogate import Surrogate

HELD_VALUES = 2**23


def member_bars(model: Surrogate, x: pd.DataFrame, advance: Advance = ignore, **dropout: Any) -> pd.DataFrame:
    """The paper's Eqs. 2 to 5: the members' `mean`, and their standard deviation as `sigma`."""
    rows = max(HELD_VALUES // ((model.members or 1) * dropout.get("passes", 1)), 1)
    pieces = []
    for start in range(0, len(x), rows):
        members = model.predict_members(x.iloc[start : start + rows], **dropout)
        pieces.append([members.mean(axis=0), members.std(axis=0)])
        advance(members.shape[1] / len(x))
    return pd.DataFrame(np.concatenate(pieces, axis=1).T, x.index, ["mean", "sigma"])


def with_gaussian_intervals(bars: pd.DataFrame) -> pd.DataFrame:
    for level in COVERAGE_LEVELS:
        half = special.ndtri((1 + level) / 2) * bars.sigma
        bars = bars.assign(**{f"lower {level}": bars["mean"] - half, f"upper {level}": bars["mean"] + half})
    return bars


def estimate_bars(model: Surrogate, x: pd.DataFrame) -> pd.DataFrame:
    estimate = model.estimate(x)
    columns = {"mean": estimate.mean, "sigma": estimate.std}
    for level in COVERAGE_LEVELS:
        columns[f"lower {level}"], columns[f"upper {level}"] = (each[:, 0] for each in estimate.bounds(level))
    return pd.DataFrame(columns, x.index)


def against_error(bars: pd.DataFrame, rows: pd.DataFrame, error: str) -> tuple[np.ndarray, np.ndarray]:
    """A method's bar, and the plain network's error that it should follow: both (rows, 1).

    For the "relative" `error`, one is divided by the prediction and the other by the truth.
    """
    sigma, miss = bars.sigma.loc[rows.index], (rows.truth - rows.plain).abs()
    if error == "relative":
        sigma, miss = sigma / bars["mean"].loc[rows.index].abs(), miss / rows.truth.abs()
    usable = np.isfinite(sigma) & np.isfinite(miss)
    return sigma.to_numpy()[:, None], miss.where(usable).to_numpy()[:, None]
