"""The categories, and combinations of them, that have enough rows for the calibration to speak for them."""

from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat._util.rows import distinct_rows, first_rows
from caveat.encoding.inputs import Cells
from caveat.io.records import Array, Record

MIN_GROUPS = 5
USUAL_SHARE = 0.9
"""If fewer rows than this are in well-seen combinations, the calibration has seen rare ones."""
RADIX, MODULUS = 1009, 2**49 - 81
"""A combination's codes are the digits of its key. Past four columns the key is a hash, which fits int64."""


class SeenCategories(Record):
    columns: list[str]
    codes: Array
    """(combinations, columns)"""

    def lacks(self, codes: Tensor) -> Tensor:
        """`codes` is (rows, columns)."""
        places, keys = self._keys
        return ~torch.isin((codes * places).sum(dim=1), keys)

    @cached_property
    def _keys(self) -> tuple[Tensor, Tensor]:
        places = torch.tensor([pow(RADIX, digit, MODULUS) for digit in range(len(self.columns))])
        return places, (torch.from_numpy(self.codes) * places).sum(dim=1)

    @classmethod
    def find(cls, cells: Cells, groups: np.ndarray) -> list[Self]:
        """For each category column, then for all of them together."""
        found = []
        for columns in [[name] for name in cells.codes] + [list(cells.codes)] * (len(cells.codes) > 1):
            codes = np.column_stack([cells.codes[name].numpy() for name in columns])
            combination = distinct_rows(codes)
            independent = first_rows(combination * (groups.max() + 1) + groups)
            usual = np.bincount(combination[independent]) >= MIN_GROUPS
            if usual[combination].mean() >= USUAL_SHARE:
                found.append(cls(columns=columns, codes=codes[first_rows(combination)[usual]]))
        return found
