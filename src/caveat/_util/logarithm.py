"""The log scale of targets."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def in_units[Values: (np.ndarray, Tensor)](value: Values, log: np.ndarray) -> Values:
    """Undoes the logarithm of the targets that are on a `log` scale."""
    if not log.any():
        return value
    library, flags = library_of(value), torch.tensor(log) if isinstance(value, Tensor) else log
    # Only an infinite level gives zero or infinity; an absurd input stays finite.
    bounded = library.where(abs(value) < np.inf, value.clip(-700, 700), value)
    return library.where(flags, library.exp(bounded), value)


def in_logs(values: np.ndarray, log: np.ndarray) -> np.ndarray:
    """The inverse of `in_units`; −∞ for a value that has no logarithm."""
    return np.where(log & (values <= 0), -np.inf, np.log(values, where=log & (values > 0), out=values.copy()))


def library_of(values: np.ndarray | Tensor) -> Any:
    return torch if isinstance(values, Tensor) else np
