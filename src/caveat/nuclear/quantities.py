"""Binding and separation energies: their names, and their values in a mass table."""

import numpy as np
import pandas as pd

from caveat.errors import CaveatError
from caveat.nuclear.masses import ESTIMATED

BINDING = "binding_energy"
REMOVED = {"S_n": (1, 0), "S_2n": (2, 0), "S_p": (0, 1), "S_2p": (0, 2)}
"""The neutrons and protons that each separation energy takes away."""
QUANTITIES = (BINDING, *REMOVED)


def check_quantity(quantity: str) -> None:
    if quantity not in QUANTITIES:
        raise CaveatError(f"A quantity must be one of {', '.join(QUANTITIES)}; got {quantity!r}.")


def daughters(nuclei: pd.DataFrame, quantity: str) -> pd.DataFrame:
    return nuclei[["N", "Z"]] - np.array(REMOVED[quantity])


def tabulated(masses: pd.DataFrame, nuclei: pd.DataFrame, quantity: str = BINDING) -> np.ndarray:
    """The table's own value for each of `nuclei`, in MeV; NaN where a mass is missing or only estimated."""
    check_quantity(quantity)
    known = masses[masses.origin != ESTIMATED].set_index(["N", "Z"])[BINDING]

    def binding(rows: pd.DataFrame) -> np.ndarray:
        return known.reindex(pd.MultiIndex.from_frame(rows[["N", "Z"]])).to_numpy()

    return binding(nuclei) - (0.0 if quantity == BINDING else binding(daughters(nuclei, quantity)))
