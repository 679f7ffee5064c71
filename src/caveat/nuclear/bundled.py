"""The rounded AME2020 masses (Wang et al.) that the `periodictable` package carries."""

from typing import cast

import pandas as pd
from periodictable.constants import neutron_mass
from periodictable.mass import isotope_mass
from periodictable.util import parse_uncertainty
from scipy.constants import value

from caveat.nuclear.masses import ESTIMATED, MEASURED, Mass, mass_table

MEV_PER_U = value("atomic mass constant energy equivalent in MeV")


def bundled_masses() -> pd.DataFrame:
    # The package's isotope objects drop the "#" of an estimate, so its text is read: "20-Ca-54,53.97(5)#,…".
    atoms = {}
    for line in isotope_mass.splitlines():
        name, text, *_ = line.split(",")
        z, _, a = name.split("-")
        mass, uncertainty = cast(tuple[float, float], parse_uncertainty(text.removesuffix("#")))
        atoms[int(a) - int(z), int(z)] = mass, uncertainty, ESTIMATED if "#" in text else MEASURED
    hydrogen = atoms[0, 1][0]
    masses = (
        Mass(n, z, MEV_PER_U * (n * neutron_mass + z * hydrogen - mass), MEV_PER_U * uncertainty, origin)
        for (n, z), (mass, uncertainty, origin) in atoms.items()
    )
    return mass_table(masses, "periodictable")
