"""A prediction with its error bars and verdicts."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

from caveat.calibration.quantile import highest_level
from caveat.calibration.scale import student_log_density
from caveat.errors import CaveatError, CaveatWarning
from caveat.tables.frames import find_column, has_names
from caveat.tables.targets import read_targets

DEFAULT_LEVEL = 0.9
ONE_SIGMA = 0.6826894921370859
Values = TypeVar("Values", np.ndarray, Tensor)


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


def in_units(value: Values, log: np.ndarray) -> Values:
    """Undoes the logarithm of the targets that are on a `log` scale."""
    if not log.any():
        return value
    library, flags = _library(value), torch.tensor(log) if isinstance(value, Tensor) else log
    # Only an infinite level gives zero or infinity; an absurd input stays finite.
    bounded = library.where(abs(value) < np.inf, value.clip(-700, 700), value)
    return library.where(flags, library.exp(bounded), value)


def _library(values: Values) -> Any:
    return torch if isinstance(values, Tensor) else np


@dataclass(frozen=True)
class Students(Generic[Values]):
    """The distributions of an `Estimate`, (rows, targets), on arrays or on tensors."""

    centre: Values
    scale: Values
    dof: np.ndarray
    log: np.ndarray
    groups: np.ndarray

    @property
    def mean(self) -> Values:
        return in_units(self.centre * 1, self.log)

    @property
    def std(self) -> Values:
        plain = self.scale * self.constant(np.sqrt(self.dof / (self.dof - 2)))
        if not self.log.any():
            return plain
        t = special.stdtrit(self.dof, (1 + ONE_SIGMA) / 2)
        return _library(plain).where(self.constant(self.log), (self.at(t) - self.at(-t)) / 2, plain)

    def bounds(self, level: float) -> tuple[Values, Values]:
        check_level(level)
        t = np.where(level > highest_level(self.groups), np.inf, special.stdtrit(self.dof, (1 + level) / 2))
        return self.at(-t), self.at(t)

    def at(self, t: np.ndarray) -> Values:
        """The values at `t` scales from the centre."""
        return in_units(self.centre + self.scale * self.constant(t), self.log)

    def constant(self, values: np.ndarray) -> Values:
        return torch.tensor(values) if isinstance(self.centre, Tensor) else values


@dataclass(frozen=True, repr=False)
class Estimate:
    """For each row and target, a Student-t distribution of the target or of its logarithm.

    `mean`, `std`, `epistemic`, `aleatoric` and the results of the methods are shaped like the `y` that
    was fitted, in its units. They are NaN for a row with a missing input.
    """

    targets: list[str]
    centre: np.ndarray
    """(rows, targets), like `scale` and `noise_share`."""
    scale: np.ndarray
    noise_share: np.ndarray
    dof: np.ndarray
    """One for each target, like `log` and `groups`."""
    log: np.ndarray
    groups: np.ndarray
    """How many independent groups the calibration rests on."""
    trust: np.ndarray
    """"trusted", "extrapolated" or "unreliable", for each row."""
    trust_reason: np.ndarray
    """Empty for a trusted row."""
    index: pd.Index
    flat: bool
    """Whether `y` was one-dimensional."""

    @property
    def students(self) -> Students[np.ndarray]:
        return Students(self.centre, self.scale, self.dof, self.log, self.groups)

    @property
    def mean(self) -> np.ndarray:
        """For a target on a log scale, the median."""
        return self._shaped(self.students.mean)

    @property
    def std(self) -> np.ndarray:
        """For a target on a log scale, half the 68 % interval."""
        return self._shaped(self.students.std)

    @property
    def aleatoric(self) -> np.ndarray:
        """The part of `std` that is noise in the data. It adds to `epistemic` in quadrature."""
        return self.std * self._shaped(np.sqrt(self.noise_share))

    @property
    def epistemic(self) -> np.ndarray:
        """The part of `std` that more simulations would remove."""
        return self.std * self._shaped(np.sqrt(1 - self.noise_share))

    def quantile(self, probability: float) -> np.ndarray:
        check_level(probability)
        return self._shaped(self.students.at(special.stdtrit(self.dof, probability)))

    def interval(self, level: float = DEFAULT_LEVEL) -> tuple[np.ndarray, np.ndarray]:
        """The central interval. It is infinite, with a warning, at a level that the data cannot support."""
        lower, upper = self.bounds(level)
        warn_if_infinite(level, self.groups)
        return self._shaped(lower), self._shaped(upper)

    def bounds(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """`interval` as (rows, targets), with no warning."""
        return self.students.bounds(level)

    def log_prob(self, y: Any) -> np.ndarray:
        """The log of the probability density at `y`, in its units."""
        y = self.as_truth(y)
        value = np.log(y, where=self.log & (y > 0), out=y.copy())
        density = student_log_density((value - self.centre) / self.scale, self.dof) - np.log(self.scale)
        return self._shaped(np.where(self.log, np.where(y <= 0, -np.inf, density - value), density))

    def as_truth(self, y: Any) -> np.ndarray:
        """`y` as (rows, targets), NaN for a failed run. Columns that name the targets may be in any order."""
        if has_names(y) and {name.casefold() for name in y} & {name.casefold() for name in self.targets}:
            y = y[[find_column(y, name, self.targets) for name in self.targets]]
        values = read_targets(pd.DataFrame(y))
        if values.shape != self.centre.shape:
            raise CaveatError(f"y must have the shape {self.mean.shape}; got {np.shape(y)}.")
        return values

    def to_frame(self, level: float = DEFAULT_LEVEL) -> pd.DataFrame:
        """For each target `_pred`, `_std`, `_lower` and `_upper`, then `trust` and `trust_reason`."""
        fields = dict(
            zip(("pred", "std", "lower", "upper"), (self.mean, self.std, *self.interval(level)), strict=True)
        )
        columns = {
            f"{target}_{suffix}": values.reshape(self.centre.shape)[:, position]
            for position, target in enumerate(self.targets)
            for suffix, values in fields.items()
        }
        return pd.DataFrame({**columns, "trust": self.trust, "trust_reason": self.trust_reason}, self.index)

    def __repr__(self) -> str:
        verdicts = ", ".join(
            f"{count} {verdict}" for verdict, count in pd.Series(self.trust).value_counts().items()
        )
        return f"<Estimate of {', '.join(self.targets)}: {verdicts}>"

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self.flat else values
