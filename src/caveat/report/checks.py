"""Predictions beside true values: of test rows, or of the rows that the fit held out."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from caveat._util.numbers import r_squared, root_mean_square
from caveat.analysis.overview import HELD_OUT
from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL, VERDICTS, Estimate
from caveat.io.frames import find_column, has_names, listing
from caveat.model.arguments import read_censored
from caveat.model.tolerance import judge_width
from caveat.options import Tolerance
from caveat.surrogate import Surrogate

CONFIDENCE = 0.95


class Coverage(NamedTuple):
    share: float
    low: float
    """With `high`, a confidence interval for the share among many more rows of the kind."""
    high: float
    rows: int


class Checks:
    """`truth` and the other arrays are (rows, targets). Rows with one label in `groups` miss together."""

    def __init__(self, estimate: Estimate, y: Any, level: float = DEFAULT_LEVEL, groups: Any = None) -> None:
        self.estimate, self.level, self.truth = estimate, level, estimate.as_truth(y)
        self.lower, self.upper = estimate.bounds(level)
        self.mean = estimate.mean.reshape(self.truth.shape)
        self.scored = np.isfinite(self.truth) & np.isfinite(self.mean)
        self.covered = (self.lower <= self.truth) & (self.truth <= self.upper)
        self.groups = np.arange(len(self.truth))
        if groups is not None:
            labels = pd.DataFrame(groups)
            if len(labels) != len(self.truth):
                raise CaveatError(
                    f"groups needs a label for each of {len(self.truth)} rows; got {len(labels)}."
                )
            self.groups = labels.groupby(list(labels), dropna=False, sort=False).ngroup().to_numpy()

    @classmethod
    def held_out(cls, model: Surrogate, tolerance: Tolerance = None, level: float = DEFAULT_LEVEL) -> Self:
        """The sample that the model keeps: training rows, predicted by members that did not see them."""
        rows = model.overview_.held_out
        estimate = judge_width(rows.estimate, model.tolerance if tolerance is None else tolerance, level)
        return cls(estimate, rows.truth, level, rows.groups)

    @classmethod
    def on_test(
        cls,
        model: Surrogate,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        censored: Any = None,
        noise: Any = None,
        tolerance: Tolerance = None,
        level: float = DEFAULT_LEVEL,
    ) -> Self:
        """`y` and `groups` default to the columns of `X` that had those roles in the fit.

        A value that is `censored` is only a lower bound, and is not scored. `noise` is that of `y`.
        """
        if y is None and not has_names(X):
            raise CaveatError("Test rows need their targets, in y or in named columns of X; got neither.")
        if y is None:
            y = X[[find_column(X, name, model.inputs_) for name in model.targets_]]
        if groups is None and has_names(X) and model.summary_.grouped_by in X.columns:
            groups = X[model.summary_.grouped_by]
        estimate = model.estimate(X, tolerance, level, noise)
        truth = estimate.as_truth(y)
        known = np.flatnonzero(np.isfinite(truth).any(axis=1))
        truth[known] = np.where(read_censored(censored, truth.shape, known), np.nan, truth[known])
        checks = cls(estimate, truth, level, groups)
        if not checks.scored.any():
            raise CaveatError(f"A test needs a row with all inputs and a target; got none in {len(truth):,}.")
        return checks

    @property
    def targets(self) -> list[str]:
        return self.estimate.targets

    @cached_property
    def verdicts(self) -> dict[str, np.ndarray]:
        """The scored rows of each verdict that has some, best first."""
        found = {
            name: (self.estimate.trust == name) & self.scored.any(axis=1) for name in (HELD_OUT, *VERDICTS)
        }
        return {name: rows for name, rows in found.items() if rows.any()}

    @cached_property
    def residual(self) -> np.ndarray:
        """The truth less the prediction, on the scale that was modelled. −∞ where it has no logarithm."""
        return self.modelled - self.estimate.centre

    @cached_property
    def modelled(self) -> np.ndarray:
        """The truth on that scale."""
        log = self.estimate.log
        truth = np.log(self.truth, where=log & (self.truth > 0), out=self.truth.copy())
        return np.where(log & (self.truth <= 0), -np.inf, truth)

    def coverage(
        self, verdict: str | None = None, target: int | None = None, confidence: float = CONFIDENCE
    ) -> Coverage:
        """Over all verdicts and targets, unless one is given."""
        rows = slice(None) if verdict is None else self.verdicts[verdict]
        cells = rows, slice(None) if target is None else slice(target, target + 1)
        scored = self.scored[cells].sum(axis=1)
        hits, trials = (np.bincount(self.groups[rows], n) for n in (self.covered[cells].sum(axis=1), scored))
        return Coverage(*share_in_groups(hits, trials, confidence), int(np.count_nonzero(scored)))

    def scores(self, verdict: str | None = None) -> pd.DataFrame:
        """A line for each target that has rows to score. `modelled_rmse` is that of `residual`."""
        lines = {}
        for target, name in enumerate(self.targets):
            rows = self.scored[:, target] & (True if verdict is None else self.verdicts[verdict])
            if rows.any():
                truth, mean, residual = (
                    values[rows, target] for values in (self.truth, self.mean, self.residual)
                )
                finite = residual[np.isfinite(residual)]
                lines[name] = {
                    "rows": rows.sum(),
                    "rmse": root_mean_square(truth - mean),
                    "r2": r_squared(truth, mean),
                    "modelled_rmse": root_mean_square(finite) if len(finite) else np.nan,
                    "bar": np.median(self.upper[rows, target] - self.lower[rows, target]) / 2,
                    "coverage": self.covered[rows, target].mean(),
                }
        columns = ["rows", "rmse", "r2", "modelled_rmse", "bar", "coverage"]
        return pd.DataFrame(list(lines.values()), list(lines), columns)


def share_in_groups(hits: np.ndarray, trials: np.ndarray, confidence: float) -> tuple[float, float, float]:
    """The share of hits and Clopper and Pearson's interval for it, from the counts in each group.

    The trials are counted as the number of independent ones that would scatter as much as the groups do.
    """
    groups, total = np.count_nonzero(trials), trials.sum()
    if not groups:
        return np.nan, np.nan, np.nan
    share = hits.sum() / total
    variance = np.sum((hits - share * trials) ** 2) / total**2 * groups / max(groups - 1, 1)
    count = np.clip(share * (1 - share) / variance, groups, total) if groups > 1 and variance else groups
    k, tail = share * count, (1 - confidence) / 2
    low = special.betaincinv(k, count - k + 1, tail) if share > 0 else 0.0
    high = special.betaincinv(k + 1, count - k, 1 - tail) if share < 1 else 1.0
    return share, low, high


def position_of(name: str | None, names: list[str], kind: str = "target") -> int:
    """A name may be left out where there is no choice."""
    if name is None and len(names) == 1:
        return 0
    if name not in names:
        raise CaveatError(f"The {kind} must be one of {listing(names)}; got {name!r}.")
    return names.index(name)
