"""Fits a Student-t to held-out errors, with a squared scale that is a sum of the model's own variances."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.optimize import minimize

from caveat.uncertainty.conformal import conformal_quantile, highest_level
from caveat.uncertainty.student_t import student_log_density

MATCHED_LEVEL = 0.9
MIN_DOF = 2.5
"""Nearer to 2, the standard deviation is all tail and says nothing about the usual error."""
MAX_DOF = 200.0
SHARE_PRIOR = 1.5
"""How far, in natural logarithms, a variance's weight is expected to stray from the others'."""
TREND_PRIOR = 0.4
"""The same for the change in the squared scale over one standard deviation of a trend."""
TINY = 1e-15


@dataclass(frozen=True)
class TargetErrors:
    """One target's held-out rows."""

    error: np.ndarray
    """The truth less the prediction."""
    censored: np.ndarray
    groups: np.ndarray
    variances: np.ndarray
    """(rows, parts)"""
    trends: np.ndarray
    """(rows, trends): quantities that the logarithm of the squared scale may follow."""


@dataclass(frozen=True)
class StudentScale:
    coefficients: np.ndarray
    slopes: np.ndarray
    dof: float

    def squared(self, rows: TargetErrors) -> np.ndarray:
        return rows.variances @ self.coefficients * np.exp(rows.trends @ self.slopes)

    @classmethod
    def fit(cls, rows: TargetErrors, expected: np.ndarray) -> Self:
        """By likelihood. The prior holds that the coefficients are `expected` times one common factor."""
        typical = np.abs(rows.error).mean() + TINY
        expected = expected / np.mean(np.sqrt(rows.variances @ expected)) ** 2
        units = np.maximum(rows.trends.std(axis=0), 0.05)
        standard = replace(
            rows,
            error=np.where(np.abs(rows.error) < TINY, TINY, rows.error) / typical,
            variances=rows.variances * expected,
            trends=rows.trends / units,
        )
        # Rows of one group are not independent evidence.
        evidence = np.sqrt(len(np.unique(rows.groups)) / len(rows.error))
        bounds = [(-12, 12), (-4, np.log(MAX_DOF / 4)), *[(-12, 12)] * len(expected), *[(-3, 3)] * len(units)]
        best = minimize(_objective, np.zeros(len(bounds)), (standard, evidence), jac=True, bounds=bounds).x
        common, dof, shares, slopes = _unpack(best, len(expected))
        return cls(typical**2 * expected * np.exp(common + shares), slopes / units, dof)

    def scores(self, rows: TargetErrors, rng: np.random.Generator) -> np.ndarray:
        """TargetErrors in units of the scale. A lower bound is replaced by a draw from the tail above it."""
        z = rows.error / np.sqrt(self.squared(rows))
        tail = special.stdtr(self.dof, -z[rows.censored])
        z[rows.censored] = -special.stdtrit(self.dof, np.maximum(tail * rng.random(len(tail)), 1e-100))
        return z


def matching_factor(scores: np.ndarray, groups: np.ndarray, dof: float) -> float:
    """Stretches the scale so that the Student-t's 90 % interval is the conformal one."""
    count = len(np.unique(groups))
    level = min(MATCHED_LEVEL, float(highest_level(count)))
    return max(conformal_quantile(np.abs(scores), level, count) / special.stdtrit(dof, (1 + level) / 2), 1e-6)


def _unpack(point: np.ndarray, parts: int) -> tuple[float, float, np.ndarray, np.ndarray]:
    """The common factor's logarithm, the degrees of freedom, each part's logarithm, and the slopes."""
    return point[0], MIN_DOF + 4 * np.exp(point[1]), point[2 : 2 + parts], point[2 + parts :]


def _objective(point: np.ndarray, rows: TargetErrors, evidence: float) -> tuple[float, np.ndarray]:
    """The negative log posterior and its gradient."""
    common, dof, shares, slopes = _unpack(point, rows.variances.shape[1])
    terms = rows.variances * np.exp(shares)
    total = terms.sum(axis=1)
    log_variance = np.log(total) + common + rows.trends @ slopes
    z = rows.error * np.exp(-log_variance / 2)
    loss = _losses(z, log_variance, dof, rows.censored)
    by_variance = 0.5 - 0.5 * (dof + 1) * z**2 / (dof + z**2)
    bounds = z[rows.censored]
    by_variance[rows.censored] = (
        -0.5 * bounds * np.exp(student_log_density(bounds, dof) + loss[rows.censored])
    )
    by_dof = (_losses(z, log_variance, dof * (1 + 1e-6), rows.censored).sum() - loss.sum()) / (dof * 1e-6)
    by_shares, by_slopes = (by_variance / total) @ terms, by_variance @ rows.trends
    gradient = np.array([by_variance.sum(), by_dof * (dof - MIN_DOF), *by_shares, *by_slopes])
    precision = np.array([0.0, 0.7, *[SHARE_PRIOR**-2] * len(shares), *[TREND_PRIOR**-2] * len(slopes)])
    return evidence * loss.sum() + precision @ point**2 / 2, evidence * gradient + precision * point


def _losses(z: np.ndarray, log_variance: np.ndarray, dof: float, censored: np.ndarray) -> np.ndarray:
    loss = log_variance / 2 - student_log_density(z, dof)
    loss[censored] = -np.log(special.stdtr(dof, -z[censored]) + 1e-300)
    return loss
