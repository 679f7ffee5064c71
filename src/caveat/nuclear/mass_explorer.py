"""Tables of calculated nuclei from FRIB's MassExplorer, which are separated by whitespace."""

import math

import pandas as pd

from caveat.nuclear.masses import CALCULATED, Mass, damaged_line, mass_table

_ENERGY = "Binding_Energy_(MeV)"
_MISSING = "No_Data"


def is_mass_explorer(lines: list[str]) -> bool:
    return {"Z", "N", "A", _ENERGY} <= set(next((line for line in lines if line.strip()), "").split())


def parse_mass_explorer(lines: list[str], source: str) -> pd.DataFrame:
    """The file's energies are negative; the result's are positive. A nucleus with none is left out."""
    (_, header), *rows = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    names, masses = header.split(), []
    for number, line in rows:
        try:
            cells = dict(zip(names, line.split(), strict=True))
            n, z, a = (int(cells[name]) for name in "NZA")
            energy = None if cells[_ENERGY] == _MISSING else float(cells[_ENERGY])
        except ValueError:
            requirement = f"A MassExplorer line must have {len(names)} fields, with Z, N, A and an energy"
            raise damaged_line(requirement, source, number, line) from None
        if n + z != a or min(n, z) < 0:
            raise damaged_line("N and Z must be counts that add up to A", source, number, line)
        if energy is None:
            continue
        if not -math.inf < energy < 0:
            raise damaged_line("A MassExplorer energy must be finite and negative", source, number, line)
        masses.append(Mass(n, z, -energy, math.nan, CALCULATED))
    return mass_table(masses, source)
