"""Rows as points: the standardised number inputs, then a column for each category."""

import numpy as np
import torch
from torch import Tensor

from caveat.encoding.inputs import InputEncoder


def as_points(x: Tensor, inputs: InputEncoder) -> Tensor:
    """Encoded rows without their derived features."""
    numbers, scaled = len(inputs.columns.numbers), len(inputs.scaled)
    return x if numbers == scaled else torch.cat([x[:, :numbers], x[:, scaled:]], dim=1)


def point_owners(inputs: InputEncoder) -> np.ndarray:
    """For each coordinate of a point, its input's place among the numbers and then the categories."""
    widths = [1] * len(inputs.columns.numbers) + [
        len(labels) for labels in inputs.columns.categories.values()
    ]
    return np.repeat(np.arange(len(widths)), widths)
