"""The table of binding energies that every reader gives."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from caveat.errors import CaveatError

MEASURED, ESTIMATED, CALCULATED = "measured", "estimated", "calculated"


class Mass(NamedTuple):
    N: int
    Z: int
    binding_energy: float
    """Total, in MeV, positive for a bound nucleus."""
    uncertainty: float
    """Of the mass, in MeV; NaN for a calculated one."""
    origin: str


def mass_table(masses: Iterable[Mass], source: str) -> pd.DataFrame:
    table = pd.DataFrame(masses, columns=Mass._fields)
    if table.empty:
        raise CaveatError(f"A mass table must list nuclei; got none in {source}.")
    if (repeated := table.duplicated(["N", "Z"])).any():
        n, z = table.loc[repeated, ["N", "Z"]].iloc[0]
        raise CaveatError(f"A mass table must list a nucleus once; got N = {n}, Z = {z} again in {source}.")
    return table.sort_values(["Z", "N"], ignore_index=True)


def damaged_line(requirement: str, source: str, number: int, line: str) -> CaveatError:
    return CaveatError(f"{requirement}; got {line.strip()[:130]!r} on line {number} of {source}.")
