"""The values that a parameter may take: one, a list, or a range."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Discriminator, Field, PositiveFloat, Tag, model_validator

from caveat.aperture.study.sections import Section, listed
from caveat.errors import CaveatError

MOST_STEPS = 1_000_000


class Range(Section):
    low: float
    high: float
    step: PositiveFloat | None = None
    """The spacing of the grid. Random and Sobol points take any value between the ends."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low must not exceed high; got {self.low:g} and {self.high:g}")
        return self

    def values(self) -> list[float]:
        """The grid, in steps of 1 if none is given."""
        step = self.step or 1.0
        steps = (self.high - self.low) / step
        if steps > MOST_STEPS:
            raise CaveatError(f"A range must have at most {MOST_STEPS:,} steps; got {steps:.3g}.")
        return [float(f"{self.low + step * k:.12g}") for k in np.arange(int(steps + 1e-9) + 1)]


def _form(value: Any) -> str:
    return "<range>" if isinstance(value, dict | Range) else "<values>"


Parameter = Annotated[
    Annotated[Range, Tag("<range>")]
    | Annotated[list[float], Field(min_length=1), BeforeValidator(listed), Tag("<values>")],
    Discriminator(_form),
]
