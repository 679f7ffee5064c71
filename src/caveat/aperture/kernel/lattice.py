"""A thin lattice as one table of numbers, and its packing into the kernel's operations."""

from dataclasses import dataclass
from math import factorial

import numpy as np

from caveat.aperture.kernel import maps
from caveat.aperture.kernel.program import Program

DRIFT, HXL, CURVATURE, R21, R43, VOLTAGE, PHASE, FREQUENCY, HARMONIC, TILT, SHIFT_X, SHIFT_Y, MAIN, FIELD = (
    range(14)
)
"""The columns. A row is a drift and then at most one kick: an edge, a cavity or a multipole.

`MAIN` is the integrated strength that relative field errors scale with. From `FIELD` on, the columns are
knl[0], ksl[0], knl[1], ksl[1] and so on, as xtrack defines them.
"""

SPEED_OF_LIGHT = 299_792_458.0


@dataclass(frozen=True)
class Lattice:
    table: np.ndarray
    beta0: float
    p0c: float
    charge: float
    limit: float

    def program(self, rf: bool = True, stops: np.ndarray | None = None) -> tuple[Program, np.ndarray]:
        """The program, and the row at which each of its operations ends.

        Rows that do not kick merge into the next that does, unless they are among `stops`.
        """
        table = self.table
        kicks = np.asarray(table[:, FIELD:].any(axis=1) | table[:, [HXL, R21, R43, VOLTAGE]].any(axis=1))
        kicks[-1] = True
        if stops is not None:
            kicks[stops] = True
        rows = np.flatnonzero(kicks)
        lengths = np.add.reduceat(table[:, DRIFT], np.r_[0, rows[:-1] + 1])
        codes, coefficients = self._operations(table[rows], lengths, rf)
        return Program(codes, coefficients, self.beta0, self.limit), rows

    def _operations(self, table: np.ndarray, lengths: np.ndarray, rf: bool) -> tuple[np.ndarray, np.ndarray]:
        field = _field(table)
        hxl, h, k0l, k1l = table[:, HXL], table[:, CURVATURE], field[:, 0].real, field[:, 1].real
        present = field != 0
        terms = present.sum(axis=1)
        order = np.maximum((present * np.arange(field.shape[1])).max(axis=1), 1)

        def only_normal(n: int) -> np.ndarray:
            return (terms == present[:, n]) & (field[:, n].imag == 0)

        frequency = table[:, FREQUENCY] + table[:, HARMONIC] * self.beta0 * SPEED_OF_LIGHT / (
            lengths.sum() or 1
        )
        amplitude = abs(self.charge) * table[:, VOLTAGE] / (self.beta0 * self.p0c)
        wavenumber = 2 * np.pi * frequency / (self.beta0 * SPEED_OF_LIGHT)
        straight = hxl == 0
        # The first kind that fits is the cheapest. Each has the coefficients that follow any multipole's.
        kinds = {
            maps.CAVITY: (rf & (amplitude != 0), [amplitude, table[:, PHASE], wavenumber]),
            maps.DRIFT: (straight & (terms == 0) & ~table[:, [R21, R43]].any(axis=1), []),
            maps.LINEAR: (straight & only_normal(1), [table[:, R21] - k1l, table[:, R43] + k1l]),
            maps.SEXTUPOLE: (straight & only_normal(2), [field[:, 2].real]),
            maps.BEND: (only_normal(0), [k0l, hxl, h * k0l]),
            maps.MULTIPOLE: (straight, []),
            maps.CURVED: (h * k1l == 0, [hxl, h * k0l]),
            maps.COMBINED: (~straight, [h * k1l, hxl, h * k0l]),
        }
        code = np.select([fits for fits, _ in kinds.values()], list(kinds))

        horner = np.ascontiguousarray(field[:, ::-1]).view(float)
        values = np.column_stack([lengths, horner, np.zeros((len(table), 3))])
        used = np.zeros(values.shape, dtype=bool)
        used[:, 0] = True
        multipoles = np.isin(code, [maps.MULTIPOLE, maps.CURVED, maps.COMBINED])
        used[:, 1:-3] = multipoles[:, None] & (np.arange(horner.shape[1])[::-1] // 2 <= order[:, None])
        for kind, (_, extras) in kinds.items():
            for column, extra in enumerate(extras, start=-3):
                values[code == kind, column] = extra[code == kind]
                used[code == kind, column] = True
        return np.column_stack([code, order]).astype(np.uint8), values[used]


def _field(table: np.ndarray) -> np.ndarray:
    """Each row's polynomial in x + i y about the reference orbit, with its tilt and shift folded in."""
    orders = np.arange((table.shape[1] - FIELD) // 2)
    factorials = np.repeat([float(factorial(n)) for n in orders], 2)
    field = np.ascontiguousarray(table[:, FIELD:] / factorials).view(complex)
    moved = np.flatnonzero(table[:, [TILT, SHIFT_X, SHIFT_Y]].any(axis=1))
    if len(moved):
        placed = field[moved] * np.exp(-1j * table[moved, TILT, None] * (orders + 1))
        centre = table[moved, SHIFT_X] + 1j * table[moved, SHIFT_Y]
        for lowest in orders[:-1]:
            for n in orders[lowest:-1][::-1]:
                placed[:, n] -= centre * placed[:, n + 1]
        field[moved] = placed
    return field
