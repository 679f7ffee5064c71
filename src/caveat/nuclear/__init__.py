"""Nuclear masses: readers, the liquid drop, and binding and separation energies with error bars.

The plots are in `caveat.nuclear.plots`, so that only those who draw wait for Matplotlib.
"""

from caveat.nuclear.liquid_drop import LiquidDrop
from caveat.nuclear.model import MassModel
from caveat.nuclear.nuclei import chain, chart, named
from caveat.nuclear.quantities import QUANTITIES, tabulated
from caveat.nuclear.reading import read_masses

__all__ = ["QUANTITIES", "LiquidDrop", "MassModel", "chain", "chart", "named", "read_masses", "tabulated"]
