"""Predictions along one input, with the others held at a typical training row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from caveat.errors import CaveatError
from caveat.estimate import DEFAULT_LEVEL
from caveat.report.checks import position_of
from caveat.surrogate import Surrogate
from caveat.tables.frames import listing
from caveat.tables.inputs import UNSEEN, Cells, with_features
from caveat.tables.targets import baseline_terms
from caveat.verdicts import VERDICTS, Tolerance

POINTS = 150
CANDIDATES = 24
MAX_CATEGORIES = 12
GRID_LEVELS = 10
LEAST_BEYOND = 0.15
"""As a share of the input's range: how far a slice goes past the furthest rehearsed distance."""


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
        inputs, targets = model.model_.inputs, model.model_.targets
        position_of(name, inputs.columns.varying, "input")
        labels = inputs.columns.categories.get(name)
        values = _sweep(model, name) if labels is None else np.array(labels[:MAX_CATEGORIES], object)
        rows = pd.DataFrame({**point, name: values})
        estimate = model.estimate(rows, tolerance, level)
        curves = np.stack([estimate.mean.reshape(len(rows), -1), *estimate.bounds(level)])
        # Beside a baseline that explains nearly all of a target, the band would be too thin to see.
        less_baseline = bool(targets.baseline) & ~targets.log
        if less_baseline.any():
            numbers = with_features(Cells.read(rows, inputs.columns), inputs.features)
            terms = np.nan_to_num(baseline_terms(targets.baseline, numbers, len(rows)), posinf=0, neginf=0)
            curves -= terms @ targets.coefficients * less_baseline
        mean, lower, upper = curves
        return cls(model, name, values, mean, lower, upper, estimate.trust, less_baseline)


def by_importance(model: Surrogate) -> list[str]:
    importance = model.summary_.importance
    return sorted(importance, key=lambda name: -importance[name])


def stretches(model: Surrogate, name: str) -> np.ndarray:
    """(stretches, 2): the first and last value of each part of a number input that the data cover."""
    inputs = model.model_.inputs
    position = inputs.columns.numbers.index(name)
    padded = model.model_.regions[0].domain.support.ends[position].reshape(-1, 2)
    values = inputs.decode_number(position, padded[np.unique(padded[:, 1], return_index=True)[1]])
    # The ends were stored in single precision, and 0 should not come back as 3e-9.
    noise = 1e-6 * (values if is_logarithmic(model, name) else np.ptp(values))
    seen = _nearest(values, model.model_.sample.numbers[name])
    return np.where(np.abs(seen - values) <= noise, seen, values)


def is_logarithmic(model: Surrogate, name: str) -> bool:
    inputs = model.model_.inputs
    return bool(inputs.log_floor[inputs.scaled.index(name)])


def typical_point(model: Surrogate, at: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A training row near the middle of the data, with the values in `at` in place of its own.

    The median of each input would not do: where inputs go together, no row may be near it.
    """
    needed, fitted = model.inputs_, model.model_
    columns, domain = fitted.inputs.columns, fitted.regions[0].domain
    central = np.argsort(np.square(domain.anchors - domain.anchors.mean(axis=0)).sum(axis=1))[:CANDIDATES]
    encoded = iter((domain.anchors[central] / domain.weights).T)
    found: dict[str, Any] = dict(columns.constants)
    for position, name in enumerate(columns.numbers):
        found[name] = _nearest(
            fitted.inputs.decode_number(position, next(encoded)), fitted.sample.numbers[name]
        )
    for name, labels in columns.categories.items():
        found[name] = np.array(labels, object)[np.argmax([next(encoded) for _ in labels], axis=0)]
    rows = pd.DataFrame(found)[needed]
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


def _sweep(model: Surrogate, name: str) -> np.ndarray:
    """Across the data, and on until the verdict is unreliable."""
    fitted = model.model_
    position, seen = fitted.inputs.columns.numbers.index(name), np.unique(fitted.sample.numbers[name])
    support = fitted.regions[0].domain.support
    low, high = support.ends[position, [0, -1]]
    rehearsed = 0.0 if fitted.widening is None else min(fitted.widening.max_gap, 1.0)
    beyond = (rehearsed + LEAST_BEYOND) * (high - low) + support.margins[position, [0, -1]].max()
    values = fitted.inputs.decode_number(position, np.linspace(low - beyond, high + beyond, POINTS))
    # A count has no values between whole numbers, and a formula of its parity no meaning there.
    if len(seen) > GRID_LEVELS and not (seen % 1).any():
        values = np.ceil(values)
    return np.union1d(values, stretches(model, name))


def _nearest(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    return among[np.abs(values[..., None] - among).argmin(axis=-1)]
