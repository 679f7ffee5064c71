"""Chooses the covariates that the size of the errors follows. Each gets a curve: a sum of ramps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from caveat.uncertainty.scale import StudentScale, TargetErrors

RAMPS = 10
"""Between quantiles of the covariate."""
MAX_CURVES = 6
STEEPENING = 0.3
"""The share of its width that a ramp keeps in the end."""
FALSE_CURVES = 0.5
"""How many covariates may be expected to pass the test by chance."""


class Ramps(NamedTuple):
    """Each goes from 0 at its `start` to 1 a `width` later. Covariate 0 is the prediction itself."""

    covariate: np.ndarray
    start: np.ndarray
    width: np.ndarray

    def at(self, covariates: np.ndarray) -> np.ndarray:
        return ((covariates[:, self.covariate] - self.start) / self.width).clip(0, 1)

    def cautious(self, rises: np.ndarray) -> Ramps:
        """A jump may lie anywhere along its ramp, so the side with the larger errors reaches further."""
        width = self.width * STEEPENING
        return Ramps(self.covariate, self.start + (self.width - width) * (rises < 0), width)


def fit_curves(
    rows: TargetErrors, covariates: np.ndarray, expected: np.ndarray
) -> tuple[Ramps, TargetErrors, StudentScale]:
    """Adds one curve after another, for as long as a covariate sorts the errors that remain by size."""
    ramps = Ramps(np.empty(0, int), np.empty(0), np.empty(0))
    student, order = StudentScale.fit(rows, expected), covariates.argsort(axis=0)
    places = np.linspace(0, len(order) - 1, RAMPS + 1).round().astype(int)
    ordered = np.take_along_axis(covariates, order, axis=0)
    knots, tied = ordered[places], ordered[:-1] == ordered[1:]
    varying = knots[0] < knots[-1]
    for _ in range(min(MAX_CURVES, varying.sum())):
        chances = _kuiper(student.pull(rows), order, tied, rows.evidence)
        chances[ramps.covariate] = 1
        best = int(np.argmin(np.where(varying, chances, np.inf)))
        if chances[best] >= FALSE_CURVES / varying.sum():
            break
        own = np.unique(knots[:, best])
        added = np.full(len(own) - 1, best), own[:-1], np.diff(own)
        ramps = Ramps(*map(np.concatenate, zip(ramps, added, strict=True)))
        rows = replace(rows, steps=ramps.at(covariates))
        student = StudentScale.fit(rows, expected)
    return ramps, rows, student


def _kuiper(values: np.ndarray, order: np.ndarray, tied: np.ndarray, evidence: float) -> np.ndarray:
    """For each `order`, the chance of a stretch of `values` that departs so far from their mean."""
    standard = (values - values.mean()) / (values.std() + 1e-300) * np.sqrt(evidence / len(values))
    sums = np.where(tied, 0, standard[order[:-1]].cumsum(axis=0))
    squared = np.maximum(sums.max(axis=0, initial=0) - sums.min(axis=0, initial=0), 1) ** 2
    return 2 * (4 * squared - 1) * np.exp(-2 * squared)
