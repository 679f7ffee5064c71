"""The aperture for other emittances than the tracked one: the paper's Eq. 1."""

import numpy as np
from numpy.typing import ArrayLike


def emittance_factor(
    angle: ArrayLike, nominal: float, horizontal: ArrayLike, vertical: ArrayLike
) -> np.ndarray:
    """What an aperture in σ is multiplied by. Exact for equal emittances, and on the axes."""
    x, y = np.asarray(horizontal), np.asarray(vertical)
    return np.sqrt(nominal * np.hypot(x * np.sin(angle), y * np.cos(angle)) / (x * y))
