"""A prediction with its error bars and verdicts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from caveat.encoding.noise import read_noise
from caveat.encoding.targets import read_targets
from caveat.errors import CaveatError
from caveat.io.frames import find_column, has_names
from caveat.uncertainty.bounded import predictive
from caveat.uncertainty.known_noise import as_squared_scale
from caveat.uncertainty.limits import Limits
from caveat.uncertainty.student_t import StudentT, check_level, warn_if_infinite

TRUSTED, EXTRAPOLATED, UNRELIABLE = VERDICTS = ("trusted", "extrapolated", "unreliable")
"""A verdict's code is its place here."""
DEFAULT_LEVEL = 0.9


@dataclass(frozen=True, repr=False)
class Estimate:
    """For each row and target, a Student-t distribution of the target or of its logarithm, within any limits.

    `mean`, `std`, `epistemic`, `aleatoric` and the results of the methods are shaped like the `y` that
    was fitted, in its units. They are NaN for a row with a missing input.
    """

    targets: list[str]
    centre: np.ndarray
    """(rows, targets), like `scale` and `noise_share`."""
    scale: np.ndarray
    noise_share: np.ndarray
    dof: np.ndarray
    """One for each target, like `log` and `group_count`."""
    log: np.ndarray
    group_count: np.ndarray
    """How many independent groups the calibration rests on."""
    trust: np.ndarray
    """"trusted", "extrapolated" or "unreliable", for each row."""
    trust_reason: np.ndarray
    """Empty for a trusted row."""
    index: pd.Index
    flat: bool
    """Whether `y` was one-dimensional."""
    limits: Limits | None = None

    @property
    def distribution(self) -> StudentT[np.ndarray]:
        return predictive(
            StudentT(self.centre, self.scale, self.dof, self.log, self.group_count), self.limits
        )

    @property
    def mean(self) -> np.ndarray:
        """For a target on a log scale, the median."""
        return self._shaped(self.distribution.mean)

    @property
    def std(self) -> np.ndarray:
        """For a target on a log scale, half the 68 % interval."""
        return self._shaped(self.distribution.std)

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
        return self._shaped(self.distribution.at(special.stdtrit(self.dof, probability)))

    def interval(self, level: float = DEFAULT_LEVEL) -> tuple[np.ndarray, np.ndarray]:
        """The central interval. It is infinite, with a warning, at a level that the data cannot support."""
        lower, upper = self.bounds(level)
        warn_if_infinite(level, self.group_count)
        return self._shaped(lower), self._shaped(upper)

    def bounds(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """`interval` as (rows, targets), with no warning."""
        return self.distribution.bounds(level)

    def log_prob(self, y: Any) -> np.ndarray:
        """The log of the probability density at `y`, in its units; on a limit, of the probability itself."""
        return self._shaped(self.distribution.log_prob(self.as_truth(y)))

    def with_noise(self, noise: Any) -> Self:
        """For measurements that have these known standard deviations: a number, or shaped like `mean`."""
        if noise is None:
            return self
        sigma = read_noise(noise, self.targets, np.isfinite(self.centre))
        sigma = np.divide(sigma, self.distribution.mean, where=self.log, out=sigma)
        if self.limits is not None:
            sigma = np.where(self.limits.yes_no, 0.0, sigma)
        scale = np.hypot(self.scale, sigma * np.sqrt(as_squared_scale(np.ones(1), self.dof)))
        return replace(self, scale=scale, noise_share=1 - (1 - self.noise_share) * (self.scale / scale) ** 2)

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
