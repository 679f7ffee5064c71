"""Statistics that hold in any units, and tests of numbers."""

import numpy as np
import torch
from torch import Tensor


def is_finite(values: Tensor) -> Tensor:
    """In half the operations of `Tensor.isfinite`."""
    return values.abs() < torch.inf


def mean_and_spread(values: np.ndarray) -> tuple[float, float]:
    """In any units: squaring values near 1e-200 or 1e200 directly would underflow or overflow."""
    unit = float(np.abs(values).max()) or 1.0
    return float(np.mean(values / unit)) * unit, float(np.std(values / unit)) * unit


def root_mean_square(values: np.ndarray) -> float:
    unit = np.abs(values).max() or 1.0
    return float(np.sqrt(np.mean((values / unit) ** 2)) * unit)


def r_squared(y: np.ndarray, mean: np.ndarray) -> float:
    """NaN for a constant `y`."""
    ratio = root_mean_square(y - mean) / root_mean_square(y - y.mean()) if np.ptp(y) else np.nan
    # A float's ** raises where its product only overflows to infinity.
    return 1 - ratio * ratio
