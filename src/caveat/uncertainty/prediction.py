"""What an ensemble says before calibration."""

from typing import NamedTuple

import numpy as np
from torch import Tensor


class Prediction(NamedTuple):
    """Of standardised targets: (rows, targets), and a last axis of kinds for `noises`."""

    mean: Tensor
    noises: Tensor
    noise: Tensor
    within: Tensor
    """The within-model variance: between their members, and the members' own."""
    between: Tensor
    """The between-model variance: of the kinds' means."""

    def rows(self, index: np.ndarray) -> Prediction:
        return Prediction(*(field[index] for field in self))
