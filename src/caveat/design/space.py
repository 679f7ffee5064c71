"""The values that inputs may take, continuous, stepped or listed, and points drawn from them."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import inf, prod
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator
from scipy.stats import qmc

from caveat.errors import CaveatError

CANDIDATES = 10_000
MAX_LISTED_POINTS = 200_000
"""A finite space of up to so many points is listed whole, so that its last new point is still found."""
MAX_CANDIDATE_ROWS = 5_000_000
MAX_STEPS = 2**50
FORMS = "(low, high), (low, high, step), a list of values, or a table of low, high, step, log or values"


class Axis(BaseModel):
    """One input."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    low: FiniteFloat | None = None
    high: FiniteFloat | None = None
    step: Annotated[FiniteFloat, Field(gt=0)] | None = None
    log: bool = False
    """Whether to draw evenly in the logarithm."""
    values: Annotated[list[bool | int | FiniteFloat | str], Field(min_length=1)] | None = None
    categorical: bool = False
    """Whether numbers are only labels, as random seeds are. Text always is."""

    @classmethod
    def of(cls, name: str, given: Any) -> Axis:
        given = given.tolist() if isinstance(given, np.ndarray | np.generic | pd.Series) else given
        numbers = isinstance(given, list | tuple) and not any(isinstance(each, str | bool) for each in given)
        if numbers and isinstance(given, tuple):
            if len(given) not in (2, 3):
                raise CaveatError(f"The bounds of {name} must be {FORMS}; got {given!r:.80}.")
            given = dict(zip(("low", "high", "step"), given, strict=False))
        elif numbers and len(given) == 2:
            raise CaveatError(
                f"{name} = {given} could be a range or two values. In Python a tuple is a range; or write "
                f"{{low = {given[0]}, high = {given[1]}}} or {{values = {given}}}."
            )
        elif numbers and len(given) == 3 and _is_like_a_range(*given):
            raise CaveatError(
                f"{name} = {given} could be a stepped range or three values. In Python a tuple is a range; "
                f"or write {{low = {given[0]}, high = {given[1]}, step = {given[2]}}}, or sort the values."
            )
        elif not isinstance(given, Mapping | Axis):
            given = {"values": list(given) if isinstance(given, list | tuple | range) else [given]}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["type"] == "value_error":
                reason = problem["ctx"]["error"]
            elif problem["type"] == "extra_forbidden":
                reason = f"the keys are {', '.join(cls.model_fields)}"
            else:
                reason = f"{problem['loc'][0]}: {problem['msg'].lower()}"
            raise CaveatError(f"The bounds of {name} are not valid ({reason}); got {given!r:.80}.") from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.values is not None:
            if (self.low, self.high, self.step, self.log) != (None, None, None, False):
                raise ValueError("give either values or a range")
            if len(set(self.values)) < len(self.values):
                raise ValueError("values must differ")
        elif self.low is None or self.high is None or not 0 <= self.high - self.low < inf:
            raise ValueError("a range needs low and high, in that order")
        elif self.log and (self.low <= 0 or self.step):
            raise ValueError("a logarithmic range must be positive, and has no step")
        elif self.categorical and not self.step:
            raise ValueError("categories need values or a step")
        elif self.step and (self.high - self.low) / self.step > MAX_STEPS:
            raise ValueError("the step is too small for the range")
        return self

    @property
    def is_label(self) -> bool:
        return self.categorical or any(isinstance(value, str) for value in self.values or [])

    @property
    def count(self) -> float:
        """Of distinct values."""
        if self.low is None or self.high is None:
            return len(self.values or [])
        if self.step:
            return int((self.high - self.low) / self.step + 1e-9) + 1
        return inf if self.high > self.low else 1

    def at(self, shares: np.ndarray) -> np.ndarray:
        """The values at `shares`, from 0 up to but not including 1."""
        if self.low is None or self.high is None:
            # One type for all, so that a list of text and numbers survives a table.
            texts = any(isinstance(value, str) for value in self.values or [])
            return pd.Series(self.values, dtype=str if texts else None).to_numpy()[
                (shares * self.count).astype(int)
            ]
        if self.log:
            return (self.low * (self.high / self.low) ** shares).clip(self.low, self.high)
        if not self.step:
            return self.low + shares * (self.high - self.low)
        values = self.low + self.step * np.floor(shares * self.count)
        if self.low.is_integer() and self.step.is_integer() and np.abs(values).max(initial=0) < 2**53:
            return values.astype(np.int64)
        # As they would be typed: 0.3, not 0.30000000000000004.
        digits = 13 - int(np.log10(max(abs(self.low), abs(self.high), self.step)))
        return np.array([round(value, digits) + 0.0 for value in values.tolist()])

    def all_values(self) -> np.ndarray:
        return self.at((np.arange(self.count) + 0.5) / self.count)


