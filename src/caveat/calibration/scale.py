"""Fits a Student-t to held-out errors, with a squared scale that is a sum of the model's own variances."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special
from scipy.optimize import minimize

from caveat.calibration.quantile import conformal_quantile, highest_level

MATCHED_LEVEL = 0.9
MIN_DOF = 2.5
"""Nearer to 2, the standard deviation is all tail and says nothing about the usual error."""
MAX_DOF = 200.0
SHARE_PRIOR = 1.5
"""How far, in natural logarithms, a variance's weight is expected to stray from the others'."""
TREND_PRIOR = 0.4
TINY = 1e-15


@dataclass(frozen=True)
class Errors:
    """One target's held-out rows."""

    error: np.ndarray
    """The truth less the prediction."""
    censored: np.ndarray
    groups: np.ndarray
    variances: np.ndarray
    """(rows, parts)"""
    trend: np.ndarray
    """The standardised prediction: errors often grow with it."""


@dataclass(frozen=True)
class StudentScale:
    coefficients: np.ndarray
    slope: float
    dof: float

    def squared(self, rows: Errors) -> np.ndarray:
        return rows.variances @ self.coefficients * np.exp(self.slope * rows.trend)

    @classmethod
    def fit(cls, rows: Errors, expected: np.ndarray) -> Self:
        """By likelihood. The prior holds that the coefficients are `expected` times one common factor."""
        typical = np.abs(rows.error).mean() ** 2 + TINY**2
        error = np.where(np.abs(rows.error) < TINY, TINY, rows.error) / np.sqrt(typical)
        expected = expected / np.mean(np.sqrt(rows.variances @ expected)) ** 2
        parts = rows.variances * expected
        # Rows of one group are not independent evidence.
        evidence = np.sqrt(len(np.unique(rows.groups)) / len(error))
        start = np.zeros(len(expected) + 3)
        bounds = [(-12, 12)] * (len(expected) + 1) + [(-3, 3), (-4, np.log(MAX_DOF / 4))]
        best = minimize(_objective, start, (error, rows, parts, evidence), jac=True, bounds=bounds).x
        return cls(
            typical * expected * np.exp(best[:-3] + best[-3]), best[-2], MIN_DOF + 4 * np.exp(best[-1])
        )

    def scores(self, rows: Errors, rng: np.random.Generator) -> np.ndarray:
        """Errors in units of the scale. A lower bound is replaced by a draw from the tail above it."""
        z = rows.error / np.sqrt(self.squared(rows))
        tail = special.stdtr(self.dof, -z[rows.censored])
        z[rows.censored] = -special.stdtrit(self.dof, np.maximum(tail * rng.random(len(tail)), 1e-100))
        return z


def matching_factor(scores: np.ndarray, groups: np.ndarray, dof: float) -> float:
    """Stretches the scale so that the Student-t's 90 % interval is the conformal one."""
    count = len(np.unique(groups))
    level = min(MATCHED_LEVEL, float(highest_level(count)))
    return max(conformal_quantile(np.abs(scores), level, count) / special.stdtrit(dof, (1 + level) / 2), 1e-6)


def _objective(
    point: np.ndarray, error: np.ndarray, rows: Errors, parts: np.ndarray, evidence: float
) -> tuple[float, np.ndarray]:
    shares, (common, slope, shape) = point[:-3], point[-3:]
    dof = MIN_DOF + 4 * np.exp(shape)
    terms = parts * np.exp(shares)
    total = terms.sum(axis=1)
    log_variance = np.log(total) + common + slope * rows.trend
    z = error * np.exp(-log_variance / 2)
    loss = _losses(z, log_variance, dof, rows.censored)
    by_variance = 0.5 - 0.5 * (dof + 1) * z**2 / (dof + z**2)
    bounds = z[rows.censored]
    by_variance[rows.censored] = (
        -0.5 * bounds * np.exp(student_log_density(bounds, dof) + loss[rows.censored])
    )
    by_dof = (_losses(z, log_variance, dof * (1 + 1e-6), rows.censored).sum() - loss.sum()) / (dof * 1e-6)
    gradient = [
        *(by_variance / total) @ terms,
        by_variance.sum(),
        by_variance @ rows.trend,
        by_dof * (dof - MIN_DOF),
    ]
    precision = np.array([*[SHARE_PRIOR**-2] * len(shares), 0.0, TREND_PRIOR**-2, 0.7])
    return evidence * loss.sum() + precision @ point**2 / 2, evidence * np.array(gradient) + precision * point


def _losses(z: np.ndarray, log_variance: np.ndarray, dof: float, censored: np.ndarray) -> np.ndarray:
    loss = log_variance / 2 - student_log_density(z, dof)
    loss[censored] = -np.log(special.stdtr(dof, -z[censored]) + 1e-300)
    return loss


def student_log_density(z: np.ndarray, dof: float | np.ndarray) -> np.ndarray:
    return -special.betaln(dof / 2, 0.5) - np.log(dof) / 2 - (dof + 1) / 2 * np.log1p(z**2 / dof)
