"""Which inputs move a fitted model's predictions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import Tensor

from caveat.encoding.inputs import Cells, InputEncoder

IMPORTANCE_ROWS = 4096
MIN_IMPORTANCE = 0.02


def measure_importance(
    predict: Callable[[Tensor], Tensor], inputs: InputEncoder, cells: Cells, rng: np.random.Generator
) -> np.ndarray:
    """How far predictions move when each input is swapped between rows, as a vector of length one."""
    names = inputs.columns.varying
    count = int(np.clip(IMPORTANCE_ROWS // len(names), 16, 256))
    sample, donors = (cells.rows(rng.integers(len(cells), size=count)) for _ in range(2))
    usual = predict(inputs.encode(sample))
    shifts = []
    for name in names:
        if name in sample.numbers:
            swapped = replace(sample, numbers=sample.numbers | {name: donors.numbers[name]})
        else:
            swapped = replace(sample, codes=sample.codes | {name: donors.codes[name]})
        # A feature may be undefined for a combination that the data do not hold.
        x = inputs.encode(swapped)
        shift = (predict(x.nan_to_num()) - usual)[~x.isnan().any(dim=1)]
        shifts.append(float(shift.square().clamp(max=25).mean().sqrt().nan_to_num(1.0)))
    importance = np.maximum(shifts, MIN_IMPORTANCE * max(shifts) + 1e-12)
    return importance / np.linalg.norm(importance)
