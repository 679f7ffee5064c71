"""The predictive distribution: a Student-t of each target, or of its logarithm."""

import warnings
from dataclasses import dataclass
from numbers import Real

import numpy as np
import torch
from scipy import special
from torch import Tensor

from caveat._util.logarithm import in_units, library_of
from caveat.errors import CaveatError, CaveatWarning
from caveat.uncertainty.conformal import highest_level

ONE_SIGMA = 0.6826894921370859


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise CaveatError(f"A level must lie between 0 and 1, such as 0.9; got {level}.")


def warn_if_infinite(level: float, groups: np.ndarray) -> None:
    if level > highest_level(fewest := int(groups.min())):
        warnings.warn(
            f"The {100 * level:g} % interval is infinite: {fewest} independent rows or groups support a "
            f"level of at most {fewest}/{fewest + 1}.",
            CaveatWarning,
            stacklevel=3,
        )


@dataclass(frozen=True)
class StudentT[Values: (np.ndarray, Tensor)]:
    """The distributions of an `Estimate`, (rows, targets), on arrays or on tensors."""

    centre: Values
    scale: Values
    dof: np.ndarray
    log: np.ndarray
    group_count: np.ndarray

    @property
    def mean(self) -> Values:
        return in_units(self.centre * 1, self.log)

    @property
    def std(self) -> Values:
        plain = self.scale * self.constant(np.sqrt(self.dof / (self.dof - 2)))
        if not self.log.any():
            return plain
        t = special.stdtrit(self.dof, (1 + ONE_SIGMA) / 2)
        return library_of(plain).where(self.constant(self.log), (self.at(t) - self.at(-t)) / 2, plain)

    def bounds(self, level: float) -> tuple[Values, Values]:
        check_level(level)
        t = np.where(
            level > highest_level(self.group_count), np.inf, special.stdtrit(self.dof, (1 + level) / 2)
        )
        return self.at(-t), self.at(t)

    def largest_error(self, level: float) -> Values:
        """How far the further bound of the interval is from the mean."""
        return self.bounds(level)[1] - self.mean

    def log_prob(self: StudentT[np.ndarray], y: np.ndarray) -> np.ndarray:
        value = np.log(y, where=self.log & (y > 0), out=y.copy())
        density = student_log_density((value - self.centre) / self.scale, self.dof) - np.log(self.scale)
        return np.where(self.log, np.where(y <= 0, -np.inf, density - value), density)

    def at(self, t: np.ndarray) -> Values:
        """The values at `t` scales from the centre."""
        return in_units(self.centre + self.scale * self.constant(t), self.log)

    def constant(self, values: np.ndarray) -> Values:
        return constant_like(self.centre, values)


def constant_like[Values: (np.ndarray, Tensor)](model: Values, values: np.ndarray) -> Values:
    return torch.tensor(values) if isinstance(model, Tensor) else values


def student_log_density(z: np.ndarray, dof: float | np.ndarray) -> np.ndarray:
    return -special.betaln(dof / 2, 0.5) - np.log(dof) / 2 - (dof + 1) / 2 * np.log1p(z**2 / dof)
