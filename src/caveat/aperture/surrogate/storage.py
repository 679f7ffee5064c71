"""The file of an aperture model."""

from collections.abc import Mapping

import numpy as np

from caveat.aperture.surrogate.state import State
from caveat.io import Description, FileFormat, rename
from caveat.model import MODEL_FILE


def _from_1(state: Description, arrays: Mapping[str, np.ndarray]) -> None:
    """Its scouts are perceptrons of model format 2 or 3, which store those alike."""
    for scout in state["scouts"].values():
        MODEL_FILE.migrations[2](scout, arrays)
    for bars in state["bars"].values():
        rename(bars["calibration"], groups="group_count")


def _check(state: State) -> None:
    for scout in state.scouts.values():
        MODEL_FILE.check(scout)


APERTURE_FILE = FileFormat("caveat-aperture", State, [_from_1], _check)
