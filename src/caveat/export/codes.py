"""Categories as numbers, so that every input fits one matrix."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from caveat.encoding.columns import Columns
from caveat.encoding.inputs import EMPTY, UNSEEN, Block
from caveat.io.frames import to_numbers


def category_numbers(labels: list[str]) -> dict[str, float]:
    """Labels that are all numbers, such as seeds, stand for themselves; a position could pass for one."""
    numbers = to_numbers(pd.Series(labels, dtype=object))
    if np.isfinite(numbers).all() and len(set(numbers)) == len(labels):
        return dict(zip(labels, numbers.tolist(), strict=True))
    return {label: position for position, label in enumerate(labels)}


class Matrix:
    """The layout of a matrix whose columns are the inputs `names`."""

    def __init__(self, names: list[str], columns: Columns) -> None:
        self.names = names
        self.categories = {name: category_numbers(labels) for name, labels in columns.categories.items()}
        self._numbers = [names.index(name) for name in (*columns.numbers, *columns.constants)]
        self._known = {
            names.index(name): torch.tensor(list(numbers.values()), dtype=torch.float64)
            for name, numbers in self.categories.items()
        }

    def block(self, inputs: Tensor) -> Block:
        codes = [_codes(inputs[:, column : column + 1], known) for column, known in self._known.items()]
        in_order = self._numbers == list(range(len(self.names)))
        return Block(
            inputs if in_order else inputs.index_select(1, torch.tensor(self._numbers, dtype=torch.int64)),
            torch.cat(codes, dim=1) if codes else inputs[:, :0].long(),
        )


def _codes(values: Tensor, known: Tensor) -> Tensor:
    # At most one label matches.
    found = ((values == known).long() * (torch.arange(len(known)) - UNSEEN)).sum(dim=1, keepdim=True) + UNSEEN
    return torch.where(values.isnan(), EMPTY, found)
