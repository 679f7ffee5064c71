"""The known standard deviations of the targets' values, checked."""

from typing import Any

import numpy as np
import pandas as pd

from caveat.errors import CaveatError
from caveat.io.frames import detached, has_names, refuse_cells, to_numbers


def read_noise(noise: Any, targets: list[str], needed: np.ndarray) -> np.ndarray:
    """From one number, one a row or one a value, to (rows, targets). It is zero where it is not `needed`."""
    noise, (rows, count) = detached(noise), needed.shape
    if has_names(noise) and sorted(noise) == sorted(targets):
        noise = noise[targets]
    shape = np.shape(noise)
    if shape not in ((), (rows,), (rows, 1), (rows, count)):
        wanted = (rows,) if count == 1 else (rows, count)
        raise CaveatError(f"noise must be a number, or have the shape of y, {wanted}; got {shape}.")
    frame = pd.DataFrame(noise if shape else np.full(rows, noise))
    values = np.empty(needed.shape)
    for target in range(count):
        column = frame.iloc[:, target % frame.shape[1]]
        values[:, target] = own = to_numbers(column)
        refuse_cells(
            column if isinstance(column.name, str) else column.rename("noise"),
            needed[:, target] & ~((own >= 0) & (own < np.inf)),
            "noise must be a standard deviation of zero or more",
        )
    return np.where(needed, values, 0.0)
