"""The mass tables of the Atomic Mass Evaluation, 2003 to 2020, which are fixed width."""

import re
from typing import NamedTuple

import pandas as pd

from caveat.errors import CaveatError
from caveat.nuclear.masses import ESTIMATED, MEASURED, Mass, damaged_line, mass_table

KEV = 1e-3
_TITLE = "A T O M I C   M A S S   A D J U S T M E N T"
_COUNTS = slice(1, 4), slice(4, 9), slice(9, 14), slice(14, 19)
_NUMBER = re.compile(r" *-?\d*(\.\d+|\d#) *")
# An estimate is rounded to 1 keV, both in total and per nucleon.
_ROUNDING_KEV = {MEASURED: 0.002, ESTIMATED: 1.0}


class RecordLayout(NamedTuple):
    excess: slice
    uncertainty: slice
    per_nucleon: slice
    last_field: int
    """Where the last field starts. A line that ends before it was cut."""


# By the Fortran format of the mass excess and its uncertainty, which each file states in its header.
# The two AME2020 files have the same columns, but mass.mas20 misstates the width of the next one.
_LAYOUTS = {
    "a3,a4,1x,f13.5,f11.5,f11.3": RecordLayout(slice(28, 41), slice(41, 52), slice(52, 63), 112),
    "a3,a4,1x,f14.6,f12.6": RecordLayout(slice(28, 42), slice(42, 54), slice(54, 67), 123),
}


class Entry(NamedTuple):
    """Energies in keV."""

    n: int
    z: int
    excess: float
    uncertainty: float
    per_nucleon: float
    origin: str


def is_ame(lines: list[str]) -> bool:
    return any(_TITLE in line for line in lines[:5])


def parse_ame(lines: list[str], source: str) -> pd.DataFrame:
    """B = N·Δ(n) + Z·Δ(¹H) − Δ from the mass excesses Δ, which have more digits than the printed B/A."""
    start = next((row + 2 for row, line in enumerate(lines) if "MASS EXCESS" in line), None)
    header = "\n".join(lines[: start or 60])
    layout = next((layout for key, layout in _LAYOUTS.items() if key in header), None)
    if start is None or layout is None:
        raise CaveatError(
            "An AME file must be the unrounded mass table of 2003 to 2020, such as mass_1.mas20.txt, with "
            f"its whole header; got another table, or a cut header, in {source}."
        )
    entries = {
        number: _entry(line, layout, source, number)
        for number, line in enumerate(lines[start:], start + 1)
        if line.strip()
    }
    _check_complete(list(entries.values()), header, source)
    excess = {(entry.n, entry.z): entry.excess for entry in entries.values()}
    if not {(1, 0), (0, 1)} <= excess.keys():
        raise CaveatError(f"An AME table must list the neutron and hydrogen; got one without in {source}.")
    masses = []
    for number, entry in entries.items():
        binding, a = entry.n * excess[1, 0] + entry.z * excess[0, 1] - entry.excess, entry.n + entry.z
        if abs(binding / a - entry.per_nucleon) > _ROUNDING_KEV[entry.origin]:
            requirement = "The mass excess must agree with the binding energy per nucleon"
            raise damaged_line(requirement, source, number, lines[number - 1])
        masses.append(Mass(entry.n, entry.z, KEV * binding, KEV * entry.uncertainty, entry.origin))
    return mass_table(masses, source)


def _entry(line: str, layout: RecordLayout, source: str, number: int) -> Entry:
    fields = [line[field] for field in (layout.excess, layout.uncertainty, layout.per_nucleon)]
    try:
        difference, n, z, a = (int(line[field]) for field in _COUNTS)
        whole = (n - z, n + z) == (difference, a) and a > 0 and len(line.rstrip()) > layout.last_field
    except ValueError:
        whole = False
    if not whole or not all(map(_NUMBER.fullmatch, fields)):
        raise damaged_line("An AME line must be whole and keep its fixed columns", source, number, line)
    excess, uncertainty, per_nucleon = (float(field.replace("#", ".")) for field in fields)
    return Entry(n, z, excess, uncertainty, per_nucleon, ESTIMATED if "#" in fields[0] else MEASURED)


def _check_complete(entries: list[Entry], header: str, source: str) -> None:
    """A file cut between two lines shows only against the range of A that its header states."""
    last = max((entry.n + entry.z for entry in entries), default=0)
    if (stated := re.search(r"A= *\d+ +TO +(\d+)", header)) and last < int(stated[1]):
        raise CaveatError(
            f"An AME table must reach A = {stated[1]}, as its header says; got one cut at A = {last} "
            f"in {source}."
        )
