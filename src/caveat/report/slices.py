"""Predictions along one input, with the others held at a typical training row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from caveat.encoding.inputs import UNSEEN, Cells
from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL, VERDICTS
from caveat.io.frames import listing
from caveat.options import Tolerance
from caveat.report.checks import position_of
from caveat.surrogate import Surrogate

POINTS = 150
CANDIDATES = 24
MAX_CATEGORIES = 12

type Point = dict[str, Any]
"""A value for each input."""


@dataclass(frozen=True)
class Slice:
    """`mean`, `lower` and `upper` are (values, targets), less the baseline where `less_baseline` says so."""

    model: Surrogate
    name: str
    values: np.ndarray
    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    trust: np.ndarray
    less_baseline: np.ndarray

    @classmethod
    def through(
        cls,
        model: Surrogate,
        point: Mapping[str, Any],
        name: str,
        tolerance: Tolerance = None,
        level: float = DEFAULT_LEVEL,
    ) -> Self:
        overview = model.overview_
        position_of(name, overview.columns.varying, "input")
        labels = overview.columns.categories.get(name)
        values = overview.sweep(name, POINTS) if labels is None else np.array(labels[:MAX_CATEGORIES], object)
        rows = pd.DataFrame({**point, name: values})
        estimate = model.estimate(rows, tolerance, level)
        curves = np.stack([estimate.mean.reshape(len(rows), -1), *estimate.bounds(level)])
        # Beside a baseline that explains nearly all of a target, the band would be too thin to see.
        less_baseline = overview.has_baseline & ~overview.log_targets
        if less_baseline.any():
            curves -= np.nan_to_num(overview.baseline(rows), posinf=0, neginf=0) * less_baseline
        mean, lower, upper = curves
        return cls(model, name, values, mean, lower, upper, estimate.trust, less_baseline)


def by_importance(model: Surrogate) -> list[str]:
    importance = model.summary_.importance
    return sorted(importance, key=lambda name: -importance[name])


def typical_point(model: Surrogate, at: Mapping[str, Any] | None = None) -> Point:
    """A training row near the middle of the data, with the values in `at` in place of its own.

    The median of each input would not do: where inputs go together, no row may be near it.
    """
    needed, columns = model.inputs_, model.overview_.columns
    rows = model.overview_.central_rows(CANDIDATES)[needed]
    ranks = [VERDICTS.index(verdict) for verdict in model.estimate(rows, tolerance=np.inf).trust]
    point = rows.iloc[int(np.argmin(ranks))].to_dict()
    for name, value in (at or {}).items():
        position_of(name, needed, "input")
        point[name] = value if name in columns.categories else pd.to_numeric(value, errors="coerce")
    for name, code in Cells.read(pd.DataFrame([point]), columns).codes.items():
        if code == UNSEEN:
            known = listing(columns.categories[name])
            raise CaveatError(f"Slices need a known {name} ({known}); got {point[name]!r}.")
    if at and np.isnan((estimate := model.estimate(pd.DataFrame([point]))).centre).any():
        raise CaveatError(f"Slices need a point with a prediction; got one where {estimate.trust_reason[0]}.")
    return point
