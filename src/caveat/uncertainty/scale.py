"""Fits a Student-t to held-out errors: its squared scale is a sum of variances, times some curves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import minimize

from caveat.uncertainty.conformal import conformal_quantile, highest_level
from caveat.uncertainty.student_t import student_log_density

MATCHED_LEVEL = 0.9
MIN_DOF, MAX_DOF = 2.5, 200.0
"""Nearer to 2, the standard deviation is all tail and says nothing about the usual error."""
SHARE_PRIOR = 1.5
"""How far, in natural logarithms, a variance's weight is expected to stray from the others'."""
STEP_PRIOR = 0.6
"""The same for each step of a curve. Its tails are heavy, so that a curve can jump where the noise does."""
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
    steps: np.ndarray
    """(rows, steps), from 0 to 1. The logarithm of the squared scale rises with each."""

    def slopes(self, terms: np.ndarray) -> np.ndarray:
        """Of that logarithm, by the logarithm of each of the `terms` of the sum, and by each rise."""
        return np.hstack([terms / terms.sum(axis=1, keepdims=True), self.steps])

    @cached_property
    def evidence(self) -> float:
        """Of one row, as rows of one group are not independent."""
        return float(np.sqrt(len(np.unique(self.groups)) / len(self.error)))


@dataclass(frozen=True)
class StudentScale:
    coefficients: np.ndarray
    rises: np.ndarray
    dof: float

    def squared(self, rows: TargetErrors) -> np.ndarray:
        return rows.variances @ self.coefficients * np.exp(rows.steps @ self.rises)

    @classmethod
    def fit(cls, rows: TargetErrors, expected: np.ndarray) -> Self:
        """By likelihood. The prior holds that the coefficients are `expected` times one common factor."""
        typical, middle = np.abs(rows.error).mean() + TINY, rows.steps.mean(axis=0)
        expected = expected / np.mean(np.sqrt(rows.variances @ expected)) ** 2
        standard = replace(
            rows,
            error=np.where(np.abs(rows.error) < TINY, TINY, rows.error) / typical,
            variances=rows.variances * expected,
            steps=rows.steps - middle,
        )
        bounds = [(-30, 12), (-4, np.log(MAX_DOF / 4)), *[(-12, 12)] * (len(expected) + len(middle))]
        best = minimize(_objective, np.zeros(len(bounds)), (standard,), jac=True, bounds=bounds, tol=1e-6)
        common, dof, shares, rises = _unpack(best.x, len(expected))
        return cls(typical**2 * expected * np.exp(common + shares - middle @ rises), rises, dof)

    def scores(self, rows: TargetErrors, rng: np.random.Generator) -> np.ndarray:
        """Errors in units of the scale. A lower bound is replaced by a draw from the tail above it."""
        z = rows.error / np.sqrt(self.squared(rows))
        tail = special.stdtr(self.dof, -z[rows.censored])
        z[rows.censored] = -special.stdtrit(self.dof, np.maximum(tail * rng.random(len(tail)), 1e-100))
        return z

    def pull(self, rows: TargetErrors) -> np.ndarray:
        """The derivative of each row's log-likelihood by the logarithm of its squared scale."""
        return _pull(rows.error / np.sqrt(self.squared(rows)), self.dof, rows.censored)

    def flattery(self, rows: TargetErrors) -> tuple[np.ndarray, np.ndarray]:
        """By how much each row's own group raised that logarithm, and its variance; by one Newton step."""
        design = np.insert(rows.slopes(rows.variances * self.coefficients), 0, 1, axis=1)
        priors = [1e-9, *[SHARE_PRIOR**-2] * len(self.coefficients), *_step_precision(self.rises)]
        weight = rows.evidence * information(self.dof)
        solved = np.linalg.solve(weight * design.T @ design + np.diag(priors), design.T).T
        pulls = pd.DataFrame(design * self.pull(rows)[:, None]).groupby(rows.groups).transform("sum")
        variance = (solved * design).sum(axis=1)
        step = rows.evidence * (solved * pulls.to_numpy()).sum(axis=1)
        return step / (1 - weight * variance).clip(min=0.1), variance


def information(dof: float) -> float:
    """Fisher's, of one row about the logarithm of its squared scale."""
    return dof / (2 * dof + 6)


def matching_factor(scores: np.ndarray, groups: np.ndarray, dof: float) -> float:
    """Stretches the scale so that the Student-t's 90 % interval is the conformal one."""
    count = len(np.unique(groups))
    level = min(MATCHED_LEVEL, float(highest_level(count)))
    return max(conformal_quantile(np.abs(scores), level, count) / special.stdtrit(dof, (1 + level) / 2), 1e-6)


def _unpack(point: np.ndarray, parts: int) -> tuple[float, float, np.ndarray, np.ndarray]:
    """The common factor's logarithm, the degrees of freedom, each part's logarithm, and the rises."""
    return point[0], MIN_DOF + 4 * np.exp(point[1]), point[2 : 2 + parts], point[2 + parts :]


def _step_precision(rises: np.ndarray) -> np.ndarray:
    """Times a rise, the slope of the negative log density of Cauchy's prior."""
    return 2 / (STEP_PRIOR**2 + rises**2)


def _objective(point: np.ndarray, rows: TargetErrors) -> tuple[float, np.ndarray]:
    """The negative log posterior and its gradient."""
    common, dof, shares, rises = _unpack(point, rows.variances.shape[1])
    terms = rows.variances * np.exp(shares)
    log_variance = (np.log(terms.sum(axis=1)) + common + rows.steps @ rises).clip(-200, 200)
    z = rows.error * np.exp(-log_variance / 2)
    loss, by_variance = _losses(z, log_variance, dof, rows.censored), -_pull(z, dof, rows.censored)
    by_dof = (_losses(z, log_variance, dof * (1 + 1e-6), rows.censored).sum() - loss.sum()) / (dof * 1e-6)
    gradient = np.concatenate(
        [[by_variance.sum(), by_dof * (dof - MIN_DOF)], by_variance @ rows.slopes(terms)]
    )
    # The logarithm of the degrees of freedom has the same prior as a share's.
    normal = point[1 : 2 + len(shares)] / SHARE_PRIOR
    prior = normal @ normal / 2 + np.log1p((rises / STEP_PRIOR) ** 2).sum()
    by_prior = np.concatenate([[0.0], normal / SHARE_PRIOR, rises * _step_precision(rises)])
    return rows.evidence * loss.sum() + prior, rows.evidence * gradient + by_prior


def _pull(z: np.ndarray, dof: float, censored: np.ndarray) -> np.ndarray:
    pull, bounds = 0.5 * (dof + 1) * z**2 / (dof + z**2) - 0.5, z[censored]
    pull[censored] = (
        0.5 * bounds * np.exp(student_log_density(bounds, dof)) / (special.stdtr(dof, -bounds) + 1e-300)
    )
    return pull


def _losses(z: np.ndarray, log_variance: np.ndarray, dof: float, censored: np.ndarray) -> np.ndarray:
    loss = log_variance / 2 - student_log_density(z, dof)
    loss[censored] = -np.log(special.stdtr(dof, -z[censored]) + 1e-300)
    return loss
