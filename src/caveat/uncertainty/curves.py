"""Chooses the covariates that the size of the errors follows. Each gets a curve: a sum of ramps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from caveat.uncertainty.scale import StudentScale, TargetErrors

RAMPS = 10
"""Between quantiles of the covariate."""
MAX_CURVES = 6
STEEPEST, SURE_ROWS = 0.2, 1000
"""A ramp keeps from this share of its width, in a small table, to all of it with so many rows."""


class Ramps(NamedTuple):
    """Each goes from 0 at its `start` to 1 a `width` later. Covariate 0 is the prediction itself."""

    covariate: np.ndarray
    start: np.ndarray
    width: np.ndarray

    def at(self, covariates: np.ndarray) -> np.ndarray:
        return ((covariates[:, self.covariate] - self.start) / self.width).clip(0, 1)

    def cautious(self, rises: np.ndarray, rows: int) -> Ramps:
        """Few rows leave open where on its ramp a jump lies, so the larger errors reach further."""
        width = self.width * np.clip(rows / SURE_ROWS, STEEPEST, 1)
        return Ramps(self.covariate, self.start + (self.width - width) * (rises < 0), width)


def fit_curves(
    rows: TargetErrors, covariates: np.ndarray, expected: np.ndarray
) -> tuple[Ramps, TargetErrors, StudentScale]:
    """Adds one curve after another, for as long as a covariate sorts the errors that remain by size."""
    ramps = Ramps(np.empty(0, int), np.empty(0), np.empty(0))
    student, order = StudentScale.fit(rows, expected), covariates.argsort(axis=0)
    places = np.linspace(0, len(order) - 1, RAMPS + 1).round().astype(int)
    knots = np.take_along_axis(covariates, order[places], axis=0)
    # Equal values stay together, as a category's do.
    ends = np.array([np.zeros(knots.shape[1], int), *((covariates <= each).sum(axis=0) for each in knots)])
    varying = knots[0] < knots[-1]
    for _ in range(min(MAX_CURVES, varying.sum())):
        chances = _scan(student.pull(rows), order, ends, rows.evidence)
        chances[ramps.covariate] = 1
        best = int(np.argmin(np.where(varying, chances, np.inf)))
        # A curve that passes by chance costs little, as its prior keeps it flat.
        if chances[best] >= 1 / (varying.sum() + 1):
            break
        own = np.unique(knots[:, best])
        added = np.full(len(own) - 1, best), own[:-1], np.diff(own)
        ramps = Ramps(*map(np.concatenate, zip(ramps, added, strict=True)))
        rows = replace(rows, steps=ramps.at(covariates))
        student = StudentScale.fit(rows, expected)
    return ramps, rows, student


def _scan(values: np.ndarray, order: np.ndarray, ends: np.ndarray, evidence: float) -> np.ndarray:
    """For each `order`, the chance that `values` between two of the `ends` depart so far from their mean."""
    standard = (values - values.mean()) / (values.std() + 1e-300) * np.sqrt(evidence / len(values))
    sums = np.take_along_axis(np.pad(standard[order].cumsum(axis=0), ((1, 0), (0, 0))), ends, axis=0)
    share = np.abs(ends[:, None] - ends) / len(values)
    z = np.abs(sums[:, None] - sums) / np.sqrt(np.maximum(share * (1 - share), 1 / len(values)))
    stretches = np.count_nonzero(np.diff(ends, axis=0), axis=0)
    return special.ndtr(-z.max(axis=(0, 1))) * stretches * (stretches - 1)
