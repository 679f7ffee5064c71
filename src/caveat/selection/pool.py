"""Chooses rows of a pool of candidates."""

from typing import Any

import numpy as np

from caveat.model import Model
from caveat.tables.inputs import Cells


def choose_from_pool(
    model: Model, pool: Cells, n: int, rule: str, groups: Any, pending: Cells | None, seed: int | None
) -> np.ndarray:
    raise NotImplementedError