def _is_like_a_range(*numbers: Any) -> bool:
    low, high, step = numbers
    return all(isinstance(each, Real) for each in numbers) and 0 < step <= high - low and step < high


def replace_axes(bounds: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Axis]:
    """Numbers that were only labels stay so."""
    axes = Space(bounds).axes
    for name, given in changes.items():
        label = name in axes and axes[name].categorical
        axis = Axis.of(name, given)
        axes[name] = Axis.of(name, axis.model_dump() | {"categorical": True}) if label else axis
    return axes


class Space:
    def __init__(self, bounds: Mapping[str, Any]) -> None:
        if not isinstance(bounds, Mapping) or not bounds:
            raise CaveatError(f"Bounds must map the name of each input to {FORMS}; got {bounds!r:.80}.")
        self.axes = {name: Axis.of(name, given) for name, given in bounds.items()}

    @property
    def names(self) -> list[str]:
        return list(self.axes)

    @property
    def labels(self) -> list[str]:
        return [name for name, axis in self.axes.items() if axis.is_label]

    @property
    def size(self) -> float:
        return prod(float(axis.count) for axis in self.axes.values())

    def fingerprint(self) -> dict[str, Any]:
        return {name: axis.model_dump(exclude_defaults=True) for name, axis in self.axes.items()}

    def candidates(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """Random points in random order, enough to choose `n` from."""
        if self.size <= MAX_LISTED_POINTS:
            return self.grid().sample(frac=1, random_state=rng, ignore_index=True)
        return self.at(rng.random((max(CANDIDATES, 20 * n), len(self.axes))))

    def spread(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """The same, but the first `n` are Sobol points, which cover the space evenly."""
        # Asking for a power of two gives the same first points, and no warning.
        shares = qmc.Sobol(len(self.axes), seed=rng).random_base2((n - 1).bit_length())[:n]
        return pd.concat([self.at(shares), self.candidates(n, rng)], ignore_index=True)

    def grid(self) -> pd.DataFrame:
        return pd.DataFrame(product(*(axis.all_values() for axis in self.axes.values())), columns=self.names)

    def grouped_candidates(self, n: int, group: Sequence[str], rng: np.random.Generator) -> pd.DataFrame:
        """Each draws the inputs in `group` once, and takes every combination of the others."""
        if len(scanned := [name for name in self.axes if name not in group]) == 0:
            return self.candidates(n, rng)
        within = Space({name: self.axes[name] for name in scanned})
        if n * within.size > MAX_CANDIDATE_ROWS:
            raise CaveatError(
                f"Inputs outside the group are scanned in full, so they need steps or values, and at most "
                f"{MAX_CANDIDATE_ROWS:,} rows in all; got {n * within.size:,.0f} from {', '.join(scanned)}."
            )
        count = min(MAX_CANDIDATE_ROWS / within.size, max(MAX_LISTED_POINTS / within.size, 20 * n))
        settings = Space({name: self.axes[name] for name in group}).candidates(n, rng).drop_duplicates()
        return settings[: int(count)].merge(within.grid(), how="cross")[self.names]

    def at(self, shares: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({name: axis.at(shares[:, j]) for j, (name, axis) in enumerate(self.axes.items())})
