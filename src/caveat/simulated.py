"""What a model remembers of the rows that were simulated, so that none is suggested again."""

from typing import Self

import numpy as np

from caveat.records import Record
from caveat.tables.inputs import Cells


class Simulated(Record):
    @classmethod
    def of(cls, cells: Cells, trained: np.ndarray, rng: np.random.Generator) -> Self:
        """`cells` has the failed runs too; `trained` are the positions of the others."""
        return cls()
