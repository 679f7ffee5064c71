"""A prepared beam line, which gives the ring at any values of its knobs and any error seed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from caveat.aperture.kernel.lattice import FIELD, MAIN, Lattice
from caveat.aperture.tracking.rings import KernelRing, Ring, XtrackRing
from caveat.io import Array, Record


class Controls(Record):
    """What is the same on both back ends. Seed number k is at `seeds.index(k)`; seed 0 has no errors."""

    beta0: float
    limit: float
    knobs: list[str]
    """As the study spells them, with the beam's number filled in."""
    loaded: Array
    """The knobs' values in the lattice as loaded."""
    points: Array
    """The elements between which the phase advance is reported."""
    seeds: list[int]
    errors: Array
    """[seeds, magnets, columns], as shares of the main strength."""
    corrections: Array
    """[seeds, knobs], added to the knobs."""
    unsliced: Array
    """The tunes and chromaticities with thick magnets, or none if nothing was sliced."""
    separated: list[str]
    """The magnets that are placed many times, and draw random errors for each place."""
    remarks: list[str]
    """What the user must be told about the lattice's files."""

    def at(self, knobs: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The knobs with their corrections, and the errors."""
        if seed == 0:
            return knobs, np.zeros(self.errors.shape[1:])
        position = self.seeds.index(seed)
        return knobs + self.corrections[position], self.errors[position]


class KernelBeam(Record):
    """Knobs are sparse vectors: a unit of knob `knob_of[i]` adds `slopes[i]` to `table.flat[cells[i]]`."""

    controls: Controls
    table: Array
    p0c: float
    charge: float
    knob_of: Array
    cells: Array
    slopes: Array
    error_rows: Array
    magnet_of: Array

    def lattice(self, knobs: np.ndarray, seed: int) -> Lattice:
        knobs, errors = self.controls.at(knobs, seed)
        table = self.table.copy()
        np.add.at(table.reshape(-1), self.cells, self.slopes * (knobs - self.controls.loaded)[self.knob_of])
        field = slice(FIELD, FIELD + errors.shape[1])
        table[self.error_rows, field] += table[self.error_rows, MAIN, None] * errors[self.magnet_of]
        return Lattice(table, self.controls.beta0, self.p0c, self.charge, self.controls.limit)

    def ring(self, knobs: np.ndarray, seed: int) -> Ring:
        return KernelRing(self.lattice(knobs, seed), self.controls.points)


@dataclass
class XtrackBeam:
    """There is one line, so a ring is good only until the next is asked for."""

    controls: Controls
    line: Any
    variables: list[str]
    magnets: list[str]
    own_errors: np.ndarray
    """[magnets, columns]: the relative errors that the lattice came with."""
    lack: str = ""
    """What the kernel lacks, if xtrack was not the study's own choice."""
    seed: int = 0

    def ring(self, knobs: np.ndarray, seed: int) -> Ring:
        knobs, errors = self.controls.at(knobs, seed)
        for name, value in zip(self.variables, knobs, strict=True):
            if self.line.vars[name]._value != value:
                self.line.vars[name] = float(value)
        if seed != self.seed:
            for name, shares in zip(self.magnets, self.own_errors + errors, strict=True):
                magnet, count = self.line.get(name), len(shares) // 2
                magnet.knl_rel[:count], magnet.ksl_rel[:count] = shares[::2], shares[1::2]
            self.seed = seed
        return XtrackRing(self.line, self.controls.points)


Beam = KernelBeam | XtrackBeam
