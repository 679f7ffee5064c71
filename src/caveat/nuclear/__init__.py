"""Nuclear masses: readers, the liquid drop, and binding and separation energies with error bars."""

from caveat.nuclear.liquid_drop import LiquidDrop
from caveat.nuclear.reading import read_masses

__all__ = ["LiquidDrop", "read_masses"]
