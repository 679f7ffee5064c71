"""The five-term liquid drop of Pastore and Carnini, "Extrapolating from neural network models", Eq. 3."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from caveat.errors import CaveatError
from caveat.nuclear.masses import ESTIMATED

LIGHTEST = 16
MAX_UNCERTAINTY = 0.1


class LiquidDrop(NamedTuple):
    """Coefficients in MeV."""

    volume: float
    surface: float
    coulomb: float
    asymmetry: float
    pairing: float

    @classmethod
    def fit(cls, masses: pd.DataFrame) -> Self:
        """Least squares on total binding energies with A ≥ 16, but no estimates or errors from 100 keV up."""
        rough = (masses.origin == ESTIMATED) | (masses.uncertainty >= MAX_UNCERTAINTY)
        used = masses[(masses.N + masses.Z >= LIGHTEST) & ~rough]
        coefficients, _, rank, _ = np.linalg.lstsq(_terms(used.N, used.Z), used.binding_energy.to_numpy())
        if rank < len(cls._fields):
            raise CaveatError(
                f"A liquid drop needs nuclei that fix all five terms; got {len(used)} that fix {rank}."
            )
        return cls(*coefficients.tolist())

    def binding_energy(self, n: ArrayLike, z: ArrayLike) -> np.ndarray:
        """Total, in MeV."""
        return _terms(n, z) @ np.array(self)


def _terms(n: ArrayLike, z: ArrayLike) -> np.ndarray:
    n, z = np.broadcast_arrays(np.asarray(n, dtype=float), np.asarray(z, dtype=float))
    a = n + z
    odd = z % 2 + n % 2 - 1
    return np.stack(
        [a, -(a ** (2 / 3)), -z * (z - 1) / a ** (1 / 3), -((n - z) ** 2) / a, -odd / a**0.5], axis=-1
    )
