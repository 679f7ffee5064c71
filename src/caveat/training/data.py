"""The rows that members are trained on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class TrainingSet:
    x: Tensor
    """Standardised inputs, (rows, inputs): the numbers first, then one column for each category."""
    y: Tensor
    """Standardised targets, (rows, targets); NaN where a run failed."""
    censored: Tensor
    """True where `y` is only a lower bound."""
    numbers: int
    """How many of the inputs are numbers."""
    augment: Callable[[np.ndarray, np.random.Generator], TrainingSet] | None = None
    """Gives new rows to train on in place of those at some positions."""
    origins: Tensor | None = None
    """Where each column of `x` has its input's zero, which a power law needs; NaN where it has none."""

    variances: Tensor | None = None
    """Where rows differ in their known noise: each value's, as a multiple of a typical one's."""
    weights: Tensor | None = None
    """How much each value's squared error then counts. It allows for the model's own error too."""

    def weighed(self, error: Tensor, rows: np.ndarray | slice = slice(None)) -> Tensor:
        return error if self.weights is None else error * self.weights[rows].sqrt()

    @property
    def unaugmented(self) -> Self:
        """For a rehearsal: new rows could lie in the very part of the inputs that it removes."""
        return replace(self, augment=None)

    def rows(self, index: np.ndarray) -> Self:
        by_row = {name: getattr(self, name) for name in ("x", "y", "censored", "variances", "weights")}
        return replace(
            self, augment=None, **{name: each[index] for name, each in by_row.items() if each is not None}
        )
