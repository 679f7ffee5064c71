"""Holds the width of each interval to the error that the user can accept."""

from dataclasses import replace
from numbers import Real

import numpy as np
from torch import Tensor

from caveat.errors import CaveatError
from caveat.estimate import UNRELIABLE, Estimate
from caveat.options import Limit, Tolerance, for_each_target
from caveat.uncertainty.student_t import StudentT


def measure_width[Values: (np.ndarray, Tensor)](
    distribution: StudentT[Values], limits: tuple[np.ndarray, np.ndarray], level: float
) -> tuple[Values, Values]:
    """How far a bound of the interval is from the prediction, and how far it may be."""
    mean, (absolute, relative) = distribution.mean, limits
    allowed = distribution.constant(absolute) + distribution.constant(relative) * abs(mean)
    return distribution.largest_error(level), allowed


def judge_width(estimate: Estimate, tolerance: Tolerance, level: float) -> Estimate:
    """A row is unreliable if a bound of its interval is further from the prediction than the tolerance."""
    if tolerance is None:
        return estimate
    error, allowed = measure_width(estimate.distribution, read_tolerance(tolerance, estimate.targets), level)
    too_wide = error > allowed
    rows = np.flatnonzero(too_wide.any(axis=1) & (estimate.trust != UNRELIABLE))
    trust, reasons = estimate.trust.astype(object), estimate.trust_reason.astype(object)
    targets = too_wide[rows].argmax(axis=1)
    fields = (targets, error[rows, targets], allowed[rows, targets], reasons[rows])
    trust[rows] = UNRELIABLE
    reasons[rows] = [
        f"{estimate.targets[target]} may be off by {size:.3g} at {100 * level:g} %, "
        f"more than the tolerance of {limit:.3g}{earlier and '; '}{earlier}"
        for target, size, limit, earlier in zip(*(field.tolist() for field in fields), strict=True)
    ]
    return replace(estimate, trust=trust, trust_reason=reasons)


def read_tolerance(tolerance: Tolerance, targets: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The absolute and the relative tolerance of each target."""
    absolute, relative = np.array(
        [_read_limit(limit) for limit in for_each_target(tolerance, targets, "tolerance")]
    ).T
    return absolute, relative


def _read_limit(limit: Limit) -> tuple[float, float]:
    if limit is None:
        return np.inf, 0.0
    text = str(limit).strip()
    try:
        size = float(limit if isinstance(limit, Real) else text.removesuffix("%"))
    except ValueError:
        size = np.nan
    if not size > 0:
        raise CaveatError(
            f"A tolerance must be a positive number, or a percentage such as 5%; got {limit!r}."
        )
    return (0.0, size / 100) if text.endswith("%") else (size, 0.0)
