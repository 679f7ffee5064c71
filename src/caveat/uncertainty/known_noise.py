"""Takes the known noise of held-out rows out of their errors, so that bars are of noise-free values."""

import numpy as np
from scipy import special

from caveat.uncertainty.scale import MATCHED_LEVEL

FACTOR_PRIOR = (np.log(1.5), 0.8)
"""The mean and the spread of the logarithm of the factor by which members understate their own variance."""
FACTORS = np.geomspace(1, 3000, 41)
"""None is under one: only rows that are precise enough to show it may narrow the bars, in calibration."""
SHARES = np.geomspace(1e-7, 30, 41)
"""Of the noise that members found, the part that the known noise does not explain. Each is as likely."""
DOF = 12.0
"""A few wild rows must not set the bars of all."""
MAX_ROWS = 3000


def split_variance(
    error: np.ndarray, known: np.ndarray, doubt: np.ndarray, noise: np.ndarray
) -> tuple[float, float]:
    """The posterior means of a and b, if each `error` has the variance `known` + a · `doubt` + b · `noise`.

    Where the known noise dwarfs the rest, the errors cannot tell, and the members' own doubt stands.
    """
    rows = np.random.default_rng(0).permutation(len(error))[:MAX_ROWS]
    error, known, doubt, noise = (each[rows] for each in (error, known, doubt, noise))
    log_posterior = np.empty((len(FACTORS), len(SHARES)))
    for line, factor in zip(log_posterior, FACTORS, strict=True):
        variance = known + factor * doubt + SHARES[:, None] * noise + 1e-30
        cost = np.log(variance) + (DOF + 1) * np.log1p(error**2 / variance / (DOF - 2))
        line[:] = -(cost.sum(axis=1) + ((np.log(factor) - FACTOR_PRIOR[0]) / FACTOR_PRIOR[1]) ** 2) / 2
    posterior = special.softmax(log_posterior)
    return float(FACTORS @ posterior.sum(axis=1)), float(SHARES @ posterior.sum(axis=0))


def as_squared_scale(variance: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """Of the Student-t that has the same 90 % interval as a Gaussian with this variance."""
    tail = (1 + MATCHED_LEVEL) / 2
    return variance * (special.ndtri(tail) / special.stdtrit(dof, tail)) ** 2
