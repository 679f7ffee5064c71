"""Each use of chance in a fit has a stream of its own, so that a change to one leaves the others alone."""

from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    """The numbers are part of what a seed means."""

    MLP = 0
    MLP_REHEARSAL = 1
    SMALL = 2
    SMALL_REHEARSAL = 3
    KERNEL_SEARCH = 4
    STACKING = 5
    CUTS = 6
    CLUSTERS = 7
    CALIBRATION = 8
    DOMAIN = 9
    RESAMPLING = 20
    PUBLISHED = 21
    PUBLISHED_REHEARSAL = 22

    def rng(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, OF_A_FIT, self])


GROUP_PRIORITY, ROW_PRIORITY, DEALING, OF_A_FIT = range(4)
"""What follows the seed: the first three are for the folds."""


def torch_generator(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator().manual_seed(int(rng.integers(2**63)))
