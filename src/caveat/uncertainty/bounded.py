"""The predictive distribution of targets with limits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from torch import Tensor

from caveat._util.logarithm import in_logs, in_units, library_of
from caveat.uncertainty.limits import Limits, clipped, pulled
from caveat.uncertainty.student_t import StudentT, constant_like

NODES = np.linspace(-6, 6, 33)
"""Of the trapezoidal rule, in normal scores."""
WEIGHTS = special.softmax(-(NODES**2) / 2)


@dataclass(frozen=True)
class Bounded[Values: (np.ndarray, Tensor)](StudentT[Values]):
    """What a Student-t has beyond a limit lies on that limit. A yes/no target has only its two limits.

    `centre` is the members' estimate of the mean, which stays the mean: moving it inside can only help.
    """

    limits: Limits

    @property
    def mean(self) -> Values:
        return self.limits.clip(in_units(self.centre, self.log))

    @property
    def std(self) -> Values:
        """A yes/no target has it as its scale."""
        std = super().std * self._where(self.limits.bounded & ~self.log, self._share_of_std(), 1.0)
        return self._where(self.limits.yes_no, self.scale, std)

    def bounds(self, level: float) -> tuple[Values, Values]:
        """Where nearly all of the mass is on one limit, they reach from it to the mean."""
        (lower, upper), mean, where = super().bounds(level), self.mean, library_of(self.centre).where
        return where(mean < lower, mean, lower), where(mean > upper, mean, upper)

    def largest_error(self, level: float) -> Values:
        (lower, upper), mean = self.bounds(level), self.mean
        return library_of(mean).maximum(upper - mean, mean - lower)

    def at(self, t: np.ndarray) -> Values:
        values = self.limits.clip(in_units(self._location + self.scale * self.constant(t), self.log))
        if not self.limits.yes_no.any():
            return values
        no, yes = map(self.constant, self.limits.no_and_yes)
        # The ends of an infinite interval are both answers, however sure the row is.
        above = self.constant(np.where(np.isinf(t), -t, special.stdtr(self.dof, -t)))
        answer = library_of(values).where(self._chance > above, yes, no)
        return self._where(self.limits.yes_no, answer + 0 * self.centre, values)

    def log_prob(self: Bounded[np.ndarray], y: np.ndarray) -> np.ndarray:
        """On a limit, the logarithm of a probability and not of a density."""
        (low, high), location, yes_no = self.limits.ends, self._location, self.limits.yes_no
        density = StudentT(location, self.scale, self.dof, self.log, self.group_count).log_prob(y)
        z = (in_logs(y, self.log) - location) / self.scale
        mass = np.where(
            yes_no,
            np.where(y == high, self._chance, 1 - self._chance),
            special.stdtr(self.dof, np.where(y == high, -z, z)),
        )
        impossible = (y < low) | (y > high) | (yes_no & ~np.isnan(z))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where((y == low) | (y == high), np.log(mass), np.where(impossible, -np.inf, density))

    @cached_property
    def _location(self) -> Values:
        return pulled(self.centre, self.limits.pull)

    @property
    def _chance(self) -> Values:
        no, yes = map(self.constant, self.limits.no_and_yes)
        return (self.centre - no) / (yes - no)

    def _share_of_std(self) -> Values:
        """That the limits leave. By quadrature, since a graph has no incomplete beta function."""
        nodes = -np.sign(NODES)[:, None] * special.stdtrit(self.dof, special.ndtr(-np.abs(NODES))[:, None])
        low, high = (self.constant(end) - self._location for end in self.limits.ends)
        median = clipped(0 * self.scale, low, high)
        first = second = 0 * median
        for weight, t in zip(WEIGHTS.tolist(), nodes, strict=True):
            offset = (clipped(self.scale * self.constant(t), low, high) - median) / self.scale
            first, second = first + weight * offset, second + weight * offset * offset
        # The constant keeps the slope of the root finite.
        return ((second - first * first) / self.constant(WEIGHTS @ nodes**2) + 1e-14) ** 0.5

    def _where(self, flags: np.ndarray, values: Values, others: Values | float) -> Values:
        return library_of(values).where(self.constant(flags), values, others)


def predictive[Values: (np.ndarray, Tensor)](
    plain: StudentT[Values], limits: Limits | None
) -> StudentT[Values]:
    if limits is None:
        return plain
    return Bounded(plain.centre, plain.scale, plain.dof, plain.log, plain.group_count, limits)


def as_chances(
    centre: Tensor, scale: Tensor, limits: Limits | None, doubt: Tensor | float = 0.0
) -> tuple[Tensor, Tensor]:
    """Gives each yes/no target its calibrated mean, and the standard deviation that this implies."""
    if limits is None or not limits.yes_no.any():
        return centre, scale
    centre = limits.expected(centre, doubt)
    no, yes, flags = (constant_like(centre, each) for each in (*limits.no_and_yes, limits.yes_no))
    std = (abs((centre - no) * (yes - centre)) + (1e-9 * (yes - no)) ** 2) ** 0.5
    return centre, std.where(flags, scale)
